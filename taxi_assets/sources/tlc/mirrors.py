"""The TLC's files from a mirror: a folder, or a bucket."""

import re
import shutil
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.months import current_month, month_range
from taxi_assets.readers import limits
from taxi_assets.readers.naming import OFFICIAL_SUFFIXES
from taxi_assets.sources.tlc.base import Absent, Published, Tlc
from taxi_assets.storage.objects import ObjectPath, Place, StorageError


class Mirror(Tlc):
    @abstractmethod
    def _first_of(self, names: Iterable[str]) -> Published | None:
        """None only if the mirror answers, and has none of them."""

    @abstractmethod
    def _place(self, name: str) -> Place: ...

    @abstractmethod
    def _copy(self, name: str, target: Path) -> None: ...

    def month_name(self, contract: Contract, month: str) -> str:
        file = self.look(contract, month)
        return file.name if file else contract.official_name(month)

    def look(
        self, contract: Contract, month: str, *, one_of_many: bool = False
    ) -> Published | None:
        return self._first_of(contract.official_name(month, end) for end in OFFICIAL_SUFFIXES)

    def latest(self, contract: Contract, until: str | None = None) -> str:
        months = {
            contract.official_name(month, end): month
            for month in reversed(month_range(contract.first_month, until or current_month()))
            for end in OFFICIAL_SUFFIXES
        }
        if file := self._first_of(months):
            return months[file.name]
        raise self._absent(contract.official_name("YYYY-MM"))

    def download(self, name: str, folder: Path, known: Sequence[str] = ()) -> Published:
        file = self._first_of([name])
        if file is None:
            raise self._absent(name)
        if file.version not in known:
            limits.enforce(file.size or 0, limits.FILE_BYTES, "bytes")
            self._copy(name, folder / Path(name).name)
        return file

    def _absent(self, name: str) -> Absent:
        return Absent(
            f"{self._place(name)} does not exist.",
            "Put the file there, or check TAXIPIPELINE_API_BASE_URL.",
        )


class FolderTlc(Mirror):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # What is not a folder may be an address so badly mistyped that it passed for a path.
        may_hold_a_secret = re.search(r"[@:?=#]", str(folder).removeprefix(folder.drive))
        is_hidden = may_hold_a_secret and not folder.is_dir()
        self.location = "(not shown, as it may hold a secret)" if is_hidden else str(folder)

    def _first_of(self, names: Iterable[str]) -> Published | None:
        if not self._folder.is_dir():
            raise Refusal(
                Cause.UNREACHABLE,
                f"TAXIPIPELINE_API_BASE_URL is {self.location}, which is "
                "neither a folder nor an HTTP address.",
                "Correct it, or unset it to use the TLC's.",
            )
        for name in names:
            if (path := self._place(name)).is_file():
                size, changed = (found := path.stat()).st_size, found.st_mtime_ns
                return Published(name, str(path), f'"{size}-{changed}"', size)
        return None

    def _place(self, name: str) -> Path:
        return (self._folder / name).resolve()

    def _copy(self, name: str, target: Path) -> None:
        try:
            shutil.copyfile(self._place(name), target)
        except (PermissionError, FileNotFoundError) as error:
            problem = f"{self._place(name)} cannot be read: {error.strerror}."
            raise Refusal(Cause.UNREACHABLE, problem, "Check its permissions.") from None


class BucketTlc(Mirror):
    def __init__(self, folder: ObjectPath) -> None:
        self._folder = folder
        self.location = str(folder)

    def _first_of(self, names: Iterable[str]) -> Published | None:
        with self._answering():
            # One listing answers for every month and suffix.
            listed = {path: path for path in self._folder.iterdir()}
            if not listed:  # as it is in a bucket that does not exist
                raise Refusal(
                    Cause.UNREACHABLE,
                    f"TAXIPIPELINE_API_BASE_URL is {self.location}, which has no files.",
                    "Check that the bucket and the folder exist, or unset it to use the TLC's.",
                )
            for name in names:
                place = self._place(name)
                path = listed.get(place) if place.parent == self._folder else place
                if path and path.is_file():
                    found = path.stat()  # its time is in whole seconds, and its inode is the ETag
                    version = f'"{found.st_size}-{int(found.st_mtime)}-{found.st_ino:08x}"'
                    return Published(name, str(path), version, found.st_size)
        return None

    def _place(self, name: str) -> ObjectPath:
        folder = self._folder.parent if name.startswith("../") else self._folder
        return folder / name.removeprefix("../")

    def _copy(self, name: str, target: Path) -> None:
        with self._answering():
            self._place(name).download(target)

    @contextmanager
    def _answering(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            next_step = "TAXIPIPELINE_API_BASE_URL names this mirror."
            raise Refusal(Cause.UNREACHABLE, str(error), next_step) from None
        except FileNotFoundError as error:
            problem = f"{error.filename} was removed while it was being fetched."
            raise Refusal(Cause.UNREACHABLE, problem, "Try again.") from None
