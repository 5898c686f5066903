"""Finding what there is to load in a folder, and clearing it from the inbox afterwards.

An *arrival* is one file, or one folder of the part files that Spark, Hive, DuckDB or Dask wrote.
"""

import fnmatch
import hashlib
import json
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers import limits
from taxi_assets.readers.naming import PARTS_SUFFIX
from taxi_assets.readers.parts_archive import write_archive
from taxi_assets.settings import Settings
from taxi_assets.storage.files import write_json
from taxi_assets.storage.objects import Place

_TEMPORARY = re.compile(r".*(\.(te?mp|(file)?part|partial|(cr)?download|swp|_copying_)|~)")
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")
_PART = re.compile(
    r"""(
        (run-.+-)?part-([mr]-|block-\d+-r-)?\d+([-_].*)?  # Spark, Hadoop, Glue, Arrow
        | 0\d{5}_\d+(_copy_\d+)?                          # Hive
        | data_\d{1,3}                                    # DuckDB; data_2024 is a person's name
        | part\.\d+                                       # Dask
        | [0-9a-f]{32}-\d+                                # pandas
        | 0{4}\d{4}                                       # Polars
    )(\..*)?""",
    re.VERBOSE,
)
_MARKER = re.compile(
    r"_SUCCESS|_(committed|started)_.*|_(common_|spark_)?metadata|.*\.crc|.*_\$folder\$"
    r"|\.DS_Store|\._.*"
)
_JOB_FOLDER = re.compile(r"_temporary|\.(spark|hive)-staging.*")
_PARTITION = re.compile(r"\w+=.*")
# Lists the parts that are being removed, so that a removal cut short leaves no smaller arrival.
_TAKEN = ".taken"

Stats = dict[Place, os.stat_result]
# On any other file system the writer may be on another machine, which a lease does not show.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay")


