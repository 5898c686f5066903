"""Working through runs: a few in this process, and many side by side in worker processes.

Dagster cannot execute two runs in one process. This module does not import it, so a command that
only hands out runs does not wait for that.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from taxi_assets.errors import TaxiError
from taxi_assets.reporter import Reporter
from taxi_assets.runs.requests import Outcome, Run
from taxi_assets.settings import Settings

if TYPE_CHECKING:
    from taxi_assets.runs.launcher import Launcher

_WORTH_WORKERS = 3  # runs; a worker takes about as long to start as a month does to load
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
        width = min(self._workers, len(runs)) if len(runs) >= _WORTH_WORKERS else 1
        executor: Executor
        stop_workers: Connection | None = None
        if width == 1:
            # In the main thread Dagster would take over Ctrl-C, and stop only the run in hand.
            executor, execute = ThreadPoolExecutor(1), self._in_process.execute
            report_states = self._in_process.report_states
        else:
            listen, stop_workers = multiprocessing.Pipe(duplex=False)
            start = (self._settings, type(self._reporter), listen)
            context = multiprocessing.get_context("spawn")
            executor = ProcessPoolExecutor(width, context, _start_worker, start)
            execute, report_states = _execute_in_worker, _report_states_in_worker
        to_do, under_way = deque(runs), set[Future[Outcome]]()
        try:
            while to_do or under_way:
                while to_do and len(under_way) < width:
                    run = to_do.popleft()
                    if reason := why_not(run):
                        yield Outcome(run, None, reason)
                    else:
                        under_way.add(executor.submit(execute, run))
                ended, under_way = wait(under_way, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED)
                yield from (future.result() for future in ended)
            if runs:
                executor.submit(report_states).result()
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
                if stop_workers:
                    stop_workers.send_bytes(b"stop")
            executor.shutdown()

    def close(self) -> None:
        if self._settings.alert_urls:
            self._in_process.launcher.send_alerts()
        self._in_process.close()


_worker_launchers: list[_LazyLauncher] = []


def _start_worker(settings: Settings, reporter_class: type[Reporter], parent: Connection) -> None:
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


def _report_states_in_worker() -> None:
    with ThreadPoolExecutor(1) as away_from_signals:
        away_from_signals.submit(_worker_launchers[0].report_states).result()
