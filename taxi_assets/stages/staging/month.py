"""Staging a month's landed batches. The *gate* blocks one that has too many rejected rows."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets.contracts.added_columns import Change
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal, TaxiError
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.records import Batch, Finding, LoggedStep, Stage, StageOutput
from taxi_assets.ledger.states import BatchState
from taxi_assets.months import utc_now
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.typed_rows import TypedRows
from taxi_assets.runtime.scratch import query_progress
from taxi_assets.runtime.worker import Worker
from taxi_assets.settings import Settings
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.inspection import LandingFacts, refusing_if_corrupt
from taxi_assets.stages.intake.landing_folders import LandingFolders
from taxi_assets.stages.intake.refusals import file_in_bronze
from taxi_assets.stages.landing import landing_output, raw_rows, working_on
from taxi_assets.stages.staging import sorting
from taxi_assets.stages.staging.mends import originals_of
from taxi_assets.stages.staging.sorting import SET_ASIDE, sort_rows, store_changes
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.stages.staging.summary import Summary, flag_findings, summarize
from taxi_assets.stages.staging.zones import WithZones, missing_zones, zone_function
from taxi_assets.warehouse.base import StageStore
from taxi_assets.warehouse.stage_files import of_kind

GATE = "gate"
_MOST_IN_A_GROUP = 100  # DuckDB writes that many files at once
_MOST_ROWS_IN_A_GROUP = 600_000  # which are all held in memory


@dataclass(frozen=True)
class _Landed:
    batch: Batch
    rows: RawRows
    facts: LandingFacts


def stage_month(
    worker: Worker, warehouse: StageStore, contract: Contract, month: str
) -> list[Batch]:
    """Returns the batches that it worked on. The caller holds the month's lock."""
    ledger = warehouse.ledger
    here = {"fleet": contract.fleet, "source_month": month}
    for batch in ledger.in_state(BatchState.CURRENT, BatchState.BLOCKED, **here):
        if warehouse.serves_stage_files and (batch.contract_hash == contract.hash or batch.failure):
            with suppress(Refusal):  # core says so if it cannot do without lost files
                staged_batch(worker, warehouse, contract, batch)
                landing_output(worker, warehouse, contract, batch)
    batches, landed = ledger.in_state(BatchState.LANDED, **here), []
    for batch in batches:
        with working_on(worker, ledger, contract, batch):
            landed.append(_landed(worker, warehouse, contract, batch))
    for group in _in_groups(landed):
        has_points = contract.has_points(group[0].rows.columns)
        with_shapes = has_points and worker.settings.zone_shapes.exists()
        sort = partial(_sort, worker, warehouse, contract, with_shapes=with_shapes)
        started, together = utc_now(), {}
        if len(group) > 1:
            # If that fails, sorting each alone tells whose fault it is.
            with (
                working_on(worker, ledger, contract, group[0].batch),
                suppress(Refusal, duckdb.Error, MemoryError),
            ):
                together = sort(group)
        for one in group:
            with working_on(worker, ledger, contract, one.batch):
                output, summary = (together or sort([one]))[one.batch.batch_id]
                _record(worker.settings, warehouse, contract, one, output, summary, started)
    return batches


def _landed(worker: Worker, warehouse: StageStore, contract: Contract, batch: Batch) -> _Landed:
    output = landing_output(worker, warehouse, contract, batch, to_type=True)
    rows = raw_rows(worker, warehouse, contract, batch, output)
    return _Landed(batch, rows, LandingFacts.model_validate(output.facts))


def _in_groups(landed: list[_Landed]) -> list[list[_Landed]]:
    """Small batches that the same queries can read form groups. Any other is alone."""
    groups: list[list[_Landed]] = []
    with_room: dict[object, list[_Landed]] = {}
    for one in landed:
        likeness = _likeness(one) or one.batch.batch_id
        group = with_room.get(likeness, [])
        rows = sum(other.batch.rows for other in (*group, one))
        if not group or len(group) == _MOST_IN_A_GROUP or rows > _MOST_ROWS_IN_A_GROUP:
            groups.append(group := [])
            with_room[likeness] = group
        group.append(one)
    return groups


def _likeness(one: _Landed) -> object:
    if one.batch.rows >= sorting.LARGE_BATCH_ROWS:
        return None
    try:
        schema = pq.read_schema(one.rows.path)
    except (OSError, pa.ArrowException):
        return None  # sorting it says what is wrong
    if "file_index" in map(str.lower, schema.names):  # which hides DuckDB's column of that name
        return None
    reading = one.rows.columns, one.rows.is_rewritten, one.facts.spelling
    return schema, repr(reading), Options.of(one.batch).times


