"""A batch's raw rows as they are stored, with all that staging must know to type them."""

from dataclasses import dataclass

from pydantic import BaseModel

from taxi_assets.ledger.records import Batch, StageOutput
from taxi_assets.readers.raw_rows import RawRows, SourceColumn
from taxi_assets.readers.spelling import Spelling
from taxi_assets.warehouse.stage_files import StageFiles


class LandingFacts(BaseModel):
    columns: dict[str, SourceColumn]
    spelling: Spelling | None  # without it, the file is read again before it is typed
    # The gate judges a whole file, so for one that was split these are its rows and its rejected.
    whole_file: tuple[int, int] | None = None
    rows_by_part: dict[str, int] | None = None
    decisions: list[str] = []  # what intake decided about the file and why, in short phrases


@dataclass(frozen=True)
class MonthRows:
    """The part of a file that is one month's, in scratch space."""

    rows: RawRows
    count: int
    pickup_days: dict[str, list[int]]
    facts: LandingFacts

    def store(self, files: StageFiles, batch: Batch) -> StageOutput:
        """A whole Parquet file needs no copy: Bronze has it."""
        kept = []
        if self.rows.is_rewritten:
            kept.append(files.keep("raw", batch.batch_id, self.rows.path, self.count))
        return StageOutput(kept, self.facts.model_dump(mode="json"))