@dataclass(frozen=True)
class Found:
    """An arrival as it was when its folder was listed."""

    path: Place
    files: Stats  # the file itself, or the folder's parts
    markers: Stats = field(default_factory=dict)  # passed over, and removed with the parts
    unfinished: str | None = None  # what shows that a folder is still being written
    refusal: Refusal | None = None  # why a folder cannot be loaded at all

    @property
    def is_folder(self) -> bool:
        return self.path not in self.files

    @property
    def name(self) -> str:
        """The file name that it loads under."""
        name = relative_name(self.path, self.path.parent)
        return name + PARTS_SUFFIX if self.is_folder else name

    @property
    def parts_by_name(self) -> dict[str, Place]:
        """A folder such as color=green holds a column's value in its own name, so that is kept."""
        base = self.path.parent if _PARTITION.fullmatch(self.path.name) else self.path
        return {relative_name(part, base): part for part in self.files}

    @property
    def version(self) -> str:
        """Changes when any of its files does."""
        stamps = _stamps(self.files | self.markers, self.path)
        text = json.dumps([stamps, self.unfinished], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def arrivals_in(folder: Place, settings: Settings) -> list[Found]:
    """All in the folder and its subfolders, oldest first, without hidden and temporary files."""
    if isinstance(folder, Path):
        folder = Path(os.path.abspath(folder))  # noqa: PTH100 (a link keeps its own name)
    elif not folder.exists():
        folder.check_bucket()

    def is_wanted(one: Found) -> bool:
        names = (path.name.lower() for path in (one.path, *one.files))
        return bool(one.refusal or fnmatch.filter(names, settings.file_pattern.lower()))

    def age(one: Found) -> tuple[float, list[str]]:
        return max((stat.st_mtime for stat in one.files.values()), default=0), path_order(one.path)

    table = folder
    while table.parents and (table.name == "data" or _PARTITION.fullmatch(table.name)):
        table = table.parent
        if refusal := _refusal_of_table(table):
            return [Found(folder, {}, refusal=refusal)]
    # The inbox outlasts what is dropped in it, so it is never itself one arrival.
    is_inbox = folder.resolve() == settings.inbox.resolve()
    return sorted(filter(is_wanted, _walk(folder, settings, set(), is_inbox)), key=age)


def path_order(path: Place) -> list[str]:
    return str(path).replace(os.sep, "/").split("/")


def relative_name(path: Place, folder: Place) -> str:
    """Valid UTF-8, and different for each path: any other byte is `\\xNN`, and `\\` is doubled."""
    name = os.fsencode(Path(os.path.relpath(str(path), str(folder))).as_posix())
    return name.replace(b"\\", b"\\\\").decode(errors="backslashreplace")


def has_arrived(found: Found, quiet_seconds: float = 0.5) -> bool:
    """Whether it is as it was found, after a quiet moment, and has no known writer."""
    if found.unfinished:
        return False
    # A copy may keep its original's modification time, but not its change time.
    changed = max((max(s.st_mtime, s.st_ctime) for s in found.files.values()), default=0)
    time.sleep(min(quiet_seconds, max(0, changed + quiet_seconds - time.time())))
    return is_unchanged(found) and not any(map(is_open_for_writing, found.files))


def is_closed(found: Found) -> bool:
    """Whether it is as it was found, and the system shows that nothing is writing it."""
    return all(is_open_for_writing(path) is False for path in found.files) and is_unchanged(found)


def is_unchanged(found: Found) -> bool:
    try:
        if found.is_folder:
            return bool(found.refusal) or _part_folder(found.path).version == found.version
        afresh = found.path.parent / found.path.name  # not as a listing had it
        return Found(found.path, {afresh: afresh.stat()}).version == found.version
    except OSError:
        return False


def pack_parts(found: Found, target: Path) -> None:
    """Write a folder's parts as the one file that stands for it from then on."""
    if found.refusal:
        raise found.refusal
    limits.enforce(sum(stat.st_size for stat in found.files.values()), limits.FILE_BYTES, "bytes")
    if has_arrived(found):
        with suppress(FileNotFoundError):  # the check below tells
            write_archive(found.parts_by_name, target)
        if is_unchanged(found):
            return
    raise Refusal(
        Cause.MISSING,
        f"It is still being written: {found.unfinished or 'its parts are changing'}.",
        "Load it when its writer has finished. If the writer failed, run it again.",
    )


def remove_from_inbox(found: Found) -> bool:
    """Remove what was taken. False if it may still be being written, or the system refuses.

    Folders stay, since a sender may be about to put its next file in one.
    """
    if found.refusal or not is_closed(found):
        return False
    markers = list(found.markers)
    try:
        if found.is_folder:
            write_json(found.path / _TAKEN, _stamps(found.files | found.markers, found.path))
            markers.append(found.path / _TAKEN)
        for path, stat in found.files.items():
            with suppress(FileNotFoundError):
                if found.is_folder and not is_closed(Found(path, {path: stat})):
                    return False  # its writer came back while the parts before it were removed
                path.unlink()
        for path in markers:
            with suppress(FileNotFoundError):
                path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
    except OSError:
        return False
    return True


def _walk(
    folder: Place, settings: Settings, claimed: set[Place], is_inbox: bool = False
) -> Iterator[Found]:
    """`claimed` has the files that belong to a folder of parts further up."""
    try:
        if refusal := _refusal_of_table(folder):
            yield Found(folder, {}, refusal=refusal)
            return
        entries = _entries(folder)
        if not (is_inbox or folder in claimed):
            whole = _part_folder(folder)
            claimed = claimed | {*whole.files, *whole.markers, *_partitions(folder)}
            if whole.files:
                yield whole
    except OSError as error:
        problem = f"It cannot be read: {error.strerror}."
        refusal = Refusal(Cause.MISSING, problem, "Check its permissions and try again.")
        yield Found(folder, {}, refusal=refusal)
        return
    for path, stat in entries.items():
        if _is_passed_over(path.name):
            continue
        if path.is_file():
            if path not in claimed:
                yield Found(path, {path: stat})
        elif not path.is_dir() or _is_the_pipelines(path, settings):
            continue
        elif path.is_symlink():
            # Following it could go in circles, or remove files that lie outside the inbox.
            problem = "It is a link to a folder, and those are not followed."
            refusal = Refusal(Cause.TYPE, problem, "Name it to `taxi load`, or move it here.")
            yield Found(path, {}, refusal=refusal)
        else:
            yield from _walk(path, settings, claimed)


def _part_folder(folder: Place) -> Found:
    """The parts in the folder and its `name=value` subfolders; there may be none."""
    entries = {path: stat for one in _partitions(folder) for path, stat in _entries(one).items()}
    taken = _json_object(folder / _TAKEN)
    parts: Stats = {}
    markers: Stats = {}
    unfinished = refusal = None
    for path, stat in entries.items():
        name = path.name
        if _JOB_FOLDER.fullmatch(name):
            inside = _tree(path) | {path: stat}
            markers |= inside
            # Spark leaves an earlier job's _SUCCESS in place while it appends.
            success = entries.get(path.with_name("_SUCCESS"))
            if not success or max(s.st_mtime for s in inside.values()) > success.st_mtime + 2:
                unfinished = f"it holds a job's {name} folder"
        elif _MARKER.fullmatch(name):
            markers |= _tree(path) | {path: stat}
            committed = path.with_name(name.replace("_started_", "_committed_"))
            if committed not in entries:
                unfinished = f"it has {name} but no {committed.name}"
            elif name.startswith("_committed_") and _holds_replaced_parts(path):
                problem = f"It still holds parts that were overwritten, as {name} says."
                refusal = Refusal(Cause.TYPE, problem, "Run VACUUM on it, and load it again.")
        elif _PART.fullmatch(name.lstrip(".")) and path.is_file():
            if _is_passed_over(name):
                unfinished = f"{relative_name(path, folder)} is a temporary file"
            elif taken and taken.get(relative_name(path, folder)) == _stamp(stat):
                markers[path] = stat
            else:
                parts[path] = stat
    return Found(folder, parts, markers, unfinished, refusal)


def _partitions(folder: Place) -> Iterator[Place]:
    yield folder
    for path in sorted(folder.glob("*=*"), key=path_order):
        if _PARTITION.fullmatch(path.name) and path.is_dir() and not path.is_symlink():
            yield from () if _refusal_of_table(path) else _partitions(path)


def _entries(folder: Place) -> Stats:
    found = {}
    with suppress(FileNotFoundError):  # another load has just taken it
        for path in sorted(folder.iterdir(), key=path_order):
            with suppress(FileNotFoundError):
                found[path] = path.stat() if path.exists() else path.lstat()
    return found


def _tree(folder: Place) -> Stats:
    """All that is in it, in an order in which it can be removed."""
    found: Stats = {}
    if folder.is_dir() and not folder.is_symlink():
        for path, stat in _entries(folder).items():
            found |= _tree(path) | {path: stat}
    return found


def _is_passed_over(name: str) -> bool:
    hidden = name.startswith((".", "~$")) or _TEMPORARY.fullmatch(name.lower())
    marker = _MARKER.fullmatch(name) or _JOB_FOLDER.fullmatch(name)
    return bool(hidden or marker or name.lower() in _CLUTTER)


def _is_the_pipelines(folder: Place, settings: Settings) -> bool:
    """Bronze and the warehouse are not arrivals, even where they lie within the inbox."""
    folder, settings = folder.resolve(), settings.real
    ours = settings.store.resolve() in (folder, folder.parent)
    return folder == settings.bronze.resolve() or (ours and folder != settings.inbox.resolve())


def _refusal_of_table(folder: Place) -> Refusal | None:
    signs = {"a Delta": "_delta_log", "an Iceberg": "metadata/*.metadata.json", "a Hudi": ".hoodie"}
    for kind, pattern in signs.items():
        if any(folder.glob(pattern)):
            return Refusal(
                Cause.TYPE,
                f"It is {kind} table, whose files also hold rows that were deleted or replaced.",
                "Export the table's rows as Parquet or CSV, and load the export.",
            )
    return None


def _holds_replaced_parts(commit: Place) -> bool:
    """Databricks leaves them in place, and lists them in the commit's marker."""
    removed = _json_object(commit).get("removed")
    return isinstance(removed, list) and any((commit.parent / str(n)).is_file() for n in removed)


def _json_object(path: Place) -> dict[str, object]:
    with suppress(FileNotFoundError, IsADirectoryError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _stamp(stat: os.stat_result) -> str:
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ino}"


def _stamps(files: Stats, folder: Place) -> dict[str, str]:
    return {relative_name(path, folder): _stamp(stat) for path, stat in files.items()}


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
