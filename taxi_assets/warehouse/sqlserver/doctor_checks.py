"""Checking the way to SQL Server, step by step. A failure ends the steps that depend on it."""

from collections.abc import Collection, Iterator
from contextlib import closing
from functools import partial

import sqlalchemy as sa

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Diagnosis, TaxiError, examine
from taxi_assets.ledger import statements
from taxi_assets.ledger.version import FORMAT_VERSION
from taxi_assets.settings import Settings
from taxi_assets.warehouse.sqlserver import bulk, ddl
from taxi_assets.warehouse.sqlserver.deployment import Deployment
from taxi_assets.warehouse.sqlserver.grants import WRITING, rights_by_table
from taxi_assets.warehouse.sqlserver.ledger import open_server_ledger
from taxi_assets.warehouse.sqlserver.server import Server, ServerError
from taxi_assets.warehouse.sqlserver.setup import check_deployment, check_store, has_snapshot_reads


def diagnose_server(settings: Settings, contracts: Collection[Contract]) -> Iterator[Diagnosis]:
    driver = examine("driver", lambda: Server(settings).driver() or "the DSN's")
    yield driver
    if not driver.passed:
        return
    server = Server(settings)
    try:
        server.connect().close()
    except ServerError as error:
        yield Diagnosis("TLS" if error.kind == "tls" else error.kind, False, str(error))
        return
    yield Diagnosis("login", True, server.address.place)
    yield Diagnosis("TLS", True, _encryption(server))
    engine = server.engine()
    with engine.connect() as connection:
        yield examine("snapshot reads", partial(_snapshot_reads, connection))
        schema = examine("schema version", partial(_schema, settings, contracts))
        yield schema
        if schema.passed:
            yield examine("definitions", partial(_definitions, connection, contracts))
            yield examine("permissions", partial(_permissions, connection, contracts))
            yield examine("loading", partial(_loading_method, server, next(iter(contracts))))
    engine.dispose()


def _encryption(server: Server) -> str:
    values = server.address.values
    if values["Encrypt"] == "no":
        return "off, as the connection string asks"
    if values.get("TrustServerCertificate") == "yes":
        return "encrypted; the certificate is not checked, as the connection string asks"
    return "encrypted, with a trusted certificate"


def _loading_method(server: Server, contract: Contract) -> str:
    if not bulk.has_bulk_copy():
        return "through pyodbc; the `sqlserver` extra is much faster"
    if obstacle := bulk.obstacle_to_bulk_copy(server, contract.tables["raw"]):
        return f"through pyodbc, which is slower. Bulk copy: {obstacle}."
    return "by bulk copy"


def _snapshot_reads(connection: sa.Connection) -> str:
    if not has_snapshot_reads(connection):
        raise TaxiError(
            "READ_COMMITTED_SNAPSHOT is off, so readers and loads block each other. Run "
            "`taxi db init`."
        )
    return "on"


def _schema(settings: Settings, contracts: Collection[Contract]) -> str:
    with closing(open_server_ledger(settings)) as ledger:
        check_deployment(ledger, contracts)
        check_store(ledger, settings, claim=False)
    return f"{FORMAT_VERSION}, and it matches the contracts"


def _definitions(connection: sa.Connection, contracts: Collection[Contract]) -> str:
    if due := [one.name for one in Deployment(contracts).due(connection)]:
        raise TaxiError(
            f"Missing, or behind the contracts: {', '.join(due)}. Run `taxi db init`, or give "
            "`taxi db script` to a DBA."
        )
    return "every table, view and procedure is up to date"


def _permissions(connection: sa.Connection, contracts: Collection[Contract]) -> str:
    of_trips = (table for contract in contracts for table in ddl.fleet_tables(contract).values())
    written = dict.fromkeys(of_trips, WRITING) | rights_by_table(contracts)
    called = [f"ops.{statement.procedure}" for statement in statements.ALL]
    called += [name for contract in contracts for name in ddl.procedures(contract).values()]
    needed = [(name, right) for name, rights in written.items() for right in ("SELECT", *rights)]
    query = "SELECT HAS_PERMS_BY_NAME(?, 'OBJECT', ?)"
    missing = [
        f"{right} on {name}"
        for name, right in needed + [(name, "EXECUTE") for name in called]
        if not connection.exec_driver_sql(query, (name, right)).scalar()
    ]
    if missing:
        raise TaxiError(
            f"This login lacks {missing[0]} and {len(missing) - 1} more. Have a DBA add it to the "
            "role taxi_loader, which `taxi db script` creates."
        )
    return "enough to load"
