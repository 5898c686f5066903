"""What has kept files out of core in one run."""

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import NO_FILE_GIVEN, TaxiError
from taxi_assets.ledger.month_state import Month, State, read_month
from taxi_assets.ledger.problems import Problem, problem_of
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import WAITING, BatchState
from taxi_assets.ledger.store import Ledger


class FilesKeptOut(TaxiError):
    """Fails a run for its bad files. Only `the_rest` is alerted: the others have own alerts."""

    def __init__(self, kept_out: list[str], the_rest: list[str]) -> None:
        super().__init__(" ".join([*kept_out, *the_rest]))
        self.the_rest = " ".join(the_rest)


def failure_for(problems: list[Problem]) -> TaxiError:
    return FilesKeptOut(
        [str(problem) for problem in problems if problem.keeps_a_file_out],
        [str(problem) for problem in problems if not problem.keeps_a_file_out],
    )


def refused_in_run(
    ledger: Ledger, run_id: str | None, *, only_files: bool = False
) -> list[Problem]:
    """One for each file. With `only_files`, not for one that the TLC did not give."""
    problems: dict[int, Problem] = {}
    for batch in ledger.of_run(run_id, BatchState.REFUSED):
        file = ledger.import_of(batch)
        if not (only_files and file.cause in NO_FILE_GIVEN):
            problems.setdefault(file.import_file_id, problem_of(ledger, batch))
    return list(problems.values())


def is_only_unpublished(ledger: Ledger, month: Month, run_id: str | None) -> bool:
    """Whether the run found nothing for the month, and only because it is too early."""
    refused = refused_in_run(ledger, run_id)
    is_untouched = month.state == State.NOT_PUBLISHED and not month.problems
    return is_untouched and bool(refused) and not refused_in_run(ledger, run_id, only_files=True)


def has_work_left(ledger: Ledger, fleet: str, month: str) -> bool:
    """Whether trips are to leave the month, or a change to it has not reached all its readers.

    No bad file may then end the run before core and the marts.
    """
    here = {"fleet": fleet, "source_month": month}
    is_behind = any(one.is_behind for one in ledger.core_months(**here))
    return is_behind or bool(ledger.in_state(BatchState.UNLOADING, **here))


def blocked_in_run(
    ledger: Ledger, contract: Contract, month: str, run_id: str | None
) -> list[Batch]:
    """Those that the gate blocked in this run, and earlier ones that the month cannot do without.

    That is all of them if it has no other batch, and else the rebuilds of its batches in core.
    """
    here = {"fleet": contract.fleet, "source_month": month}
    if not (blocked := ledger.in_state(BatchState.BLOCKED, **here)):
        return []
    still_open = [problem.batch for problem in read_month(ledger, contract, month).problems]
    others = {batch.arrival_id for batch in ledger.in_state(BatchState.CURRENT, *WAITING, **here)}
    its_own = ledger.of_run(run_id, BatchState.BLOCKED)
    return [
        batch
        for batch in blocked
        if batch in its_own or (batch in still_open and (not others or batch.arrival_id in others))
    ]
