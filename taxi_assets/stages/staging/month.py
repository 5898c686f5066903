"""Staging a month's landed batches. The *gate* blocks one that has too many rejected rows."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from taxi_assets.contracts.added_columns import Change
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal, TaxiError
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.records import Batch, Finding, LoggedStep, Stage, StageOutput
from taxi_assets.ledger.states import BatchState
from taxi_assets.months import utc_now
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.typed_rows import TypedRows
from taxi_assets.runtime.machine import months_side_by_side
from taxi_assets.runtime.scratch import query_progress
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.inspection import LandingFacts, refusing_if_corrupt
from taxi_assets.stages.intake.landing_folders import LandingFolders
from taxi_assets.stages.intake.refusals import changed_in_bronze
from taxi_assets.stages.landing import raw_rows, working_on
from taxi_assets.stages.staging.mends import originals_of
from taxi_assets.stages.staging.sorting import LARGE_BATCH_ROWS, SET_ASIDE, sort_rows, store_changes
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.stages.staging.summary import Summary, flag_findings, summarize
from taxi_assets.stages.staging.zones import WithZones, missing_zones, zone_function
from taxi_assets.warehouse.base import Warehouse
from taxi_assets.warehouse.stage_files import of_kind

GATE = "gate"


def stage_month(
    worker: Worker, warehouse: Warehouse, contract: Contract, month: str
) -> list[Batch]:
    """Returns the batches that it worked on. The caller holds the month's lock."""
    ledger = warehouse.ledger

    def stage(batch: Batch) -> None:
        with working_on(worker, ledger, contract, batch):
            _stage(worker, warehouse, contract, batch)

    here = {"fleet": contract.fleet, "source_month": month}
    for batch in ledger.in_state(BatchState.CURRENT, BatchState.BLOCKED, **here):
        if warehouse.serves_stage_files and (batch.contract_hash == contract.hash or batch.failure):
            with suppress(Refusal):  # core says so if it cannot do without lost files
                staged_batch(worker, warehouse, contract, batch)
                raw_rows(worker, warehouse, contract, batch)
    landed = ledger.in_state(BatchState.LANDED, **here)
    # DuckDB gives a small batch only one core. A server takes one batch at a time.
    small = [b for b in landed if b.rows < LARGE_BATCH_ROWS and warehouse.serves_stage_files]
    side_by_side = {batch.batch_id for batch in small} if len(small) > 1 else set()
    if side_by_side:
        with ThreadPoolExecutor(months_side_by_side(worker.settings)) as threads:
            list(threads.map(stage, small))
    for batch in landed:
        if batch.batch_id not in side_by_side:
            stage(batch)
    return landed


def staged_batch(
    worker: Worker, warehouse: Warehouse, contract: Contract, batch: Batch
) -> StagedBatch:
    """A batch as staging stored it. Files that are lost are made again, with the same ids."""
    output = warehouse.ledger.output(batch, Stage.STAGING)
    if not (output and warehouse.files(contract).are_there(output.files)):
        worker.reporter.info(f"Making the files of batch {batch.batch_id} again, from Bronze.")
        rows, facts = raw_rows(worker, warehouse, contract, batch, to_type=True)
        had_shapes = bool(output and output.facts.get("used_shapes"))
        output, _ = _sort(worker, warehouse, contract, batch, rows, facts, with_shapes=had_shapes)
        warehouse.ledger.set_output(batch, Stage.STAGING, output)
    return StagedBatch(batch, output)


def staged_as_built(
    worker: Worker, warehouse: Warehouse, contract: Contract, batch: Batch
) -> StagedBatch:
    """The same for a batch that may have been built with an earlier version of the contract."""
    if batch.contract_hash != contract.hash:
        contract = recorded_contracts(warehouse.ledger, batch.fleet).get(
            batch.contract_hash, contract
        )
    return staged_batch(worker, warehouse, contract, batch)


