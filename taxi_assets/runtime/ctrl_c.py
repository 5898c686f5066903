"""Making Ctrl-C reach a query.

Python handles a signal only between its own instructions, so a thread that waits for DuckDB or a
server would not notice one until the query ends.
"""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_cancels: list[Callable[[], None]] = []
_was_pressed = threading.Event()


@contextmanager
def cancelled_by_ctrl_c(cancel: Callable[[], None]) -> Iterator[None]:
    _cancels.append(cancel)
    try:
        yield
    finally:
        _cancels.remove(cancel)


@contextmanager
def unwrapping_ctrl_c() -> Iterator[None]:
    """DuckDB and ODBC answer it with errors of their own."""
    try:
        yield
    except Exception:
        if _was_pressed.is_set():
            raise KeyboardInterrupt from None
        raise


def watch_for_ctrl_c() -> None:
    """Only for a process that is our own. SIGTERM then does the same as Ctrl-C."""
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.signal(signal.SIGTERM, _stop)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job's is not
        signal.signal(signal.SIGINT, _stop)
    signal.set_wakeup_fd(told.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while number := heard.recv(1):
            for cancel in [*_cancels] if number[0] in (signal.SIGINT, signal.SIGTERM) else ():
                with suppress(Exception):  # its query may have ended meanwhile
                    cancel()

    threading.Thread(target=watch, daemon=True).start()


def _stop(*_: object) -> None:
    _was_pressed.set()  # a driver may swallow the exception
    raise KeyboardInterrupt
