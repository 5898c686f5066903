"""The TLC's files: over HTTP, or from a folder that mirrors them."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import urljoin, urlsplit, urlunsplit
from urllib.request import url2pathname

import requests

from taxi_assets.contract import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.files import replacing
from taxi_assets.landing import limits
from taxi_assets.landing.naming import OFFICIAL_SUFFIXES
from taxi_assets.landing.parquet_file import has_parquet_footer
from taxi_assets.locks import exclusive
from taxi_assets.months import current_month, shift
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.http import Challenged, HttpFailure, Patience, check_status, public_url

# A month appears about eight weeks after it ends, and has been later than that.
RECENT_MONTHS = 4
ZONE_LOOKUP = "../misc/taxi_zone_lookup.csv"
_ABSENT = (403, 404)
_AS_STORED = {"Accept-Encoding": "identity"}
# Going gently on the CDN: two downloads at a time from all processes, and a pause before each.
_DOWNLOAD_LANES = 2
_PAUSE_SECONDS = 0.1
_LOOKS_DURING_A_BLOCK = 10
T = TypeVar("T")


@dataclass(frozen=True)
class Published:
    name: str
    location: str  # without credentials
    version: str  # changes when the file does; empty if the server does not say
    size: int | None


class Tlc(ABC):
    location: str

    @abstractmethod
    def look(
        self, contract: Contract, month: str, *, one_of_many: bool = False
    ) -> Published | None:
        """One cheap question. None can also mean blocked: the CDN answers 403 to both."""

    @abstractmethod
    def download(self, name: str, folder: Path, known: Sequence[str] = ()) -> Published:
        """Fetch a file, named relative to the trip data, unless its version is among `known`."""

    def month_name(self, contract: Contract, month: str) -> str:
        return contract.official_name(month)

    def download_month(
        self,
        contract: Contract,
        month: str,
        folder: Path,
        known: Sequence[str],
        witness: str | None = None,
    ) -> Published:
        """`witness` names a file that has come from here before, and so shows up a block."""
        name = self.month_name(contract, month)
        try:
            # A month that is loaded already is not worth a wait.
            return self._past_blocks(
                lambda: self.download(name, folder, known), None if known else witness
            )
        except Absent:
            if month < shift(current_month(), -RECENT_MONTHS) or known:
                raise
            raise Refusal(
                Cause.NOT_PUBLISHED,
                f"The TLC has not published {contract.fleet} trips for {month} yet.",
                "A month appears about eight weeks after it ends; `taxi load latest` takes the "
                "newest there is.",
            ) from None

    def _past_blocks(self, download: Callable[[], Published], witness: str | None) -> Published:
        return download()

    def latest(self, contract: Contract) -> str:
        for month in reversed(contract.months[-13:]):
            if self.look(contract, month):
                return month
        raise Refusal(
            Cause.UNREACHABLE,
            f"{self.location} offers no {contract.fleet} month of the past year.",
            "It may be blocking requests: try later, or check TAXIPIPELINE_API_BASE_URL.",
        )


class Absent(Refusal):
    def __init__(self, problem: str, next_step: str) -> None:
        super().__init__(Cause.UNREACHABLE, problem, next_step)


def open_tlc(settings: Settings, reporter: Reporter) -> Tlc:
    address = urlsplit(settings.api_base_url)
    if address.scheme in ("http", "https"):
        return HttpTlc(settings, reporter)
    folder = url2pathname(address.path) if address.scheme == "file" else settings.api_base_url
    return FolderTlc(Path(folder).expanduser().resolve())


class HttpTlc(Tlc):
    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self._base = urlsplit(settings.api_base_url)
        self._data_dir = settings.data_dir
        self._patience = Patience(settings, reporter)
        self._reporter = reporter
        self._longest_block = settings.patience_seconds
        self._lasting_block: Refusal | None = None
        self.location = public_url(settings.api_base_url)

    def look(
        self, contract: Contract, month: str, *, one_of_many: bool = False
    ) -> Published | None:
        self._reporter.pause(_PAUSE_SECONDS if one_of_many else 0)
        return self._head(contract.official_name(month))

    def _past_blocks(self, download: Callable[[], Published], witness: str | None) -> Published:
        """The CDN limits requests by the minute, so a block is waited out rather than retried."""
        if self._lasting_block:
            raise self._lasting_block
        try:
            return download()
        except Absent:
            if not witness or self._head(witness):
                raise
        self._reporter.warn(
            f"The TLC is limiting requests. Waiting up to {self._longest_block:.0f} s for it."
        )
        for _ in range(_LOOKS_DURING_A_BLOCK):
            self._reporter.pause(self._longest_block / _LOOKS_DURING_A_BLOCK)
            if self._head(witness):
                return download()
        self._lasting_block = Refusal(
            Cause.UNREACHABLE,
            f"{self.location} is blocking requests: it refuses even {witness}, which it has "
            "given before.",
            "Run the command again later; it goes on from where it stopped.",
        )
        raise self._lasting_block

    def _head(self, name: str) -> Published | None:
        def ask() -> Published | None:
            with self._patience.request("HEAD", self._url(name), headers=_AS_STORED) as response:
                if response.status_code in _ABSENT:
                    return None
                check_status(response)
                return self._described(name, response)

        return self._insisting(name, ask)

    def download(self, name: str, folder: Path, known: Sequence[str] = ()) -> Published:
        known = [version for version in known if version]
        headers = dict(_AS_STORED)
        if known:
            headers["If-None-Match"] = known[-1]

        def fetch() -> Published:
            with self._patience.request("GET", self._url(name), headers=headers) as response:
                if known and response.status_code == requests.codes.not_modified:
                    return Published(name, public_url(self._url(name)), known[-1], None)
                check_status(response, also_retry=(403,))
                file = self._described(name, response)
                if file.version not in known:
                    self._save(response, file, folder / Path(name).name)
                return file

        lane = sum(name.encode()) % _DOWNLOAD_LANES  # neighbouring months mostly differ
        with exclusive(self._data_dir, f"download-{lane}"):
            self._reporter.pause(_PAUSE_SECONDS)
            return self._insisting(name, fetch)

    def _save(self, response: requests.Response, file: Published, target: Path) -> None:
        limits.enforce(file.size or 0, limits.FILE_BYTES, "bytes")
        received = 0
        with (
            replacing(target, durable=False) as partial,
            self._reporter.progress(f"Downloading {target.name}", file.size, "B") as advance,
        ):
            with partial.open("wb") as stream:
                for chunk in response.iter_content(1 << 20):
                    received += stream.write(chunk)
                    limits.enforce(received, limits.FILE_BYTES, "bytes")
                    advance(len(chunk))
            if file.size not in (None, received):
                raise HttpFailure(f"sent {received:,} of {file.size:,} bytes")
            if target.suffix == ".parquet" and not has_parquet_footer(partial):
                raise HttpFailure("sent something that does not end as a Parquet file does")

    def _insisting(self, name: str, attempt: Callable[[], T]) -> T:
        url = public_url(self._url(name))
        try:
            return self._patience.insist(url, attempt)
        except Challenged as failure:
            next_step = "Try later, or download it in a browser and run `taxi load FILE`."
            raise Refusal(Cause.UNREACHABLE, f"{url} {failure}.", next_step) from None
        except HttpFailure as failure:
            if failure.status in _ABSENT:
                raise Absent(
                    f"{url} {failure}.",
                    "The TLC answers so when it limits requests and when a path is wrong: try "
                    "later, or check TAXIPIPELINE_API_BASE_URL.",
                ) from None
            raise Refusal(
                Cause.UNREACHABLE,
                f"{url} {failure}.",
                "Check the network and TAXIPIPELINE_API_BASE_URL, then try again.",
            ) from None

    def _url(self, name: str) -> str:
        path = urljoin(self._base.path.rstrip("/") + "/", name)
        return urlunsplit(self._base._replace(path=path))

    def _described(self, name: str, response: requests.Response) -> Published:
        headers = response.headers
        length = headers.get("Content-Length", "")
        size = int(length) if length.isdigit() and "Content-Encoding" not in headers else None
        changed = headers.get("Last-Modified")
        version = headers.get("ETag") or (f'"{changed}; {size}"' if changed else "")
        return Published(name, public_url(self._url(name)), version, size)


class FolderTlc(Tlc):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.location = str(folder)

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
                f"TAXIPIPELINE_API_BASE_URL is {public_url(self.location)}, which is "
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
