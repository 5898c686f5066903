"""Each operator's share of the trips, in the months that can be compared."""

from collections import Counter
from collections.abc import Sequence

from taxi_assets.report.figures import FleetFigures
from taxi_assets.warehouse.shared_views import LICENSES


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
