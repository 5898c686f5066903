"""Working through runs in this process, with worker processes beside it when there are many.

Dagster cannot execute two runs in one process. This module does not import it, so workers can start
while this process is still doing that.
"""

import multiprocessing
import multiprocessing.connection
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from typing import TYPE_CHECKING, Any

from taxi_assets.errors import TaxiError
from taxi_assets.runs.requests import Outcome, Run
from taxi_assets.runtime.machine import spare_the_collector
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings

if TYPE_CHECKING:
    from taxi_assets.runs.launcher import Launcher

_WORTH_WORKERS = 4  # runs; a worker takes about as long to start as a month does to load
# On Windows, Ctrl-C cannot break into a wait, and takes effect only between two.
_SECONDS_BETWEEN_LOOKS = 0.2


class _LazyLauncher:
    """Executes a process's runs. It imports Dagster only when the first run comes."""

    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self._settings = settings
        self._reporter = reporter
        self._opened: Launcher | None = None

    @property
    def launcher(self) -> "Launcher":
        from taxi_assets.runs.launcher import Launcher

        self._opened = self._opened or Launcher(self._settings, self._reporter)
        return self._opened

    def execute(self, run: Run) -> Outcome:
        return self.launcher.execute(run)

    def report_states(self) -> None:
        self.launcher.report_states()

    def close(self) -> None:
        if self._opened:
            self._opened.close()


class Runner:
    def __init__(self, settings: Settings, reporter: Reporter, workers: int) -> None:
        self._settings = settings
        self._reporter = reporter
        self._workers = workers
        self._in_process = _LazyLauncher(settings, reporter)

    def execute(
        self, runs: Sequence[Run], why_not: Callable[[Run], str | None]
    ) -> Iterator[Outcome]:
        """Yield each outcome as its run ends. `why_not` can give a reason to skip a run."""
        at_once = min(self._workers, len(runs)) if len(runs) >= _WORTH_WORKERS else 1
        # In the main thread Dagster would take over Ctrl-C, and stop only the run in hand.
        thread = ThreadPoolExecutor(1)
        workers = _Workers(at_once - 1, self._settings, self._reporter) if at_once > 1 else None
        to_do, under_way = deque(runs), set[Future[Outcome]]()
        in_thread: Future[Outcome] | None = None
        try:
            while to_do or under_way:
                while to_do and len(under_way) < at_once:
                    run = to_do.popleft()
                    if reason := why_not(run):
                        yield Outcome(run, None, reason)
                    elif workers and in_thread in under_way:
                        under_way.add(workers.submit(run))
                    else:
                        under_way.add(in_thread := thread.submit(self._in_process.execute, run))
                ended, under_way = wait(under_way, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED)
                yield from (future.result() for future in ended)
            if runs:
                thread.submit(self._in_process.report_states).result()
        except BrokenExecutor:
            raise TaxiError(
                "A worker process was killed, perhaps for lack of memory. Nothing is half loaded; "
                "run the command again, with a lower TAXIPIPELINE_MEMORY_LIMIT_MB if need be."
            ) from None
        except KeyboardInterrupt:
            self._reporter.info("Stopping after the step in hand.")
            raise
        finally:
            if under_way:
                self._reporter.stop()
                if workers:
                    workers.stop()
            thread.shutdown()
            if workers:
                workers.close()

    def close(self) -> None:
        if self._settings.alert_urls:
            self._in_process.launcher.send_alerts()
        self._in_process.close()


class _Workers:
    def __init__(self, count: int, settings: Settings, reporter: Reporter) -> None:
        listen, self._tell = multiprocessing.Pipe(duplex=False)
        start = (settings, type(reporter), listen)
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(count, context, _start_worker, start)

    def submit(self, run: Run) -> Future[Outcome]:
        return self._pool.submit(_execute_in_worker, run)

    def stop(self) -> None:
        """Make their runs end after the step in hand."""
        self._tell.send_bytes(b"stop")

    def close(self) -> None:
        self._pool.shutdown()


_worker_launchers: list[_LazyLauncher] = []


def _start_worker(settings: Settings, reporter_class: type[Reporter], parent: Any) -> None:
    """`parent` is the end of a pipe, whose type differs between systems."""
    spare_the_collector()
    reporter = reporter_class()
    _worker_launchers.append(_LazyLauncher(settings, reporter))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command decides

    def follow_the_command() -> None:
        command = multiprocessing.parent_process()
        assert command
        if parent in multiprocessing.connection.wait([parent, command.sentinel]):
            reporter.stop()
            command.join()
        os._exit(1)  # the command was killed, so its workers must stop too

    threading.Thread(target=follow_the_command, daemon=True).start()


def _execute_in_worker(run: Run) -> Outcome:
    with ThreadPoolExecutor(1) as away_from_signals:
        return away_from_signals.submit(_worker_launchers[0].execute, run).result()
