"""A ledger on a server, whose sessions also hold the locks of loaders that share no disk.

The server frees a session's locks when it ends, however it ends. A worker writes the ledger in the
session that holds its locks. So one that is cut off, and has lost them, can change nothing there.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from taxi_assets.errors import TaxiError
from taxi_assets.ledger.store import Ledger

_WORKING = "working"  # the lock that every worker shares


class SessionLedger(Ledger, ABC):
    _session: sa.Connection | None = None

    @abstractmethod
    def try_lock(self, name: str, *, shared: bool, wait: bool = False, keep: bool = True) -> bool:
        """With `wait`, it waits for a moment only, so that a longer wait can be stopped."""

    @abstractmethod
    def release_lock(self, name: str, *, shared: bool) -> None: ...

    @abstractmethod
    def session_was_lost(self) -> TaxiError: ...

    @contextmanager
    def in_one_session(self) -> Iterator[None]:
        """All that the block does uses one connection, which is not replaced if it breaks."""
        with self.engine.connect() as self._session:
            try:
                yield
            finally:
                self._session = None

    def end_session(self) -> None:
        if self._session:
            self._session.invalidate()

    @contextmanager
    def _connect(self, *, writes: bool) -> Iterator[sa.Connection]:
        if not (session := self._session):
            with super()._connect(writes=writes) as connection:
                yield connection
            return
        if session.invalidated:
            raise self.session_was_lost()
        try:
            yield session.execution_options(writes=writes)
        finally:
            session.rollback()


class SessionLocks:
    def __init__(self, ledger: SessionLedger) -> None:
        self._ledger = ledger
        self._worker_id: str | None = None

    @contextmanager
    def working(self, worker_id: str) -> Iterator[None]:
        """Shows every other machine that this worker is alive."""
        self._worker_id = worker_id
        with (
            self._ledger.in_one_session(),
            self._holding(f"worker-{worker_id}"),
            self._holding(_WORKING, shared=True),
        ):
            yield

    def exclusive(
        self, name: str, on_wait: Callable[[], None], pause: Callable[[float], None]
    ) -> AbstractContextManager[None]:
        return self._holding(name, on_wait, pause)

    def is_alive(self, worker_id: str) -> bool:
        return worker_id == self._worker_id or not self._ledger.try_lock(
            f"worker-{worker_id}", shared=True, keep=False
        )

    def is_anyone_working(self) -> bool:
        return not self._ledger.try_lock(_WORKING, shared=False, keep=False)

    @contextmanager
    def _holding(
        self,
        name: str,
        on_wait: Callable[[], None] = lambda: None,
        pause: Callable[[float], None] = lambda _: None,
        *,
        shared: bool = False,
    ) -> Iterator[None]:
        if not self._ledger.try_lock(name, shared=shared):
            on_wait()
            while not self._ledger.try_lock(name, shared=shared, wait=True):
                pause(0)
        try:
            yield
        finally:
            try:
                self._ledger.release_lock(name, shared=shared)
            except TaxiError:
                self._ledger.end_session()  # which frees it too
