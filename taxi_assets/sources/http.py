"""HTTP with timeouts and patient retries, whose errors never repeat a URL's credentials."""

import random
import re
from collections.abc import Callable, Collection
from importlib.metadata import version
from typing import Any, TypeVar
from urllib.parse import urlsplit, urlunsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings

T = TypeVar("T")
_LONGEST_WAIT_SECONDS = 300
# What is left when the `?` before a query is mistyped or forgotten.
_QUERY_IN_A_PATH = re.compile(r"(?i)[&;][^/]*=.*|[^/]*(token|key|secret|password|sig)\w*=.*")


class HttpFailure(Exception):
    """A failed request. Its message is written to follow the URL in a sentence."""

    def __init__(
        self, what: str, status: int | None = None, wait: float = 0, *, may_pass: bool = True
    ) -> None:
        super().__init__(what)
        self.status = status
        self.wait = wait
        self.may_pass = may_pass


class BrowserOnly(HttpFailure):
    """CloudFront's firewall wants a script run, or a puzzle solved."""


class NoAnswer(HttpFailure):
    pass


def public_url(url: str) -> str:
    parts = urlsplit(url)
    path = _QUERY_IN_A_PATH.sub("", parts.path)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path, "", ""))


def check_status(response: requests.Response, also_retry: Collection[int] = ()) -> None:
    status = response.status_code
    if status == requests.codes.ok:
        return
    if "x-amzn-waf-action" in response.headers:
        raise BrowserOnly("lets only a browser through from this address", status, may_pass=False)
    try:
        wait = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        wait = 0
    may_pass = status in (408, 429, *also_retry) or status >= 500
    raise HttpFailure(f"answered {status} {response.reason}", status, wait, may_pass=may_pass)


class HttpClient:
    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self._settings = settings
        self._reporter = reporter
        self._failures_in_a_row = 0
        self._session = requests.Session()  # one TLS handshake for many requests
        # www.nyc.gov is reported to refuse the default. This is the form that crawlers use.
        agent = f"Mozilla/5.0 (compatible; taxi-assets/{version('taxi-assets')})"
        self._session.headers["User-Agent"] = agent

    def request(
        self, method: str, url: str, *, first_byte_seconds: float = 0, **options: Any
    ) -> requests.Response:
        """`first_byte_seconds` is for a server that works long before its first byte."""
        usual = self._settings.http_timeout_seconds
        timeout = usual, max(usual, first_byte_seconds)
        return self._session.request(
            method, url, timeout=timeout, stream=method == "GET", **options
        )

    def with_retries(self, url: str, attempt: Callable[[], T]) -> T:
        """Repeat the request and the reading of its body, for as long as errors are temporary."""
        retries = 0
        while True:
            try:
                result = attempt()
            except requests.RequestException as error:
                failure = _explained(error)
            except HttpFailure as error:
                failure = error
            else:
                self._failures_in_a_row = 0
                return result
            if failure.wait > _LONGEST_WAIT_SECONDS:
                raise HttpFailure(f"{failure}, and asks for a pause of {failure.wait:.0f} s")
            # Stop retrying a server that has failed for several files in a row.
            given_up = self._failures_in_a_row >= 3 and not failure.wait
            if given_up or not failure.may_pass or retries == self._settings.http_retries:
                self._failures_in_a_row += 1
                raise failure
            backoff = self._settings.http_backoff_seconds * 2**retries * random.uniform(1, 1.25)
            pause = max(backoff, failure.wait)
            if pause >= 5:
                self._reporter.info(f"{url} {failure}; trying again in {pause:.0f} s")
            self._reporter.pause(pause)
            retries += 1


def _explained(error: requests.RequestException) -> HttpFailure:
    if isinstance(error, requests.exceptions.SSLError):
        return HttpFailure(
            "could not be reached: its TLS certificate was not accepted", may_pass=False
        )
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return NoAnswer("did not answer in time")
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return HttpFailure("broke off before the end of the file")
    reason = re.search(r"\[(?:Errno|WinError) -?\d+\] ([\w ]+)", str(error))
    return HttpFailure(f"could not be reached ({reason[1] if reason else type(error).__name__})")
