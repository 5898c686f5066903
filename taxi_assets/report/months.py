"""What the report says of one month, and the order in which the worst comes first."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cached_property

from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.changes import Change
from taxi_assets.ledger.month_state import Month
from taxi_assets.ledger.quality import Totals
from taxi_assets.ledger.verdict import Verdict
from taxi_assets.stages.fleet_months import accounted
from taxi_assets.warehouse.small_tables import Row

# None is a month without trips, whose file was kept out or never came.
_WORST_FIRST = (Verdict.INCOMPLETE, None, Verdict.SAMPLE, Verdict.UNCONFIRMED, Verdict.WHOLE)


@dataclass(frozen=True)
class RuleCount:
    """The rows that break a rule or have a flag."""

    codes: tuple[str, ...]
    reason: str
    tolerance: float
    rows: int
    share: float

    @property
    def is_over(self) -> bool:
        return self.share > self.tolerance


@dataclass(frozen=True)
class Restatement:
    change: Change
    is_rolled_back: bool


@dataclass
class MonthFigures:
    contract: Contract
    month: Month
    totals: list[Totals] = field(default_factory=list)  # none if it was built before they were kept
    by_code: Counter[str] = field(default_factory=Counter)  # its rows, by rule and flag
    days: dict[date, int] = field(default_factory=dict)  # pickups, from whichever month's files
    restatements: list[Restatement] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.month.month

    @property
    def anchor(self) -> str:
        return f"{self.month.fleet}-{self.name}"

    @cached_property
    def verdict(self) -> Verdict | None:
        return self.month.judgement.verdict if self.month.current else None

    @cached_property
    def account(self) -> Row | None:
        """Its figures as in mart.FleetMonth."""
        return accounted(self.totals) if self.totals else None

    @cached_property
    def rows(self) -> int:
        return sum(batch.rows for batch in self.month.current)

    @property
    def distinct_rows(self) -> int:
        """Without duplicates, as the verdict counts them."""
        return self.rows - sum(batch.count("duplicate") for batch in self.month.current)

    @property
    def trips(self) -> int:
        """Without those that were reversed, wherever the page counts trips."""
        return self.account["trips"] if self.account else self.month.trips

    @property
    def undated_trips(self) -> int:
        return self.account["undated_trips"] if self.account else 0

    @cached_property
    def needs_attention(self) -> bool:
        return bool(self.month.problems) or self.month.needs_attention

    @property
    def can_be_published(self) -> bool:
        return self.verdict == Verdict.WHOLE and not self.needs_attention

    @property
    def advice(self) -> str:
        """The answer to whether its totals can be published."""
        if self.verdict == Verdict.WHOLE:
            return "Not yet" if self.needs_attention else "Yes"
        if self.verdict == Verdict.UNCONFIRMED:
            return "Check first"
        is_accepted = self.verdict == Verdict.INCOMPLETE and self.month.judgement.acceptance
        return "With a caveat" if is_accepted else "No"

    @cached_property
    def shortfall(self) -> Decimal | None:
        """Dollars by which it is under the TLC's farebox. None unless both are known."""
        found = self.month.judgement.measured if self.verdict else None
        if not found or found.farebox is None or not found.reported_farebox:
            return None
        return max(Decimal(0), found.reported_farebox - Decimal(f"{found.farebox:.2f}"))

    @cached_property
    def rules(self) -> list[RuleCount]:
        """Those that any of its rows breaks, and then the flags."""
        return [
            RuleCount(codes, reason, tolerance, rows, rows / self.rows)
            for codes, reason, tolerance in self.contract.all_tolerances
            if (rows := sum(self.by_code[code] for code in codes))
        ]

    @property
    def rank(self) -> tuple[int, bool, float, int]:
        """Lower is worse."""
        verdict = _WORST_FIRST.index(self.verdict)
        return verdict, not self.needs_attention, -self._largest_gap(), self.trips

    def _largest_gap(self) -> float:
        """As a share, so that a small fleet's month can be the worst."""
        judgement, shares = self.month.judgement, [0.0]
        if found := judgement.measured:
            shares += [abs(judgement.trips_gap or 0), abs(judgement.farebox_gap or 0)]
            shares += [len(judgement.lost_days) / (len(found.days) or 1)]
            if found.reported_trips:  # for a sample, which has no gaps
                shares += [1 - self.distinct_rows / found.reported_trips]
        # The size of an unconfirmed month is in doubt, so there the smallest comes first.
        account = self.account if self.verdict != Verdict.UNCONFIRMED else None
        if account and (account["revenue"] or 0) > 0:
            left_out = max(0, account["real_ride_revenue"])
            shares += [float(left_out / (left_out + account["revenue"]))]
        return max(shares)
