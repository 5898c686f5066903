"""Finding how a file spells its numbers and dates. An ambiguous file is refused, not guessed."""

from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from taxi_assets import sql
from taxi_assets.contracts.model import Contract, Kind
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers.date_order import DateOrder, Dates, KnownMonths
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.source_file import LEAST_ROWS, is_noise

_SAMPLE_ROWS = 2000
_CLOCKS = ("%I:%M:%S %p", "%H:%M:%S", "%H:%M", "%I:%M %p", "%H:%M:%S.%f")
_PLAIN_DAYS = ("%Y-%m-%d", "%Y %b %d", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%b %d %Y")
_ISO = "iso_time({text})"


@dataclass(frozen=True)
class Spelling:
    decimal_comma: bool = False
    date_order: DateOrder | None = None
    quick_time: str = _ISO  # SQL that reads most of its times, with `{text}` for the value
    # For converting its times: each label that does not mean UTC, with its zone.
    zones: dict[str, str] = field(default_factory=dict)
    # The columns of a small file whose every value is in ISO form. Its queries are sooner planned.
    iso_times: tuple[str, ...] = ()


class _Mark(NamedTuple):
    """What a file shows of one decimal mark."""

    name: str
    values: int  # that can have no other
    rows: int  # with such a value
    unclear: str | None  # a value such as 1,250


def find_spelling(
    db: sql.Duck, rows: RawRows, contract: Contract, months: KnownMonths
) -> tuple[Spelling, list[str]]:
    """The spelling, and what was decided, in words."""

    def text_columns(kind: Kind) -> list[str]:
        return [
            name
            for name, source in rows.columns.items()
            if source.kind == "text" and contract.columns[name].kind == kind
        ]

    numbers, times = text_columns("decimal"), text_columns("time")
    if not (numbers or times):
        return Spelling(), []
    everything = f"({rows.query})"
    sample = f"FROM {everything} LIMIT {_SAMPLE_ROWS}"
    if _is_small_and_plain(db, sample, numbers, times):
        return Spelling(iso_times=tuple(times)), []
    db.execute(f"CREATE OR REPLACE TEMP TABLE sample AS {sample}")
    decimal_comma = bool(numbers) and _uses_decimal_comma(db, numbers, everything, months)
    decisions = ["numbers have decimal commas"] if decimal_comma else []
    if not times:
        return Spelling(decimal_comma), decisions
    order = None
    pickup, dropoff = contract.roles.pickup, contract.roles.dropoff
    name = _column_that_needs_an_order(db, times, pickup)
    dates = Dates.read(db, everything, sql.identifier(name), months)
    if dates.days:
        partner = dropoff if name == pickup else pickup
        order, decision = dates.order(
            sql.identifier(partner) if partner in rows.columns else "NULL"
        )
        decisions.append(decision)
    return Spelling(
        decimal_comma, order, _quick_time(db, sql.identifier(times[0]), order)
    ), decisions


def _is_small_and_plain(db: sql.Duck, sample: str, numbers: list[str], times: list[str]) -> bool:
    """The full questions take longer to plan than a small file takes to read."""
    odd = [f"contains({sql.identifier(name)}, ',')" for name in numbers]
    for time in map(sql.identifier, times):
        is_year_first = f"starts_with({time}, '20') AND strpos({time}, '-') = 5"
        odd.append(f"NOT ({is_year_first}) OR {_ISO.format(text=time)} IS NULL")
    query = f"SELECT count(*), count(*) FILTER ({' OR '.join(odd)}) FROM ({sample})"
    rows, odd_rows = sql.one_row(db, query)
    return rows < _SAMPLE_ROWS and not odd_rows


def _uses_decimal_comma(
    db: sql.Duck, names: list[str], everything: str, months: KnownMonths
) -> bool:
    columns = [*map(sql.identifier, names)]
    for relation in ("sample", everything):
        query = sql.render("duckdb/decimal_marks", columns=columns, relation=relation)
        found = sql.one_row(db, query)
        comma, point = _Mark("comma", *found[:3]), _Mark("point", *found[3:])
        usual, other = (comma, point) if comma.values > point.values else (point, comma)
        if usual.rows >= LEAST_ROWS:
            break
    is_shown = usual.rows >= LEAST_ROWS or 2 * usual.rows > sql.count(db, everything)
    # A wrong guess matters only if it takes decimals for thousands. Else the value is rejected.
    if (
        other.unclear
        and not (is_shown and is_noise(other.rows, usual.rows))
        and not months.on_record
    ):
        raise Refusal(
            Cause.AMBIGUOUS,
            f"Too little in it shows whether the {other.name} in {other.unclear!r} marks decimals "
            "or thousands.",
            "Export it with decimal points and no other separators, and load it again.",
        )
    return usual is comma


def _column_that_needs_an_order(db: sql.Duck, times: list[str], pickup: str) -> str:
    """The pickup, unless the first rows show that only another time has such dates."""
    times = sorted(times, key=lambda name: name != pickup)
    begins_with_one = ", ".join(f"max(unordered_day({sql.identifier(one)})) > ''" for one in times)
    found = sql.one_row(db, f"SELECT {begins_with_one} FROM sample")
    return next((name for name, has in zip(times, found, strict=True) if has), times[0])


def _quick_time(db: sql.Duck, column: str, order: DateOrder | None) -> str:
    """The quick reading that agrees with the forgiving one on most of the sample."""
    (others,) = sql.one_row(
        db, f"SELECT count({column}) - count(with_century({_ISO.format(text=column)})) FROM sample"
    )
    if others < _SAMPLE_ROWS / 2:
        return _ISO
    days = list(_PLAIN_DAYS)
    if order == "year_first":
        days += [mark.join(("%y", "%m", "%d")) for mark in "/-."]
    elif order:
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
