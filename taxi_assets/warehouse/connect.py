"""Opening whichever warehouse the settings name. Each is imported only when it is wanted."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from taxi_assets.settings import Settings

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

    from taxi_assets.contracts.model import Contract
    from taxi_assets.ledger.session import SessionLocks
    from taxi_assets.ledger.store import Ledger
    from taxi_assets.runtime.worker import Worker
    from taxi_assets.sql import Duck
    from taxi_assets.warehouse.base import Warehouse


def open_ledger(settings: Settings) -> "Ledger":
    """Open the ledger for reading."""
    if settings.ledger_kind == "sqlserver":
        from taxi_assets.warehouse.sqlserver.ledger import open_server_ledger

        return open_server_ledger(settings)
    from taxi_assets.warehouse.delta.opening import read_ledger

    return read_ledger(settings)


def open_warehouse(worker: "Worker", contracts: "dict[str, Contract]") -> "Warehouse":
    if worker.settings.ledger_kind == "sqlserver":
        from taxi_assets.warehouse.sqlserver.store import SqlServerWarehouse

        return SqlServerWarehouse(worker, contracts)
    from taxi_assets.warehouse.delta.opening import open_ledger_to_write
    from taxi_assets.warehouse.delta.store import Lakehouse

    return Lakehouse(worker, open_ledger_to_write(worker.settings), contracts)


@contextmanager
def _server_locks(settings: Settings) -> "Iterator[SessionLocks]":
    """For looking at the locks of loaders that share object storage."""
    from taxi_assets.ledger.session import SessionLedger, SessionLocks

    with closing(open_ledger(settings)) as ledger:
        assert isinstance(ledger, SessionLedger)
        yield SessionLocks(ledger)


def living(settings: Settings, worker_ids: set[str]) -> set[str]:
    """Those of the workers that still run, for a caller that is not one itself."""
    from taxi_assets.runtime.locks import living_workers

    if not settings.storage_url:
        return worker_ids & living_workers(settings.data_dir)
    with _server_locks(settings) as locks:
        return set(filter(locks.is_alive, worker_ids))


def is_anyone_working(settings: Settings) -> bool:
    from taxi_assets.runtime.locks import is_anyone_working_in

    if not settings.storage_url:
        return is_anyone_working_in(settings.data_dir)
    with _server_locks(settings) as locks:
        return locks.is_anyone_working()


def run_query(
    db: "Duck", settings: Settings, contracts: "dict[str, Contract]", query: str
) -> "DuckDBPyRelation":
    """The result of a read-only query, as a relation of `db`."""
    if settings.ledger_kind == "sqlserver":
        from taxi_assets.warehouse.sqlserver.query import query_server
        from taxi_assets.warehouse.sqlserver.server import Server

        return query_server(db, Server(settings), query)
    from taxi_assets.warehouse.delta.query import query_lakehouse

    return query_lakehouse(db, settings, contracts.values(), query)
