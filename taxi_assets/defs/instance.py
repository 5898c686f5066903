"""The Dagster instance that `dagster.yaml` names: Dagster's SQLite storage, in the data folder.

Dagster builds a new engine for every statement, and a new database for every run. Keeping one of
each halves what it adds to a month's load. The tables are Dagster's own.
"""

import os
import sqlite3
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import dagster as dg
import psutil
import sqlalchemy as sa
import yaml
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.sqlite import create_db_conn_string
from dagster._serdes import ConfigurableClassData

from taxi_assets.files import remove
from taxi_assets.locks import exclusive
from taxi_assets.machine import months_side_by_side
from taxi_assets.settings import load_settings, pinned

# A backfill waits for the daemon's next look, which is every 30 s and has no setting.
if _daemon := sys.modules.get("dagster._daemon.controller"):
    vars(_daemon)["DEFAULT_DAEMON_INTERVAL_SECONDS"] = 5


class TaxiInstance(dg.DagsterInstance):
    @classmethod
    def config_schema(cls) -> Mapping[str, Any]:
        return {}

    @staticmethod
    def config_defaults(base_dir: str) -> Mapping[str, Any]:
        # Without DAGSTER_HOME, `dagster dev` offers a folder that it deletes on exit.
        is_temporary = Path(base_dir).name.startswith(".tmp_dagster_home_")
        if is_temporary:
            os.environ.update(pinned(psutil.Process().environ()))  # as this process was started
        settings = load_settings()
        home = settings.dagster_home if is_temporary else Path(base_dir)
        defaults = InstanceRef.config_defaults(str(home))
        history = {"config_yaml": yaml.dump({"base_dir": str(home / "history")})}
        parts = {
            f"{part}_storage": {"module_name": __name__, "class_name": kind} | history
            for part, kind in (("run", "Runs"), ("event_log", "Events"), ("schedule", "Schedules"))
        }
        storage = ConfigurableClassData(
            "dagster._core.storage.legacy_storage", "CompositeStorage", yaml.dump(parts)
        )
        side_by_side = months_side_by_side(settings)
        queue = {
            "dequeue_interval_seconds": 1,
            # One more than backfills may take, so that the monthly run never waits for them.
            "max_concurrent_runs": side_by_side + 1,
            "tag_concurrency_limits": [{"key": "dagster/backfill", "limit": side_by_side}],
        }
        coordinator = ConfigurableClassData(
            "dagster._core.run_coordinator", "QueuedRunCoordinator", yaml.dump(queue)
        )
        return {**defaults, "storage": storage, "run_coordinator": coordinator}


class _KeptEngine:
    _conn_string: str

    @cached_property
    def _engine(self) -> sa.Engine:
        engine = sa.create_engine(self._conn_string, connect_args={"timeout": 60}, max_overflow=-1)

        @sa.event.listens_for(engine, "connect")
        def sync_at_checkpoints(connection: sqlite3.Connection, _: object) -> None:
            # A power cut may lose the last events, but corrupts nothing; the ledger is the record.
            connection.execute("PRAGMA synchronous = NORMAL")

        return engine


def _database(base_dir: str, name: str, create: Callable[[str], object]) -> str:
    """Its address. A new one is made aside and moved in, since Dagster's set-up is not atomic."""
    target = Path(base_dir, f"{name}.db")
    if not target.exists():
        with exclusive(target.parent.parent, "new-database"):
            aside = target.with_name("new")
            remove(aside)
            if not target.exists():
                create(str(aside))
                (aside / target.name).replace(target)
                remove(aside)
    return create_db_conn_string(base_dir, name)


class Schedules(SqliteScheduleStorage):
    """Made on first use, which a command never reaches."""

    _base_dir: str

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> Self:
        storage = cls(create_db_conn_string(config_value["base_dir"], "schedules"), inst_data)
        storage._base_dir = config_value["base_dir"]
        return storage

    def connect(self) -> Any:
        _database(self._base_dir, "schedules", SqliteScheduleStorage.from_local)
        return super().connect()


class Runs(_KeptEngine, SqliteRunStorage):
    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> Self:
        return cls(
            _database(config_value["base_dir"], "runs", SqliteRunStorage.from_local), inst_data
        )

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def dispose(self) -> None:
        self._engine.dispose()


class Events(_KeptEngine, ConsolidatedSqliteEventLogStorage):
    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Any) -> Self:
        _database(config_value["base_dir"], "event_log", ConsolidatedSqliteEventLogStorage)
        return cls(config_value["base_dir"], inst_data)

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def has_table(self, table_name: str) -> bool:
        return table_name in self._tables

    @cached_property
    def _tables(self) -> list[str]:
        return sa.inspect(self._engine).get_table_names()

    # Dagster watches the file for changes, and an open connection leaves those in the journal.
    @cached_property
    def _watcher(self) -> SqlPollingEventWatcher:
        return SqlPollingEventWatcher(self)

    def watch(self, run_id: str, cursor: str | None, callback: Any) -> None:
        self._watcher.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Any) -> None:
        self._watcher.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        self._watcher.close()
        self._engine.dispose()
