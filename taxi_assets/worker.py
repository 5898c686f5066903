"""A *worker* is one step or command at work, with its scratch space, DuckDB and locks.

It holds a lock for as long as it lives, so other processes can tell when it has died.
"""

import re
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from taxi_assets import sql
from taxi_assets.databases import Database
from taxi_assets.files import link_or_copy, remove
from taxi_assets.locks import SharedLocks, exclusive, is_held
from taxi_assets.object_storage import Place
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings


@dataclass
class Worker:
    id: str
    settings: Settings
    reporter: Reporter
    run_id: str | None  # Dagster's
    trigger: str  # what started the run: command, manual, sensor, schedule or backfill
    # The warehouse sets these when loaders on several machines share it.
    shared_locks: SharedLocks | None = None
    _downloads: dict[Place, Path] = field(default_factory=dict, init=False)
    _databases: dict[float, Database] = field(default_factory=dict, init=False)
    _connecting: threading.Lock = field(default_factory=threading.Lock, init=False)

    def new_folder(self) -> Path:
        """It is removed when the worker ends, however it ends."""
        folder = self.settings.data_dir / "scratch" / self.id / uuid.uuid4().hex[:8]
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
            with self._connect(share) as db, self.reporter.on_stop(db.interrupt):
                yield db, folder
        except BaseException:
            self._databases.pop(share, None)  # some errors leave a database unusable
            raise
        finally:
            remove(folder)

    def _connect(self, share: float) -> sql.Duck:
        with self._connecting:
            if not (database := self._databases.get(share)):
                memory_mb = int(self.settings.memory_limit_mb * share)
                database = self._databases[share] = Database(self.new_folder() / "spill", memory_mb)
            return database.connect()

    def close(self) -> None:
        while self._databases:
            self._databases.popitem()[1].close()

    def lock(self, name: str, what_for: str | None = None) -> AbstractContextManager[None]:
        """Given `what_for`, a wait is reported."""

        def on_wait() -> None:
            if what_for:
                self.reporter.info(f"Waiting for {what_for}.")

        if self.shared_locks:
            return self.shared_locks.exclusive(name, on_wait, self.reporter.pause)
        return exclusive(self.settings.data_dir, name, on_wait, self.reporter.pause)

    def lock_on_this_disk(self, name: str) -> AbstractContextManager[None]:
        return exclusive(self.settings.data_dir, name, pause=self.reporter.pause)

    def living(self, worker_ids: Collection[str]) -> set[str]:
        """Those of the workers that still run. What dead ones left on this disk is removed."""
        here = living_workers(self.settings.data_dir)
        if self.shared_locks:
            return {one for one in worker_ids if self.shared_locks.is_alive(one)}
        return here & set(worker_ids)

    def lock_file(self, file_hash: str) -> AbstractContextManager[None]:
        """Held while these bytes are taken in, or deleted."""
        return self.lock(f"file-{file_hash[:2]}")

    def lock_month(self, fleet: str, month: str) -> AbstractContextManager[None]:
        return self.lock(f"month-{fleet}-{month}", f"another load of {fleet} {month}")


@contextmanager
def working(
    settings: Settings,
    reporter: Reporter | None = None,
    run_id: str | None = None,
    trigger: str = "manual",
) -> Iterator[Worker]:
    worker = Worker(uuid.uuid4().hex, settings, reporter or Reporter(), run_id, trigger)
    scratch = settings.data_dir / "scratch" / worker.id
    try:
        with ExitStack() as until_the_end:
            with exclusive(settings.data_dir, "workers"):
                until_the_end.enter_context(exclusive(scratch, "alive"))
            yield worker
    finally:
        worker.close()
        with exclusive(settings.data_dir, "workers"):
            remove(scratch)


def is_anyone_working_in(data_dir: Path) -> bool:
    """Whether any worker is alive. False if this user may not read the locks."""
    with suppress(OSError):
        return any(map(is_held, data_dir.glob("scratch/*/locks/alive.lock")))
    return False


def living_workers(data_dir: Path) -> set[str]:
    """The ids of this disk's workers that still run. What the others left is removed."""
    alive = set()
    with exclusive(data_dir, "workers"):
        for folder in (data_dir / "scratch").glob("*"):
            if not re.fullmatch("[0-9a-f]{32}", folder.name):
                continue
            if is_held(folder / "locks" / "alive.lock"):
                alive.add(folder.name)
            else:
                remove(folder)
    return alive
