"""A ledger on a server, whose sessions also hold the locks of loaders that share no disk.

The server frees a session's locks when it ends, however it ends. A worker writes the ledger in the
session that holds its locks. So one that is cut off, and has lost them, can change nothing there.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from taxi_assets.errors import TaxiError
from taxi_assets.ledger.store import Ledger

# Azure SQL ends a session that has run no query for 30 minutes, and a load balancer may after 4.
KEEP_ALIVE_SECONDS = 60.0
_WORKING = "working"  # the lock that every worker shares


class SessionLedger(Ledger, ABC):
    def __init__(self, engine: sa.Engine) -> None:
        super().__init__(engine)
        self._session: sa.Connection | None = None
        self._using_session = threading.RLock()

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
        done = threading.Event()
        with self.engine.connect() as self._session:
            threading.Thread(target=self._keep_alive, args=(done,), daemon=True).start()
            try:
                yield
            finally:
                with self._using_session:
                    done.set()
                    self._session = None

    def _keep_alive(self, done: threading.Event) -> None:
        """The session is idle while DuckDB or bulk copy works, which can be for hours."""
        while not done.wait(KEEP_ALIVE_SECONDS):
            with self._using_session:
                if done.is_set():
                    return
                try:
                    self.select(sa.text("SELECT 1"))
                except (TaxiError, sa.exc.SQLAlchemyError):
                    self.end_session()  # the worker's next statement says that it was lost
                    return

    def end_session(self) -> None:
        with self._using_session:
            if self._session:
                self._session.invalidate()

    @contextmanager
    def _connect(self, *, writes: bool) -> Iterator[sa.Connection]:
        if not (session := self._session):
            with super()._connect(writes=writes) as connection:
                yield connection
            return
        with self._using_session:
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
