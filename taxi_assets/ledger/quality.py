"""A month's figures, added up over its batches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from taxi_assets.ledger.records import Batch, Finding
from taxi_assets.ledger.store import Ledger

SAMPLE_ROWS = 5


@dataclass(frozen=True)
class Breach:
    """The rows that break a rule."""

    rows: int
    share: float
    by_vendor: dict[str, int]
    samples: list[dict[str, Any]]


@dataclass
class Quality:
    ledger: Ledger
    batches: Sequence[Batch]

    def total(self, which: str) -> int:
        return sum(batch.count(which) for batch in self.batches)

    def found(self, *names: str) -> list[Finding]:
        return [finding for finding in self._findings if finding.rule_name in names]

    def breach(self, *codes: str) -> Breach:
        found = self.found(*codes)
        rows = sum(finding.affected_rows for finding in found)
        details = [finding.details or {} for finding in found]
        vendors = sum((Counter(one["by_vendor"]) for one in details), Counter[str]())
        samples = [sample for one in details for sample in one["samples"]][:SAMPLE_ROWS]
        return Breach(rows, rows / (self.total("read") or 1), dict(vendors.most_common()), samples)

    @cached_property
    def _findings(self) -> list[Finding]:
        return self.ledger.findings(self.batches)


class Totals(BaseModel):
    """Of one kind of a batch's rows. `revenue` and `distance` are without what flags spoil."""

    kind: Literal["trip", "reversed", "duplicate", "outdated", "real_ride", "rejected"]
    license: str | None
    rows: int
    flagged: int
    undated: int
    revenue: Decimal | None
    revenue_with_spoiled: Decimal | None
    distance: Decimal | None
    distance_with_spoiled: Decimal | None
