"""Finding how a file spells its numbers and dates. An ambiguous file is refused, not guessed."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

from taxi_assets import sql
from taxi_assets.contracts.model import FLEET_NAME, Contract, Kind
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers.raw_rows import RawRows

DateOrder = Literal["month_first", "day_first"]

_SAMPLE_ROWS = 2000
# One stray value in a million should be rejected, not stop the file.
_NOISE = 0.01
_CLOCKS = ("%I:%M:%S %p", "%H:%M:%S", "%H:%M", "%I:%M %p", "%H:%M:%S.%f")
_PLAIN_DAYS = ("%Y-%m-%d", "%Y %b %d", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%b %d %Y")
_ISO = "iso_time({text})"


@dataclass(frozen=True)
class Spelling:
    decimal_comma: bool = False
    date_order: DateOrder | None = None
    quick_time: str = _ISO  # SQL that reads most of its times, with `{text}` for the value


def find_spelling(db: sql.Duck, rows: RawRows, contract: Contract, month: str | None) -> Spelling:
    """`month` is the one in the file's name, if any."""

    def text_columns(kind: Kind) -> list[str]:
        return [
            sql.identifier(name)
            for name, source in rows.columns.items()
            if source.kind == "text" and name != FLEET_NAME and contract.columns[name].kind == kind
        ]

    numbers, times = text_columns("decimal"), text_columns("time")
    if not (numbers or times):
        return Spelling()
    everything = f"({rows.query})"
    db.execute(f"CREATE OR REPLACE TEMP TABLE sample AS FROM {everything} LIMIT {_SAMPLE_ROWS}")
    decimal_comma = bool(numbers) and _uses_decimal_comma(db, numbers, everything)
    if not times:
        return Spelling(decimal_comma)
    order = _date_order(db, times, everything, month)
    return Spelling(decimal_comma, order, _quick_time(db, times[0], order))


def _values(columns: list[str], relation: str) -> str:
    return " UNION ALL ".join(f"SELECT {column} AS value FROM {relation}" for column in columns)


def _uses_decimal_comma(db: sql.Duck, columns: list[str], everything: str) -> bool:
    for relation in ("sample", everything):
        query = sql.render("duckdb/decimal_marks", values=_values(columns, relation))
        commas, points, unclear = sql.one_row(db, query)
        if commas or points:
            return bool(commas > points)
    if unclear:
        raise Refusal(
            Cause.AMBIGUOUS,
            f"Nothing in it shows whether the comma in {unclear!r} marks decimals or thousands.",
            "Export it with decimal points and load it again.",
        )
    return False


def _date_order(
    db: sql.Duck, columns: list[str], everything: str, month: str | None
) -> DateOrder | None:
    # One column of the whole file is evidence enough; a small file is all in the sample.
    values = " UNION ALL ".join(
        filter(None, (_values(columns[:1], everything), _values(columns[1:], "sample")))
    )
    query = sql.render("duckdb/date_orders", values=values, month=month)
    only_month_first, only_day_first, either, in_month_first, in_day_first = sql.one_row(db, query)
    counts = [found["rows"] if found else 0 for found in (only_month_first, only_day_first)]
    if min(counts) > _NOISE * max(counts):
        raise Refusal(
            Cause.AMBIGUOUS,
            f"It mixes dates with the month first ({only_month_first['day']}) and with the day "
            f"first ({only_day_first['day']}).",
            "Export it with dates as YYYY-MM-DD and load it again.",
        )
    # A handful of odd values must not outvote the month that the name gives.
    if max(counts) > _NOISE * abs(in_month_first - in_day_first):
        return "month_first" if counts[0] > counts[1] else "day_first"
    if in_month_first != in_day_first:
        return "month_first" if in_month_first > in_day_first else "day_first"
    if either:
        raise Refusal(
            Cause.AMBIGUOUS,
            f"Nothing in it shows whether the day or the month comes first in {either['day']}.",
            "Put its month in its name as YYYY-MM, or export dates as YYYY-MM-DD, and load "
            "it again.",
        )
    return None


def _quick_time(db: sql.Duck, column: str, order: DateOrder | None) -> str:
    """The quick reading that agrees with the forgiving one on most of the sample."""
    (others,) = sql.one_row(
        db, f"SELECT count({column}) - count(with_century({_ISO.format(text=column)})) FROM sample"
    )
    if others < _SAMPLE_ROWS / 2:
        return _ISO
    days = list(_PLAIN_DAYS)
    if order:
        first, second = ("%m", "%d") if order == "month_first" else ("%d", "%m")
        days += [mark.join((first, second, year)) for mark in "/-." for year in ("%Y", "%y")]
    candidates = [
        f"try_strptime({{text}}, '{day} {clock}')" for day, clock in product(days, _CLOCKS)
    ]
    hits = ", ".join(f"count(*) FILTER ({one.format(text=column)} = meant)" for one in candidates)
    meant = (
        f"SELECT {column}, any_time({column}, {sql.literal(order)}) AS meant FROM sample LIMIT 100"
    )
    counts = sql.one_row(db, f"SELECT {hits} FROM ({meant})")
    return candidates[counts.index(max(counts))] if max(counts) else _ISO