def staged_batch(
    worker: Worker, warehouse: StageStore, contract: Contract, batch: Batch
) -> StagedBatch:
    """A batch as staging stored it. Files that are lost are made again, with the same ids."""
    output = warehouse.ledger.output(batch, Stage.STAGING)
    if not (output and warehouse.files(contract).are_there(output.files)):
        worker.reporter.info(f"Making the files of batch {batch.batch_id} again, from Bronze.")
        had_shapes = bool(output and output.facts.get("used_shapes"))
        group = [_landed(worker, warehouse, contract, batch)]
        ((output, _),) = _sort(worker, warehouse, contract, group, with_shapes=had_shapes).values()
        warehouse.ledger.set_output(batch, Stage.STAGING, output)
    return StagedBatch(batch, output)


def staged_as_built(
    worker: Worker, warehouse: StageStore, contract: Contract, batch: Batch
) -> StagedBatch:
    """The same for a batch that may have been built with an earlier version of the contract."""
    if batch.contract_hash != contract.hash:
        contract = recorded_contracts(warehouse.ledger, batch.fleet).get(
            batch.contract_hash, contract
        )
    return staged_batch(worker, warehouse, contract, batch)


def _sort(
    worker: Worker,
    warehouse: StageStore,
    contract: Contract,
    group: list[_Landed],
    *,
    with_shapes: bool,
) -> dict[int, tuple[StageOutput, Summary]]:
    first, batches = group[0].batch, [one.batch for one in group]
    rows, spelling = RawRows.together(*(one.rows for one in group)), group[0].facts.spelling
    assert spelling
    typed = TypedRows(rows, contract, spelling, Options.of(first).times == "utc", [first.month])
    if with_shapes and not worker.settings.zone_shapes.exists():
        raise TaxiError(f"{worker.settings.zone_shapes} is missing. Run `taxi load zones`.")
    loaded_at, files = first.finished_at or utc_now(), warehouse.files(contract)
    staged = partial(staged_as_built, worker, warehouse, contract)
    originals = {
        batch.batch_id: query
        for batch in batches
        if (query := originals_of(worker, warehouse, contract, batch, staged))
    }
    with (
        worker.scratch.duckdb() as (db, scratch),
        zone_function(db, worker.settings, worker.scratch, worker.locks)
        if with_shapes
        else nullcontext() as function,
        refusing_if_corrupt(rows),
        query_progress(db, worker.reporter, f"Checking {first.source_file_name}"),
    ):
        if first.rows < sorting.LARGE_BATCH_ROWS:
            typed = typed.fitted(db)
        queries = WithZones(typed, contract, rows.columns, function)
        outputs = sort_rows(db, scratch, files, batches, queries, loaded_at, originals)
        for one in group:
            batch, output = one.batch, outputs[one.batch.batch_id]
            output.facts["used_shapes"] = with_shapes
            if Options.of(batch).has_changes:
                in_bronze = file_in_bronze(worker.settings, warehouse.ledger.import_of(batch))
                extract = worker.scratch.on_this_disk(in_bronze)
                output.files.append(store_changes(db, scratch, files, batch, one.rows, extract))
            if batch.batch_id in originals:  # so that core compares it with their days' files too
                days = StagedBatch(batch, output).pickup_months
                warehouse.ledger.update_batch(batch.batch_id, pickup_months=days)
        summaries = summarize(db, contract, SET_ASIDE)
        stored = [file for output in outputs.values() for file in output.files]
        valid = files.scan(of_kind(stored, "clean", "repeats"))
        warnings = [*flag_findings(db, contract, valid)]
        if not with_shapes and contract.has_points(rows.columns):
            warnings += missing_zones(db, contract, valid)
    for batch_id, warning in warnings:
        summaries[batch_id].warnings.append(warning)
    return {batch_id: (output, summaries[batch_id]) for batch_id, output in outputs.items()}


def _record(
    settings: Settings,
    warehouse: StageStore,
    contract: Contract,
    landed: _Landed,
    output: StageOutput,
    summary: Summary,
    started: datetime,
) -> None:
    """Put a sorted batch in staging's tables, and before the gate."""
    ledger, batch, facts, typed_at = warehouse.ledger, landed.batch, landed.facts, utc_now()
    warehouse.stage(contract, batch, landed.rows, output.files)
    file_rows, file_rejected = facts.whole_file or (batch.rows, summary.rejected)
    findings, verdict = summary.findings(contract), None
    # A source that deletes its invalid rows must not be held up for them.
    deletions = ledger.import_of(batch).source_details.get("changes", {}).get(Change.DELETE, 0)
    judged = file_rows - deletions, max(0, file_rejected - deletions)
    if objection := contract.gate.objection(
        *judged, may_be_few=bool(Options.of(batch).fallback_month)
    ):
        forced = Options.of(batch).force or Options.of(batch).past_gate
        said = f"{'Loaded by force, although' if forced else 'Kept out of core:'} {objection}."
        findings.append(Finding(GATE, "ERROR", said, summary.rejected, contract.tables["core"]))
        verdict = None if forced else _why_blocked(contract, batch, summary, objection)
    folders = LandingFolders(settings)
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
