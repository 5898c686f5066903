"""Setting up a lakehouse in object storage, and moving the embedded one there."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import sqlalchemy as sa

from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.postgresql import SCHEMAS, PostgresLedger, create_tables, storage
from taxi_assets.ledger.session import SessionLocks
from taxi_assets.ledger.store import Ledger
from taxi_assets.runtime.locks import exclusive, is_anyone_working_in
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.storage.files import (
    PARTIAL_SUFFIX,
    files_below,
    link_or_copy,
    long_form,
    name_below,
)
from taxi_assets.storage.objects import ObjectPath, Place
from taxi_assets.warehouse.delta.folder import WarehouseFolder
from taxi_assets.warehouse.delta.opening import (
    postgres_ledger,
    read_ledger,
    read_mark,
    refuse_older_ledger,
)

_FOLDERS = ("landing", "quarantine", "reference", "alerts")
_IN_WAREHOUSE = ("stages", "core", "mart", "reference")
_UPLOADS_AT_ONCE = 8


def initialize(settings: Settings, *, take_over: bool) -> str:
    """Returns the database's name. With nothing to do, it changes nothing."""
    if isinstance(store := settings.store, ObjectPath) and not store.exists():
        store.check_bucket()
    with closing(PostgresLedger(settings)) as ledger, ledger.transaction() as connection:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(0x7A71, 0)))  # one at a time
        if not ledger.version():
            create_tables(connection)
        if take_over or not ledger.select(storage.select()):
            folder = WarehouseFolder(settings)
            refuse_older_ledger(folder, ledger)
            if not read_mark(folder) and ledger.batches(is_current=True, last=1):
                raise TaxiError(
                    f"{folder.path} does not have this database's trips. Nothing was changed. Copy "
                    "all the files there first."
                )
            connection.execute(storage.delete())
            connection.execute(storage.insert().values(url=settings.storage_url))
    postgres_ledger(settings).close()
    return ledger.place


def script() -> str:
    """What `initialize` creates, and two roles with the least grants."""
    statements = []

    def note(statement: sa.ClauseElement, *_: object) -> None:
        literally = {"literal_binds": True}
        statements.append(str(statement.compile(engine, compile_kwargs=literally)).strip())

    create_tables(engine := sa.create_mock_engine("postgresql+psycopg://", note))
    schemas = ", ".join(SCHEMAS)
    statements += [
        "CREATE ROLE taxi_reader",
        "CREATE ROLE taxi_loader IN ROLE taxi_reader",
        f"GRANT USAGE ON SCHEMA {schemas} TO taxi_reader",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA {schemas} TO taxi_reader",
        f"GRANT INSERT, UPDATE ON ALL TABLES IN SCHEMA {schemas} TO taxi_loader",
        f"GRANT USAGE, UPDATE ON ALL SEQUENCES IN SCHEMA {schemas} TO taxi_loader",
        'GRANT DELETE ON ops."Storage" TO taxi_loader',
    ]
    return "\n\n".join(f"{one};" for one in ("BEGIN", *statements, "COMMIT"))


def copy_embedded(settings: Settings, reporter: Reporter) -> int:
    """Copy every file and then the ledger, with all its ids. Returns the batches that it copied."""
    data_dir = settings.data_dir
    with (
        closing(postgres_ledger(settings)) as ledger,
        closing(read_ledger(settings.embedded)) as embedded,
        ledger.in_one_session(),
        (locks := SessionLocks(ledger)).exclusive("copy-embedded", lambda: None, reporter.pause),
    ):
        guids, there = ({batch.batch_guid for batch in one.batches()} for one in (embedded, ledger))
        if guids <= there:
            return 0
        if there:
            raise TaxiError(
                f"The database {ledger.place} has other batches than {data_dir}, so the ids cannot "
                "be kept. Nothing was changed. Copy into a new database and a new folder."
            )
        source, target = WarehouseFolder(settings.embedded), WarehouseFolder(settings)
        refuse_older_ledger(target, embedded)
        with exclusive(data_dir, "workers"):  # no load can begin without this lock
            if is_anyone_working_in(data_dir) or locks.is_anyone_working():
                raise TaxiError("A load is under way. Stop it and `taxi ui`, then try again.")
            if source.mark.exists():  # first, so that nothing loads into a copy that is unfinished
                link_or_copy(source.mark, target.mark)
            _copy_files(settings, reporter)
            _copy_ledger(embedded, ledger)
    return len(guids)


def _copy_files(settings: Settings, reporter: Reporter) -> None:
    names = [*_FOLDERS, *(f"warehouse/{name}" for name in _IN_WAREHOUSE)]
    folders: dict[Place, Place] = {
        long_form(settings.data_dir / name): settings.store / name for name in names
    }
    folders[settings.embedded.bronze] = settings.bronze
    pairs = [
        (file, target / name_below(source, file))
        for source, target in folders.items()
        for file in files_below(source)
        # Only taxi.duckdb needs the listings of the stages.
        if not file.name.endswith(PARTIAL_SUFFIX) and file.parent.name != "stages"
    ]

    def copy(pair: tuple[Place, Place]) -> None:
        reporter.pause()
        link_or_copy(*pair)

    with reporter.progress("Copying", len(pairs), " files") as advance:
        threads = ThreadPoolExecutor(_UPLOADS_AT_ONCE)
        try:
            # A Delta table's log comes after its files.
            for is_log in (False, True):
                some = [pair for pair in pairs if (pair[0].parent.name == "_delta_log") == is_log]
                for _ in threads.map(copy, some):
                    advance(1)
        finally:
            threads.shutdown(cancel_futures=True)


def _copy_ledger(source: Ledger, target: Ledger) -> None:
    with target.transaction() as connection:
        for table in tables.metadata.sorted_tables:
            if rows := [row._asdict() for row in source.select(table.select())]:
                connection.execute(table.insert(), rows)
                if (key := table.autoincrement_column) is not None:
                    name = f'{table.schema}."{table.name}"'
                    sequence = sa.func.pg_get_serial_sequence(name, key.name)
                    connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))
