"""The ledger as a SQLite file."""

import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from taxi_assets.ledger import schema
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.tables import metadata
from taxi_assets.ledger.version import FORMAT_VERSION, ledger_path, refuse_newer
from taxi_assets.locks import exclusive

_NO_SCHEMAS = {"schema_translate_map": {"ops": None, "landing": None}}


def read_sqlite_ledger(data_dir: Path) -> Ledger:
    """The ledger; where there is none yet, an empty one that leaves nothing on disk."""
    if ledger_path(data_dir).exists():
        return open_sqlite_ledger(data_dir)
    engine = sa.create_engine("sqlite://", poolclass=sa.StaticPool, execution_options=_NO_SCHEMAS)
    metadata.create_all(engine)
    return Ledger(engine)


def open_sqlite_ledger(data_dir: Path) -> Ledger:
    """Open the ledger, creating or upgrading it if need be."""
    path = ledger_path(data_dir)
    path.parent.mkdir(parents=True, exist_ok=True)

    def connect() -> sqlite3.Connection:
        return sqlite3.connect(path, timeout=120, isolation_level=None, check_same_thread=False)

    engine = sa.create_engine(
        "sqlite://",
        creator=connect,
        poolclass=sa.QueuePool,
        max_overflow=-1,
        execution_options=_NO_SCHEMAS,
    )
    sa.event.listen(engine, "begin", _begin)
    ledger = Ledger(engine)
    with engine.connect() as connection:
        version = schema.stored_version(connection)
    refuse_newer(version, path.parent)
    if version != FORMAT_VERSION:
        with exclusive(data_dir, "ledger-upgrade"):
            with engine.raw_connection() as raw:
                raw.cursor().execute("PRAGMA journal_mode = WAL")  # readers never block a writer
            with ledger.transaction() as connection:
                schema.upgrade(connection)
    return ledger


def _begin(connection: Any) -> None:
    # A writer takes its lock at once: SQLite fails, rather than waits, when a reader turns writer.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
