"""What became of a command's own files, read from the ledger.

A month's run carries on every batch that waits for it, so which run last worked on a batch does not
tell whose it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from taxi_assets.errors import NO_FILE_GIVEN, Cause
from taxi_assets.ledger.changes import Change, changes
from taxi_assets.ledger.problems import problem_of
from taxi_assets.ledger.records import Batch, Finding, Stage
from taxi_assets.ledger.states import WITH_ROWS, BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.runs.requests import Outcome
from taxi_assets.stages.intake.arrival import Options

_KEPT_OUT = (BatchState.BLOCKED, BatchState.REFUSED)


@dataclass(frozen=True)
class FileResult:
    month: str | None
    file: str
    batch_id: int | None
    result: str  # such as "loaded", "already loaded" or "quarantined"
    counted: Batch | None = None  # if its rows were judged
    fleet: str | None = None  # None for an entity, and for a file whose header was never matched
    decisions: tuple[str, ...] = ()  # how it was read, and how it was judged against other files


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
    trips_changed: int = 0
    why_they_left: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)  # as ops.CoreChange has them


def own_batches(ledger: Ledger, outcome: Outcome) -> tuple[list[Batch], list[tuple[str, Batch]]]:
    """The batches that a run answers for, and each file that it skipped with its earlier batch."""
    if not outcome.run_id:
        return [], []
    own = [*ledger.taken_in_by(outcome.run_id), *map(ledger.batch, outcome.run.resumes)]
    own += _unchanged_at_the_tlc(ledger, outcome, own)
    skipped = []
    for file in ledger.imports(execution_id=outcome.run_id, cause=Cause.SEEN_BEFORE):
        if ledger.batch(file.batch_id).import_file_id == file.import_file_id:
            continue  # refused, not skipped
        for batch in ledger.batches(file_hash=file.file_hash, fleet=file.fleet):
            had_ended = batch.finished_at and batch.finished_at < file.imported_at
            if had_ended and batch.has_arrived:
                skipped.append((file.file_name, batch))
            elif not had_ended and batch.rows:
                own.append(batch)
    return sorted({b.batch_id: b for b in own}.values(), key=lambda b: b.batch_id), skipped


def _unchanged_at_the_tlc(ledger: Ledger, outcome: Outcome, own: list[Batch]) -> list[Batch]:
    """The batch of a version that was not downloaded again, unless it was in core all along."""
    run = outcome.run
    if not (run.asks_the_tlc and run.fleet and run.month):
        return []
    from taxi_assets.stages.intake.from_tlc import last_version  # slow to import

    if not (last := last_version(ledger, run.fleet, run.month)):
        return []
    batch = last[1]
    is_settled = batch.is_current or batch.replaced_by_batch_id or batch.unloaded_at
    is_open = not (is_settled or any(one.is_official for one in own))
    return [batch] if is_open or batch.dagster_run_id == outcome.run_id else []


def summarize(ledger: Ledger, outcomes: list[Outcome]) -> LoadResult:
    result = LoadResult()
    found = [(outcome, *own_batches(ledger, outcome)) for outcome in outcomes]
    own = {batch.batch_id: batch for _, batches, _ in found for batch in batches}
    first_of_file = {batch.import_file_id: batch for batch in reversed(own.values())}
    for batch in own.values():
        is_a_repeat = (
            batch.state == BatchState.REFUSED and first_of_file[batch.import_file_id] != batch
        )
        if batch.rows or not is_a_repeat:
            result.files += _of_batch(ledger, batch, result)
    said_of_files = [*result.errors]
    # A file that is refused in each of its months, for one cause, is told of once.
    for batch in own.values():
        first = first_of_file[batch.import_file_id]
        if batch != first and batch.error_message and batch.error_message == first.error_message:
            again = str(problem_of(ledger, batch))
            result.errors = [said for said in result.errors if said != again]
    hashes = {batch.file_hash for batch in own.values()}
    hashes |= {batch.file_hash for _, _, skipped in found for _, batch in skipped}
    for outcome, batches, skipped in found:
        result.files += [
            _line(ledger, batch, "already loaded", name)
            for name, batch in skipped
            if batch.batch_id not in own
        ]
        run, error = outcome.run, _without_others_files(ledger, outcome, hashes, result)
        if run.month and run.fleet and run.asks_the_tlc and not (batches or skipped):
            if current := [] if error else ledger.current(run.fleet, run.month):
                official = [batch for batch in current if batch.is_official]
                result.files += [_line(ledger, b, "already loaded") for b in official or current]
            else:
                result.files.append(
                    FileResult(run.month, run.month, None, "failed", None, run.fleet)
                )
                error = outcome.error or ""
        if not _was_for_another_fleet(ledger, outcome):
            _add_run(result, outcome, error, said_of_files if outcome.run_id else [])
    for run_id in (outcome.run_id for outcome in outcomes if outcome.run_id):
        result.changes += changes(ledger, dagster_run_id=run_id)
    result.changes.sort(key=lambda change: (change.fleet, change.source_month, change.version))
    result.warnings += _shared_runs(ledger, outcomes, own)
    result.files.sort(key=lambda line: (line.month or "", line.batch_id or 0))
    counted = [line.counted for line in result.files if line.counted]
    result.rejections = [finding for finding in ledger.findings(counted) if finding.is_a_rejection]
    result.flags = [f for f in ledger.findings(counted) if f.details and not f.is_a_rejection]
    return result


def _without_others_files(
    ledger: Ledger, outcome: Outcome, own_hashes: set[str | None], result: LoadResult
) -> str:
    """A run fails for any file that it kept out. Another command's file is only a warning here."""
    error, run = outcome.error or "", outcome.run
    for batch in ledger.in_state(*_KEPT_OUT, fleet=run.fleet) if error and run.month else ():
        said = str(problem_of(ledger, batch))
        if batch.file_hash and batch.file_hash not in own_hashes and said in error:
            error = error.replace(said, "")
            result.warnings.append(f"From another load: {said}")
    return error.strip()


