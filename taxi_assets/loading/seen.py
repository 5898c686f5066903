"""What the ledger already knows of a file's bytes."""

from dataclasses import dataclass, field

from taxi_assets.ledger.records import Batch, BatchStatus
from taxi_assets.ledger.store import Ledger


@dataclass
class Seen:
    months: list[str] = field(default_factory=list)  # as routed before, largest first
    current: list[Batch] = field(default_factory=list)
    waiting: list[Batch] = field(default_factory=list)
    replaced: list[Batch] = field(default_factory=list)

    @property
    def missing_months(self) -> list[str]:
        settled = {batch.month for batch in self.current + self.waiting + self.replaced}
        return [month for month in self.months if month not in settled]


def seen_before(ledger: Ledger, file_hash: str, max_rows: int | None) -> Seen:
    """A trial counts only for another trial of the same size."""
    newest: dict[str, Batch] = {}
    for batch in ledger.batches(file_hash=file_hash):
        trial_size = batch.options.get("max_rows")
        counts = not trial_size or (trial_size == max_rows and (batch.is_current or batch.is_open))
        if counts and batch.batch_status != BatchStatus.FAILED and batch.rows:
            newest[batch.month] = batch
    batches = [batch for batch in newest.values() if not batch.unloaded_at]
    if not batches:
        return Seen()
    return Seen(
        months=ledger.import_of(max(batches, key=lambda batch: batch.batch_id)).months,
        current=[batch for batch in batches if batch.is_current],
        waiting=[batch for batch in batches if batch.is_open],
        replaced=[batch for batch in batches if not batch.is_current and not batch.is_open],
    )
