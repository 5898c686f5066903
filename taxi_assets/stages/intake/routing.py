"""What a file's pickups tell: its days, its months, and the labels of its times."""

from collections import Counter, defaultdict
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
from taxi_assets.stages.intake.clock import ZoneLabels

# Up to 0.2% of a TLC file's pickups lie in other months.
_STRAY_SHARE = 0.005
_MOST_STRAYS = 1000
_OFFICIAL_STRAY_SHARE = 0.01
_FEW_ROWS = 10
_FEW_MONTHS = 4
# DuckDB holds all the rows of a partitioned write, and cannot spill enough of them.
_ROWS_IN_A_STRETCH = 4 * 122_880


@dataclass(frozen=True)
class Pickups:
    rows: int  # with those that have no readable pickup
    by_label: dict[str, Counter[datetime]]  # in each hour, for each label of a zone
    typed_zone: str  # the zone that the column's type names, if any

    @classmethod
    def count(cls, db: sql.Duck, typed: TypedRows, typed_zone: str) -> "Pickups":
        pickup = typed.contract.roles.pickup
        is_text = typed.rows.columns[pickup].kind == "text"
        query = sql.render(
            "duckdb/pickup_hours", rows=typed.only([pickup]), pickup=pickup, is_text=is_text
        )
        counts = db.execute(query).fetchall()
        by_label: dict[str, Counter[datetime]] = defaultdict(Counter)
        for its_hour, its_label, count in counts:
            if its_hour:
                by_label[its_label][its_hour] = count
        return cls(sum(count for *_, count in counts), by_label, typed_zone)

    @cached_property
    def by_day(self) -> Counter[date]:
        days: Counter[date] = Counter()
        for hours in self.by_label.values():
            for hour, count in hours.items():
                days[hour.date()] += count
        return days

    @cached_property
    def by_month(self) -> dict[str, Counter[int]]:
        """The pickups on each day of each month, in order."""
        months: dict[str, Counter[int]] = defaultdict(Counter)
        for day, count in sorted(self.by_day.items()):
            months[f"{day:%Y-%m}"][day.day] = count
        return dict(months)

    @cached_property
    def labels(self) -> ZoneLabels:
        if not self.typed_zone:
            return ZoneLabels(self.by_label)
        return ZoneLabels({self.typed_zone: sum(self.by_label.values(), Counter())})

    def days_in(self, month: str, months: list[str]) -> dict[str, list[int]]:
        """The pickup days, by month, of the batch for one of the file's `months`."""
        return {
            its_month: [*days]
            for its_month, days in self.by_month.items()
            if month == (its_month if its_month in months else months[0])
        }

    def months(
        self, contract: Contract, named: str | None, options: Options, *, is_official: bool
    ) -> list[str]:
        """The file's months. The first is the largest, and takes the rows that fit no other."""
        counts = Counter({month: days.total() for month, days in self.by_month.items()})
        pickups = counts.total()
        largest_first = sorted(counts, key=lambda month: (-counts[month], month))
        if named and counts[named] * 2 < pickups:
            busiest = largest_first[0]
            raise Refusal(
                Cause.WRONG_MONTH,
                f"Its name says {named}, but only {counts[named]:,} of its {pickups:,} "
                f"pickups are in that month; {counts[busiest]:,} are in {busiest}.",
                "Rename it and load it again, or run `taxi quarantine release {batch}` to go by "
                "its pickups.",
            )
        partitions = contract.months
        months = [month for month in largest_first if month in partitions]
        if named:
            months = [named, *(month for month in months if month != named)]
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
        most_strays = 0 if options.has_changes else _most_strays(pickups, is_official)
        return months[:1] if sum(counts[month] for month in months[1:]) <= most_strays else months

    def why_in(self, month: str, months: list[str]) -> str:
        """What was decided about the month of one of the file's batches, in words."""
        own = self.by_month.get(month, Counter()).total()
        strays = sum(days.total() for one, days in self.by_month.items() if one not in months)
        said = f"the month is {month}, which has {own:,} of its {self.by_day.total():,} pickups"
        if strays and month == months[0]:
            said += f", and keeps {strays:,} from other months"
        return said


def _most_strays(pickups: int, is_official: bool) -> float:
    """How many pickups of other months may stay with a file's own. More go to their months."""
    if is_official:
        return max(_FEW_ROWS, _OFFICIAL_STRAY_SHARE * pickups)
    return max(pickups >= _FEW_ROWS, min(_STRAY_SHARE * pickups, _MOST_STRAYS))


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
