"""File operations that survive a kill or a power cut: a final name never holds half a file."""

import hashlib
import json
import ntpath
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

PARTIAL_SUFFIX = ".partial"
PARQUET_MARK = b"PAR1"
# No path that we make is more characters longer than the data folder's, or than Bronze's, except
# those that we open in their long form.
# `taxi doctor` checks that Windows has room for that many.
LONGEST_PATH_BELOW = 140
_PACKAGE = Path(__file__).parent


def shipped(name: str) -> Path:
    """A file or folder of the project's root, which the wheel carries inside the package."""
    in_wheel = _PACKAGE / "_shipped" / name
    return in_wheel if in_wheel.exists() else _PACKAGE.parent / name


def long_form(path: Path) -> Path:
    """On Windows, the spelling of an absolute path that is not limited to 259 characters."""
    return Path(windows_long_form(str(path))) if os.name == "nt" else path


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
        if durable:
            flush(partial)
        _rename(partial, target)
        if durable:
            flush_folder(target.parent)
    finally:
        partial.unlink(missing_ok=True)


def write_json(target: Path, content: object) -> None:
    with replacing(target, durable=False) as partial:
        partial.write_text(json.dumps(content, indent=2, default=str) + "\n", encoding="utf-8")


def link_or_copy(source: Path, target: Path) -> None:
    """Give the bytes a second name; they are copied only where a hard link is impossible."""
    with replacing(target) as partial:
        try:
            os.link(source, partial)
        except OSError:
            shutil.copyfile(source, partial)


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        # Large reads, since each one hands the interpreter to other threads and waits for it.
        while block := stream.read(16 << 20):
            digest.update(block)
    return digest.hexdigest()


def has_parquet_footer(path: Path) -> bool:
    with path.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - len(PARQUET_MARK)))
        return size > 12 and stream.read() == PARQUET_MARK


def remove(path: Path) -> None:
    if path.is_dir():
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


def path_as_text(path: Path) -> str:
    """For a run's config, which must be valid text even where a file's name is not."""
    text = str(path)
    return text if text.encode(errors="replace").decode() == text else f"file:{quote(bytes(path))}"


def path_from_text(text: str) -> Path:
    is_quoted = text.startswith("file:")
    return Path(
        os.fsdecode(unquote_to_bytes(text[len("file:") :])) if is_quoted else text
    ).absolute()
