"""A database of the tests' own, on the server that TAXI_TEST_CONNECTION_STRING names."""

import tempfile
import time
import uuid
from contextlib import closing
from functools import cache
from pathlib import Path

from filelock import FileLock

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.settings import Settings
from taxi_assets.warehouse.sqlserver import ddl
from taxi_assets.warehouse.sqlserver.kept_servers import disconnect_all
from taxi_assets.warehouse.sqlserver.server import Server, odbc


def _one_at_a_time():
    """Not every server can create or drop two databases at once."""
    return FileLock(Path(tempfile.gettempdir(), "taxi-test-databases.lock"))


@cache
def _shipped_definitions():
    return {(one.name, one.fingerprint) for one in ddl.definitions(load_contracts().values())}


class Database:
    def __init__(self, connection_string):
        self.name = f"taxi_test_{uuid.uuid4().hex[:10]}"
        if "://" not in connection_string:
            connection_string += ";Database=master"
        self.server = Server(Settings(connection_string=connection_string))
        self.server.address.values.update(Database=self.name, Driver=self.server.driver())
        self.connection_string = self.server.address.odbc()
        self._exists = False

    def execute(self, *statements, database=None):
        with closing(
            self.server.connect(autocommit=True, Database=database or self.name)
        ) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
                while cursor.description is None and cursor.nextset():  # or it may not all run
                    pass
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else None

    def create(self):
        with _one_at_a_time():
            self.execute(f"CREATE DATABASE {self.name}", database="master")
        self._exists = True

    def reset(self, site):
        """Emptying the tables is quicker than making them, unless a test has changed them."""
        contracts = load_contracts().values()
        shipped = {(contract.fleet, ddl.fingerprint(contract)) for contract in contracts}
        deployed = "SELECT name, value FROM ops.Deployment WHERE CHARINDEX('_', name) = 0"
        if self._exists and set(self.execute(deployed)) == shipped and not self._has_changed():
            tables = self.execute("SELECT SCHEMA_NAME(schema_id), name FROM sys.tables")
            kept = ("deployment", "deployedobject", "ledgerversion")
            emptied = [
                f"TRUNCATE TABLE {schema}.{name}"
                for schema, name in tables
                if name.lower() not in kept
            ]
            self.execute(*emptied, "DELETE FROM ops.Deployment WHERE name = 'data_folder'")
        else:
            self.close()
            with _one_at_a_time():
                site.taxi("db", "init")
            self._exists = True

    def _has_changed(self):
        recorded = self.execute("SELECT name, fingerprint FROM ops.DeployedObject")
        return set(recorded) != _shipped_definitions()

    def close(self):
        disconnect_all()
        for attempts_left in reversed(range(50)):
            try:
                with _one_at_a_time():
                    self.execute(f"DROP DATABASE IF EXISTS {self.name}", database="master")
                break
            except odbc().Error:  # a session that has just closed may still hold it
                if not attempts_left:
                    raise
                time.sleep(0.2)
        self._exists = False
