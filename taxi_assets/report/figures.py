"""The numbers of the report, from the ledger and the marts. It never reads trips."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from statistics import median
from typing import Any

import sqlalchemy as sa

from taxi_assets.contracts.model import Contract
from taxi_assets.ledger import tables
from taxi_assets.ledger.month_state import Month, State
from taxi_assets.ledger.quality import Totals
from taxi_assets.ledger.records import LoggedStep
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import days_of, month_range
from taxi_assets.operations.reading import read_records, read_rows
from taxi_assets.settings import Settings
from taxi_assets.stages.fleet_months import accounted, totals_by_month
from taxi_assets.warehouse.shared_views import LICENSES
from taxi_assets.warehouse.small_tables import FLEET_MONTHS, Row

COUNTS = ("read", "rejected", "cleaned", "duplicate", "loaded")
_BUSIEST = 8


@dataclass
class FleetFigures:
    contract: Contract
    months: dict[str, Counter[str]]  # the counts of each month, and its rows by rule
    states: list[Month]  # from its first month to its last
    daily_trips: dict[date, int] = field(default_factory=dict)
    pickups: dict[int, int] = field(default_factory=dict)  # by zone
    zone_names: dict[int, str] = field(default_factory=dict)
    totals: dict[str, list[Totals]] = field(default_factory=dict)  # by month
    accounts: list[Row] = field(default_factory=list)  # its rows of mart.FleetMonth, newest first
    revenue: float | None = None

    def total(self, name: str) -> int:
        return sum(counts[name] for counts in self.months.values())

    def official_rows(self, month: str) -> int:
        batches = (batch for one in self.states if one.month == month for batch in one.current)
        return sum(batch.rows for batch in batches if batch.is_whole_month)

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
    def account(self) -> Row:
        """As mart.FleetMonth, over all months."""
        return accounted([one for of_month in self.totals.values() for one in of_month])

    @property
    def busiest_zones(self) -> list[tuple[str, int]]:
        busiest = Counter(self.pickups).most_common(_BUSIEST)
        return [(self.zone_names[zone], trips) for zone, trips in busiest]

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
            for codes, reason, tolerance in self.contract.all_tolerances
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
        current = {batch.batch_id: batch.month for month in states for batch in month.current}
        found = tables.findings.c
        for batch_id, code, rows in ledger.select(
            sa.select(found.batch_id, found.rule_name, found.affected_rows).where(
                found.rule_name.in_([*contract.reasons, *contract.flags])
            )
        ):
            if batch_id in current:
                months[current[batch_id]][code] += rows
        by_month = totals_by_month(ledger, fleet=contract.fleet)
        figures.totals = {month: totals for (_, month), totals in by_month.items()}
        figures.accounts = read_records(
            settings,
            f"SELECT * FROM {FLEET_MONTHS.name} WHERE fleet = '{contract.fleet}' "
            "ORDER BY source_month DESC",
        )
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
    revenues = [row[5] for row in days if row[5] is not None]
    figures.revenue = float(sum(revenues)) if revenues else None
    # Strays in months that are not loaded would stretch the chart back to 2002.
    counted = {row[0]: int(row[4]) for row in days}
    figures.daily_trips = {
        day: counted.get(day, 0) for month in figures.months for day in days_of(month)
    }
    for _, number, zone, borough, trips, _ in (row for row in found if row[1] is not None):
        figures.pickups[number] = int(trips)
        figures.zone_names[number] = f"{zone}, {borough} ({number})" if zone else f"Zone {number}"


def step_seconds(ledger: Ledger) -> dict[str, tuple[float, float]]:
    """The median and the longest time of each step, over the batches in core."""
    step, batch = tables.steps.c, tables.batches.c
    seconds: dict[str, list[float]] = {name: [] for name in LoggedStep}
    query = sa.select(step.step_name, step.started_at, step.finished_at)
    for name, started, finished in ledger.select(
        query.where(step.batch_id == batch.batch_id, batch.is_current)
    ):
        seconds[name].append((finished - started).total_seconds())
    return {str(name): (median(taken), max(taken)) for name, taken in seconds.items() if taken}


def trips_by_operator(fleets: Sequence[FleetFigures]) -> dict[str, Counter[str]]:
    """By month. A month counts only if each of these fleets that existed has all of its trips."""
    whole = {
        fleet.contract.fleet: {
            state.month
            for state in fleet.states
            if state.month in fleet.totals and _has_all_trips(fleet, state.month)
        }
        for fleet in fleets
    }
    compared = [fleet for fleet in fleets if whole[fleet.contract.fleet]]
    months = {}
    for month in sorted(set().union(*whole.values())):
        running = [fleet for fleet in compared if fleet.contract.first_month <= month]
        if all(month in whole[fleet.contract.fleet] for fleet in running):
            trips = months[month] = Counter[str]()
            for fleet in running:
                for one in (one for one in fleet.totals[month] if one.kind == "trip"):
                    operator = LICENSES.get(one.license or "", one.license) or fleet.contract.title
                    trips[operator] += one.rows
    operators = {operator for trips in months.values() for operator in trips}
    return months if len(operators) > 1 else {}


def _has_all_trips(fleet: FleetFigures, month: str) -> bool:
    """A sample that was saved under the official name would skew every share."""
    rows = fleet.official_rows(month)
    reported = [one["tlc_reported_trips"] for one in fleet.accounts if one["source_month"] == month]
    return bool(rows) and all(rows >= (trips or 0) / 2 for trips in reported)