def _shared_runs(ledger: Ledger, outcomes: list[Outcome], own: dict[int, Batch]) -> Iterator[str]:
    """Trips are counted for a whole commit, which can hold the files of two commands."""
    run_ids = [outcome.run_id for outcome in outcomes if outcome.run_id]
    for run_id in run_ids:
        for batch in ledger.in_state(BatchState.CURRENT, dagster_run_id=run_id):
            if batch.batch_id not in own:
                yield (
                    f"The counts of trips include {batch.source_file_name} (batch "
                    f"{batch.batch_id}), which another load had left waiting."
                )
    for batch in own.values():
        if batch.is_current and batch.dagster_run_id not in run_ids:
            yield (
                f"The counts of trips leave out {batch.source_file_name} (batch {batch.batch_id}), "
                "which another load took to core."
            )


def _was_for_another_fleet(ledger: Ledger, outcome: Outcome) -> bool:
    """Files' names chose the run, but their headers sent them elsewhere, and it had no rows."""
    run = outcome.run
    if not (outcome.error and run.fleet and any("paths" in step for step in run.config.values())):
        return False
    files = ledger.imports(execution_id=outcome.run_id)
    went_elsewhere = (f.fleet != run.fleet and f.cause in (None, Cause.SEEN_BEFORE) for f in files)
    has_batches = ledger.in_state(*WITH_ROWS, fleet=run.fleet, source_month=run.month)
    return bool(files) and all(went_elsewhere) and not has_batches


def _add_run(result: LoadResult, outcome: Outcome, error: str, said_of_files: list[str]) -> None:
    where = f"{outcome.run.month}: " if outcome.run.month else ""
    if error and not any(said in error or error in said for said in said_of_files):
        result.errors.append(where + error)
    result.warnings += [where + warning for warning in outcome.warnings]
    result.trips_entered += outcome.core.get("trips_entered", 0)
    result.trips_already_there += outcome.core.get("trips_already_there", 0)
    result.trips_left += outcome.core.get("trips_left", 0)
    result.trips_changed += outcome.core.get("trips_changed", 0)
    if (why := outcome.core.get("why_trips_left")) and why not in result.why_they_left:
        result.why_they_left.append(why)


def _of_batch(ledger: Ledger, batch: Batch, result: LoadResult) -> Iterator[FileResult]:
    verdict = str(batch.state)
    if batch.state == BatchState.REFUSED:
        file = ledger.import_of(batch)
        current = ledger.current(batch.fleet, batch.source_month or "")
        asked = Options.of(batch)
        kept = [b for b in current if b.is_whole_month and not asked.unmet_by(b).flags]
        if file.cause in NO_FILE_GIVEN and kept:
            result.warnings.append(f"{batch.month} stays as it is. {batch.error_message}")
            yield _line(ledger, kept[0], "already loaded")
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
    yield replace(_line(ledger, batch, verdict), counted=batch if was_judged else None)


def _line(ledger: Ledger, batch: Batch, verdict: str, name: str | None = None) -> FileResult:
    outputs = [ledger.output(batch, stage) for stage in (Stage.LANDING, Stage.CORE)]
    decisions = [one for output in outputs if output for one in output.facts.get("decisions", [])]
    # Until a file's header is matched, its batch has only a guess at the fleet.
    is_known = batch.rows or batch.is_official or ledger.import_of(batch).contract_columns
    return FileResult(
        batch.source_month,
        name or batch.source_file_name,
        batch.batch_id,
        verdict,
        fleet=batch.fleet if is_known and batch.fleet else None,
        decisions=tuple(dict.fromkeys(decisions)),
    )
