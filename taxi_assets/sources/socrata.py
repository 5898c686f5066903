"""A Socrata (SODA 2.1) dataset, fetched as CSV in windows of time, and kept as Parquet of text.

Rows appear late and out of order, so no single point in time can say what has been loaded. Instead,
a window is fetched when its row count, or the time of its last edit, is not the one in Bronze.
"""

import csv
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.csv
import requests

from taxi_assets.contracts.source import ApiSource, from_environment
from taxi_assets.errors import Cause, Refusal
from taxi_assets.months import bounds, current_month
from taxi_assets.readers import limits
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.extract import Extract, Extractor, Window, bad_window
from taxi_assets.sources.http import HttpClient, HttpFailure, NoAnswer, check_status
from taxi_assets.sources.text_rows import GrowingFile

T = TypeVar("T")
_TRIES_FOR_A_WINDOW = 2
_BYTES_AT_A_TIME = 1 << 23  # requests reads 10 kB at a time by itself


class _DaySummary(NamedTuple):
    rows: int
    updated_at: str  # when Socrata last wrote one of them, in ISO form


Summaries = dict[date, _DaySummary]  # for each day that has any rows


@dataclass(frozen=True, order=True)
class _Days:
    first: date
    after: date

    @classmethod
    def just(cls, day: date) -> "_Days":
        return cls(day, day + timedelta(1))

    @classmethod
    def of(cls, extract: Extract) -> "_Days":
        ends = extract.watermark_start, extract.watermark_end
        return cls(*(date.fromisoformat(str(end)) for end in ends))

    @property
    def last(self) -> date:
        return self.after - timedelta(1)


class Socrata(Extractor):
    def __init__(self, source: ApiSource, settings: Settings, reporter: Reporter) -> None:
        self._source = source
        self._settings = settings
        self._reporter = reporter
        self._http = HttpClient(settings, reporter)
        self._url = source.endpoint.removesuffix(".json").removesuffix(".csv") + ".csv"
        token = from_environment(source.app_token_env) if source.app_token_env else None
        self._headers = {"X-App-Token": token.strip()} if token else {}

    def has_news(self, earlier: Sequence[Extract]) -> bool:
        windows = self._by_window(self._everything)
        return bool(_changed(windows, earlier) or self._emptied(windows, earlier))

    def extract(
        self, earlier: Sequence[Extract], folder: Path, window: Window | None
    ) -> Iterator[Extract | Refusal]:
        windows = self._by_window(self._widened(window) if window else self._everything)
        emptied = [] if window else self._emptied(windows, earlier)
        for days, summaries in sorted((windows if window else _changed(windows, earlier)).items()):
            yield self._fetch(days, summaries, folder)
        if emptied:
            # That may be a mistake of the publisher's, so the user decides whether the trips go.
            yield Refusal(
                Cause.VOLUME,
                f"{self._url} no longer has any of the rows of "
                f"{', '.join(self._file_name(days) for days in emptied)}, whose trips are in core.",
                "If they were withdrawn, take them out with `taxi unload`; `taxi reprocess "
                "--dry-run --file NAME` shows a file's batch. To keep them, move the source's "
                "`start` or `end` past them.",
            )

    def _emptied(self, windows: dict[_Days, Summaries], earlier: Sequence[Extract]) -> list[_Days]:
        """The windows that have trips in core, and no row in the dataset any more."""
        limits, with_rows = self._everything, [day for days in windows.values() for day in days]
        loaded = {_Days.of(one) for one in earlier if one.is_in_core}
        return [
            days
            for days in sorted(loaded)
            if limits.first <= days.first
            and days.after <= limits.after
            and not any(days.first <= day < days.after for day in with_rows)
        ]

    def _file_name(self, days: _Days) -> str:
        return f"{self._source.name}_{days.first}_to_{days.last}.parquet"

    @property
    def _everything(self) -> _Days:
        # To the end of this month, so that the open window keeps its name from day to day.
        start, end = self._source.start, self._source.end
        return _Days(start, end + timedelta(1) if end else bounds(current_month())[1])

    def _window_of(self, day: date) -> _Days:
        if self._source.window == "day":
            return _Days.just(day)
        (first, after), limits = bounds(f"{day:%Y-%m}"), self._everything
        return _Days(max(first, limits.first), min(after, limits.after))

    def _widened(self, window: Window) -> _Days:
        """To whole windows, so that what is fetched again takes the place of what was."""
        try:
            first, last = map(date.fromisoformat, window)
        except ValueError:
            raise bad_window(window, "days like 2023-01-31") from None
        limits = self._everything
        if not limits.first <= first <= last <= limits.last:
            raise bad_window(window, f"days from {limits.first} to {limits.last}")
        return _Days(self._window_of(first).first, self._window_of(last).after)

    def _where(self, days: _Days) -> str:
        column = self._source.watermark_column
        return f"{column} >= '{days.first}T00:00:00' AND {column} < '{days.after}T00:00:00'"

    def _summaries(self, days: _Days) -> Summaries:
        day = f"date_trunc_ymd({self._source.watermark_column})"
        query = {
            "$select": f"{day} AS day, count(*) AS total, max(:updated_at) AS updated_at",
            "$where": self._where(days),
            "$group": day,
            "$limit": "50000",
        }
        return self._get(query, _read_summaries)

    def _by_window(self, days: _Days) -> dict[_Days, Summaries]:
        windows: defaultdict[_Days, Summaries] = defaultdict(dict)
        for day, summary in self._summaries(days).items():
            windows[self._window_of(day)][day] = summary
        return windows

    def _fetch(self, days: _Days, summaries: Summaries, folder: Path) -> Extract:
        path = folder / self._file_name(days)
        # Without an order, Socrata promises nothing about which rows a page has.
        query = {"$order": ":id", "$limit": str(self._source.page_size)}
        for _ in range(_TRIES_FOR_A_WINDOW):
            counts = {day: summary.rows for day, summary in summaries.items()}
            with closing(GrowingFile(path)) as target:
                fetched, pages = self._pages(query, counts, target, path.name)
            before, summaries = summaries, self._summaries(days)
            if fetched == counts and summaries == before:
                parameters = query | {"$where": self._where(days)}
                details = {"parameters": parameters, "pages": pages} | _totals(summaries)
                return Extract(path, self._url, str(days.first), str(days.after), details)
        raise self._refusal(
            f"counts {_totals(summaries)['total']:,} rows from {days.first}, but its pages held "
            f"{sum(fetched.values()):,}, or were edited while they were read",
            "The dataset may be changing. Nothing of that window was kept; try again later.",
        )

    def _pages(
        self, query: dict[str, str], counts: dict[date, int], target: GrowingFile, label: str
    ) -> tuple[dict[date, int], int]:
        """Day by day, since Socrata slows down as the offset grows.

        A short page is not a day's end, since a server may cap the limit. An empty one is.
        """
        fetched, pages, columns = dict.fromkeys(counts, 0), 0, list[str]()
        with self._reporter.progress(f"Fetching {label}", sum(counts.values()), " rows") as advance:
            for day, count in sorted(counts.items()):
                while fetched[day] < count:
                    place = {"$where": self._where(_Days.just(day)), "$offset": str(fetched[day])}
                    if not (page := self._get(query | place, _read_page)):
                        break
                    if page.column_names != (columns := columns or page.column_names):
                        raise self._refusal("changed its columns between two pages", "Try again.")
                    target.write(page)
                    fetched[day], pages = fetched[day] + len(page), pages + 1
                    advance(len(page))
        return fetched, pages

    def _get(self, query: dict[str, str], read: Callable[[bytes], T]) -> T:
        patience = self._settings.patience_seconds
        deadline = time.monotonic() + patience

        def ask() -> T:
            while True:
                with self._http.request(
                    "GET",
                    self._url,
                    first_byte_seconds=patience,
                    params=query,
                    headers=self._headers,
                    allow_redirects=False,  # one would carry the token to wherever it points
                ) as response:
                    if response.status_code == requests.codes.bad_request:
                        complaint = f"refused the query: {self._complaint(response)}"
                        raise HttpFailure(complaint, 400, may_pass=False)
                    if response.status_code != requests.codes.accepted:  # 202: still working
                        check_status(response)
                        return read(b"".join(response.iter_content(_BYTES_AT_A_TIME)))
                if time.monotonic() >= deadline:
                    raise NoAnswer("did not finish the query in time", may_pass=False)
                self._reporter.pause(10 * self._settings.http_backoff_seconds)

        try:
            return self._http.with_retries(self._url, ask)
        except NoAnswer as failure:
            next_step = "Try again later, or raise TAXIPIPELINE_PATIENCE_SECONDS."
            raise self._refusal(str(failure), next_step) from None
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


