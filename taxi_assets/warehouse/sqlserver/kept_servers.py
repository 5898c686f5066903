"""Keeping the connection to the server from one step of a command to the next.

A new connection costs a login, and is slow on its first statements. Outside the block, as under
Dagster's own executors, each step connects for itself.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taxi_assets.settings import Settings
    from taxi_assets.warehouse.sqlserver.server import Server

_blocks: "list[object]" = []
_kept: "dict[object, Server]" = {}


@contextmanager
def keeping_servers() -> Iterator[None]:
    """It imports nothing and connects to nothing, so it costs the embedded warehouse no time."""
    _blocks.append(object())
    try:
        yield
    finally:
        _blocks.pop()
        if not _blocks:
            disconnect_all()


def disconnect_all() -> None:
    while _kept:
        _kept.popitem()[1].disconnect()


def server_for(settings: "Settings") -> "Server":
    from taxi_assets.warehouse.sqlserver.server import Server

    sending = settings.bulk_copy_timeout_seconds, settings.bulk_copy_batch_size
    key = settings.connection_string, settings.storage_url, sending
    return _kept.setdefault(key, Server(settings)) if _blocks else Server(settings)


def release(server: "Server") -> None:
    if server not in [*_kept.values()]:
        server.disconnect()
