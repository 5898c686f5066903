"""A *worker* is one step or command at work, with its scratch space and its locks.

It holds a lock for as long as it lives, so other processes can tell when it has died.
"""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from taxi_assets.runtime.locks import Locks, exclusive
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.runtime.scratch import Scratch
from taxi_assets.settings import Settings
from taxi_assets.storage.files import remove


@dataclass(frozen=True)
class Worker:
    """Only what runs a whole stage takes all of this. Other functions take the part they use."""

    id: str
    settings: Settings
    reporter: Reporter
    scratch: Scratch
    locks: Locks
    run_id: str | None  # Dagster's
    trigger: str  # what started the run: command, manual, sensor, schedule or backfill


@contextmanager
def working(
    settings: Settings,
    reporter: Reporter | None = None,
    run_id: str | None = None,
    trigger: str = "manual",
) -> Iterator[Worker]:
    worker_id, reporter = uuid.uuid4().hex, reporter or Reporter()
    folder = settings.data_dir / "scratch" / worker_id
    scratch = Scratch(folder, settings.memory_limit_mb, reporter)
    locks = Locks(settings.data_dir, reporter)
    try:
        with ExitStack() as until_the_end:
            with exclusive(settings.data_dir, "workers"):
                until_the_end.enter_context(exclusive(folder, "alive"))
            yield Worker(worker_id, settings, reporter, scratch, locks, run_id, trigger)
    finally:
        scratch.close()
        with exclusive(settings.data_dir, "workers"):
            remove(folder)
