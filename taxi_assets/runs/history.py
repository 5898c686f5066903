"""The Dagster instance that a command's runs are recorded in.

Dagster's SQLite storage makes a new engine for every statement, and so connects, reads the schema
and compiles its SQL anew, which is half of a small run's time. While a command has the history
open, two of SQLAlchemy's events give those engines connections and statements that last. Those
connections wait for the disk once a run, and not at each of its 250 commits.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy as sa

from taxi_assets.runs.dagster_home import dagster_home, storage_config
from taxi_assets.runtime.locks import exclusive
from taxi_assets.settings import Settings
from taxi_assets.storage.files import remove

# Capturing a run's output would take over the terminal's, and its log is in the history anyway.
_NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster.core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}


def open_instance(settings: Settings) -> dg.DagsterInstance:
    """`local_temp` is the public way to open a folder's instance with one setting overruled."""
    home = dagster_home(settings)
    with exclusive(settings.data_dir, "dagster-set-up"):
        if home == settings.dagster_home:
            _create_history(home)
        instance = dg.DagsterInstance.local_temp(str(home), _NO_CAPTURE)
        instance.get_run_records(limit=1)  # which sets up its storage
    return instance


def _create_history(home: Path) -> None:
    """Create Dagster's databases elsewhere and move them in, so a kill leaves none half made."""
    history, aside = home / "history", home / "new"
    if not any(history.glob("*.db")):
        remove(aside)
        aside.mkdir()
        config = storage_config(aside / "history") | _NO_CAPTURE
        with dg.DagsterInstance.local_temp(str(aside), config) as instance:
            instance.get_run_records(limit=1)
        remove(history)
        (aside / "history").rename(history)
        remove(aside)


class _Connection(sqlite3.Connection):
    """Closing it only ends its transaction and its queries, for as long as its file is kept."""

    def __init__(self, file: str, **options: Any) -> None:
        super().__init__(file, **options)
        self._file = file
        self._cursors: list[sqlite3.Cursor] = []
        # A kill loses nothing. A power cut can lose what came since `write_through`, and no more.
        self.execute("PRAGMA synchronous = NORMAL")

    def cursor(self, *arguments: Any) -> Any:
        self._cursors.append(cursor := super().cursor(*arguments))
        return cursor

    def close(self) -> None:
        while self._cursors:
            self._cursors.pop().close()  # one that is half read would keep an old snapshot
        self.rollback()
        if (idle := _idle.get(self._file)) is None:
            super().close()
        elif self not in idle:
            idle.append(self)


class _Statements(dict[Any, Any]):
    """Compiled statements, which SQLAlchemy would keep apart for each engine's dialect."""

    def get(self, key: Any, default: Any = None) -> Any:
        return super().get(self._for_any_engine(key), default)

    def __setitem__(self, key: Any, statement: Any) -> None:
        super().__setitem__(self._for_any_engine(key), statement)

    @staticmethod
    def _for_any_engine(key: Any) -> tuple[Any, ...]:
        return tuple(part for part in key if not isinstance(part, sa.Dialect))


_idle: dict[str, list[_Connection]] = {}  # for each file that is kept
_statements = _Statements()


@contextmanager
def keeping_connections(history: Path) -> Iterator[None]:
    """No other database of this process is affected."""
    kept: dict[str, list[_Connection]] = {
        str(file): [] for file in history.glob("*.db") if str(file) not in _idle
    }
    _idle.update(kept)
    try:
        yield
    finally:
        for file in kept:
            for connection in _idle.pop(file):
                connection.close()
        _statements.clear()


def write_through() -> None:
    """Put on the disk what the kept connections have committed."""
    for file in [*_idle]:
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA wal_checkpoint")


@sa.event.listens_for(sa.Engine, "do_connect")
def _connect(_: object, __: object, arguments: Any, options: Any) -> _Connection | None:
    """`None` leaves it to SQLAlchemy."""
    if not arguments or (idle := _idle.get(str(arguments[0]))) is None:
        return None
    with suppress(IndexError):
        return idle.pop()
    return _Connection(arguments[0], **options | {"check_same_thread": False})


@sa.event.listens_for(sa.Engine, "engine_connect")
def _share_statements(connection: sa.Connection) -> None:
    if isinstance(connection.connection.dbapi_connection, _Connection):
        connection.execution_options(compiled_cache=_statements)
