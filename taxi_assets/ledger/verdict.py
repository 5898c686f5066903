"""Whether a month's trips are all there. Every table, check, alert and page asks this module."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from functools import cached_property
from itertools import accumulate

from pydantic import BaseModel

from taxi_assets.ledger.records import Batch, CoreMonth

# A file is usually within 0.1% of the report, and was 2% over it while vendor 6 was left out.
TRIPS_TOLERANCE = 0.05
# Real months are up to 6% under the TLC's farebox, before the rules have taken any ride.
FAREBOX_TOLERANCE = 0.15
# Christmas keeps about 40% of a usual day; lost data leaves far less.
LOST_DAY_SHARE = 0.25
_TOO_FEW_TO_TELL = 100
_DAYS_NAMED = 3


class Verdict(StrEnum):
    """The worst comes first."""

    INCOMPLETE = "incomplete"
    SAMPLE = "sample"
    UNCONFIRMED = "unconfirmed"
    WHOLE = "whole"


class Measured(BaseModel):
    """What the marts' step finds of a month, and what the TLC reports of it."""

    data_version: str
    days: dict[date, int]  # the trips of each day that is over, from whichever month's files
    farebox: float | None  # those trips' revenue without tips, as the TLC counts it
    gate_objection: str | None = None
    reported_trips: int | None = None
    reported_farebox: int | None = None


class Acceptance(BaseModel):
    """It holds for one official file, and for the kinds of fault that the month had then."""

    file_hash: str
    faults: list[str]
    by: str
    at: datetime
    reason: str


@dataclass(frozen=True)
class Judgement:
    batches: Sequence[Batch]  # the month's, in core
    core: CoreMonth | None

    @cached_property
    def measured(self) -> Measured | None:
        """None while the marts are behind core."""
        stored = self.core and self.core.measured
        is_current = self.core and stored and stored["data_version"] == self.core.data_version
        return Measured.model_validate(stored) if is_current else None

    @cached_property
    def official(self) -> Batch | None:
        return next((batch for batch in reversed(self.batches) if batch.is_whole_month), None)

    @property
    def verdict(self) -> Verdict:
        if not self.official:
            return Verdict.SAMPLE
        if self.faults:
            return Verdict.INCOMPLETE
        is_near = self.trips_gap is not None and self.trips_gap <= TRIPS_TOLERANCE
        return Verdict.WHOLE if is_near else Verdict.UNCONFIRMED

    @property
    def reason(self) -> str:
        if not self.official:
            kind = "a trial" if any(batch.is_partial for batch in self.batches) else "other files"
            return f"It has {kind}, and not the TLC's whole file."
        if self.faults:
            said = " ".join(self.faults.values())
            if found := self.acceptance:
                said += f" Accepted by {found.by} on {found.at:%Y-%m-%d}: {found.reason}"
            return said
        if not self.measured:
            return "It has the TLC's file, which the marts' step has yet to measure."
        if self.trips_gap is None:
            return (
                "It has the TLC's file, but no figure from the TLC's monthly report to check it. "
                "`taxi load zones` fetches the latest report."
            )
        if self.trips_gap > TRIPS_TOLERANCE:
            return f"{self.against_reported_trips} So the report cannot confirm it."
        return f"{self.against_reported_trips} {self.against_farebox or ''}".strip()

    @property
    def needs_attention(self) -> bool:
        """Whoever forced a file through the gate has accepted its rejected rows."""
        return bool(self.faults.keys() - {"rejected"}) and not self.acceptance

    @cached_property
    def acceptance(self) -> Acceptance | None:
        if not (self.core and self.core.acceptance and self.official):
            return None
        found = Acceptance.model_validate(self.core.acceptance)
        holds = found.file_hash == self.official.file_hash and self.faults.keys() <= {*found.faults}
        return found if holds else None

    @cached_property
    def faults(self) -> dict[str, str]:
        """A sentence for each kind of fault that makes it incomplete."""
        if not (self.official and self.measured):
            return {}
        found = {}
        if (self.trips_gap or 0) < -TRIPS_TOLERANCE:
            found["trips"] = str(self.against_reported_trips)
        elif abs(self.farebox_gap or 0) > FAREBOX_TOLERANCE:
            found["farebox"] = str(self.against_farebox)
        if lost := self.lost_days:
            days = ", ".join(f"{day} has {n:,}" for day, n in [*lost.items()][:_DAYS_NAMED])
            more = len(lost) - _DAYS_NAMED
            days += f", and {more} more days are far below it too" if more > 0 else ""
            found["days"] = f"A usual day has {self.usual_day:,} trips, but {days}."
        if objection := self.measured.gate_objection:
            found["rejected"] = f"It was loaded by force, although {objection}."
        return found

    @property
    def rows(self) -> int:
        """Without duplicates. Other files count only as far as the official one is short."""
        reported = self.measured and self.measured.reported_trips
        own = _distinct_rows([self.official] if self.official else [])
        return max(own, min(reported or 0, _distinct_rows(self.batches)))

    @property
    def trips_gap(self) -> float | None:
        """The share by which it exceeds the TLC's count, if it is official and that is known."""
        reported = self.measured and self.measured.reported_trips
        return self.rows / reported - 1 if self.official and reported else None

    @property
    def farebox_gap(self) -> float | None:
        """The same for its farebox. Trips beyond the TLC's count may bring their share."""
        found = self.measured
        if not (self.official and found and found.reported_trips and found.reported_farebox):
            return None
        beyond = max(1, _distinct_rows(self.batches) / found.reported_trips)
        return (
            None if found.farebox is None else found.farebox / found.reported_farebox / beyond - 1
        )

    @property
    def against_reported_trips(self) -> str | None:
        if not self.measured or (gap := self.trips_gap) is None:
            return None
        reported = self.measured.reported_trips
        return (
            f"It has {self.rows:,} rows, and the TLC reports {reported:,} trips ({_signed(gap)})."
        )

    @property
    def against_farebox(self) -> str | None:
        if not (found := self.measured) or (gap := self.farebox_gap) is None:
            return None
        return (
            f"Its revenue without tips is ${found.farebox:,.0f}, and the TLC reports a farebox of "
            f"${found.reported_farebox:,} ({_signed(gap)})."
        )

    @cached_property
    def usual_day(self) -> int:
        """The trips of the day on which the median trip falls, so empty days cannot lower it."""
        days = sorted(self.measured.days.values() if self.measured else ())
        half = sum(days) / 2
        return next(
            (n for n, so_far in zip(days, accumulate(days), strict=True) if so_far >= half), 0
        )

    @property
    def lost_days(self) -> dict[date, int]:
        """With their trips. A sample has such days by nature, and gets none."""
        if not (self.official and self.measured) or self.usual_day < _TOO_FEW_TO_TELL:
            return {}
        days = sorted(self.measured.days.items())
        return {day: trips for day, trips in days if trips < LOST_DAY_SHARE * self.usual_day}


def _distinct_rows(batches: Sequence[Batch]) -> int:
    return sum(batch.rows - batch.count("duplicate") for batch in batches)


def _signed(share: float) -> str:
    return "under 0.1% of that" if share < -0.999 else f"{round(share, 3) + 0:+.1%}"
