"""File operations that survive a kill or a power cut: a final name never holds half a file."""

import hashlib
import io
import json
import ntpath
import os
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, cast
from urllib.parse import quote, unquote_to_bytes

from taxi_assets.storage.objects import ObjectPath, Place, is_storage_url

PARTIAL_SUFFIX = ".partial"
PARQUET_MARK = b"PAR1"
# No path that we make is more characters longer than the data folder's, or than Bronze's, except
# those that we open in their long form.
# `taxi doctor` checks that Windows has room for that many.
LONGEST_PATH_BELOW = 140
_PACKAGE = Path(__file__).parents[1]
_Place = TypeVar("_Place", bound=Place)


def shipped(name: str) -> Path:
    """A file or folder of the project's root, which the wheel carries inside the package."""
    in_wheel = _PACKAGE / "_shipped" / name
    return in_wheel if in_wheel.exists() else _PACKAGE.parent / name


def long_form(path: _Place) -> _Place | Path:
    """On Windows, the spelling of an absolute path that is not limited to 259 characters."""
    return (
        Path(windows_long_form(str(path))) if os.name == "nt" and isinstance(path, Path) else path
    )


def windows_long_form(path: str) -> str:
    path = ntpath.normpath(path)
    if path.startswith("\\\\?\\"):
        return path
    return "\\\\?\\UNC" + path[1:] if path.startswith("\\\\") else "\\\\?\\" + path


@contextmanager
def replacing(target: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a path to write, which takes the target's place if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        yield partial
        (move_whole if durable else _rename)(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def move_whole(source: Path, target: Path) -> None:
    flush(source)
    _rename(source, target)
    flush_folder(target.parent)


def write_json(target: Place, content: object) -> None:
    write_whole(target, (json.dumps(content, indent=2, default=str) + "\n").encode(), durable=False)


def write_whole(target: Place, content: bytes, *, durable: bool = True) -> None:
    if isinstance(target, ObjectPath):
        target.write_bytes(content)
        return
    with replacing(target, durable=durable) as partial:
        partial.write_bytes(content)


def bytes_if_there(place: Place) -> bytes:
    try:
        return place.read_bytes()
    except FileNotFoundError:
        return b""


def link_or_copy(source: Place, target: Place) -> None:
    """Give the bytes a second name; they are copied only where a hard link is impossible."""
    if isinstance(target, ObjectPath):
        target.put(source)
        return
    with replacing(target) as partial:
        if isinstance(source, ObjectPath):
            source.download(partial)
            return
        try:
            os.link(source, partial)
        except OSError:
            shutil.copyfile(source, partial)


def is_same_file(one: Place, other: Place) -> bool:
    return (
        one.samefile(other) if isinstance(one, Path) and isinstance(other, Path) else one == other
    )


def files_below(folder: Place) -> Sequence[Place]:
    if isinstance(folder, ObjectPath):
        return folder.files_below()
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def name_below(folder: Place, file: Place) -> str:
    """The path from a folder to a file below it, with forward slashes."""
    return str(file)[len(str(folder)) + 1 :].replace(os.sep, "/")


def sha256_of(path: Place) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(cast(io.BufferedIOBase, stream), "sha256").hexdigest()


def has_parquet_footer(path: Path) -> bool:
    with path.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - len(PARQUET_MARK)))
        return size > 12 and stream.read() == PARQUET_MARK


def remove(path: Place) -> None:
    if isinstance(path, ObjectPath):
        if not path.is_dir():
            path.unlink()
            return
        # With a hierarchical namespace, Azure deletes a folder only when it is empty.
        for file in path.files_below():
            file.unlink()
        for folder in (*path.folders_below(), path):
            folder.rmdir()
    elif path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_folder(path: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder
        flush(path)


def _rename(source: Path, target: Path) -> None:
    # Windows refuses while a reader has the target open, which is usually for a moment.
    for pause in (0.02, 0.1, 0.3, 1.0):
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(pause)
    source.replace(target)


def path_as_text(path: Place) -> str:
    """For a run's config, which must be valid text even where a file's name is not."""
    text = str(path)
    return (
        text
        if text.encode(errors="replace").decode() == text
        else f"file:{quote(os.fsencode(text))}"
    )


def path_from_text(text: str) -> Place:
    if is_storage_url(text):
        return ObjectPath(text)
    is_quoted = text.startswith("file:")
    return Path(
        os.fsdecode(unquote_to_bytes(text[len("file:") :])) if is_quoted else text
    ).absolute()
