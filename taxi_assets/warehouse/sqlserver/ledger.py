"""The ledger on SQL Server, where three of its statements run as stored procedures.

A ledger that is missing, or older than the rows that it accounts for, is refused. It would give out
batch ids that are in use, and a load would overwrite their rows.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, LoggedStep
from taxi_assets.ledger.session import SessionLedger
from taxi_assets.ledger.statements import Statement
from taxi_assets.ledger.store import without_nulls
from taxi_assets.ledger.tables import version_table
from taxi_assets.ledger.version import FORMAT_VERSION, refuse_newer
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.warehouse.sqlserver.kept_servers import release, server_for
from taxi_assets.warehouse.sqlserver.server import Server, ServerError

_WAY_BACK = (
    "Nothing was changed. Restore the whole database from a backup. With no backup, name a new "
    "database, run `taxi db init` and load the months again; Bronze has every file."
)


class SqlServerLedger(SessionLedger):
    """No NULL is sent as a parameter. For each, pyodbc would first ask the server for its type,
    and would hide a failure of that question even though it can end the transaction.
    """

    def __init__(self, server: Server) -> None:
        super().__init__(server.engine())
        self.server = server
        if not sa.event.contains(self.engine, "begin", _begin):
            sa.event.listen(self.engine, "begin", _begin)

    def close(self) -> None:
        release(self.server)

    def try_lock(self, name: str, *, shared: bool, wait: bool = False, keep: bool = True) -> bool:
        mode, wait_ms = "Shared" if shared else "Exclusive", 250 if wait else 0
        return self._ask("sqlserver/take_lock", name=name, mode=mode, wait_ms=wait_ms, keep=keep)

    def release_lock(self, name: str, *, shared: bool) -> None:
        self._ask("sqlserver/release_lock", name=name)

    def _ask(self, template: str, **values: object) -> bool:
        with self.reading() as connection:
            return bool(connection.exec_driver_sql(sql.render(template, **values)).scalar())

    def session_was_lost(self) -> TaxiError:
        return ServerError(
            f"The connection to {self.server.address.place} was lost, and this step's locks "
            "with it, so it has stopped",
            "Run it again; nothing is half loaded.",
            "session",
        )

    def record_interruption(
        self, batch: Batch, error: BaseException, step: LoggedStep | None = None
    ) -> None:
        """It may be the server that failed. If that stays down, the first error is the one told."""
        record = partial(super().record_interruption, batch, error, step)
        with suppress(ServerError):
            self.server.retry_if_it_may_pass(record, Reporter())

    def _run(self, statement: Statement, values: dict[str, Any]) -> Any:
        given, columns = without_nulls(values), statement.parameters
        arguments = ", ".join(
            f"@{c.name} = :{c.name}" if c.name in given else f"@{c.name} = NULL" for c in columns
        )
        bound = [sa.bindparam(c.name, given[c.name], c.type) for c in columns if c.name in given]
        with self.transaction() as connection:
            result = connection.execute(
                sa.text(f"EXEC ops.{statement.procedure} {arguments}").bindparams(*bound)
            )
            return result.scalar() if result.returns_rows else None


def open_server_ledger(settings: Settings) -> SqlServerLedger:
    server = server_for(settings)
    ledger = SqlServerLedger(server)
    try:
        with ledger.engine.connect() as connection:
            version = ledger_version(connection, server)
        if version != FORMAT_VERSION:
            state = (
                f"has format {version}, of an earlier taxi-assets, and must be upgraded"
                if version
                else "is not set up for taxi-assets, or this login has no permission to see it"
            )
            raise TaxiError(
                f"The database {server.address.place} {state}. Run `taxi db init`, or give "
                "`taxi db script` to a DBA."
            )
    except BaseException:
        ledger.close()
        raise
    return ledger


def _begin(connection: sa.Connection) -> None:
    # Reading a table starts ODBC's implicit transaction, which sp_getapplock needs; EXEC does not.
    if connection.get_execution_options().get("writes"):
        connection.execute(version_table.select()).all()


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
