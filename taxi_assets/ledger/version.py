"""The version of the stored format: the ledger's Alembic revision stands for all of it."""

import os
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

from taxi_assets.errors import TaxiError

FORMAT_VERSION = "0003"
VERSION_TABLE = "LedgerVersion"


def ledger_path(data_dir: Path) -> Path:
    return data_dir / "warehouse" / "ledger.sqlite"


_NO_ROOM_FOR_THE_INDEX = ("SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_SHMOPEN", "SQLITE_CANTOPEN")


def connect_sqlite(path: Path) -> sqlite3.Connection:
    """Connect to the ledger, even if this user may only read its folder, or its disk is full.

    SQLite's readers share an index with its writers, and could then not create it.
    """
    connect = partial(
        sqlite3.connect, timeout=120, isolation_level=None, check_same_thread=False, uri=True
    )
    address, log = path.absolute().as_uri(), path.with_name(f"{path.name}-wal")
    if path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        return connect(address + ("?mode=ro" if log.exists() else "?immutable=1"))
    connection = connect(str(path))
    try:
        connection.execute("PRAGMA schema_version")
    except sqlite3.DatabaseError as error:  # any other is raised again by the first statement
        has_no_room = error.sqlite_errorname in _NO_ROOM_FOR_THE_INDEX
        if has_no_room and not (log.exists() and log.stat().st_size):
            connection.close()
            return connect(f"{address}?immutable=1")
    return connection


def sqlite_version(path: Path) -> str | None:
    """The ledger's format, or None if there is no ledger. Raises if the format is newer."""
    if not path.exists():
        return None
    try:
        with closing(connect_sqlite(path)) as connection:
            if not connection.execute(
                "SELECT 1 FROM sqlite_master WHERE name = ?", (VERSION_TABLE,)
            ).fetchone():
                return None
            (version,) = connection.execute(
                f"SELECT max(version_num) FROM {VERSION_TABLE}"
            ).fetchone()
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:
        raise damaged_ledger(path, error) from None
    refuse_newer(version, path.parent)
    return str(version)


def published_fleets(path: Path) -> set[str]:
    """Those of which a load has put some trips in all their tables. Quick to ask."""
    query = (
        "SELECT DISTINCT fleet FROM CoreMonth WHERE mart_version IS NOT NULL "
        "AND json_extract(mart_files, '$[0].rows') > 0"
    )
    if not sqlite_version(path):
        return set()
    with closing(connect_sqlite(path)) as connection:
        return {fleet for (fleet,) in connection.execute(query)}


def damaged_ledger(path: Path, what: object) -> TaxiError:
    return TaxiError(f"{path} is damaged ({what}). Put it back from a backup.")


def refuse_newer(version: str | None, where: object) -> None:
    if version and version > FORMAT_VERSION:
        raise TaxiError(
            f"{where} has format version {version}, and this taxi-assets reads up to "
            f"{FORMAT_VERSION}. Upgrade taxi-assets; nothing was changed."
        )
