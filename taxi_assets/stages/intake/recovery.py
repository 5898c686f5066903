"""Tidying up after an intake whose process died before its file was in Bronze."""

from taxi_assets.errors import Cause
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import BatchState, FileState
from taxi_assets.ledger.store import Ledger
from taxi_assets.runtime.worker import Worker
from taxi_assets.settings import Settings
from taxi_assets.stages.intake.landing_folders import LandingFolders, landing_path, quarantine_path
from taxi_assets.storage.files import PARTIAL_SUFFIX, remove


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
