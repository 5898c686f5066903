"""Choosing the batches to reprocess."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatch
from pathlib import Path

from taxi_assets.contracts.entity import NO_FLEET
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.ledger.states import BatchState, BatchStatus
from taxi_assets.ledger.store import Ledger


@dataclass(frozen=True)
class Selection:
    """Each part that is given narrows the choice."""

    files: Sequence[str] = ()
    months: Sequence[str] = ()
    ingested: tuple[date, date] | None = None
    status: str | None = None
    source: str | None = None
    domain: str | None = None
    entity: str | None = None
    fleet: str | None = None
    stale: bool = False


def select(ledger: Ledger, contracts: dict[str, Contract], selection: Selection) -> list[Batch]:
    """Never a batch that was replaced or unloaded: only naming its id brings one of those back."""
    files = {file.import_file_id: file for file in ledger.imports()}

    def chosen(batch: Batch, file: ImportFile) -> bool:
        contract = contracts.get(batch.fleet)
        names = [Path(name).name.lower() for name in selection.files]
        name, ingested = file.file_name.lower(), selection.ingested
        return bool(
            (contract or batch.fleet == NO_FLEET)
            # A failed file comes back only when asked for by status or by name.
            and (
                batch.has_arrived or ((selection.status or names) and _can_be_retried(batch, file))
            )
            and (not names or name in names or any(fnmatch(name, pattern) for pattern in names))
            and (not selection.months or batch.source_month in selection.months)
            and (not ingested or ingested[0] <= file.imported_at.date() <= ingested[1])
            and selection.status in (None, batch.batch_status, file.landing_status)
            and selection.source in (None, file.source_system, file.source_name)
            and selection.domain in (None, file.domain)
            and selection.entity in (None, file.entity)
            and selection.fleet in (None, batch.fleet)
            and (not selection.stale or (contract and batch.contract_hash != contract.hash))
        )

    live = ledger.batches(replaced_by_batch_id=None, unloaded_at=None)
    return [batch for batch in live if chosen(batch, files[batch.import_file_id or 0])]


def _can_be_retried(batch: Batch, file: ImportFile) -> bool:
    kept = file.quarantine_path or (file.bronze_path and batch.state != BatchState.REFUSED)
    return (
        batch.batch_status == BatchStatus.FAILED
        and batch.state != BatchState.DROPPED
        and bool(kept)
    )
