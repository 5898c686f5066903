"""The sums of a batch's rows, which core keeps among its facts."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel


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
