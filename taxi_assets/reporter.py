"""How long work tells its caller what it is doing, be that a terminal or a Dagster run."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 5


class Stopped(BaseException):
    """The user asked for the work to stop; raised in the threads that Ctrl-C does not reach."""

    def __str__(self) -> str:
        return "Stopped by the user."


class Reporter:
    """Reports to a logger; progress becomes a line every few seconds."""

    def __init__(self, log: logging.Logger | None = None) -> None:
        self.log = log or logging.getLogger("taxi_assets")
        self.stopping = threading.Event()

    def pause(self, seconds: float = 0) -> None:
        """Wait, unless the work is to stop."""
        if self.stopping.wait(seconds):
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
