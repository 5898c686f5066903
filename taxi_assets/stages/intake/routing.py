"""What a file's pickups tell: its months, and whether its times are New York's."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.typed_rows import TypedRows
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.clock import seem_to_be_utc

_ONE_MONTH_SHARE = 0.9
_STRAY_DAY_SHARE = 0.05  # of the busiest day's pickups
_FEW_MONTHS = 4
# DuckDB holds all the rows of a partitioned write, and cannot spill enough of them.
_ROWS_IN_A_STRETCH = 4 * 122_880


@dataclass(frozen=True)
class Pickups:
    rows: int  # with those that have no readable pickup
    by_hour: dict[datetime, int]

    @classmethod
    def count(cls, db: sql.Duck, typed: TypedRows) -> "Pickups":
        pickup = typed.contract.roles.pickup
        hour = f"date_trunc('hour', {sql.identifier(pickup)})"
        query = f"SELECT {hour}, count(*) FROM ({typed.only([pickup])}) GROUP BY ALL"
        counts = db.execute(query).fetchall()
        return cls(sum(n for _, n in counts), {hour: n for hour, n in counts if hour})

    @cached_property
    def by_day(self) -> Counter[date]:
        days: Counter[date] = Counter()
        for hour, count in self.by_hour.items():
            days[hour.date()] += count
        return days

    @property
    def first_and_last_day(self) -> tuple[date, date] | None:
        """Without the days of strays."""
        least = _STRAY_DAY_SHARE * max(self.by_day.values(), default=0)
        days = [day for day, count in self.by_day.items() if count >= least]
        return (min(days), max(days)) if days else None

    @property
    def cover_every_hour(self) -> bool:
        return len({hour.hour for hour in self.by_hour}) == 24

    def days_in(self, month: str, months: list[str]) -> dict[str, list[int]]:
        """The pickup days, by month, of the batch for one of the file's `months`."""
        days: dict[str, list[int]] = {}
        for day in sorted(self.by_day):
            its_month = f"{day:%Y-%m}"
            if month == (its_month if its_month in months else months[0]):
                days.setdefault(its_month, []).append(day.day)
        return days

    def months(self, contract: Contract, named: str | None, options: Options) -> list[str]:
        """The file's months. The first is the largest, and takes the rows that fit no other."""
        counts: Counter[str] = Counter()
        for day, count in self.by_day.items():
            counts[f"{day:%Y-%m}"] += count
        pickups = counts.total()
        largest_first = sorted(counts, key=lambda month: (-counts[month], month))
        if named:
            if counts[named] * 2 < pickups:
                busiest = largest_first[0]
                raise Refusal(
                    Cause.WRONG_MONTH,
                    f"Its name says {named}, but only {counts[named]:,} of its {pickups:,} "
                    f"pickups are in that month; {counts[busiest]:,} are in {busiest}.",
                    "Rename it, or run `taxi quarantine release {batch}` to go by its pickups.",
                )
            return [named]
        partitions = contract.months
        months = [month for month in largest_first if month in partitions]
        if not months and options.fallback_month:
            return [options.fallback_month]
        if not months:
            raise Refusal(
                Cause.WRONG_MONTH,
                f"It has no readable pickup from {partitions[0]} to {partitions[-1]}, and no "
                "month in its name.",
                "Check its pickup column, and load it again.",
            )
        # An update to an old trip is no stray: it belongs in that trip's month.
        is_one_month = counts[months[0]] >= _ONE_MONTH_SHARE * pickups and not options.has_changes
        return months[:1] if is_one_month else months

    def refuse_if_in_utc(self) -> None:
        if seem_to_be_utc(self.by_hour):
            raise Refusal(
                Cause.AMBIGUOUS,
                "Its times seem to be UTC rather than New York's: its busy and quiet hours come "
                "four or five hours later than the city's.",
                "Run `taxi quarantine release {batch} --times utc` to convert them, or with "
                "`--times local` to take them as written.",
            )


def split_by_month(
    db: sql.Duck, typed: TypedRows, row_count: int, folder: Path
) -> dict[str, RawRows]:
    """Each month's rows, in a file of its own."""
    folder.mkdir()
    if len(typed.months) <= _FEW_MONTHS:  # reading the file once for each is then the quicker way
        rows = f"SELECT * EXCLUDE (_month) FROM ({typed.with_month()})"
        queries = {month: f"{rows} WHERE _month = {sql.literal(month)}" for month in typed.months}
    else:
        queries = _in_pieces(db, typed, row_count, folder)
    parts = {}
    for month, query in queries.items():
        if sql.write_parquet(db, query, target := folder / f"{month}.parquet"):
            parts[month] = typed.rows.written_to(target)
    return parts


def _in_pieces(db: sql.Duck, typed: TypedRows, row_count: int, folder: Path) -> dict[str, str]:
    """Sort the rows into a folder of small files for each month. Returns a query for each."""
    for first in range(1, row_count + 1, _ROWS_IN_A_STRETCH):
        rows = typed.with_month(f"raw_id BETWEEN {first} AND {first + _ROWS_IN_A_STRETCH - 1}")
        db.execute(sql.render("duckdb/split_rows", rows=rows, target=folder))
    return {
        part.name.removeprefix("_month="): (
            f"FROM read_parquet({sql.file_literal(part, '*.parquet')}, hive_partitioning = false)"
        )
        for part in folder.glob("_month=*")
    }
