"""A batch as staging stored it: its files, and what core must know to compare it with others."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import numpy.typing as npt
from pydantic import BaseModel

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import Batch, StageOutput, StoredFile
from taxi_assets.warehouse.stage_files import of_kind

MINUTES_IN_A_DAY = 1440


class StagingFacts(BaseModel):
    columns: list[str]  # those with a value in any valid row
    pickup_minutes: dict[date, str]  # for each day, a hexadecimal number with a bit for each minute
    negative_rows: int
    used_shapes: bool = False  # to find the zones of its points
    mended_rows: int | None = None  # see mends.py; None if they were never looked for


@dataclass(frozen=True)
class StagedBatch:
    batch: Batch
    output: StageOutput
    # Rows that their source has since updated or deleted: see core/outdated.py.
    outdated_rows: int = 0
    outdated_valid_rows: int = 0

    @cached_property
    def facts(self) -> StagingFacts:
        return StagingFacts.model_validate(self.output.facts)

    @cached_property
    def minutes(self) -> npt.NDArray[np.int64]:
        """Those in which it has a pickup, counted from 1970."""
        days = self.facts.pickup_minutes.values()
        packed = b"".join(int(bits, 16).to_bytes(MINUTES_IN_A_DAY // 8, "little") for bits in days)
        has_pickup = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little")
        day, minute = np.divmod(np.flatnonzero(has_pickup), MINUTES_IN_A_DAY)
        return self.days[day] * MINUTES_IN_A_DAY + minute

    @cached_property
    def days(self) -> npt.NDArray[np.int64]:
        """Those on which it has a pickup, counted from 1970."""
        return np.array([*self.facts.pickup_minutes], "datetime64[D]").view(np.int64)

    @property
    def pickup_months(self) -> dict[str, list[int]]:
        """Its days, as the ledger lists them."""
        months: dict[str, list[int]] = {}
        for day in self.facts.pickup_minutes:
            months.setdefault(f"{day:%Y-%m}", []).append(day.day)
        return months

    def files(self, *kinds: str) -> list[StoredFile]:
        """Once a trip is outdated, its repeat may have to stand in, so repeats count as clean."""
        if self.outdated_valid_rows:
            others = tuple(kind for kind in kinds if kind != "repeats")
            kinds = (*others, "repeats") if "clean" in kinds else others
        return of_kind(self.output.files, *kinds)

    def rows(self, *kinds: str) -> int:
        return sum(file.rows for file in self.files(*kinds))


def pickup_minute(contract: Contract) -> str:
    """SQL for the minutes from 1970 to a row's pickup."""
    return f"CAST(floor(epoch_ms({sql.identifier(contract.roles.pickup)}) / 60000) AS BIGINT)"


def is_negative(contract: Contract) -> str:
    """SQL that is true for a row that can cancel a trip."""
    if not contract.reversals:
        return "false"
    amounts = ", ".join(map(sql.identifier, contract.reversals.opposite))
    signs = f"least({amounts}) < 0 AND greatest({amounts}) <= 0"
    return f"coalesce(rejection_reason IS NOT NULL AND {signs}, false)"
