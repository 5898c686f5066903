"""Creating and upgrading the database, and checking that it fits the contracts."""

import hashlib
import uuid
from collections.abc import Callable, Collection
from contextlib import closing

import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.version import FORMAT_VERSION
from taxi_assets.settings import Settings
from taxi_assets.warehouse.sqlserver import ddl
from taxi_assets.warehouse.sqlserver.deployment import Deployment
from taxi_assets.warehouse.sqlserver.ledger import (
    SqlServerLedger,
    exists,
    ledger_version,
    refuse_older_ledger,
)
from taxi_assets.warehouse.sqlserver.server import Server, ServerError, odbc

_DATA_FOLDER = "data_folder"
_IN_STORAGE = "storage "
_BILLED_BY_THE_DATABASE = (5, 6)  # the EngineEdition of Azure SQL Database, and of Synapse


def initialize(
    settings: Settings,
    contracts: Collection[Contract],
    begin_upgrade: Callable[[], list[str]],
    *,
    take_over: bool = False,
    columnstore: bool = False,
) -> str | None:
    """Returns the format that the database had, if the batches of `begin_upgrade` were needed."""
    server = Server(settings)
    try:
        server.connect().close()
    except ServerError as error:
        if error.kind != "database":
            raise
        _prepare_database(server, create=True)
    engine = server.engine()
    try:
        with engine.connect() as connection:
            version = ledger_version(connection, server)
            earlier = None if version == FORMAT_VERSION else version
            deployment = Deployment(contracts, begin_upgrade() if earlier else [], columnstore)
            _refuse_foreign_objects(connection, deployment, server)
            if version:
                there = [c for c in contracts if exists(connection, ddl.totals_table(c))]
                refuse_older_ledger(connection, server, there)
            _refuse_changed_types(connection, contracts)
            snapshot_reads = has_snapshot_reads(connection)
        if not snapshot_reads:
            engine.dispose()  # the option can only change while no session is in the database
            _prepare_database(server, create=False)
        with engine.begin() as connection:
            _lock_deployment(connection)
            for batch in deployment.batches(deployment.due(connection)):
                connection.exec_driver_sql(batch)
            if take_over:
                connection.execute(
                    ddl.deployment.delete().where(ddl.deployment.c.name == _DATA_FOLDER)
                )
    finally:
        engine.dispose()
    return earlier


def has_snapshot_reads(connection: sa.Connection) -> bool:
    query = "SELECT is_read_committed_snapshot_on FROM sys.databases WHERE name = DB_NAME()"
    return bool(connection.exec_driver_sql(query).scalar())


def check_deployment(ledger: SqlServerLedger, contracts: Collection[Contract]) -> None:
    """Raise unless the database has these contracts' tables, and a whole ledger."""
    deployed = {row.name: row.value for row in ledger.select(ddl.deployment.select())}
    if stale := [c.fleet for c in contracts if deployed.get(c.fleet) != ddl.fingerprint(c)]:
        raise TaxiError(
            "The database's tables and procedures do not match the contract of "
            f"{', '.join(stale)}. Run `taxi db init`, or give `taxi db script` to a DBA."
        )
    with ledger.reading() as connection:
        refuse_older_ledger(connection, ledger.server, contracts)


def check_store(ledger: SqlServerLedger, settings: Settings, *, claim: bool) -> None:
    """Raise if the database's Bronze and unfinished batches are kept somewhere else."""
    own_id = _id_of_store(settings, create=claim)
    whose = sa.select(ddl.deployment.c.value).filter_by(name=_DATA_FOLDER)
    if not (owner := ledger.select(whose)) and claim:
        with ledger.transaction() as connection:
            # Of two folders that claim it at once, the second waits here and then sees the first.
            _lock_deployment(connection)
            if not (owner := ledger.select(whose)):
                connection.execute(ddl.deployment.insert().values(name=_DATA_FOLDER, value=own_id))
    if owner and owner[0].value != own_id:
        is_in_storage = owner[0].value.startswith(_IN_STORAGE)
        kind, setting = ("storage", "STORAGE_URL") if is_in_storage else ("data folder", "DATA_DIR")
        raise TaxiError(
            f"This database is loaded from another {kind} than {settings.store}. Set "
            f"TAXIPIPELINE_{setting} to that one or, if it is out of use, run `taxi db init "
            "--take-over`."
        )


