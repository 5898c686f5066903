"""How long work tells its caller what it is doing, be that a terminal or a Dagster run."""

import copy
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SECONDS_BETWEEN_LINES = 5


class Stopped(BaseException):
    """The user asked for the work to stop; raised in the threads that Ctrl-C does not reach."""

    def __str__(self) -> str:
        return "Stopped by the user."


class Reporter:
    """Reports to a logger; progress becomes a line every few seconds."""

    def __init__(self, log: logging.Logger | None = None) -> None:
        self.log = log or logging.getLogger("taxi_assets")
        self._stopping = threading.Event()
        self._interrupts: list[Callable[[], None]] = []

    def stop(self) -> None:
        """Make the work that another thread is doing end soon."""
        self._stopping.set()
        for interrupt in list(self._interrupts):
            interrupt()

    @contextmanager
    def on_stop(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """For work that never pauses, such as a query. What it raises then becomes `Stopped`."""
        self.pause()
        self._interrupts.append(interrupt)
        try:
            yield
        except Exception:
            self.pause()
            raise
        finally:
            self._interrupts.remove(interrupt)

    def pause(self, seconds: float = 0) -> None:
        """Wait, unless the work is to stop."""
        if self._stopping.wait(seconds):
            raise Stopped

    def info(self, message: str) -> None:
        self.log.info("%s", message)

    def warn(self, message: str) -> None:
        self.log.warning("%s", message)

    @contextmanager
    def progress(self, what: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
        """Yield a function to call with each further amount done."""
        done, last_said = 0, time.monotonic()

        def advance(amount: int) -> None:
            nonlocal done, last_said
            self.pause()
            done += amount
            if time.monotonic() - last_said >= _SECONDS_BETWEEN_LINES:
                last_said = time.monotonic()
                self.info(f"{what}: {done / total:.0%}" if total else f"{what}: {done:,} {unit}")

        yield advance


_launched_by: ContextVar[Reporter | None] = ContextVar("launched_by", default=None)


@contextmanager
def reporting_to(reporter: Reporter) -> Iterator[None]:
    """A run that this thread executes in the block reports here too, and stops when this does."""
    token = _launched_by.set(reporter)
    try:
        yield
    finally:
        _launched_by.reset(token)


def reporter_for(log: logging.Logger) -> Reporter:
    """For a step, with its run's log."""
    reporter = copy.copy(_launched_by.get() or Reporter())
    reporter.log = log
    return reporter
