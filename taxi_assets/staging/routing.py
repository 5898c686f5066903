"""Which month or months a file's rows belong to, and splitting it when they are several."""

from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.staging.summary import Summary
from taxi_assets.staging.trips_scan import trips_in

_ONE_MONTH_SHARE = 0.9
# DuckDB holds all the rows of a partitioned write, and cannot spill enough of them.
_ROWS_IN_A_STRETCH = 4 * 122_880


def months_of(summary: Summary, contract: Contract, named: str | None) -> list[str]:
    """The file's months. The first is the largest, and takes the rows that fit no other."""
    counts = summary.pickup_months
    pickups = sum(counts.values())
    largest_first = sorted(counts, key=lambda month: (-counts[month], month))
    if named:
        if counts.get(named, 0) * 2 < pickups:
            busiest = largest_first[0]
            raise Refusal(
                Cause.WRONG_MONTH,
                f"Its name says {named}, but only {counts.get(named, 0):,} of its {pickups:,} "
                f"pickups are in that month; {counts[busiest]:,} are in {busiest}.",
                "Rename it, or run `taxi quarantine release {batch}` to go by its pickups.",
            )
        return [named]
    partitions = contract.months
    months = [month for month in largest_first if month in partitions]
    if not months:
        raise Refusal(
            Cause.WRONG_MONTH,
            f"It has no readable pickup from {partitions[0]} to {partitions[-1]}, and no month "
            "in its name.",
            "Check its pickup column, and load it again.",
        )
    return months[:1] if counts[months[0]] >= _ONE_MONTH_SHARE * pickups else months


def split_by_month(
    db: sql.Duck, rows: RawRows, contract: Contract, trips: Path, months: list[str], folder: Path
) -> dict[str, str]:
    """A query for each month's text rows."""
    judged = trips_in(contract, trips)
    (count,) = sql.one_row(db, f"SELECT count(*) FROM {judged}")
    for first in range(1, count + 1, _ROWS_IN_A_STRETCH):
        stretch = sql.render(
            "duckdb/split_rows",
            rows=rows,
            trips=judged,
            first=first,
            last=first + _ROWS_IN_A_STRETCH - 1,
            pickup=contract.roles.pickup,
            months=months,
            target=folder,
        )
        db.execute(stretch)
    return {
        month: rows.as_text(
            f"FROM read_parquet({sql.file_literal(part, '*.parquet')}, hive_partitioning = false)"
        )
        for month in months
        if (part := folder / f"part={month}").is_dir()
    }
