"""A worker's scratch space, and the DuckDB that it computes in.

Opening a DuckDB takes as long as staging a small file, so a process keeps one spare for its next
worker. They hold no tables, only the reading macros.
"""

import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from taxi_assets import sql
from taxi_assets.runtime.reporter import Reporter, Stopped
from taxi_assets.storage.files import link_or_copy, remove
from taxi_assets.storage.objects import Place

_spare: dict[int, sql.Duck] = {}  # by its memory limit
_SECONDS_BETWEEN_LOOKS = 1
_ASIDE, _ALIVE = ".taxi-export-", ".alive"


class Scratch:
    """All that is in it is removed when its worker ends, however that ends."""

    def __init__(self, folder: Path, memory_mb: int, reporter: Reporter) -> None:
        self._folder, self._memory_mb, self._reporter = folder, memory_mb, reporter
        self._downloads: dict[Place, Path] = {}
        self._databases: dict[float, Database] = {}
        self._connecting = threading.Lock()

    def new_folder(self) -> Path:
        folder = self._folder / uuid.uuid4().hex[:8]
        folder.mkdir()
        return folder

    def on_this_disk(self, place: Place) -> Path:
        """For a file that never changes. One in object storage is downloaded, once."""
        if isinstance(place, Path):
            return place
        if place not in self._downloads:
            copy = self.new_folder() / place.name
            link_or_copy(place, copy)
            self._downloads[place] = copy
        return self._downloads[place]

    @contextmanager
    def duckdb(self, share: float = 1) -> Iterator[tuple[sql.Duck, Path]]:
        """A connection that Ctrl-C interrupts, and a folder that lasts as long as it does.

        Those with the same `share` of the memory limit take it together.
        """
        folder = self.new_folder()
        try:
            with self._connect(share) as db, self._reporter.on_stop(db.interrupt):
                yield db, folder
        except BaseException:
            self._databases.pop(share, None)  # some errors leave a database unusable
            raise
        finally:
            remove(folder)

    def close(self) -> None:
        while self._databases:
            self._databases.popitem()[1].close()

    def _connect(self, share: float) -> sql.Duck:
        with self._connecting:
            if not (database := self._databases.get(share)):
                memory_mb = int(self._memory_mb * share)
                database = self._databases[share] = Database(self.new_folder() / "spill", memory_mb)
            return database.connect()


class Database:
    def __init__(self, spill: Path, memory_mb: int) -> None:
        self._spill, self._memory_mb = spill, memory_mb
        if db := _spare.pop(memory_mb, None):
            db.execute(f"SET temp_directory = {sql.literal(spill)}")
        else:
            db = sql.connect(spill, memory_mb)
            db.execute("SET preserve_insertion_order = false")
            sql.define_reading_macros(db)
        self._db = db

    def connect(self) -> sql.Duck:
        return sql.another_connection(self._db)

    def close(self) -> None:
        if self._spill.exists():  # once it has spilled, DuckDB cannot move to another folder
            self._db.close()
        else:
            _spare.clear()
            _spare[self._memory_mb] = self._db


@contextmanager
def folder_aside(parent: Path | None) -> Iterator[Path]:
    """Scratch space on a user's disk, or else the system's. The next clears what a kill leaves."""
    parent = parent or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    for lock in parent.glob(f"{_ASIDE}*/{_ALIVE}"):
        with suppress(OSError):  # it is in use, or another user's
            with FileLock(lock, timeout=0):
                pass
            remove(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_ASIDE, dir=parent) as folder,
        FileLock(Path(folder, _ALIVE)),
    ):
        (empty := Path(folder, "files")).mkdir()
        yield empty


@contextmanager
def query_progress(db: sql.Duck, reporter: Reporter, what: str) -> Iterator[None]:
    """A query that ends within a second reports nothing."""
    done = threading.Event()

    def watch() -> None:
        if done.wait(_SECONDS_BETWEEN_LOOKS):
            return
        shown = 0
        with suppress(Stopped), reporter.progress(what, 100, "%") as advance:
            while True:
                percent = max(shown, int(db.query_progress()))
                advance(percent - shown)
                shown = percent
                if done.wait(_SECONDS_BETWEEN_LOOKS):
                    return

    db.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
