"""Locks between processes. The system releases them when a process dies, however it dies."""

import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from taxi_assets.files import remove


@contextmanager
def exclusive(
    data_dir: Path, name: str, on_wait: Callable[[], None] | None = None
) -> Iterator[None]:
    lock = _lock(data_dir / "locks" / f"{name}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if on_wait:
            on_wait()
        lock.acquire(poll_interval=0.01)
    try:
        yield
    finally:
        lock.release()


class Worker:
    """Proof that a process is alive, and a scratch folder that is cleared once it is not."""

    def __init__(self, data_dir: Path) -> None:
        self.id = uuid.uuid4().hex
        self.scratch = data_dir / "scratch" / self.id
        self._data_dir = data_dir
        with exclusive(data_dir, "workers"):
            self._lock = _lock(self.scratch / "alive.lock")
            self._lock.acquire()

    def new_folder(self) -> Path:
        folder = self.scratch / uuid.uuid4().hex
        folder.mkdir()
        return folder

    def close(self) -> None:
        with exclusive(self._data_dir, "workers"):
            self._lock.release()
            remove(self.scratch)


def living_workers(data_dir: Path) -> set[str]:
    """The ids of workers that still run. What the others left in scratch is removed."""
    alive = set()
    with exclusive(data_dir, "workers"):
        for folder in (data_dir / "scratch").glob("*"):
            if not re.fullmatch("[0-9a-f]{32}", folder.name):
                continue
            lock = _lock(folder / "alive.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                alive.add(folder.name)
            else:
                lock.release()
                remove(folder)
    return alive


def _lock(path: Path) -> FileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path, thread_local=False)
