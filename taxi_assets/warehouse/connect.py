"""Opening whichever warehouse the settings name. Each is imported only when it is wanted."""

from typing import TYPE_CHECKING

from taxi_assets.settings import Settings

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

    from taxi_assets.contracts.model import Contract
    from taxi_assets.ledger.store import Ledger
    from taxi_assets.locks import Worker
    from taxi_assets.reporter import Reporter
    from taxi_assets.sql import Duck
    from taxi_assets.warehouse.base import Warehouse


def open_ledger(settings: Settings) -> "Ledger":
    if settings.connection_string:
        from taxi_assets.warehouse.sqlserver.ledger import open_server_ledger
        from taxi_assets.warehouse.sqlserver.server import Server

        return open_server_ledger(Server(settings))
    from taxi_assets.ledger.sqlite import read_sqlite_ledger

    return read_sqlite_ledger(settings.data_dir)


def open_warehouse(
    settings: Settings, contracts: "dict[str, Contract]", worker: "Worker", reporter: "Reporter"
) -> "Warehouse":
    if settings.connection_string:
        from taxi_assets.warehouse.sqlserver.store import SqlServerWarehouse

        return SqlServerWarehouse(settings, contracts, worker, reporter)
    from taxi_assets.warehouse.embedded import EmbeddedWarehouse

    return EmbeddedWarehouse(settings, contracts, worker, reporter)


def run_query(
    db: "Duck", settings: Settings, contracts: "dict[str, Contract]", query: str
) -> "DuckDBPyRelation":
    """The result of a read-only query, as a relation of `db`."""
    if settings.connection_string:
        from taxi_assets.warehouse.sqlserver.query import query_server
        from taxi_assets.warehouse.sqlserver.server import Server

        return query_server(db, Server(settings), query)
    from taxi_assets.warehouse.embedded_query import query_embedded

    return query_embedded(db, settings, contracts.values(), query)