def _sort(
    worker: Worker,
    warehouse: Warehouse,
    contract: Contract,
    batch: Batch,
    rows: RawRows,
    facts: LandingFacts,
    *,
    with_shapes: bool,
) -> tuple[StageOutput, Summary]:
    assert facts.spelling
    typed = TypedRows(
        rows, contract, facts.spelling, Options.of(batch).times == "utc", [batch.month]
    )
    if with_shapes and not worker.settings.zone_shapes.exists():
        raise TaxiError(f"{worker.settings.zone_shapes} is missing. Run `taxi load zones`.")
    loaded_at, files = batch.finished_at or utc_now(), warehouse.files(contract)
    staged = partial(staged_as_built, worker, warehouse, contract)
    originals = originals_of(worker, warehouse, contract, batch, staged)
    with (
        worker.scratch.duckdb() as (db, scratch),
        zone_function(db, worker.settings, worker.scratch, worker.locks)
        if with_shapes
        else nullcontext() as function,
        refusing_if_corrupt(rows),
        query_progress(db, worker.reporter, f"Checking {batch.source_file_name}"),
    ):
        if batch.rows < LARGE_BATCH_ROWS:
            typed = typed.fitted(db)
        queries = WithZones(typed, contract, rows.columns, function)
        output = sort_rows(db, scratch, files, batch, queries, loaded_at, originals)
        output = replace(output, facts=output.facts | {"used_shapes": with_shapes})
        if Options.of(batch).has_changes:
            in_bronze = worker.settings.bronze / str(warehouse.ledger.import_of(batch).bronze_path)
            if not in_bronze.is_file():
                raise changed_in_bronze(in_bronze)
            extract = worker.scratch.on_this_disk(in_bronze)
            output.files.append(store_changes(db, scratch, files, batch, rows, extract))
        if originals:  # so that core compares it with the files of their days too
            days = StagedBatch(batch, output).pickup_months
            warehouse.ledger.update_batch(batch.batch_id, pickup_months=days)
        return output, summarize(db, contract, SET_ASIDE)


def _stage(worker: Worker, warehouse: Warehouse, contract: Contract, batch: Batch) -> None:
    ledger, started = warehouse.ledger, utc_now()
    rows, facts = raw_rows(worker, warehouse, contract, batch, to_type=True)
    has_shapes = contract.has_points(rows.columns) and worker.settings.zone_shapes.exists()
    output, summary = _sort(worker, warehouse, contract, batch, rows, facts, with_shapes=has_shapes)
    with worker.scratch.duckdb() as (db, _):
        valid = warehouse.files(contract).scan(of_kind(output.files, "clean", "repeats"))
        warnings = flag_findings(db, contract, valid)
        if not has_shapes and contract.has_points(rows.columns):
            warnings += missing_zones(db, contract, valid)
    typed_at = utc_now()
    warehouse.stage(contract, batch, rows, output.files)

    file_rows, file_rejected = facts.whole_file or (batch.rows, summary.rejected)
    findings, verdict = summary.findings(contract) + warnings, None
    # A source that deletes its invalid rows must not be held up for them.
    deletions = ledger.import_of(batch).source_details.get("changes", {}).get(Change.DELETE, 0)
    judged = file_rows - deletions, max(0, file_rejected - deletions)
    if objection := contract.gate.objection(
        *judged, may_be_few=bool(Options.of(batch).fallback_month)
    ):
        forced = Options.of(batch).force
        said = f"{'Loaded by force, although' if forced else 'Kept out of core:'} {objection}."
        findings.append(Finding(GATE, "ERROR", said, summary.rejected, contract.tables["core"]))
        verdict = None if forced else _why_blocked(contract, batch, summary, objection)
    folders = LandingFolders(worker.settings)
    with ledger.transaction():
        ledger.set_output(batch, Stage.STAGING, output)
        ledger.log_step(
            batch.batch_id, LoggedStep.CLEAN_DATA, started, batch.rows, finished_at=typed_at
        )
        ledger.log_step(batch.batch_id, LoggedStep.REJECT_INVALID, typed_at, summary.rejected)
        ledger.add_findings(batch.batch_id, findings)
        ledger.move_batch(
            batch,
            BatchState.BLOCKED if verdict else BatchState.STAGED,
            verdict,
            total_rows_rejected=summary.rejected,
            total_rows_cleaned=sum(file.rows for file in of_kind(output.files, "clean", "repeats")),
        )
        file = ledger.move_file(ledger.import_of(batch), error_count=file_rejected)
        of_the_file = ledger.findings(ledger.batches(import_file_id=batch.import_file_id))
        folders.write_rejections(file, contract.tables["rejected"], of_the_file)
        folders.write_manifest(file)


def _why_blocked(contract: Contract, batch: Batch, summary: Summary, objection: str) -> str:
    worst = max(summary.broken, key=lambda code: summary.broken[code].rows, default=None)
    mostly = f", most for {worst} ({contract.reasons[worst]})" if worst else ""
    return (
        f"The gate kept it out of core: {objection}{mostly}. See {contract.tables['rejected']}; "
        f"to load its valid rows anyway, run `taxi reprocess {batch.batch_id} --force`, or "
        f"materialize {batch.month} with `force: true` in the config of {contract.fleet}_landing."
    )
