"""Recording that a file was not taken: it was refused, or its intake broke off."""

from dataclasses import replace

from taxi_assets.contracts.entity import AnyContract
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.ledger.states import FILE_MOVES, BatchState, FileState
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import utc_now
from taxi_assets.runtime.worker import Worker
from taxi_assets.settings import Settings
from taxi_assets.stages.intake.arrival import Receipt
from taxi_assets.stages.intake.landing_folders import (
    Inspection,
    LandingFolders,
    landing_path,
    quarantine_path,
)
from taxi_assets.storage.files import PARTIAL_SUFFIX, remove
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


def file_in_bronze(settings: Settings, file: ImportFile) -> Place:
    """Raises a refusal if it is not there."""
    if not (place := settings.in_bronze(file.bronze_path)).is_file():
        raise changed_in_bronze(place)
    return place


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


def abandon_dead_intakes(ledger: Ledger, worker: Worker) -> None:
    # In this order, nothing that begins meanwhile can be taken for dead.
    unfinished = ledger.in_state(BatchState.RECEIVED)
    alive = worker.locks.living({batch.worker_id for batch in unfinished if batch.worker_id})
    for batch in unfinished:
        if batch.worker_id not in alive:
            abandon(ledger, worker.settings, batch, "The process that was reading it stopped.")


def abandon(ledger: Ledger, settings: Settings, batch: Batch, why: str) -> None:
    """The file is still where it came from, so loading it again finishes the job."""
    folders = LandingFolders(settings)
    with ledger.transaction():
        if ledger.lock_batch(batch).state != BatchState.RECEIVED:
            return
        ledger.move_batch(batch, BatchState.ABANDONED, why)
        file = ledger.import_of(batch)
        if file.landing_status == FileState.FAILED_VALIDATION:
            return  # with another of the file's batches
        folders.remove_folder(landing_path(file))
        folders.remove_folder(quarantine_path(file))
        if kept := folders.in_bronze(file):
            for partial in kept.parent.glob(f".*{PARTIAL_SUFFIX}"):
                remove(partial)
            # An entity's readers take all that is in its folder.
            if not file.fleet and ledger.imports(bronze_path=file.bronze_path) == [file]:
                remove(kept)
        nowhere = {"landing_path": None, "bronze_path": None}
        ledger.move_file(
            file, FileState.FAILED_VALIDATION, cause=Cause.INTERRUPTED, message=why, **nowhere
        )
