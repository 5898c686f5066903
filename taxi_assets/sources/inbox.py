"""The inbox: a folder where people and programs drop files to load."""

import fnmatch
import os
import signal
import sys
import time
from pathlib import Path

from taxi_assets.settings import Settings

_TEMPORARY = (
    ".tmp",
    ".temp",
    ".part",
    ".partial",
    ".filepart",
    ".crdownload",
    ".download",
    ".swp",
    "~",
)
_CLUTTER = ("thumbs.db", "desktop.ini")


def files_in_inbox(settings: Settings) -> dict[Path, os.stat_result]:
    """Oldest first, without hidden and temporary files."""
    found = {}
    for path in settings.inbox.glob("*"):
        name = path.name.lower()
        wanted = fnmatch.fnmatch(name, settings.file_pattern.lower())
        hidden = name.startswith((".", "~$")) or name.endswith(_TEMPORARY) or name in _CLUTTER
        try:
            if wanted and not hidden and path.is_file():
                found[path] = path.stat()
        except FileNotFoundError:
            continue  # another load has just taken it
    return dict(sorted(found.items(), key=lambda item: (item[1].st_mtime, item[0])))


def has_arrived(path: Path, seen: os.stat_result, quiet_seconds: float = 0.5) -> bool:
    """Whether the file is as it was `seen`, after a quiet moment, and nothing is writing it."""
    time.sleep(min(quiet_seconds, max(0, seen.st_mtime + quiet_seconds - time.time())))
    return is_unchanged(path, seen) and not is_open_for_writing(path)


def is_unchanged(path: Path, seen: os.stat_result) -> bool:
    try:
        now = path.stat()
    except FileNotFoundError:
        return False
    return (now.st_size, now.st_mtime_ns, now.st_ino) == (
        seen.st_size,
        seen.st_mtime_ns,
        seen.st_ino,
    )


def is_open_for_writing(path: Path) -> bool:
    """Linux grants no read lease on such a file. Elsewhere only the quiet moment tells."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with path.open("rb") as stream:
            # A broken lease sends a signal, and the usual one would end this process.
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
