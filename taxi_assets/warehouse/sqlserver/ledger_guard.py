"""Refusing to work with a ledger that is missing, or older than the rows that it accounts for.

Such a ledger would give out batch ids that are in use, and a load would overwrite their rows.
"""

from collections.abc import Iterable

import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.version import refuse_newer
from taxi_assets.warehouse.sqlserver.server import Server

_WAY_BACK = (
    "Nothing was changed. Restore the whole database from a backup. With no backup, name a new "
    "database, run `taxi db init` and load the months again; Bronze has every file."
)


def ledger_version(connection: sa.Connection, server: Server) -> str | None:
    """None where the database was never set up. A ledger that is lost, or newer, is refused."""
    version = None
    if exists(connection, "ops.LedgerVersion"):
        version = connection.exec_driver_sql("SELECT version_num FROM ops.LedgerVersion").scalar()
    refuse_newer(version, server.address.place)
    if _is_lost(connection, bool(version) and exists(connection, tables.batches.fullname)):
        raise TaxiError(
            f"The database {server.address.place} has tables of trips, but its ledger in the "
            f"schema ops is missing or empty. {_WAY_BACK}"
        )
    return version


def refuse_older_ledger(
    connection: sa.Connection, server: Server, contracts: Iterable[Contract]
) -> None:
    names = [c.tables[layer] for c in contracts for layer in ("raw", "clean", "rejected", "core")]
    query = sql.render("sqlserver/unknown_batch", tables=names)
    if names and (batch_id := connection.exec_driver_sql(query).scalar()):
        raise TaxiError(
            f"The database {server.address.place} has rows of batch {batch_id}, which "
            "ops.BatchControl does not know: the ledger was emptied, or is older than the trips. "
            f"{_WAY_BACK}"
        )


def _is_lost(connection: sa.Connection, has_ledger_tables: bool) -> bool:
    def has_rows(table: str) -> bool:
        return bool(connection.exec_driver_sql(f"SELECT TOP (1) 1 FROM {table}").first())

    if has_ledger_tables and has_rows(tables.batches.fullname):
        return False
    # The tables of totals have names that no other tool uses.
    query = "SELECT name FROM sys.tables WHERE name LIKE '%DailyZoneByBatch'"
    totals = [f"mart.{sql.bracketed(name)}" for (name,) in connection.exec_driver_sql(query).all()]
    return any(map(has_rows, totals)) if has_ledger_tables else bool(totals)


def exists(connection: sa.Connection, name: str) -> bool:
    return bool(connection.exec_driver_sql(f"SELECT OBJECT_ID({sql.literal(name)})").scalar())
