"""Locks between processes. The system releases them when a process dies, however it dies."""

import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from taxi_assets.runtime.reporter import Reporter
from taxi_assets.storage.files import remove


class SharedLocks(Protocol):
    """Locks that hold between machines, where a lock on a file would not."""

    def exclusive(
        self, name: str, on_wait: Callable[[], None], pause: Callable[[float], None]
    ) -> AbstractContextManager[None]: ...

    def is_alive(self, worker_id: str) -> bool: ...


@dataclass
class Locks:
    """A worker's locks. To avoid a deadlock, core's is taken before any month's."""

    data_dir: Path
    reporter: Reporter
    shared: SharedLocks | None = None  # the warehouse sets these if several machines share it

    def named(self, name: str, what_for: str | None = None) -> AbstractContextManager[None]:
        """Given `what_for`, a wait is reported."""

        def on_wait() -> None:
            if what_for:
                self.reporter.info(f"Waiting for {what_for}.")

        if self.shared:
            return self.shared.exclusive(name, on_wait, self.reporter.pause)
        return exclusive(self.data_dir, name, on_wait, self.reporter.pause)

    def on_this_disk(self, name: str) -> AbstractContextManager[None]:
        return exclusive(self.data_dir, name, pause=self.reporter.pause)

    def file(self, file_hash: str) -> AbstractContextManager[None]:
        """Held while these bytes are taken in, or deleted."""
        return self.named(f"file-{file_hash[:2]}")

    def month(self, fleet: str, month: str) -> AbstractContextManager[None]:
        return self.named(f"month-{fleet}-{month}", f"another load of {fleet} {month}")

    def core(self, fleet: str) -> AbstractContextManager[None]:
        """Months can share trips, so only one of a fleet changes core at a time."""
        return self.named(f"core-{fleet}")

    def living(self, worker_ids: Collection[str]) -> set[str]:
        """Those of the workers that still run. What dead ones left on this disk is removed."""
        here = living_workers(self.data_dir)
        if self.shared:
            return {one for one in worker_ids if self.shared.is_alive(one)}
        return here & set(worker_ids)


@contextmanager
def exclusive(
    folder: Path,
    name: str,
    on_wait: Callable[[], None] = lambda: None,
    pause: Callable[[float], None] = time.sleep,
) -> Iterator[None]:
    lock = _lock(folder, name)
    if not _acquired(lock):
        on_wait()
        while not _acquired(lock):
            pause(0.01)
    try:
        yield
    finally:
        lock.release()


def is_held(lock_file: Path) -> bool:
    lock = FileLock(lock_file)
    if not _acquired(lock):
        return True
    lock.release()
    return False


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


def _lock(folder: Path, name: str) -> FileLock:
    (folder / "locks").mkdir(parents=True, exist_ok=True)
    return FileLock(folder / "locks" / f"{name}.lock", thread_local=False)


def _acquired(lock: FileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True
