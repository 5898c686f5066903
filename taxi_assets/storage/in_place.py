"""Reading parts of a Parquet file in object storage, where it lies."""

import glob
import io
import re
from datetime import UTC, datetime
from pathlib import Path
from threading import get_ident
from typing import Any, BinaryIO

from fsspec import AbstractFileSystem

from taxi_assets.storage.objects import ObjectPath, Place

_TAIL_BYTES = 64 << 10  # most Parquet footers fit, and a small file does whole


def open_in_place(place: Place) -> BinaryIO | io.RawIOBase:
    return place.open("rb") if isinstance(place, Path) else _Ranges(place)


class _Ranges(io.RawIOBase):
    """It reads nothing ahead, since the next bytes are usually another column's.

    Each thread has a position of its own. Several of DuckDB's seek and read one file at once, and
    would otherwise get each other's bytes.
    """

    def __init__(self, place: ObjectPath) -> None:
        self._place, self._size = place, place.stat().st_size
        self._tail_start, self._tail = max(0, self._size - _TAIL_BYTES), b""
        self._positions: dict[int, int] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += (0, self._positions.get(get_ident(), 0), self._size)[whence]
        self._positions[get_ident()] = offset
        return offset

    def read(self, size: int = -1) -> bytes:
        start = self.tell()
        end = self.seek(self._size if size < 0 else min(self._size, start + size))
        if start >= end:
            return b""
        if start < self._tail_start:
            return self._place.read_range(start, end)
        self._tail = self._tail or self._place.read_range(self._tail_start, self._size)
        return self._tail[start - self._tail_start : end - self._tail_start]


class ObjectsForDuckDb(AbstractFileSystem):  # type: ignore[misc]
    """For `register_filesystem`. It can only read, and only Parquet files that are named in full.

    The clouds' own file systems would ask the store about every file of a table, even about those
    that a query leaves out.
    """

    protocol = ("s3", "az", "gs")
    cachable = False

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[str, ObjectPath] = {}

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def unstrip_protocol(self, name: str) -> str:
        return name

    def glob(self, path: str, **_: Any) -> list[str]:
        name = re.sub(r"\[([*?[])]", r"\1", path)
        if glob.escape(name) != path or not name.endswith(".parquet"):
            raise ValueError(
                "In object storage, only Parquet files can be read, by their full names"
            )
        return [name]

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "type": "file", "size": self._place(path).stat().st_size}

    def isdir(self, path: str) -> bool:
        return False

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self._place(path).stat().st_mtime, UTC)

    def open(self, path: str, mode: str = "rb", **_: Any) -> io.RawIOBase:
        return _Ranges(self._place(path))

    def _place(self, path: str) -> ObjectPath:
        if path not in self._known:
            self._known[path] = ObjectPath(path).as_it_is_now()
        return self._known[path]
