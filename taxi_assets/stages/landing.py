"""Landing: the raw rows of a month's accepted batches go into the landing table."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import duckdb

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal, TaxiError, first_line
from taxi_assets.ledger.contracts import record_contract_in_use
from taxi_assets.ledger.month_state import awaiting_zones
from taxi_assets.ledger.records import Batch, LoggedStep, Stage, StageOutput
from taxi_assets.ledger.states import WAITING, BatchState
from taxi_assets.ledger.store import Ledger, Overtaken
from taxi_assets.months import utc_now
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.source_file import no_rows
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.inspection import Inspector, LandingFacts
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.stages.intake.refusals import changed_in_bronze, refuse_from_bronze
from taxi_assets.stages.intake.reprocess import reprocess
from taxi_assets.storage.files import link_or_copy, remove, sha256_of
from taxi_assets.warehouse.base import StageStore


def land_month(
    worker: Worker, warehouse: StageStore, contract: Contract, month: str, *, force: bool = False
) -> list[Batch]:
    """Returns the batches that it worked on. Those that are out of date are read again first.

    The caller holds the month's lock.
    """
    ledger = warehouse.ledger
    record_contract_in_use(ledger, contract)
    intake = Intake(worker, warehouse, {contract.fleet: contract})
    awaiting = awaiting_zones(ledger, worker.settings, fleet=contract.fleet, source_month=month)
    stale = _to_rebuild(ledger, contract, month, worker.run_id, force, awaiting)
    is_for_zones = all(batch.contract_hash == contract.hash for batch in stale)
    reason = "The zones' shapes have arrived." if is_for_zones else "The contract changed."
    reprocess(intake, stale, reason, Options(force=force))
    waiting = ledger.waiting(fleet=contract.fleet, source_month=month)
    with ledger.transaction() if waiting else nullcontext():
        for batch in waiting:
            if batch.dagster_run_id != worker.run_id:  # this run carries it on
                ledger.update_batch(batch.batch_id, dagster_run_id=worker.run_id)
    accepted = [batch for batch in waiting if batch.state == BatchState.ACCEPTED]
    for batch in accepted:
        with working_on(worker, ledger, contract, batch):
            started = utc_now()
            output = landing_output(worker, warehouse, contract, batch)
            read_rows = partial(raw_rows, worker, warehouse, contract, batch, output)
            landed = warehouse.land(contract, batch, read_rows)
            if landed != batch.rows:
                raise TaxiError(
                    f"Batch {batch.batch_id} has {batch.rows:,} rows, but {landed:,} landed. Run "
                    "the load again."
                )
            with ledger.transaction():
                ledger.log_step(batch.batch_id, LoggedStep.INSERT_LANDING, started, landed)
                ledger.move_batch(batch, BatchState.LANDED, total_rows_landed=landed)
    return accepted


@contextmanager
def working_on(worker: Worker, ledger: Ledger, contract: Contract, batch: Batch) -> Iterator[None]:
    """A fault in the file refuses the batch, and the step goes on. Any other ends the step."""
    try:
        yield
    except Refusal as refusal:
        refuse_from_bronze(worker, ledger, contract, batch, refusal)
    except Overtaken:
        pass  # a later try of its file has taken its place
    except BaseException as error:
        # Each later try would meet this file again, and the month's others would wait for good.
        is_too_large = isinstance(error, MemoryError | duckdb.OutOfMemoryException)
        if is_too_large and len(ledger.waiting(fleet=batch.fleet, source_month=batch.month)) > 1:
            too_large = Refusal(
                Cause.TOO_LARGE,
                f"It needs more memory than this load has: {first_line(error)}.",
                "Give the load more, and run `taxi quarantine release {batch}`.",
            )
            refuse_from_bronze(worker, ledger, contract, batch, too_large)
            return
        ledger.record_interruption(batch, error)
        raise


def landing_output(
    worker: Worker,
    warehouse: StageStore,
    contract: Contract,
    batch: Batch,
    *,
    to_type: bool = False,
) -> StageOutput:
    """What intake stored of a batch. Its file in Bronze is read again if that is lost."""
    ledger, files = warehouse.ledger, warehouse.files(contract)
    file = ledger.import_of(batch)
    in_bronze = worker.settings.in_bronze(file.bronze_path)
    output = ledger.output(batch, Stage.LANDING)
    is_usable = output and files.are_there(output.files) and (output.files or in_bronze.exists())
    if not (output and is_usable) or (to_type and not output.facts["spelling"]):
        if not (in_bronze.is_file() and sha256_of(in_bronze) == batch.file_hash):
            raise changed_in_bronze(in_bronze)
        copy = worker.scratch.new_folder() / "source"
        link_or_copy(in_bronze, copy)
        inspector = Inspector(
            worker, copy, file.file_name, Options.of(batch), contract, file.months
        )
        inspector.open([contract])
        part = inspector.read(batch.batch_id, {contract.fleet: contract}, contract.fleet).get(
            batch.month
        )
        if not part:
            raise no_rows()
        output = part.store(files, batch)
        ledger.set_output(batch, Stage.LANDING, output)
        ledger.update_batch(batch.batch_id, pickup_months=part.pickup_days)
        remove(copy.parent)
    return output


def raw_rows(
    worker: Worker, warehouse: StageStore, contract: Contract, batch: Batch, output: StageOutput
) -> RawRows:
    """The rows of `landing_output`, on this disk."""
    columns = LandingFacts.model_validate(output.facts).columns
    if output.files:
        return RawRows(warehouse.files(contract).path(output.files[0]), columns, is_rewritten=True)
    in_bronze = worker.settings.in_bronze(warehouse.ledger.import_of(batch).bronze_path)
    return RawRows(worker.scratch.on_this_disk(in_bronze), columns, is_rewritten=False)


def _to_rebuild(
    ledger: Ledger,
    contract: Contract,
    month: str,
    run_id: str | None,
    force: bool,
    awaiting: list[Batch],
) -> list[Batch]:
    batches = ledger.batches(fleet=contract.fleet, source_month=month)
    fresh = [batch for batch in batches if batch.contract_hash == contract.hash]
    tried = {
        batch.arrival_id
        for batch in fresh
        if batch.is_waiting
        or (batch.state == BatchState.BLOCKED and not force)
        or (batch.failure and batch.dagster_run_id == run_id)
    }
    official_is_coming = any(batch.is_waiting and batch.is_whole_month for batch in fresh)
    stale = {
        batch.arrival_id: batch  # of a batch and its waiting child, the child
        for batch in batches
        if batch.state in (*WAITING, BatchState.CURRENT)
        and (batch.contract_hash != contract.hash or batch in awaiting)
        and batch.arrival_id not in tried
        and not (batch.is_current and batch.is_official and official_is_coming)
    }
    return list(stale.values())
