"""Carrying out a list of loads: files are fetched and read ahead while Dagster runs each month."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from datetime import timedelta
from types import ModuleType
from typing import TYPE_CHECKING, cast

import duckdb
import sqlalchemy as sa

from taxi_assets.cli.output import say
from taxi_assets.cli.results import Results
from taxi_assets.cli.terminal import TerminalReporter
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.ledger.records import Batch
from taxi_assets.loading.arrival import Receipt
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.loading.recovery import open_pipeline
from taxi_assets.machine import cores_and_megabytes, months_side_by_side
from taxi_assets.settings import Settings

if TYPE_CHECKING:
    from taxi_assets.defs.launcher import Launcher


@dataclass(frozen=True)
class Task:
    label: str
    month: str | None  # None when only reading will tell
    receive: Callable[[], Sequence[Receipt]]


def command_pipeline(settings: Settings) -> AbstractContextManager[Pipeline]:
    return open_pipeline(settings, TerminalReporter(), trigger="command")


def run_tasks(pipeline: Pipeline, tasks: Sequence[Task]) -> bool:
    """Print a summary, and return whether everything loaded."""
    # Readers need the interpreter only for moments, and should not wait 5 ms for each.
    sys.setswitchinterval(0.0002)
    results = Results(pipeline)
    # Dagster takes over Ctrl-C in the main thread, and would stop only the run in hand.
    with ThreadPoolExecutor(1) as worker:
        try:
            worker.submit(_work_through, pipeline, tasks, results).result()
        except KeyboardInterrupt:
            pipeline.reporter.info("Stopping after the step in hand.")
            pipeline.stop()
            worker.shutdown()
            raise
        finally:
            results.print()
    if results.is_empty:
        say("Nothing was loaded: there is nothing new.")
    return results.all_well


def _work_through(pipeline: Pipeline, tasks: Sequence[Task], results: Results) -> None:
    # Dagster takes two seconds to start, which the readers can use.
    with (
        closing(_ReadAhead(pipeline, tasks)) as readers,
        closing(_open_dagster(pipeline)) as launcher,
    ):
        started = time.monotonic()
        for done, (task, reading) in enumerate(readers, 1):
            _finish(pipeline, launcher, task, reading, results)
            pipeline.reporter.pause()
            if len(tasks) > 1:
                left = (time.monotonic() - started) / done * (len(tasks) - done)
                estimate = f", about {timedelta(seconds=round(left))} left" if left else ""
                pipeline.reporter.info(f"[{done}/{len(tasks)}] {task.label}{estimate}")


def _open_dagster(pipeline: Pipeline) -> "Launcher":
    # Dagster's dependencies load these if they can, at 5% of a month's time, only to colour
    # tracebacks that are never shown here.
    hidden = [name for name in ("rich", "pygments") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden, cast(ModuleType, None)))
    try:
        from taxi_assets.defs.launcher import Launcher

        return Launcher(pipeline)
    finally:
        for name in hidden:
            del sys.modules[name]


def _give_way() -> None:
    """Readers can use every core, and Dagster only one, so it should never wait for it."""
    if sys.platform == "linux":  # where this applies to a thread, and to those that it starts
        os.nice(5)


def _finish(
    pipeline: Pipeline,
    launcher: "Launcher",
    task: Task,
    reading: Future[Sequence[Receipt]],
    results: Results,
) -> None:
    try:
        receipts = reading.result()
    except (TaxiError, OSError, duckdb.Error, sa.exc.DBAPIError) as error:
        pipeline.reporter.pause()
        results.add_failure(task.label, task.month, first_line(error))
        return
    months: dict[tuple[str, str], list[Batch]] = {}
    for receipt in receipts:
        for batch in receipt.batches:
            waiting = months.setdefault((batch.fleet, batch.month), [])
            waiting += [batch] if batch in receipt.waiting else []
    run_errors = {}
    for (fleet, month), waiting in sorted(months.items()):
        contract = pipeline.contracts[fleet]
        if pipeline.reporter.stopping.is_set():
            break
        if waiting or not launcher.shows_as_loaded(contract, month):
            for batch in waiting:
                pipeline.reporter.info(
                    f"Loading {batch.source_file_name} into {month}: {batch.rows:,} rows"
                )
            outcome = launcher.run(
                contract,
                month,
                [batch.batch_id for batch in waiting or pipeline.ledger.current(fleet, month)],
            )
            for warning in outcome.warnings:
                pipeline.reporter.warn(f"{month}: {warning}")
            run_errors[fleet, month] = outcome.error
    results.add(receipts, run_errors)


class _ReadAhead:
    """Yields the tasks in order, each with its reading, and keeps a few readings under way."""

    def __init__(self, pipeline: Pipeline, tasks: Sequence[Task]) -> None:
        self._pipeline = pipeline
        self._to_start = deque(tasks)
        self._started: deque[tuple[Task, Future[Sequence[Receipt]]]] = deque()
        self._width = months_side_by_side(pipeline.settings)
        self._pool = ThreadPoolExecutor(self._width, initializer=_give_way)
        self._start_more()

    def __iter__(self) -> Iterator[tuple[Task, Future[Sequence[Receipt]]]]:
        while self._started:
            yield self._started[0]
            self._started.popleft()
            self._start_more()

    def close(self) -> None:
        if self._started:
            self._pipeline.stop()
        self._pool.shutdown(cancel_futures=True)

    def _start_more(self) -> None:
        while self._to_start and len(self._started) < self._width + 2:
            # A file is judged against its month, so it waits for the files before it in that month.
            month, busy = self._to_start[0].month, {task.month for task, _ in self._started}
            if busy and (month is None or busy & {month, None}):
                break
            task = self._to_start.popleft()
            reading = self._pool.submit(self._pipeline.turns.next(task.receive))
            self._started.append((task, reading))
        # While there are files for every reader, sharing out the cores beats fighting over them.
        all_busy = len(self._started) >= self._width + 2
        self._pipeline.cores_for_a_file = (
            cores_and_megabytes()[0] // self._width if all_busy else None
        )
