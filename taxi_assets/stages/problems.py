"""What has kept files out of core, as the ledger has it."""

from taxi_assets.errors import Cause
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import WAITING, BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.stages.intake.arrival import describe_problem

# The TLC had no file to give, which is no reason to fail a month that has its trips.
NO_FILE_GIVEN = (Cause.UNREACHABLE, Cause.TLC_IS_BLOCKING, Cause.NOT_PUBLISHED)


def refused_in_run(ledger: Ledger, run_id: str | None, *, only_files: bool = False) -> list[str]:
    """A sentence for each file. With `only_files`, not for one that the TLC did not give."""
    problems: dict[int, str] = {}
    for batch in ledger.in_state(BatchState.REFUSED, dagster_run_id=run_id):
        file = ledger.import_of(batch)
        if not (only_files and file.cause in NO_FILE_GIVEN):
            problems.setdefault(file.import_file_id, describe_refusal(ledger, batch))
    return list(problems.values())


def describe_refusal(ledger: Ledger, batch: Batch) -> str:
    is_held = bool(ledger.import_of(batch).quarantine_path)
    return describe_problem(batch.source_file_name, batch.batch_id, is_held, batch.error_message)


def blocked_in_run(ledger: Ledger, fleet: str, month: str, run_id: str | None) -> list[Batch]:
    """The batches that the gate blocked in this run or, if the month has no other, in any."""
    here = {"fleet": fleet, "source_month": month}
    blocked = ledger.in_state(BatchState.BLOCKED, **here)
    has_others = ledger.in_state(BatchState.CURRENT, *WAITING, **here)
    return [batch for batch in blocked if batch.dagster_run_id == run_id or not has_others]


def was_emptied(ledger: Ledger, fleet: str, month: str) -> bool:
    """Whether a month without batches had some. It is then materialized with no rows."""
    batches = ledger.batches(fleet=fleet, source_month=month)
    return any(batch.unloaded_at or batch.state == BatchState.UNLOADING for batch in batches)
