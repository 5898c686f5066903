"""Locks in the database, for loaders that share no disk.

Each is an application lock that belongs to the worker's session, so the server frees it when that
session ends, however it ends. The worker writes the ledger and swaps core in the same session. So
one that is cut off from the server, and has lost its locks, can change neither.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from taxi_assets import sql
from taxi_assets.warehouse.sqlserver.ledger import SqlServerLedger
from taxi_assets.warehouse.sqlserver.server import ServerError

_WAIT_MS = 250  # at a time, so that a wait can be stopped
_WORKING = "working"  # which every worker shares


class ServerLocks:
    def __init__(self, ledger: SqlServerLedger) -> None:
        self._ledger = ledger
        self._worker_id: str | None = None

    @contextmanager
    def working(self, worker_id: str) -> Iterator[None]:
        """Shows every other machine that this worker is alive."""
        self._worker_id = worker_id
        with (
            self._ledger.in_one_session(),
            self._holding(f"worker-{worker_id}", "Exclusive"),
            self._holding(_WORKING, "Shared"),
        ):
            yield

    @contextmanager
    def exclusive(
        self, name: str, on_wait: Callable[[], None], pause: Callable[[float], None]
    ) -> Iterator[None]:
        with self._holding(name, "Exclusive", on_wait, pause):
            yield

    def is_alive(self, worker_id: str) -> bool:
        return worker_id == self._worker_id or self._is_held(f"worker-{worker_id}", "Shared")

    def is_anyone_working(self) -> bool:
        return self._is_held(_WORKING, "Exclusive")

    @contextmanager
    def _holding(
        self,
        name: str,
        mode: str,
        on_wait: Callable[[], None] = lambda: None,
        pause: Callable[[float], None] = lambda _: None,
    ) -> Iterator[None]:
        if not self._ask(name, mode):
            on_wait()
            while not self._ask(name, mode, wait_ms=_WAIT_MS):
                pause(0)
        try:
            yield
        finally:
            try:
                self._run("sqlserver/release_lock", name=name)
            except ServerError:
                self._ledger.end_session()  # which frees it too

    def _is_held(self, name: str, mode: str) -> bool:
        return not self._ask(name, mode, keep=False)

    def _ask(self, name: str, mode: str, *, wait_ms: int = 0, keep: bool = True) -> bool:
        return self._run("sqlserver/take_lock", name=name, mode=mode, wait_ms=wait_ms, keep=keep)

    def _run(self, template: str, **values: object) -> bool:
        with self._ledger.reading() as connection:
            return bool(connection.exec_driver_sql(sql.render(template, **values)).scalar())
