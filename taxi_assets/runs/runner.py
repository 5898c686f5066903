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


class _Desk:
    """Where one process executes its runs."""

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
        self._desk = _Desk(settings, reporter)

    def execute(
        self, runs: Sequence[Run], is_off: Callable[[Run], str | None]
    ) -> Iterator[Outcome]:
        """As each ends. `is_off` can give a reason not to launch a run after all."""
        width = min(self._workers, len(runs)) if len(runs) >= _WORTH_WORKERS else 1
        executor: Executor
        stop_workers: Connection | None = None
        if width == 1:
            # In the main thread Dagster would take over Ctrl-C, and stop only the run in hand.
            executor, execute = ThreadPoolExecutor(1), self._desk.execute
            report_states = self._desk.report_states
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
                    if reason := is_off(run):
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
            self._desk.launcher.send_alerts()
        self._desk.close()


_worker_desks: list[_Desk] = []


def _start_worker(settings: Settings, reporter_class: type[Reporter], parent: Connection) -> None:
    reporter = reporter_class()
    _worker_desks.append(_Desk(settings, reporter))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command decides

    def follow_the_command() -> None:
        command = multiprocessing.parent_process()
        assert command
        if parent in multiprocessing.connection.wait([parent, command.sentinel]):
            reporter.stop()
            command.join()
        os._exit(1)  # it was killed, and no load goes on behind the user's back

    threading.Thread(target=follow_the_command, daemon=True).start()


def _execute_in_worker(run: Run) -> Outcome:
    with ThreadPoolExecutor(1) as away_from_signals:
        return away_from_signals.submit(_worker_desks[0].execute, run).result()


def _report_states_in_worker() -> None:
    with ThreadPoolExecutor(1) as away_from_signals:
        away_from_signals.submit(_worker_desks[0].report_states).result()
