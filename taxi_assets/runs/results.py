"""What a command's runs did to each file, read from the ledger."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from taxi_assets.account.problems import problem_of
from taxi_assets.errors import NO_FILE_GIVEN, Cause
from taxi_assets.ledger.records import Batch, Finding
from taxi_assets.ledger.states import WITH_ROWS, BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.runs.requests import Outcome


@dataclass(frozen=True)
class FileResult:
    month: str | None
    file: str
    batch_id: int | None
    result: str  # such as "loaded", "already loaded" or "quarantined"
    counted: Batch | None = None  # if its rows were judged


@dataclass
class LoadResult:
    files: list[FileResult] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    rejections: list[Finding] = field(default_factory=list)
    flags: list[Finding] = field(default_factory=list)
    trips_entered: int = 0
    trips_already_there: int = 0
    trips_left: int = 0
    why_they_left: list[str] = field(default_factory=list)


def batches_touched(
    ledger: Ledger, run_id: str | None
) -> tuple[list[Batch], list[tuple[str, Batch]]]:
    """The batches that a run worked on, and each file that it skipped with its earlier batch."""
    if not run_id:
        return [], []
    skipped = [
        (file.file_name, batch)
        for file in ledger.imports(execution_id=run_id, cause=Cause.SEEN_BEFORE)
        if ledger.batch(file.batch_id).import_file_id != file.import_file_id
        for batch in ledger.in_state(
            *WITH_ROWS, BatchState.KEPT, file_hash=file.file_hash, fleet=file.fleet
        )
    ]
    return ledger.batches(dagster_run_id=run_id), skipped


def summarize(ledger: Ledger, outcomes: list[Outcome]) -> LoadResult:
    result = LoadResult()
    touched = [(outcome, *batches_touched(ledger, outcome.run_id)) for outcome in outcomes]
    listed = {batch.batch_id for _, batches, _ in touched for batch in batches}
    for outcome, batches, skipped in touched:
        said = len(result.errors)
        by_file = {batch.import_file_id: batch for batch in reversed(batches)}
        for batch in batches:
            is_a_repeat = (
                batch.state == BatchState.REFUSED and by_file[batch.import_file_id] != batch
            )
            if batch.rows or not is_a_repeat:
                result.files += _of_batch(ledger, batch, result)
        result.files += [
            FileResult(batch.source_month, name, batch.batch_id, "already loaded")
            for name, batch in skipped
            if batch.batch_id not in listed and batch.has_arrived
        ]
        run = outcome.run
        if run.month and run.fleet and run.asks_the_tlc and not (batches or skipped):
            current = [] if outcome.error else ledger.current(run.fleet, run.month)
            result.files += [
                FileResult(run.month, batch.source_file_name, batch.batch_id, "already loaded")
                for batch in [b for b in current if b.is_official] or current
            ] or [FileResult(run.month, run.month, None, "failed")]
        if not _was_for_another_fleet(ledger, outcome):
            _add_run(result, outcome, result.errors[said:])
    result.files.sort(key=lambda line: (line.month or "", line.batch_id or 0))
    counted = [line.counted for line in result.files if line.counted]
    result.rejections = [finding for finding in ledger.findings(counted) if finding.is_a_rejection]
    result.flags = [f for f in ledger.findings(counted) if f.details and not f.is_a_rejection]
    return result


def _was_for_another_fleet(ledger: Ledger, outcome: Outcome) -> bool:
    """Files' names chose the run, but their headers sent them elsewhere, and it had no rows."""
    run = outcome.run
    if not (outcome.error and run.fleet and any("paths" in step for step in run.config.values())):
        return False
    files = ledger.imports(execution_id=outcome.run_id)
    went_elsewhere = (f.fleet != run.fleet and f.cause in (None, Cause.SEEN_BEFORE) for f in files)
    has_batches = ledger.in_state(*WITH_ROWS, fleet=run.fleet, source_month=run.month)
    return bool(files) and all(went_elsewhere) and not has_batches


def _add_run(result: LoadResult, outcome: Outcome, said_of_its_files: list[str]) -> None:
    where = f"{outcome.run.month}: " if outcome.run.month else ""
    error = outcome.error or ""
    repeats = (said in error or error in said for said in said_of_its_files)
    if error and not any(repeats):
        result.errors.append(where + error)
    result.warnings += [where + warning for warning in outcome.warnings]
    result.trips_entered += outcome.core.get("trips_entered", 0)
    result.trips_already_there += outcome.core.get("trips_already_there", 0)
    result.trips_left += outcome.core.get("trips_left", 0)
    if (why := outcome.core.get("why_trips_left")) and why not in result.why_they_left:
        result.why_they_left.append(why)


def _of_batch(ledger: Ledger, batch: Batch, result: LoadResult) -> Iterator[FileResult]:
    name, verdict = batch.source_file_name, str(batch.state)
    if batch.state == BatchState.REFUSED:
        file = ledger.import_of(batch)
        current = ledger.current(batch.fleet, batch.source_month or "")
        if file.cause in NO_FILE_GIVEN and (kept := [b for b in current if b.is_whole_month]):
            result.warnings.append(f"{batch.month} stays as it is. {batch.error_message}")
            yield FileResult(
                batch.month, kept[0].source_file_name, kept[0].batch_id, "already loaded"
            )
            return
        verdict = "quarantined" if file.quarantine_path else "failed"
        verdict = "not published" if file.cause == Cause.NOT_PUBLISHED else verdict
        result.errors.append(str(problem_of(ledger, batch)))
    elif batch.is_current:
        verdict = "loaded (partial)" if batch.is_partial else "loaded"
        replaced = ledger.in_state(BatchState.REPLACED, replaced_by_batch_id=batch.batch_id)
        if replaced:
            verdict += ", replacing " + ", ".join(str(gone.batch_id) for gone in replaced)
    elif batch.state == BatchState.KEPT:
        verdict = f"in Bronze, {batch.rows:,} rows"
    elif batch.replaced_by_batch_id:
        verdict = f"replaced by {batch.replaced_by_batch_id}"
    elif batch.error_message:
        verdict = "blocked" if batch.state == BatchState.BLOCKED else "failed"
        result.errors.append(str(problem_of(ledger, batch)))
    elif batch.is_waiting:
        verdict = "waiting"
    was_judged = batch.total_rows_cleaned is not None and not batch.replaced_by_batch_id
    yield FileResult(
        batch.source_month, name, batch.batch_id, verdict, batch if was_judged else None
    )
