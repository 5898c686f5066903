"""Setting up once, in each test process, what is the same for every test.

A new installation spends about 0.4 s on an empty ledger, an empty Dagster history and taxi.duckdb.
The first test that needs one runs the real code, and later tests get a copy of what it wrote.
Commands that a test spawns get none of this.
"""

from functools import lru_cache

import sqlalchemy as sa
from alembic.script import ScriptDirectory
from dagster._core.storage.event_log.sqlite import consolidated_sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage

from taxi_assets.runs import history
from taxi_assets.storage.files import replacing
from taxi_assets.warehouse.delta import opening, views_file

_engines = {}


def reuse_set_up(patch):
    _copy_after_the_first_time(patch, opening, "create_ledger", _ledger)
    _copy_after_the_first_time(patch, history, "_create_history", _history)
    _copy_after_the_first_time(patch, views_file, "_create_views", _views)
    # Dagster makes an engine for each event, and so connects and compiles its statements anew.
    for storage in (consolidated_sqlite_event_log, sqlite_run_storage):
        patch.setattr(storage, "create_engine", _engine)
    # It also reads all its migrations whenever it opens an instance.
    patch.setattr(ScriptDirectory, "from_config", lru_cache(8)(ScriptDirectory.from_config))


def close_connections():
    """After each test, since the next one has other files at the same paths."""
    for engine in _engines.values():
        engine.dispose()


# Each of these takes its function's arguments. It returns what that function's files depend on,
# their folder and their patterns; or None if the function is to run, as its files exist.


def _ledger(path):
    return None if path.exists() else ("any", path.parent, [path.name])


def _history(home):
    return None if (home / "history").exists() else ("any", home / "history", ["*.db"])


def _views(folder, digest, *_):
    return digest, folder.path, ["*taxi.duckdb*", folder.no_rows.name]


def _copy_after_the_first_time(patch, module, name, describe):
    real, written = getattr(module, name), {}

    def create(*arguments):
        if not (description := describe(*arguments)):
            return real(*arguments)
        key, folder, patterns = description
        if key not in written:
            real(*arguments)
            paths = [path for pattern in patterns for path in folder.glob(pattern)]
            written[key] = {path.name: path.read_bytes() for path in paths}
            return None
        for file_name, content in written[key].items():
            with replacing(folder / file_name) as partial:
                partial.write_bytes(content)
        return None

    patch.setattr(module, name, create)


def _engine(url, poolclass, connect_args=None):
    if "/site/data/dagster/history/" not in url:  # a folder that Dagster or a test may move
        return sa.create_engine(url, poolclass=poolclass, connect_args=connect_args or {})
    if url not in _engines:
        _engines[url] = sa.create_engine(url, connect_args=connect_args or {})
    return _engines[url]
