"""Months as `YYYY-MM` text, which is also their partition key and their sort order."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import cache

from taxi_assets.errors import WrongCall

MONTH = re.compile(r"\d{4}-(?:0[1-9]|1[0-2])")


def utc_now() -> datetime:
    """The ledger's clock: UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def current_month() -> str:
    return f"{utc_now():%Y-%m}"


def may_be_unpublished(month: str) -> bool:
    """The TLC publishes a month about eight weeks after it ends, and has been later than that."""
    return month >= shift(current_month(), -4)


@cache
def shift(month: str, by: int) -> str:
    year, index = divmod(_ordinal(month) + by, 12)
    return f"{year:04}-{index + 1:02}"


def month_range(first: str, last: str) -> list[str]:
    return [shift(first, step) for step in range(_ordinal(last) - _ordinal(first) + 1)]


def as_ranges(months: Iterable[str]) -> str:
    """Such as `2024-01..2024-03, 2024-06`."""
    return ", ".join("..".join(dict.fromkeys((run[0], run[-1]))) for run in consecutive(months))


def consecutive(months: Iterable[str], longest_gap: int = 0) -> list[list[str]]:
    """The months in order, in groups with at most so many missing between two."""
    runs: list[list[str]] = []
    for month in sorted(months):
        if not runs or month > shift(runs[-1][-1], longest_gap + 1):
            runs.append([])
        runs[-1].append(month)
    return runs


def parse_months(text: str) -> list[str]:
    """One month, or FROM..TO."""
    first, dots, last = text.partition("..")
    last = last if dots else first
    if not (MONTH.fullmatch(first) and MONTH.fullmatch(last)):
        raise WrongCall(f"{text!r} is not a month like 2024-01 or a range like 2024-01..2024-06.")
    if last < first:
        raise WrongCall(f"The range {text} runs backwards. Did you mean {last}..{first}?")
    return month_range(first, last)


def bounds(month: str) -> tuple[date, date]:
    """Its first day, and the next month's."""
    return date.fromisoformat(f"{month}-01"), date.fromisoformat(f"{shift(month, 1)}-01")


def days_of(month: str) -> list[date]:
    first, after = bounds(month)
    return [first + timedelta(step) for step in range((after - first).days)]


def from_and_to(text: str) -> tuple[str, str]:
    """The ends of FROM..TO. A single value is both."""
    first, _, last = text.partition("..")
    return first, last or first


def _ordinal(month: str) -> int:
    return int(month[:4]) * 12 + int(month[5:]) - 1
