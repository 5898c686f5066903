"""Opening what TAXIPIPELINE_API_BASE_URL names: a server, or a folder that mirrors one."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers import limits
from taxi_assets.readers.naming import OFFICIAL_SUFFIXES
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.tlc.base import Absent, Published, Tlc


def open_tlc(settings: Settings, reporter: Reporter) -> Tlc:
    text = settings.api_base_url
    if text.lower().startswith(("http://", "https://")):
        from taxi_assets.sources.tlc.cdn import HttpTlc  # late, as it imports requests

        return HttpTlc(settings, reporter)
    folder = url2pathname(urlsplit(text).path) if text.lower().startswith("file:") else text
    return FolderTlc(Path(folder).expanduser().resolve())


class FolderTlc(Tlc):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # What is not a folder may be an address so badly mistyped that it passed for a path.
        may_hold_a_secret = re.search(r"[@:?=#]", str(folder).removeprefix(folder.drive))
        is_hidden = may_hold_a_secret and not folder.is_dir()
        self.location = "(not shown, as it may hold a secret)" if is_hidden else str(folder)

    def month_name(self, contract: Contract, month: str) -> str:
        names = [contract.official_name(month, suffix) for suffix in OFFICIAL_SUFFIXES]
        return next((name for name in names if self._describe(name)), names[0])

    def look(
        self, contract: Contract, month: str, *, one_of_many: bool = False
    ) -> Published | None:
        return self._describe(self.month_name(contract, month))

    def latest(self, contract: Contract) -> str:
        for month in reversed(contract.months):
            if self.look(contract, month):
                return month
        raise self._absent(contract.official_name("YYYY-MM"))

    def download(self, name: str, folder: Path, known: Sequence[str] = ()) -> Published:
        file = self._describe(name)
        if file is None:
            raise self._absent(name)
        if file.version not in known:
            limits.enforce(file.size or 0, limits.FILE_BYTES, "bytes")
            shutil.copyfile(file.location, folder / Path(name).name)
        return file

    def _describe(self, name: str) -> Published | None:
        if not self._folder.is_dir():
            raise Refusal(
                Cause.UNREACHABLE,
                f"TAXIPIPELINE_API_BASE_URL is {self.location}, which is "
                "neither a folder nor an HTTP address.",
                "Correct it, or unset it to use the TLC's.",
            )
        path = (self._folder / name).resolve()
        if not path.is_file():
            return None
        found = path.stat()
        return Published(name, str(path), f'"{found.st_size}-{found.st_mtime_ns}"', found.st_size)

    def _absent(self, name: str) -> Absent:
        return Absent(
            f"{(self._folder / name).resolve()} does not exist.",
            "Put the file there, or check TAXIPIPELINE_API_BASE_URL.",
        )
