"""Opening the pipeline, which first tidies up after any process that died."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from taxi_assets.errors import Cause
from taxi_assets.files import PARTIAL_SUFFIX, remove
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import OPEN, Batch, Failure, State
from taxi_assets.loading.landing_folders import landing_path, quarantine_path
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.locks import living_workers
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings

_UNFINISHED = (State.RECEIVED, State.VALIDATING, State.LANDING_WRITTEN, State.READY_FOR_BRONZE)


@contextmanager
def open_pipeline(
    settings: Settings,
    reporter: Reporter | None = None,
    trigger: str = "manual",
    run_id: str | None = None,
) -> Iterator[Pipeline]:
    with closing(Pipeline(settings, reporter, trigger, run_id)) as pipeline:
        recover(pipeline)
        yield pipeline


def recover(pipeline: Pipeline) -> None:
    # In this order, nothing that begins meanwhile can be taken for abandoned.
    folders = list(pipeline.work_folder.glob("*"))
    unfinished = pipeline.ledger.batches(tables.batches.c.batch_status.in_(OPEN))
    alive = living_workers(pipeline.settings.data_dir)
    for batch in unfinished:
        if batch.worker_id not in alive and (why := _why_abandoned(pipeline, batch)):
            with pipeline.ledger.transaction():
                if pipeline.ledger.batch(batch.batch_id) == batch:
                    interrupt(pipeline, batch, why)
    in_use = {batch.batch_guid for batch in unfinished}
    for folder in folders:
        if folder.name not in in_use:
            remove(folder)
    for contract in pipeline.contracts.values():
        pipeline.warehouse.settle(contract)


def interrupt(pipeline: Pipeline, batch: Batch, why: str, error_number: int | None = None) -> None:
    """Fail a batch through no fault of its file. If that is in Bronze, it is taken up again."""
    ledger = pipeline.ledger
    with ledger.transaction():
        ledger.fail_batch(batch.batch_id, Failure.INTERRUPTED, why, error_number)
        file = ledger.import_of(batch)
        if file.landing_status in _UNFINISHED:
            pipeline.zone.remove_folder(landing_path(file))
            pipeline.zone.remove_folder(quarantine_path(file))
            if kept := pipeline.zone.in_bronze(file):
                for partial in kept.parent.glob(f".*{PARTIAL_SUFFIX}"):
                    remove(partial)
            nowhere = {"landing_path": None, "bronze_path": None}
            ledger.move(
                file, State.FAILED_VALIDATION, cause=Cause.INTERRUPTED, message=why, **nowhere
            )
    remove(pipeline.prepared(batch).folder)


def _why_abandoned(pipeline: Pipeline, batch: Batch) -> str | None:
    if batch.worker_id:
        return "The process that was loading it stopped."
    contract = pipeline.contracts.get(batch.fleet)
    if contract and contract.hash != batch.contract_hash:
        return "The contract changed while it waited."
    if not pipeline.prepared(batch).trips.exists():
        return "Its working files were removed while it waited."
    return None
