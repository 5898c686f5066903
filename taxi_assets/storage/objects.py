"""Files in S3, Azure Blob Storage or Google Cloud Storage, behind the methods of `pathlib.Path`.

fsspec does the work, with each cloud's usual credentials. Its `isfile`, and so `is_file` of
universal_pathlib, answers "no" when the store is down or refuses us, so neither is used.
"""

import errno
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from taxi_assets.errors import TaxiError, first_line

# For each scheme: the extra that installs its library, and that library's options.
_CLOUDS: dict[str, tuple[str, dict[str, Any]]] = {
    "s3": ("s3", {}),
    "az": ("azure", {"anon": False}),
    "gs": ("gcs", {}),
}
_URL = re.compile(rf"({'|'.join(_CLOUDS)})://[a-z0-9][a-z0-9._-]*(/[^?#@]*)?")
URL_FORMS = "s3://bucket/folder, az://container/folder or gs://bucket/folder"


class StorageError(TaxiError):
    """The store could not answer. It never means that a file is missing."""


def is_storage_url(text: str) -> bool:
    """One with credentials in it is not, since messages and the ledger repeat it."""
    return bool(_URL.fullmatch(text))


class ObjectPath:
    """A folder exists while it holds a file. A path from `iterdir` keeps what the listing said."""

    def __init__(self, url: str, listed: dict[str, Any] | None = None) -> None:
        self._scheme, _, key = url.partition("://")
        self._key = key.rstrip("/")
        self._listed = listed

    def __str__(self) -> str:
        return f"{self._scheme}://{self._key}"

    def __repr__(self) -> str:
        return f"ObjectPath({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectPath) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __truediv__(self, name: str) -> "ObjectPath":
        return ObjectPath(f"{self}/{name}")

    @property
    def name(self) -> str:
        return self._key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "ObjectPath":
        return ObjectPath(str(self).rpartition("/")[0]) if "/" in self._key else self

    @property
    def parents(self) -> list["ObjectPath"]:
        return [self.parent, *self.parent.parents] if "/" in self._key else []

    def with_name(self, name: str) -> "ObjectPath":
        return self.parent / name

    def resolve(self) -> "ObjectPath":
        return self

    # Looking

    def stat(self) -> os.stat_result:
        """The ETag stands in for the inode, so that a file that is put again is another."""
        with self._store() as store:
            info = self._listed or store.info(self._key)
        changed = info.get("LastModified") or info.get("last_modified") or info.get("mtime")
        seconds = changed.timestamp() if changed else 0
        kind = stat.S_IFDIR if info["type"] == "directory" else stat.S_IFREG
        version = zlib.crc32(str(info.get("ETag") or info.get("etag")).encode())
        fields = (kind, version, 0, 1, 0, 0, info.get("size") or 0, seconds, seconds, seconds)
        return os.stat_result(fields, {"st_mtime_ns": int(seconds * 1e9)})

    lstat = stat

    def as_it_is_now(self) -> "ObjectPath":
        """The same path, whose `stat` need not ask again."""
        with self._store() as store:
            return ObjectPath(str(self), store.info(self._key))

    def exists(self) -> bool:
        return bool(self._kind())

    def is_file(self) -> bool:
        return stat.S_ISREG(self._kind())

    def is_dir(self) -> bool:
        return stat.S_ISDIR(self._kind())

    def is_symlink(self) -> bool:
        return False

    def iterdir(self) -> Iterator["ObjectPath"]:
        listing = []
        with suppress(FileNotFoundError), self._store() as store:
            listing = store.ls(self._key, detail=True)
        children = (ObjectPath(f"{self._scheme}://{info['name']}", info) for info in listing)
        # A console makes a folder by putting an empty object of its name.
        return (child for child in children if child != self)

    def glob(self, pattern: str) -> Iterator["ObjectPath"]:
        first, _, rest = pattern.partition("/")
        for child in self.iterdir():
            if fnmatchcase(child.name, first):
                yield from (child.glob(rest) if child.is_dir() else ()) if rest else [child]

    def check_bucket(self) -> None:
        """For a folder that looks empty, as one in a mistyped bucket does."""
        with self._store(may_be_missing=False) as store:
            store.info(self._key.partition("/")[0])

    def files_below(self) -> list["ObjectPath"]:
        """At any depth, in one listing."""
        found: dict[str, Any] = {}
        with suppress(FileNotFoundError), self._store() as store:
            found = store.find(self._key, detail=True) if self.is_dir() else {}
        return [ObjectPath(f"{self._scheme}://{name}", info) for name, info in found.items()]

    def folders_below(self) -> list["ObjectPath"]:
        """Those that may outlast their files, each before the one that holds it."""
        found: dict[str, Any] = {}
        if self._may_keep_folders and self.is_dir():
            with suppress(FileNotFoundError), self._store() as store:
                found = store.find(self._key, withdirs=True, detail=True)
        return [
            ObjectPath(f"{self._scheme}://{name}", info)
            for name, info in sorted(found.items(), reverse=True)
            if info["type"] == "directory" and name.rstrip("/") != self._key
        ]

    # Reading and writing. A store shows an object whole or not at all.

    @contextmanager
    def open(self, mode: Literal["rb"]) -> Iterator[IO[bytes]]:
        with self._store() as store, store.open(self._key, mode) as stream:
            yield stream

    def read_bytes(self) -> bytes:
        with self._store() as store:
            return bytes(store.cat_file(self._key))

    def read_range(self, start: int, end: int) -> bytes:
        with self._store() as store:
            return bytes(store.cat_file(self._key, start=start, end=end))

    def write_bytes(self, content: bytes) -> None:
        with self._store(may_be_missing=False) as store:
            store.pipe_file(self._key, content)

    def download(self, target: Path) -> None:
        with self._store() as store:
            store.get_file(self._key, str(target))

    def put(self, source: "Place") -> None:
        """From this machine, or from elsewhere in the same store."""
        with self._store(may_be_missing=False) as store:
            if isinstance(source, Path):
                store.put_file(str(source), self._key)
            else:
                store.cp_file(source._key, self._key)

    def unlink(self, missing_ok: bool = True) -> None:
        with suppress(FileNotFoundError), self._store() as store:
            store.rm_file(self._key)

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        """A folder comes with its first file."""

    def rmdir(self) -> None:
        """Most folders go with their last file. One that holds anything stays."""
        if not (self._may_keep_folders and "/" in self._key and self.is_dir()):
            return
        with suppress(FileNotFoundError), self._store() as store:
            try:
                store.rm_file(self._key)
            except Exception as error:
                if getattr(error, "error_code", None) != "DirectoryIsNotEmpty":
                    raise

    @property
    def _may_keep_folders(self) -> bool:
        """Azure does, in an account with a hierarchical namespace."""
        return self._scheme == "az"

    def _kind(self) -> int:
        try:
            return self.stat().st_mode
        except FileNotFoundError:
            return 0

    @contextmanager
    def _store(self, *, may_be_missing: bool = True) -> Iterator[Any]:
        import fsspec  # slow to import

        extra, options = _CLOUDS[self._scheme]
        try:
            store = fsspec.filesystem(self._scheme, use_listings_cache=False, **options)
            store.invalidate_cache()  # other machines write there too
            yield store
        except ImportError:
            raise StorageError(
                f"{self} needs another library. Install taxi-assets with its `{extra}` extra."
            ) from None
        except TaxiError:
            raise
        except Exception as error:  # each cloud's client has errors of its own
            if may_be_missing and isinstance(error, FileNotFoundError):
                raise FileNotFoundError(errno.ENOENT, "No such file", str(self)) from None
            raise StorageError(
                f"{self} cannot be used: {first_line(error)}. Check that the bucket exists, and "
                "this machine's credentials and network; then try again."
            ) from None


# Where a file is kept: on a disk, or in object storage.
Place = Path | ObjectPath


def place_of(text: str) -> Place:
    return ObjectPath(text) if text.startswith(tuple(f"{s}://" for s in _CLOUDS)) else Path(text)
