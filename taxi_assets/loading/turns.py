"""Files that are read side by side still get their batch ids in the order they were asked for."""

import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# The order is a courtesy: waiting without end could deadlock with another process's locks.
_PATIENCE_SECONDS = 2


class Turns:
    def __init__(self) -> None:
        self._last: threading.Event | None = None
        self._here = threading.local()

    def next(self, work: Callable[[], T]) -> Callable[[], T]:
        """Give work that another thread will do the next place in the queue."""
        before, mine = self._last, threading.Event()
        self._last = mine

        def in_turn() -> T:
            self._here.place = before, mine
            try:
                return work()
            finally:
                self.pass_on()

        return in_turn

    def wait(self) -> None:
        before, _ = getattr(self._here, "place", (None, None))
        if before:
            before.wait(_PATIENCE_SECONDS)

    def pass_on(self) -> None:
        _, mine = getattr(self._here, "place", (None, None))
        if mine:
            mine.set()
