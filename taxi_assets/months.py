"""Months as `YYYY-MM` text, which is also their partition key and their sort order."""

import re
from datetime import UTC, datetime

MONTH = re.compile(r"\d{4}-(?:0[1-9]|1[0-2])")


def utc_now() -> datetime:
    """The ledger's clock: UTC, without a zone."""
    return datetime.now(UTC).replace(tzinfo=None)


def current_month() -> str:
    return f"{utc_now():%Y-%m}"


def shift(month: str, by: int) -> str:
    year, index = divmod(_ordinal(month) + by, 12)
    return f"{year:04}-{index + 1:02}"


def month_range(first: str, last: str) -> list[str]:
    return [shift(first, step) for step in range(_ordinal(last) - _ordinal(first) + 1)]


def _ordinal(month: str) -> int:
    return int(month[:4]) * 12 + int(month[5:]) - 1
