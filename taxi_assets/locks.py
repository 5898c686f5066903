"""Locks between processes. The system releases them when a process dies, however it dies."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout


class SharedLocks(Protocol):
    """Locks that hold between machines, where a lock on a file would not."""

    def exclusive(
        self, name: str, on_wait: Callable[[], None], pause: Callable[[float], None]
    ) -> AbstractContextManager[None]: ...

    def is_alive(self, worker_id: str) -> bool: ...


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


def _lock(folder: Path, name: str) -> FileLock:
    (folder / "locks").mkdir(parents=True, exist_ok=True)
    return FileLock(folder / "locks" / f"{name}.lock", thread_local=False)


def _acquired(lock: FileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True
