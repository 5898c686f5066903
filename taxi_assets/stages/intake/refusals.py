"""Recording that a file was not taken, and keeping its bytes in quarantine."""

from dataclasses import replace

from taxi_assets.contracts.entity import AnyContract
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import FILE_MOVES, BatchState, FileState
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import utc_now
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.intake.arrival import Receipt
from taxi_assets.stages.intake.landing_folders import Inspection, LandingFolders, quarantine_path
from taxi_assets.storage.objects import Place

# Nothing is wrong with these files, or their bytes are in Bronze already.
_NOT_QUARANTINED = (Cause.SEEN_BEFORE, Cause.BAD_REQUEST)


def refuse(
    worker: Worker,
    ledger: Ledger,
    contract: AnyContract,
    batches: list[Batch],
    copy: Place | None,
    inspection: Inspection,
) -> Receipt:
    """Fail the batches of one file. `copy` is its bytes, if they could be had."""
    assert inspection.refusal
    folders, file = LandingFolders(worker.settings), ledger.import_of(batches[0])
    refusal = inspection.refusal.for_batch(batches[0].batch_id)
    quarantined = copy is not None and refusal.cause not in _NOT_QUARANTINED
    values = {"cause": refusal.cause, "message": str(refusal), "finished_at": utc_now()}
    states = [FileState.FAILED_VALIDATION]
    if copy and quarantined:
        folders.quarantine(file, copy, replace(inspection, refusal=refusal), contract)
        states.append(FileState.QUARANTINED)
        values["quarantine_path"] = quarantine_path(file)
    with ledger.transaction():
        for batch in batches:
            ledger.move_batch(batch, BatchState.REFUSED, str(refusal), dagster_run_id=worker.run_id)
        file = ledger.lock_import(file)
        if FileState.FAILED_VALIDATION not in FILE_MOVES[FileState(file.landing_status)]:
            # It is in Bronze already, and may be in quarantine for another of its months.
            states = [] if file.landing_status == FileState.QUARANTINED else states[1:]
        took = (utc_now() - file.imported_at).total_seconds()
        file = ledger.move_file(
            file, *states, error_count=file.error_count + 1, duration_seconds=took, **values
        )
    folders.write_manifest(file)
    return Receipt(file.file_name, [], refusal, quarantined, batches[0].batch_id)


def refuse_from_bronze(
    worker: Worker, ledger: Ledger, contract: Contract, batch: Batch, refusal: Refusal
) -> None:
    """For what a later stage finds wrong with a file that intake accepted."""
    copy = LandingFolders(worker.settings).kept_copy(ledger.import_of(batch))
    refuse(worker, ledger, contract, [batch], copy, Inspection(None, [], [], refusal))


def changed_in_bronze(path: Place) -> Refusal:
    return Refusal(
        Cause.BAD_REQUEST,
        f"Its copy in Bronze, {path}, is missing or no longer has the hash on record.",
        "Restore it from a backup, or load the original file again.",
    )


def not_current(batch_id: int, month: str) -> Refusal:
    return Refusal(
        Cause.BAD_REQUEST,
        f"It was to replace batch {batch_id}, which is not a current batch of {month}.",
        "`taxi status` lists the current batches.",
    )
