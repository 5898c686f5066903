"""A batch as staging stored it: its files, and what core must know to compare it with others."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

from pydantic import BaseModel

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import Batch, StageOutput, StoredFile
from taxi_assets.warehouse.stage_files import of_kind

MINUTES_IN_A_DAY = 1440


class StagingFacts(BaseModel):
    columns: list[str]  # those with a value in any valid row
    precision_ms: int  # of its times: a minute, a second or a millisecond
    pickup_minutes: dict[date, str]  # for each day, a hexadecimal number with a bit for each minute
    negative_rows: int
    used_shapes: bool = False  # to find the zones of its points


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
    def minutes(self) -> dict[date, int]:
        return {day: int(bits, 16) for day, bits in self.facts.pickup_minutes.items()}

    def files(self, *kinds: str) -> list[StoredFile]:
        """Once a trip is outdated, its repeat may have to stand in, so repeats count as clean."""
        if self.outdated_valid_rows:
            kinds = (*(k for k in kinds if k != "repeats"), *["repeats"] * ("clean" in kinds))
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
