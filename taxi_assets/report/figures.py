"""The numbers of the report, from the ledger and the marts. It never reads trips."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from statistics import median
from typing import Any

import sqlalchemy as sa

from taxi_assets.account.months import Month, State
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Step
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import days_of, month_range
from taxi_assets.settings import Settings
from taxi_assets.warehouse.reading import read_rows

COUNTS = ("read", "rejected", "cleaned", "duplicate", "loaded")
_BUSIEST = 15


@dataclass
class FleetFigures:
    contract: Contract
    months: dict[str, Counter[str]]  # the counts of each month, and its rows by rule
    states: list[Month]  # from its first month to its last
    daily_trips: dict[date, int] = field(default_factory=dict)
    zones: list[tuple[str, int]] = field(default_factory=list)
    mart_trips: int = 0
    revenue: float | None = None

    def total(self, name: str) -> int:
        return sum(counts[name] for counts in self.months.values())

    def share(self, month: str, codes: tuple[str, ...]) -> float:
        return sum(self.months[month][code] for code in codes) / self.months[month]["read"]

    @property
    def years(self) -> dict[str, list[Month]]:
        """Each with all twelve months. A year in which nothing happened is left out."""
        known = {one.month: one for one in self.states}
        years = {one.month[:4] for one in self.states if one.state != State.MISSING or one.problems}
        return {
            year: [
                known.get(month) or Month(self.contract.fleet, month)
                for month in month_range(f"{year}-01", f"{year}-12")
            ]
            for year in sorted(years)
        }

    @property
    def funnel(self) -> list[tuple[str, int]]:
        stages = [("Read", self.total("read")), ("Valid", self.total("cleaned"))]
        stages.append(("Loaded, without duplicates", self.total("loaded")))
        counted = [("Counted, without reversals", self.mart_trips)]
        return stages + counted * bool(self.contract.reversals)

    @property
    def breaches(self) -> list[dict[str, Any]]:
        """Newest first."""
        return [
            {
                "month": month,
                "rule": " ".join(codes),
                "reason": reason,
                "share": share,
                "tolerance": tolerance,
            }
            for month in sorted(self.months, reverse=True)
            for codes, reason, tolerance in self.contract.tolerances
            if (share := self.share(month, codes)) > tolerance
        ]


def fleet_figures(
    settings: Settings, ledger: Ledger, contract: Contract, states: list[Month]
) -> FleetFigures:
    months: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for batch in (batch for month in states for batch in month.current):
        months[batch.month].update({name: batch.count(name) for name in COUNTS})
    figures = FleetFigures(contract, dict(months), states)
    if months:
        for row in ledger.select(
            tables.views[tables.RULE_MART].where(tables.batches.c.fleet == contract.fleet)
        ):
            months[row.source_month][row.rule_name] = row.rows_breaking
        _add_mart(settings, figures)
    return figures


def _add_mart(settings: Settings, figures: FleetFigures) -> None:
    mart = figures.contract.tables["daily"]
    # One pass gives both: a row for each day, and a row for each zone.
    found = read_rows(
        settings,
        "SELECT pickup_date, pickup_location_id, MAX(zone), MAX(borough), SUM(trips), SUM(revenue) "
        f"FROM {mart} GROUP BY GROUPING SETS ((pickup_date), (pickup_location_id))",
    )
    days = [row for row in found if row[0]]
    figures.mart_trips = sum(int(row[4]) for row in days)
    revenues = [row[5] for row in days if row[5] is not None]
    figures.revenue = float(sum(revenues)) if revenues else None
    # Strays in months that are not loaded would stretch the chart back to 2002.
    counted = {row[0]: int(row[4]) for row in days}
    figures.daily_trips = {
        day: counted.get(day, 0) for month in figures.months for day in days_of(month)
    }
    zones = sorted((row for row in found if row[1] is not None), key=lambda row: -row[4])[:_BUSIEST]
    figures.zones = [
        (f"{zone}, {borough} ({number})" if zone else f"Zone {number}", int(trips))
        for _, number, zone, borough, trips, _ in zones
    ]


def step_seconds(ledger: Ledger) -> dict[str, tuple[float, float]]:
    """The median and the longest time of each step, over the batches in core."""
    step, batch = tables.steps.c, tables.batches.c
    seconds: dict[str, list[float]] = {name: [] for name in Step}
    query = sa.select(step.step_name, step.started_at, step.finished_at)
    for name, started, finished in ledger.select(
        query.where(step.batch_id == batch.batch_id, batch.is_current)
    ):
        seconds[name].append((finished - started).total_seconds())
    return {str(name): (median(taken), max(taken)) for name, taken in seconds.items() if taken}
