"""What the ledger already knows of a file's bytes."""

from dataclasses import dataclass, field

from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import IN_CORE, WAITING, BatchState
from taxi_assets.ledger.store import Ledger


@dataclass
class Seen:
    months: list[str] = field(default_factory=list)  # as routed before, largest first
    batches: list[Batch] = field(default_factory=list)  # in core, or on their way
    replaced: list[Batch] = field(default_factory=list)

    @property
    def missing_months(self) -> list[str]:
        accounted_for = {batch.month for batch in self.batches + self.replaced}
        return [month for month in self.months if month not in accounted_for]


def seen_before(
    ledger: Ledger, file_hash: str, fleet: str | None, max_rows: int | None, is_official: bool
) -> Seen:
    """A trial matches only a trial of its size, and an official file only an official batch."""
    newest: dict[tuple[str, str], Batch] = {}
    states = (*WAITING, *IN_CORE, BatchState.REPLACED, BatchState.UNLOADED)
    for batch in ledger.in_state(*states, file_hash=file_hash):
        trial_size = batch.options.get("max_rows")
        counts = not trial_size or (trial_size == max_rows and batch.state != BatchState.REPLACED)
        if counts and fleet in (None, batch.fleet) and batch.is_official >= is_official:
            newest[batch.fleet, batch.month] = batch
    gone = (BatchState.UNLOADING, BatchState.UNLOADED)
    batches = [batch for batch in newest.values() if batch.state not in gone]
    if not batches:
        return Seen()
    batches = [batch for batch in batches if batch.fleet == batches[0].fleet]  # of a mixed file
    return Seen(
        months=ledger.import_of(max(batches, key=lambda batch: batch.batch_id)).months,
        batches=[batch for batch in batches if batch.state != BatchState.REPLACED],
        replaced=[batch for batch in batches if batch.state == BatchState.REPLACED],
    )
