"""The ledger on SQL Server, where three of its statements run as stored procedures."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import Batch, LoggedStep
from taxi_assets.ledger.statements import Statement
from taxi_assets.ledger.store import Ledger, without_nulls
from taxi_assets.ledger.tables import version_table
from taxi_assets.ledger.version import FORMAT_VERSION
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.warehouse.sqlserver.kept_servers import release, server_for
from taxi_assets.warehouse.sqlserver.ledger_guard import ledger_version
from taxi_assets.warehouse.sqlserver.server import Server, ServerError


class SqlServerLedger(Ledger):
    """No NULL is sent as a parameter. For each, pyodbc would first ask the server for its type,
    and would hide a failure of that question even though it can end the transaction.
    """

    def __init__(self, server: Server) -> None:
        super().__init__(server.engine())
        self.server = server
        self._session: sa.Connection | None = None
        if not sa.event.contains(self.engine, "begin", _begin):
            sa.event.listen(self.engine, "begin", _begin)

    def close(self) -> None:
        release(self.server)

    @contextmanager
    def in_one_session(self) -> Iterator[None]:
        """All that the block does uses one connection, which is not replaced if it breaks."""
        with self.engine.connect() as self._session:
            try:
                yield
            finally:
                self._session = None

    def end_session(self) -> None:
        if self._session:
            self._session.invalidate()

    @contextmanager
    def _connect(self, *, writes: bool) -> Iterator[sa.Connection]:
        if not (session := self._session):
            with super()._connect(writes=writes) as connection:
                yield connection
            return
        if session.invalidated:
            raise ServerError(
                f"The connection to {self.server.address.place} was lost, and this step's locks "
                "with it, so it has stopped",
                "Run it again; nothing is half loaded.",
                "session",
            )
        try:
            yield session.execution_options(writes=writes)
        finally:
            session.rollback()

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