def _id_of_store(settings: Settings, *, create: bool) -> str:
    if settings.storage_url:
        return _IN_STORAGE + hashlib.sha256(settings.storage_url.encode()).hexdigest()[:32]
    marker = settings.data_dir / "warehouse" / "data-folder.id"
    if not marker.exists() or not marker.read_text():
        if not create:
            return ""
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.write_text(uuid.uuid4().hex)
    return marker.read_text()


def _lock_deployment(connection: sa.Connection) -> None:
    # Reading a table starts ODBC's implicit transaction, which sp_getapplock needs.
    connection.exec_driver_sql("SELECT TOP (1) name FROM sys.schemas").all()
    connection.exec_driver_sql(sql.render("sqlserver/lock_core", resource="ops.Deployment"))


def _prepare_database(server: Server, *, create: bool) -> None:
    address = server.address
    not_on_azure = TaxiError(
        f"The database {address.place} does not exist, or this login has no user in it. Azure "
        "bills each database, so none was created. Check its name, or create it with the tier "
        "that you want and run `taxi db init` again."
    )
    if create and address.is_azure:
        raise not_on_azure
    with closing(server.connect(autocommit=True, Database="master")) as master:
        try:
            if create:
                # A private endpoint can give an Azure server any name.
                edition = master.execute("SELECT CAST(SERVERPROPERTY('EngineEdition') AS INT)")
                if edition.fetchall()[0][0] in _BILLED_BY_THE_DATABASE:
                    raise not_on_azure
                master.execute(sql.render("sqlserver/create_database", database=address.database))
            master.execute(sql.render("sqlserver/snapshot_reads", database=address.database))
        except odbc().Error as error:
            raise TaxiError(
                f"{server.explained(error)} The database must exist, with "
                "READ_COMMITTED_SNAPSHOT on: close its other sessions and try again, or give "
                "`taxi db script` to a DBA."
            ) from None


def _refuse_foreign_objects(
    connection: sa.Connection, deployment: Deployment, server: Server
) -> None:
    if found := deployment.foreign_objects(connection):
        raise TaxiError(
            f"The database {server.address.place} has objects that taxi-assets did not make, "
            f"perhaps the C# tool's: {', '.join(found)}. Nothing was changed; name a new "
            "database instead, or rename them."
        )


def _refuse_changed_types(connection: sa.Connection, contracts: Collection[Contract]) -> None:
    found = connection.exec_driver_sql(
        "SELECT TABLE_NAME, COLUMN_NAME, DATA_TYPE, NUMERIC_PRECISION, NUMERIC_SCALE "
        "FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_SCHEMA = 'core'"
    )
    types = {
        (f"core.{table}".lower(), column): f"DECIMAL({precision},{scale})"
        if kind == "decimal"
        else kind.upper()
        for table, column, kind, precision, scale in found
    }
    for contract in contracts:
        for name, wanted in ddl.fleet_columns(contract)["core"].items():
            present = types.get((contract.tables["core"].lower(), name), wanted)
            if name in contract.columns and present not in (wanted, wanted.partition("(")[0]):
                steps = " ".join(
                    f"ALTER TABLE {contract.tables[layer]} ALTER COLUMN [{name}] {wanted} NULL;"
                    for layer in ("clean", "core")
                )
                raise TaxiError(
                    f"The contract makes {name} {wanted}, and the database has it as {present}. "
                    f"Converting could lose data, so nothing was changed. To convert: {steps}"
                )
