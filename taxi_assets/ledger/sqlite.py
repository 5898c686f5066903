"""The ledger as a SQLite file."""

import sqlite3
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.tables import metadata, version_table
from taxi_assets.ledger.version import FORMAT_VERSION, connect_sqlite, damaged_ledger

_NO_SCHEMAS = {"schema_translate_map": {"ops": None, "landing": None}}


def empty_ledger() -> Ledger:
    """A ledger in memory, for commands that read a data folder before its first load."""
    engine = sa.create_engine("sqlite://", poolclass=sa.StaticPool, execution_options=_NO_SCHEMAS)
    metadata.create_all(engine)
    return Ledger(engine)


def sqlite_ledger(path: Path) -> Ledger:
    engine = _engine(path)
    engine.dispose()  # an idle connection would still read a file that has since been replaced
    return Ledger(engine)


def create_ledger(path: Path) -> None:
    """It skips the migrations, which a test shows to give the same tables."""
    path.parent.mkdir(parents=True, exist_ok=True)
    ledger = sqlite_ledger(path)
    with ledger.engine.raw_connection() as raw:
        raw.cursor().execute("PRAGMA journal_mode = WAL")  # readers never block a writer
    with ledger.transaction() as connection:
        metadata.create_all(connection, checkfirst=False)
        version_table.create(connection)
        connection.execute(version_table.insert().values(version_num=FORMAT_VERSION))
    ledger.close()


@lru_cache(maxsize=4)
def _engine(path: Path) -> sa.Engine:
    """Kept between steps for its compiled statements. Closing a ledger closes its connections."""
    engine = sa.create_engine(
        "sqlite://",
        creator=partial(connect_sqlite, path),
        poolclass=sa.QueuePool,
        max_overflow=-1,
        execution_options=_NO_SCHEMAS,
    )
    sa.event.listen(engine, "begin", _begin)
    sa.event.listen(engine, "handle_error", partial(_name_damage, path))
    return engine


def _name_damage(path: Path, context: sa.engine.ExceptionContext) -> None:
    if type(context.original_exception) is sqlite3.DatabaseError:  # and not one of its subclasses
        raise damaged_ledger(path, context.original_exception)


def _begin(connection: Any) -> None:
    # A writer takes its lock at once: SQLite fails, rather than waits, when a reader turns writer.
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