def _changed(windows: dict[_Days, Summaries], earlier: Sequence[Extract]) -> dict[_Days, Summaries]:
    in_bronze = {(one.watermark_start, one.watermark_end): one.details for one in earlier}
    return {
        days: summaries
        for days, summaries in windows.items()
        for details in [in_bronze.get((str(days.first), str(days.after)), {})]
        if any(details.get(name) != value for name, value in _totals(summaries).items())
    }


def _totals(summaries: Summaries) -> dict[str, int | str]:
    """What the manifest keeps of a window, to tell later whether it has changed."""
    return {
        "total": sum(one.rows for one in summaries.values()),
        "updated_at": max((one.updated_at for one in summaries.values()), default=""),
    }


def _read_summaries(text: bytes) -> Summaries:
    if not text.strip():
        return {}
    columns = {"day": pa.timestamp("ms"), "total": pa.int64(), "updated_at": pa.string()}
    return {
        row["day"].date(): _DaySummary(row["total"], row["updated_at"] or "")
        for row in _table(text, columns, "counts by day").to_pylist()
    }


def _read_page(text: bytes) -> pa.Table | None:
    header, _, start = text[: limits.LINE_BYTES].partition(b"\n")
    names = next(csv.reader([header.decode("utf-8-sig", errors="replace").strip()]))
    return _table(text, dict.fromkeys(names, pa.string()), "rows of CSV") if start.strip() else None


def _table(text: bytes, columns: dict[str, pa.DataType], what: str) -> pa.Table:
    """An error page, or an error that breaks into the rows, can come with status 200."""
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=columns,
                include_columns=list(columns),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowException:
        raise HttpFailure(f"answered with something other than {what}") from None
