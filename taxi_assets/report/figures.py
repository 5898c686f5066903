"""Gathering each fleet's numbers from the ledger and the marts."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from statistics import median
from typing import Any

import sqlalchemy as sa

from taxi_assets.contracts.model import Contract
from taxi_assets.ledger import tables
from taxi_assets.ledger.changes import ChangeCause, changes, restatements
from taxi_assets.ledger.month_state import Month, State
from taxi_assets.ledger.records import LoggedStep
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import days_of, month_range
from taxi_assets.operations.reading import read_rows
from taxi_assets.report.months import MonthFigures, Restatement, RuleCount
from taxi_assets.settings import Settings
from taxi_assets.stages.fleet_months import accounted, totals_by_month
from taxi_assets.warehouse.shared_views import ALL_TRIPS
from taxi_assets.warehouse.small_tables import Row

_BUSIEST = 8
_MOST_ROWS_READ = 10_000_000  # about a fifth of a second
_NO_PLACE = (264, 265)  # the TLC's codes for unknown, and for outside the city


@dataclass
class FleetFigures:
    contract: Contract
    months: dict[str, MonthFigures]  # from its first to its last
    pickups: Counter[int | None] = field(default_factory=Counter)  # by zone
    zone_names: dict[int, str] = field(default_factory=dict)
    not_looked_up: int = 0  # trips with a flagged date that `pickups` lacks

    @cached_property
    def loaded(self) -> list[MonthFigures]:
        return [one for one in self.months.values() if one.verdict]

    @property
    def listed(self) -> list[MonthFigures]:
        """Those with trips, and those that should have some."""
        return [one for one in self.months.values() if one.verdict or one.month.problems]

    @property
    def years(self) -> dict[str, list[MonthFigures]]:
        """Each with all twelve months. A year in which nothing happened is left out."""
        known = (one.month for one in self.months.values())
        years = {one.month[:4] for one in known if one.state != State.MISSING or one.problems}
        return {
            year: [
                self.months.get(name)
                or MonthFigures(self.contract, Month(self.contract.fleet, name))
                for name in month_range(f"{year}-01", f"{year}-12")
            ]
            for year in sorted(years)
        }

    @cached_property
    def account(self) -> Row:
        """As mart.FleetMonth, over all months."""
        return accounted([totals for one in self.loaded for totals in one.totals])

    @cached_property
    def rows(self) -> int:
        return sum(one.rows for one in self.loaded)

    @cached_property
    def trips(self) -> int:
        return sum(one.trips for one in self.loaded)

    @cached_property
    def daily_trips(self) -> dict[date, int]:
        return {day: trips for one in self.loaded for day, trips in one.days.items()}

    @cached_property
    def rules(self) -> list[tuple[RuleCount, list[MonthFigures]]]:
        """Each rule and flag that any row has, with the months that are over its tolerance."""
        found = []
        for codes, reason, tolerance in self.contract.all_tolerances:
            counts = [(r, one) for one in self.loaded for r in one.rules if r.codes == codes]
            if rows := sum(count.rows for count, _ in counts):
                total = RuleCount(codes, reason, tolerance, rows, rows / self.rows)
                found.append((total, [one for count, one in counts if count.is_over]))
        return found

    @cached_property
    def zones(self) -> dict[int, int]:
        """The pickups in each zone that is a place."""
        return {z: n for z, n in self.pickups.items() if z is not None and z not in _NO_PLACE}

    @property
    def without_zone(self) -> int:
        return self.pickups.total() - sum(self.zones.values())

    @property
    def busiest_zones(self) -> list[tuple[str, int]]:
        busiest = Counter(self.zones).most_common(_BUSIEST)
        return [(self.zone_names[zone], trips) for zone, trips in busiest]


def fleet_figures(
    settings: Settings, ledger: Ledger, contract: Contract, states: list[Month]
) -> FleetFigures:
    fleet = FleetFigures(contract, {one.month: MonthFigures(contract, one) for one in states})
    if states:
        _add_restatements(ledger, fleet)
    if fleet.loaded:
        for (_, month), totals in totals_by_month(ledger, fleet=contract.fleet).items():
            if month in fleet.months:  # or it was loaded a moment ago
                fleet.months[month].totals = totals
        _add_findings(ledger, fleet)
        _add_pickups(settings, fleet)
    return fleet


def _add_restatements(ledger: Ledger, fleet: FleetFigures) -> None:
    name = fleet.contract.fleet
    rollbacks = {
        one.source_month: one for one in changes(ledger, fleet=name, cause=ChangeCause.ROLLBACK)
    }
    for change in restatements(ledger, fleet=name):
        last = rollbacks.get(change.source_month)
        is_undone = bool(last and (last.restored_version or 0) < change.version < last.version)
        if month := fleet.months.get(change.source_month):
            month.restatements.append(Restatement(change, is_undone))


def _add_findings(ledger: Ledger, fleet: FleetFigures) -> None:
    month_of = {batch.batch_id: one for one in fleet.loaded for batch in one.month.current}
    found = tables.findings.c
    for batch_id, code, rows in ledger.select(
        sa.select(found.batch_id, found.rule_name, found.affected_rows).where(
            found.rule_name.in_([*fleet.contract.reasons, *fleet.contract.flags])
        )
    ):
        if batch_id in month_of:
            month_of[batch_id].by_code[code] += rows


def _add_pickups(settings: Settings, fleet: FleetFigures) -> None:
    # One pass gives both: a row for each day, and a row for each zone.
    found = read_rows(
        settings,
        "SELECT pickup_date, pickup_location_id, MAX(zone), MAX(borough), SUM(trips) "
        f"FROM {fleet.contract.tables['daily']} "
        "GROUP BY GROUPING SETS ((pickup_date), (pickup_location_id))",
    )
    by_day = {day: int(trips) for day, *_, trips in found if day}
    for one in fleet.loaded:
        one.days = {day: by_day.get(day, 0) for day in days_of(one.name)}
    by_zone = [row[1:] for row in found if not row[0]] + _undated_pickups(settings, fleet)
    for number, zone, borough, trips in by_zone:
        fleet.pickups[number] += int(trips or 0)
        if number is not None:
            fleet.zone_names[number] = f"{zone}, {borough} ({number})" if zone else f"Zone {number}"


def _undated_pickups(settings: Settings, fleet: FleetFigures) -> list[tuple[Any, ...]]:
    """The daily mart lacks the trips whose date is flagged, so their zones are read from core.

    Most real months have a few. The months with the largest share are read, as far as is quick.
    """
    undated = [one for one in fleet.loaded if one.undated_trips]
    months, rows = [], 0
    for one in sorted(undated, key=lambda one: one.rows / one.undated_trips):
        if rows + one.rows <= _MOST_ROWS_READ:
            rows += one.rows
            months.append(one.name)
        else:
            fleet.not_looked_up += one.undated_trips
    if not months:
        return []
    return read_rows(
        settings,
        "SELECT pickup_zone_id, MAX(pickup_zone), MAX(pickup_borough), COUNT(*) "
        f"FROM {ALL_TRIPS} WHERE fleet = '{fleet.contract.fleet}' "
        f"AND source_month IN ({', '.join(map(repr, months))}) "
        "AND quality_flags IS NOT NULL AND pickup_datetime IS NULL GROUP BY pickup_zone_id",
    )


def step_seconds(ledger: Ledger) -> dict[str, tuple[float, float]]:
    """The median and the longest time of each step, over the batches in core."""
    step, batch = tables.steps.c, tables.batches.c
    seconds: dict[str, list[float]] = {name: [] for name in LoggedStep if name != LoggedStep.ACCEPT}
    query = sa.select(step.step_name, step.started_at, step.finished_at)
    for name, started, finished in ledger.select(
        query.where(
            step.batch_id == batch.batch_id,
            batch.is_current,
            step.step_name.in_([*map(str, seconds)]),
        )
    ):
        seconds[name].append((finished - started).total_seconds())
    return {str(name): (median(taken), max(taken)) for name, taken in seconds.items() if taken}
