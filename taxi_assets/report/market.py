"""Market share, from whole months only."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from taxi_assets.ledger.verdict import Verdict
from taxi_assets.months import as_ranges
from taxi_assets.report.figures import FleetFigures
from taxi_assets.report.months import MonthFigures
from taxi_assets.warehouse.shared_views import LICENSES


@dataclass
class Market:
    """The months in which the same fleets are whole. Only their shares can be compared."""

    fleets: tuple[str, ...]  # by title
    months: dict[str, Counter[str]] = field(default_factory=dict)  # trips by operator
    # For each other fleet that existed then: its months, by why they do not count.
    left_out: dict[str, dict[str, list[str]]] = field(default_factory=dict)

    @property
    def operators(self) -> Counter[str]:
        return sum(self.months.values(), Counter[str]())

    @property
    def has_shares(self) -> bool:
        return len(self.operators) > 1

    @property
    def why_left_out(self) -> list[str]:
        return [
            f"{title} ({'; '.join(f'{why} in {as_ranges(some)}' for why, some in causes.items())})"
            if len(causes) > 1
            else f"{title} ({next(iter(causes))})"
            for title, causes in self.left_out.items()
        ]


def markets(fleets: Sequence[FleetFigures]) -> list[Market]:
    """Every month that has trips is in one of them. That with the most fleets is first."""
    found: dict[tuple[str, ...], Market] = {}
    for name in sorted({one.name for fleet in fleets for one in fleet.loaded}):
        running = [fleet for fleet in fleets if fleet.contract.first_month <= name]
        why_not = {fleet.contract.title: _why_not(fleet.months.get(name)) for fleet in running}
        whole = tuple(title for title, why in why_not.items() if not why)
        market = found.setdefault(whole, Market(whole))
        trips = market.months[name] = Counter[str]()
        for fleet in running:
            if why := why_not[title := fleet.contract.title]:
                market.left_out.setdefault(title, {}).setdefault(why, []).append(name)
                continue
            for one in (one for one in fleet.months[name].totals if one.kind == "trip"):
                trips[LICENSES.get(one.license or "", one.license) or title] += one.rows
    return sorted(found.values(), key=lambda market: (-len(market.fleets), -len(market.months)))


def _why_not(month: MonthFigures | None) -> str | None:
    if not (month and month.verdict):
        return "not loaded"
    if month.verdict != Verdict.WHOLE:
        return str(month.verdict)
    return None if month.totals else "to be rebuilt"
