"""Asking the system whether any program has a file open for writing."""

import re
import signal
import sys
from pathlib import Path

from taxi_assets.storage.objects import Place

# On any other file system the writer may be on another machine, which a lease does not show.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay")


def is_open_for_writing(path: Place) -> bool | None:
    """None if the system does not tell.

    Linux grants no read lease on such a file, but answers only its owner, or with CAP_LEASE.
    """
    if not isinstance(path, Path):
        return False  # a store shows an object whole or not at all
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        with path.open("rb") as stream:
            if _file_system_of(stream.fileno()) not in _LOCAL:
                return None
            # A broken lease sends a signal, and the usual one would end this process.
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False


def _file_system_of(descriptor: int) -> str | None:
    """By its mount, since btrfs and overlays give their files other device numbers."""
    mount = re.search(rb"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{descriptor}").read_bytes())
    mounts = Path("/proc/self/mountinfo").read_bytes()
    kind = mount and re.search(rb"(?m)^%b .*? - (\S+)" % mount[1], mounts)
    return kind[1].decode() if kind else None
