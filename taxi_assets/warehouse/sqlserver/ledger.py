"""The ledger on SQL Server, where three of its statements run as stored procedures."""

from typing import Any

import sqlalchemy as sa

from taxi_assets.errors import TaxiError
from taxi_assets.ledger.schema import stored_version, version_table
from taxi_assets.ledger.statements import Statement
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.version import FORMAT_VERSION, refuse_newer
from taxi_assets.warehouse.sqlserver.server import Server


class SqlServerLedger(Ledger):
    def _run(self, statement: Statement, values: dict[str, Any]) -> Any:
        arguments = ", ".join(f"@{column.name} = :{column.name}" for column in statement.parameters)
        bound = [sa.bindparam(c.name, values.get(c.name), c.type) for c in statement.parameters]
        with self.transaction() as connection:
            result = connection.execute(
                sa.text(f"EXEC ops.{statement.procedure} {arguments}").bindparams(*bound)
            )
            return result.scalar() if result.returns_rows else None


def open_server_ledger(server: Server) -> SqlServerLedger:
    engine = server.engine()
    try:
        with engine.connect() as connection:
            version = stored_version(connection)
        refuse_newer(version, server.address.place)
        if version != FORMAT_VERSION:
            state = (
                "was set up by an older taxi-assets"
                if version
                else ("is not set up for taxi-assets, or this login has no permission to see it")
            )
            raise TaxiError(f"The database {server.address.place} {state}. Run `taxi db init`.")
    except BaseException:
        engine.dispose()
        raise
    sa.event.listen(engine, "begin", _begin)
    return SqlServerLedger(engine)


def _begin(connection: sa.Connection) -> None:
    # Reading a table starts ODBC's implicit transaction, which sp_getapplock needs; EXEC does not.
    if connection.get_execution_options().get("writes"):
        connection.execute(version_table.select()).all()
