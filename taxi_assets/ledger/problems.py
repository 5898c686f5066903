"""Which batches did not reach core, and have not been made good since."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import NO_FILE_GIVEN, Cause
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.ledger.states import WAITING, BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import utc_now

# How long to report a failure that kept no file out, such as a mistyped path.
_WORTH_REPORTING = timedelta(days=1)
UNFINISHED = (BatchState.RECEIVED, *WAITING, BatchState.UNLOADING)
_TURNED_AWAY = (BatchState.REFUSED, BatchState.BLOCKED, BatchState.ABANDONED)


class Kind(StrEnum):
    QUARANTINED = "quarantined"
    BLOCKED = "blocked"
    FAILED = "failed"
    BEHIND = "behind"  # core has the month, but not the version that the TLC has now
    UNFINISHED = "unfinished"  # under way, or left by a process that died


@dataclass(frozen=True)
class Problem:
    kind: Kind
    batch: Batch
    message: str  # the cause and the next step

    @property
    def keeps_a_file_out(self) -> bool:
        return self.kind in (Kind.QUARANTINED, Kind.BLOCKED)

    def __str__(self) -> str:
        return describe(self.kind, self.batch.source_file_name, self.batch.batch_id, self.message)


def describe(kind: Kind, name: str, batch_id: int | None, why: str | None) -> str:
    verdict = {Kind.QUARANTINED: "is quarantined", Kind.UNFINISHED: "is not finished"}
    batch = f" (batch {batch_id})" if batch_id else ""
    return f"{name} {verdict.get(kind, 'was not loaded')}{batch}. {why}"


def problem_of(ledger: Ledger, batch: Batch) -> Problem:
    """Describe a refused, blocked or abandoned batch, even if it has been made good since."""
    kind = Kind.BLOCKED if batch.state == BatchState.BLOCKED else Kind.FAILED
    if batch.state == BatchState.REFUSED:
        file = ledger.import_of(batch)
        if file.quarantine_path:
            kind = Kind.QUARANTINED
        elif file.cause == Cause.REPUBLISHED:
            kind = Kind.BEHIND
    if batch.state == BatchState.ABANDONED:
        return Problem(kind, batch, f"{str(batch.error_message).rstrip('.')}. Load it again.")
    return Problem(kind, batch, str(batch.error_message))


def can_be_forced(ledger: Ledger, problem: Problem) -> bool:
    """Whether the gate blocks its file, or that is held for its large change."""
    is_held = (
        problem.keeps_a_file_out and ledger.import_of(problem.batch).cause == Cause.LARGE_CHANGE
    )
    return is_held or problem.kind == Kind.BLOCKED


def unfinished(batch: Batch) -> Problem:
    if batch.error_message:
        why = batch.error_message.rstrip(".")
        next_step = "To carry it on, materialize its month or run `taxi load`."
        return Problem(Kind.FAILED, batch, f"{why}. {next_step}")
    return Problem(Kind.UNFINISHED, batch, "Being loaded, or waiting for `taxi load`.")


def open_problems(
    ledger: Ledger, contracts: dict[str, Contract], batches: Sequence[Batch]
) -> Iterator[Problem]:
    """The problems that still need attention. `batches` are all that have not been replaced."""
    by_month: dict[tuple[str, str | None], list[Batch]] = {}
    for batch in batches:
        by_month.setdefault((batch.fleet, batch.source_month), []).append(batch)
    not_had = _versions_not_had(ledger, batches)
    for batch in batches:
        if batch.state in UNFINISHED:
            yield unfinished(batch)
        elif batch.batch_id in not_had:
            if _is_still_behind(batch, by_month[batch.fleet, batch.source_month], not_had):
                yield problem_of(ledger, batch)
        elif batch.state in _TURNED_AWAY and not batch.unloaded_at:
            # A file that could not be read may belong to any fleet and month.
            others = by_month[batch.fleet, batch.source_month] if batch.source_month else batches
            if _is_made_good(batch, others, contracts.get(batch.fleet)):
                continue
            problem, file = problem_of(ledger, batch), ledger.import_of(batch)
            if problem.keeps_a_file_out:
                if not (_is_withdrawn(ledger, file) or _came_in_renamed(ledger, batch, file)):
                    yield problem
            elif _failure_still_matters(batch, file, others) and not _has_answered_since(
                ledger, file
            ):
                yield problem


def _versions_not_had(ledger: Ledger, batches: Sequence[Batch]) -> set[int]:
    """The failed downloads of months that the TLC had republished."""
    if not any(batch.is_official and not batch.file_hash for batch in batches):
        return set()
    return {file.batch_id for file in ledger.imports(cause=Cause.REPUBLISHED)}


def _is_still_behind(batch: Batch, others: Sequence[Batch], not_had: set[int]) -> bool:
    """The latest try speaks for all. Once the TLC has answered, they count as replaced."""
    is_latest = not any(o.batch_id > batch.batch_id and o.batch_id in not_had for o in others)
    in_core = [other.arrival_id for other in others if other.is_current and other.is_whole_month]
    is_older = bool(in_core) and max(in_core) < batch.arrival_id
    return is_latest and is_older and not batch.unloaded_at


def _is_made_good(batch: Batch, others: Sequence[Batch], contract: Contract | None) -> bool:
    """Whether a later try, a later file of the same name or an official file replaces it."""
    namesakes = [o for o in others if o.source_file_name.lower() == batch.source_file_name.lower()]
    # Where files of one name add up, as a daily export's do, one cannot stand in for another.
    is_a_series = any(o.has_arrived and o.arrival_id < batch.arrival_id for o in namesakes)
    for other in others:
        got_in = (other.has_arrived or other.state == BatchState.UNLOADED) and not other.is_partial
        if other.arrival_id > batch.arrival_id:
            is_a_namesake = other in namesakes
            if is_a_namesake and batch.file_hash in (None, other.file_hash):
                return True
            covers_it = other.is_official and batch.source_month
            if got_in and (covers_it or (is_a_namesake and not is_a_series)):
                return True
    # A rebuild failed, and the contract has since gone back to the one that core was built with.
    today = contract and contract.hash
    return batch.contract_hash != today and any(
        o.is_current and o.arrival_id == batch.arrival_id and o.contract_hash == today
        for o in others
    )


def _came_in_renamed(ledger: Ledger, batch: Batch, file: ImportFile) -> bool:
    """Whether its bytes were taken in later under another name, in whichever month."""
    if file.etag is not None or not file.file_hash:  # the TLC may serve one month's file as two
        return False
    column = tables.imports.c
    later = (column.import_file_id > file.import_file_id) & (column.file_name != file.file_name)
    return any(
        other.state not in (BatchState.RECEIVED, BatchState.REFUSED, BatchState.ABANDONED)
        and not other.is_partial
        and (other.fleet == batch.fleet or not batch.rows)  # one file can hold two fleets
        for one in ledger.imports(later, file_hash=file.file_hash, parent_batch_id=None)
        for other in ledger.batches(batch_id=one.batch_id)
    )


def _is_withdrawn(ledger: Ledger, file: ImportFile) -> bool:
    """Whether the TLC, or a `full` source of trips, has given other bytes in its place since."""
    column = tables.imports.c
    if file.etag is not None:
        same = column.etag.is_not(None) & (column.named_month == file.named_month)
    elif file.fleet and file.source_name and file.load_type == "full":
        same = column.file_hash.is_not(None) & (column.source_name == file.source_name)
    else:
        return False
    served = ledger.imports(same, fleet=file.fleet, parent_batch_id=None)
    return bool(served) and served[-1].file_hash != file.file_hash


def _has_answered_since(ledger: Ledger, file: ImportFile) -> bool:
    """Whether a source that failed has given an extract since. Lost events stay a problem."""
    if (
        not file.source_name
        or file.source_type == "file"
        or file.file_hash
        or file.cause == Cause.GAP
    ):
        return False
    column = tables.imports.c
    later = (column.import_file_id > file.import_file_id) & column.file_hash.is_not(None)
    return bool(ledger.imports(later, source_name=file.source_name, parent_batch_id=None))


def _failure_still_matters(batch: Batch, file: ImportFile, others: Sequence[Batch]) -> bool:
    if file.cause == Cause.NOT_PUBLISHED:
        return False
    in_core = [other for other in others if other.is_current]
    if batch.source_month and file.cause in NO_FILE_GIVEN:
        if any(other.is_whole_month for other in in_core):
            return False
        if not in_core:
            return True
    if batch.state == BatchState.ABANDONED:
        return True
    if file.cause == Cause.VOLUME and not file.file_hash:
        # A source has lost the rows of the extracts that the message names. Unloading all of
        # those settles it.
        named = (file.message or "").replace(",", " ").split()
        if not any(other.source_file_name in named for other in in_core):
            return False
    return utc_now() - batch.started_at < _WORTH_REPORTING
