"""The TLC's files over HTTP."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar
from urllib.parse import urljoin, urlsplit, urlunsplit

import requests

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers import limits
from taxi_assets.runtime.locks import exclusive
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import TLC_URL, Settings
from taxi_assets.sources.http import BrowserOnly, HttpClient, HttpFailure, check_status, public_url
from taxi_assets.sources.tlc.base import (
    ENDING_BYTES,
    MONTHLY_REPORT_FILE,
    Absent,
    Published,
    Tlc,
    digest_of_ending,
)
from taxi_assets.storage.files import has_parquet_footer, replacing

_MONTHLY_REPORT_URL = "https://www.nyc.gov/assets/tlc/downloads/csv/data_reports_monthly.csv"
_ABSENT = (403, 404)
_AS_STORED = {"Accept-Encoding": "identity"}
# Going gently on the CDN: two downloads at a time from all processes, and a pause before each.
_DOWNLOAD_LANES = 2
_PAUSE_SECONDS = 0.1
_LOOKS_DURING_A_BLOCK = 10
T = TypeVar("T")


class HttpTlc(Tlc):
    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self._base = urlsplit(settings.api_base_url)
        self._data_dir = settings.data_dir
        self._http = HttpClient(settings, reporter)
        self._reporter = reporter
        self._longest_block = settings.patience_seconds
        self.location = public_url(settings.api_base_url)

    def look(
        self, contract: Contract, month: str, *, one_of_many: bool = False
    ) -> Published | None:
        self._reporter.pause(_PAUSE_SECONDS if one_of_many else 0)
        found = self._head(contract.official_name(month))
        if found and not found.version:
            return replace(found, ending=self._ending(found.name))
        return found

    def _ending(self, name: str) -> str:
        """Empty if the server does not give part of a file. Its whole answer is then not read."""
        headers = _AS_STORED | {"Range": f"bytes=-{ENDING_BYTES}"}
        with (
            suppress(requests.RequestException),
            self._http.request("GET", self._url(name), headers=headers) as response,
        ):
            span = re.fullmatch(
                r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("Content-Range", "")
            )
            if response.status_code == requests.codes.partial_content and span:
                first, last, size = map(int, span.groups())
                part = next(response.iter_content(ENDING_BYTES), b"")
                if last + 1 == size and len(part) == size - first == min(size, ENDING_BYTES):
                    return digest_of_ending(part)
        return ""

    def _retry_while_blocked(
        self, download: Callable[[], Published], known_published: str | None
    ) -> Published:
        """The CDN limits requests by the minute, so a block is waited out rather than retried."""
        try:
            return download()
        except Absent:
            if not known_published or self._head(known_published):
                raise
        self._reporter.warn(
            f"The TLC is limiting requests. Waiting up to {self._longest_block:.0f} s for it."
        )
        for _ in range(_LOOKS_DURING_A_BLOCK):
            self._reporter.pause(self._longest_block / _LOOKS_DURING_A_BLOCK)
            if self._head(known_published):
                return download()
        raise Refusal(
            Cause.TLC_IS_BLOCKING,
            f"{self.location} is blocking requests: it refuses even {known_published}, which it "
            "has given before.",
            "Run the command again later; it goes on from where it stopped.",
        )

    def _head(self, name: str) -> Published | None:
        def ask() -> Published | None:
            with self._http.request("HEAD", self._url(name), headers=_AS_STORED) as response:
                if response.status_code in _ABSENT:
                    return None
                check_status(response)
                return self._described(name, response)

        return self._with_retries(name, ask)

    def download(self, name: str, folder: Path, known: Sequence[str] = ()) -> Published:
        known = [version for version in known if version]
        headers = dict(_AS_STORED)
        if known:
            headers["If-None-Match"] = known[-1]

        def fetch() -> Published:
            with self._http.request("GET", self._url(name), headers=headers) as response:
                if known and response.status_code == requests.codes.not_modified:
                    return Published(name, public_url(self._url(name)), known[-1], None)
                check_status(response, also_retry=(403,))
                file = self.last_seen = self._described(name, response)
                if file.version not in known:
                    self._save(response, file, folder / Path(name).name)
                return file

        lane = sum(name.encode()) % _DOWNLOAD_LANES  # neighbouring months mostly differ
        with exclusive(self._data_dir, f"download-{lane}"):
            self._reporter.pause(_PAUSE_SECONDS)
            return self._with_retries(name, fetch)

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

    def _with_retries(self, name: str, attempt: Callable[[], T]) -> T:
        url = public_url(self._url(name))
        try:
            return self._http.with_retries(url, attempt)
        except BrowserOnly as failure:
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
        if name == MONTHLY_REPORT_FILE and self.location.rstrip("/") == TLC_URL.rstrip("/"):
            return _MONTHLY_REPORT_URL
        path = urljoin(self._base.path.rstrip("/") + "/", name)
        return urlunsplit(self._base._replace(path=path))

    def _described(self, name: str, response: requests.Response) -> Published:
        headers = response.headers
        length = headers.get("Content-Length", "")
        size = int(length) if length.isdigit() and "Content-Encoding" not in headers else None
        changed = headers.get("Last-Modified")
        version = headers.get("ETag") or (f'"{changed}; {size}"' if changed else "")
        return Published(name, public_url(self._url(name)), version, size)
