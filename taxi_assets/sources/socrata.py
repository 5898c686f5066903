"""A Socrata (SODA 2.1) dataset, fetched as CSV in windows of time.

Rows appear late and out of order, so no single point in time can be the position. It is each
window's row count instead: a window is fetched when its count is not the one in Bronze.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import BinaryIO

import numpy as np
import requests

from taxi_assets.errors import Cause, Refusal
from taxi_assets.months import shift, utc_now
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.source_contract import ApiSource, secret
from taxi_assets.sources.extract import Extract, Extractor, Window, bad_window
from taxi_assets.sources.http import HttpFailure, Patience, check_status

_TRIES_FOR_A_WINDOW = 2


@dataclass(frozen=True, order=True)
class _Days:
    first: date
    after: date


class Socrata(Extractor):
    def __init__(self, source: ApiSource, settings: Settings, reporter: Reporter) -> None:
        self._source = source
        self._reporter = reporter
        self._patience = Patience(settings, reporter)
        self._url = source.endpoint.removesuffix(".json").removesuffix(".csv") + ".csv"
        token = secret(source.app_token_env) if source.app_token_env else None
        self._headers = {"X-App-Token": token.strip()} if token else {}

    def has_news(self, earlier: Sequence[Extract]) -> bool:
        return bool(self._changed(earlier))

    def extract(
        self, earlier: Sequence[Extract], folder: Path, window: Window | None
    ) -> Iterator[Extract]:
        totals = self._totals(self._widened(window)) if window else self._changed(earlier)
        for days, total in sorted(totals.items()):
            yield self._fetch(days, total, folder)

    def _changed(self, earlier: Sequence[Extract]) -> dict[_Days, int]:
        have = {(one.watermark_start, one.watermark_end): one.details["total"] for one in earlier}
        return {
            days: total
            for days, total in self._totals(self._everything).items()
            if have.get((str(days.first), str(days.after))) != total
        }

    @property
    def _everything(self) -> _Days:
        # To the end of this month, so that the open window keeps its name from day to day.
        month_end = date.fromisoformat(f"{shift(f'{utc_now():%Y-%m}', 1)}-01")
        return _Days(
            self._source.start, self._source.end + timedelta(1) if self._source.end else month_end
        )

    def _window_of(self, day: date) -> _Days:
        if self._source.window == "day":
            return _Days(day, day + timedelta(1))
        following, bounds = date.fromisoformat(f"{shift(f'{day:%Y-%m}', 1)}-01"), self._everything
        return _Days(max(day.replace(day=1), bounds.first), min(following, bounds.after))

    def _widened(self, window: Window) -> _Days:
        """To whole windows, so that what is fetched again takes the place of what was."""
        try:
            first, last = map(date.fromisoformat, window)
        except ValueError:
            raise bad_window(window, "days like 2023-01-31") from None
        bounds = self._everything
        if not bounds.first <= first <= last < bounds.after:
            raise bad_window(window, f"days from {bounds.first} to {bounds.after - timedelta(1)}")
        return _Days(self._window_of(first).first, self._window_of(last).after)

    def _where(self, days: _Days) -> str:
        column = self._source.watermark_column
        return f"{column} >= '{days.first}T00:00:00' AND {column} < '{days.after}T00:00:00'"

    def _totals(self, days: _Days) -> dict[_Days, int]:
        day = f"date_trunc_ymd({self._source.watermark_column})"
        query = {
            "$select": f"{day} AS day, count(*) AS total",
            "$where": self._where(days),
            "$group": day,
            "$limit": "50000",
        }
        totals: Counter[_Days] = Counter()
        try:
            for row in list(csv.reader(io.StringIO(self._get(query).decode())))[1:]:
                totals[self._window_of(date.fromisoformat(row[0][:10]))] += int(row[1])
        except (ValueError, IndexError):
            raise self._refusal(
                "did not answer with counts by day", "Check the endpoint and the watermark_column."
            ) from None
        return totals

    def _fetch(self, days: _Days, total: int, folder: Path) -> Extract:
        path = folder / f"{self._source.name}_{days.first}_to_{days.after - timedelta(1)}.csv"
        # Without an order, Socrata promises nothing about which rows a page has.
        query = {
            "$where": self._where(days),
            "$order": ":id",
            "$limit": str(self._source.page_size),
        }
        for _ in range(_TRIES_FOR_A_WINDOW):
            with path.open("wb") as target:
                rows, pages = self._pages(query, total, target, path.name)
            promised, total = total, self._totals(days).get(days, 0)
            if rows == promised == total:
                details = {"parameters": query, "total": total, "pages": pages}
                return Extract(path, self._url, str(days.first), str(days.after), details)
        raise self._refusal(
            f"counts {total:,} rows from {days.first}, but its pages held {rows:,}",
            "The dataset may be changing. Nothing of that window was kept; try again later.",
        )

    def _pages(
        self, query: dict[str, str], total: int, target: BinaryIO, label: str
    ) -> tuple[int, int]:
        """A short page is not the end, since a server may cap the limit. An empty one is."""
        rows, pages, first_header = 0, 0, b""
        with self._reporter.progress(f"Fetching {label}", total, " rows") as advance:
            while rows < total:
                header, _, body = self._get(query | {"$offset": str(rows)}).partition(b"\n")
                if not body.strip():
                    break
                if not first_header:
                    first_header = header
                    target.write(header + b"\n")
                elif header != first_header:
                    raise self._refusal("changed its columns between two pages", "Try again.")
                body = body if body.endswith(b"\n") else body + b"\n"
                target.write(body)
                count = _records_in(body)
                rows, pages = rows + count, pages + 1
                advance(count)
        return rows, pages

    def _get(self, query: dict[str, str]) -> bytes:
        def ask() -> bytes:
            # A redirect would carry the token to wherever it points.
            with self._patience.request(
                "GET", self._url, params=query, headers=self._headers, allow_redirects=False
            ) as response:
                if response.status_code == requests.codes.bad_request:
                    raise HttpFailure(
                        f"refused the query: {self._complaint(response)}", 400, passing=False
                    )
                check_status(
                    response, also_retry=(requests.codes.accepted,)
                )  # 202: still working on it
                return response.content

        try:
            return self._patience.insist(self._url, ask)
        except HttpFailure as failure:
            variable = self._source.app_token_env or "a variable that app_token_env names"
            about_the_token = failure.status in (401, 403, 429)
            raise self._refusal(
                str(failure),
                f"Set a valid app token in {variable}."
                if about_the_token
                else f"Check {self._source.name}.yaml and the network.",
            ) from None

    def _complaint(self, response: requests.Response) -> str:
        try:
            return str(response.json()["message"])[:300]
        except (ValueError, KeyError, TypeError):
            return "no reason given"

    def _refusal(self, what: str, next_step: str) -> Refusal:
        return Refusal(Cause.UNREACHABLE, f"{self._url} {what}.", next_step)


def _records_in(text: bytes) -> int:
    """The line ends that are outside quotes."""
    codes = np.frombuffer(text, np.uint8)
    quotes_before = np.searchsorted(
        np.flatnonzero(codes == ord('"')), np.flatnonzero(codes == ord("\n"))
    )
    return int(np.count_nonzero(quotes_before % 2 == 0))
