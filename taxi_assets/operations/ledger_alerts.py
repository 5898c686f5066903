"""What in the ledger is worth an alert. Each key stays the same while its problem lasts."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from itertools import combinations, pairwise

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import NO_FILE_GIVEN, Cause
from taxi_assets.ledger import tables
from taxi_assets.ledger.changes import restatements
from taxi_assets.ledger.month_state import Account
from taxi_assets.ledger.next_steps import with_next_steps
from taxi_assets.ledger.problems import Kind, Problem
from taxi_assets.ledger.quality import Quality
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.ledger.states import BatchStatus
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import as_ranges, bounds, shift
from taxi_assets.operations.alerts import Alert
from taxi_assets.settings import Settings

# How far back events are looked for, and so how long a broken channel has to come back for them.
WINDOW = timedelta(days=3)
_BATCH = tables.batches.c


def problem_alerts(ledger: Ledger, account: Account) -> Iterator[Alert]:
    """One for each open problem, however often it is tried."""
    for problem in account.problems:
        if problem.kind == Kind.UNFINISHED:
            continue  # it may be under way; if its run died, that has an alert
        batch, file = problem.batch, ledger.import_of(problem.batch)
        if not batch.file_hash:
            key = _key_of_absence(ledger, batch, file)
        elif problem.kind == Kind.BLOCKED:
            key = key_of_file(ledger, batch, problem.kind)
        else:
            key = key_of_file(ledger, batch, Cause.INTERRUPTED if batch.is_waiting else file.cause)
        name = f"{batch.source_file_name} (batch {batch.batch_id})"
        yield Alert(key, _title(problem, file), f"{name}. {with_next_steps(ledger, problem)}")


def _title(problem: Problem, file: ImportFile) -> str:
    batch = problem.batch
    place = f"{batch.fleet} {batch.source_month or 'trips'}" if batch.fleet else "Bronze"
    if problem.keeps_a_file_out:
        return f"{place}: a file is {problem.kind}"
    if problem.kind == Kind.BEHIND:
        return f"{place} is behind the TLC"
    return f"{place if batch.source_month else file.source_name or place}: a load failed"


def key_of_file(ledger: Ledger, batch: Batch, cause: str | None) -> str:
    """The same bytes are news again only after they have been in core, or were given up."""
    place = {"fleet": batch.fleet, "source_month": batch.source_month}
    tries = ledger.batches(_BATCH.batch_id < batch.batch_id, file_hash=batch.file_hash, **place)
    loaded = sum(one.batch_status == BatchStatus.COMPLETED and not one.is_partial for one in tries)
    given_up = sum(bool(one.unloaded_at) for one in tries)
    rebuild = f"{loaded} {batch.contract_hash}" if loaded else ""
    return f"file {batch.fleet} {batch.source_month} {batch.file_hash} {cause} {given_up} {rebuild}"


def _key_of_absence(ledger: Ledger, batch: Batch, file: ImportFile) -> str:
    """For a file that could not be had. It names the last arrival before this run of failures."""
    name, is_unreachable = batch.source_file_name, file.cause in NO_FILE_GIVEN
    # Other failures stop being problems after a day, so one that comes long after is another.
    lasts = batch.is_official and (is_unreachable or file.cause == Cause.REPUBLISHED)
    tries = ledger.batches(_BATCH.batch_id <= batch.batch_id, source_file_name=name)
    endings = [
        one.arrival_id
        for one, after in pairwise(tries)
        if (one.file_hash and not one.is_partial)
        or one.replaced_by_batch_id
        or one.unloaded_at
        or (not lasts and after.started_at - one.started_at > WINDOW)
    ]
    if file.source_name == name:  # its extracts have names of their own
        column = tables.imports.c
        before = column.file_hash.is_not(None) & (column.import_file_id < file.import_file_id)
        extracts = ledger.imports(before, source_name=name, parent_batch_id=None, last=1)
        endings += [extract.import_file_id for extract in extracts]
    cause = Cause.UNREACHABLE if is_unreachable else file.cause
    return f"absent {batch.fleet} {name} {cause} after {max(endings, default=0)}"


def out_of_date_alerts(account: Account, contracts: dict[str, Contract]) -> Iterator[Alert]:
    for fleet, contract in contracts.items():
        if stale := [m for m in account.months if m.fleet == fleet and m.is_out_of_date]:
            yield Alert(
                f"out of date {fleet} {contract.hash}",
                f"{fleet}: months are out of date",
                f"{as_ranges(month.month for month in stale)}. {stale[0].concerns[0]}",
            )


def incomplete_alerts(account: Account) -> Iterator[Alert]:
    """A month is news again with another file, or with a further kind of fault."""
    for month in account.months:
        if (found := month.judgement).needs_attention and found.official:
            place, faults = f"{month.fleet} {month.month}", sorted(found.faults)
            fewest_first = (c for n in range(len(faults)) for c in combinations(faults, n + 1))
            keys = [f"incomplete {place} {found.official.file_hash} {c}" for c in fewest_first]
            yield Alert(
                keys[-1],
                f"{place} is incomplete",
                f"{found.reason} {month.if_incomplete}",
                covers=tuple(keys[:-1]),
                digest="months are incomplete",
            )


def restatement_alerts(ledger: Ledger, now: datetime) -> Iterator[Alert]:
    """One that was held for its size has had its alert, with the same figures."""
    for change in restatements(ledger, tables.core_changes.c.changed_at > now - WINDOW):
        fleet, month = change.fleet, change.source_month
        batch = next(b for b in map(ledger.batch, change.batches_entered) if b.is_official)
        yield Alert(
            key_of_file(ledger, batch, Cause.LARGE_CHANGE),
            f"{fleet} {month}: the TLC has restated it",
            f"{change.figures} `taxi diff {month} --fleet {fleet} --to {change.version}` shows "
            f"sample trips, and `taxi rollback {month} --fleet {fleet}` goes back.",
        )


def rule_alerts(ledger: Ledger, contracts: dict[str, Contract], now: datetime) -> Iterator[Alert]:
    """Once for a month and its official file, however many other files add to the count."""
    recent = ledger.batches(_BATCH.finished_at > now - WINDOW, is_current=True, is_partial=False)
    for fleet, month in sorted({(b.fleet, b.month) for b in recent if b.fleet in contracts}):
        contract, current = contracts[fleet], ledger.current(fleet, month)
        quality = Quality(ledger, current)
        official = [batch.file_hash for batch in current if batch.is_whole_month]
        for codes, reason, tolerance in contract.all_tolerances:
            breach = quality.breach(*codes)
            outcome = f"The rest is loaded. See {contract.tables['rejected']}"
            if codes[0] in contract.flags:
                outcome = (
                    "They are loaded, and the marts leave out what that spoils. See quality_flags"
                )
            if breach.share > tolerance:
                yield Alert(
                    f"rule {fleet} {month} {codes} {official}",
                    f"{fleet} {month}: {' and '.join(codes)} over tolerance",
                    f"In {breach.rows:,} rows ({breach.share:.2%}; the tolerance is "
                    f"{tolerance * 100:g}%) {reason}. {outcome}, "
                    "and the check's split by vendor in the UI.",
                )


def overdue_alerts(
    ledger: Ledger,
    account: Account,
    settings: Settings,
    fleet: str,
    since: str,
    failed: Collection[str],
    now: datetime,
) -> Iterator[Alert]:
    """For a fleet that the sensor has followed from `since`. A failed month has its own alert."""
    open_ids = {problem.batch.batch_id for problem in account.problems}
    official = ledger.batches(fleet=fleet, is_official=True, is_partial=False)
    accounted_for = {
        b.month for b in official if b.file_hash or b.unloaded_at or b.batch_id in open_ids
    }
    accounted_for.update(failed)
    month = since
    while bounds(month)[1] + timedelta(settings.overdue_days) <= now.date():
        if month not in accounted_for:
            yield Alert(
                f"overdue {fleet} {month}",
                f"{fleet} {month} is overdue",
                f"It ended over {settings.overdue_days} days ago and is not loaded. The last tick "
                f"of the sensor tlc_months says why; `taxi load {month} --fleet {fleet}` tries it.",
            )
        month = shift(month, 1)
