"""What has kept files out of a month in one run.

The step that keeps a file out is the one that fails. So a run that is executed again from its
failure begins there, and no other step fails for that file.
"""

from dataclasses import dataclass

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import NO_FILE_GIVEN, TaxiError
from taxi_assets.ledger.month_state import Month, State, read_month
from taxi_assets.ledger.problems import Problem, problem_of
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import WAITING, BatchState
from taxi_assets.ledger.store import Ledger


class FilesKeptOut(TaxiError):
    """Fails a run for problems that the ledger has on record, each with an alert of its own."""

    @classmethod
    def of(cls, problems: list[Problem]) -> "FilesKeptOut":
        return cls(" ".join(map(str, sorted(problems, key=lambda one: not one.keeps_a_file_out))))


@dataclass(frozen=True)
class RunProblems:
    ledger: Ledger
    contract: Contract
    month: str
    run_id: str

    @property
    def state(self) -> Month:
        return read_month(self.ledger, self.contract, self.month)

    def standing_batches(self) -> list[Batch]:
        """The batches in landing and staging, but for those that a later one came to replace.

        Blocked ones count, so that the checks show what blocked them.
        """
        batches = [*self._in(BatchState.CURRENT, *WAITING), *self._blocked()]
        coming = [batch for batch in batches if not batch.is_current]
        return [batch for batch in batches if not any(_supersedes(one, batch) for one in coming)]

    def of_files(self) -> list[Problem]:
        """The month's files that are kept out, and what else this run was refused for it."""
        refused = [one for one in self._refused() if one.batch.source_month in (self.month, None)]
        return [*self.state.kept_out, *refused]

    def kept_out_earlier(self) -> list[Batch]:
        """The files that earlier runs kept out, unless this one has taken in a later version."""
        taken = self.ledger.taken_in_by(self.run_id)
        names = {batch.source_file_name.lower() for batch in taken if batch.file_hash}
        if any(batch.is_official and batch.is_waiting for batch in taken):
            return []
        return [
            one.batch
            for one in self.state.kept_out
            if one.batch.source_file_name.lower() not in names
        ]

    def not_published(self) -> Problem | None:
        """Why the run found nothing for the month, if that is only because it is too early."""
        if not (refused := self._refused()) or self._refused(only_files=True):
            return None
        state = self.state
        return refused[-1] if state.state == State.NOT_PUBLISHED and not state.problems else None

    def has_work_left(self) -> bool:
        """Whether trips are to leave the month, or a change has not reached all its readers."""
        months = self.ledger.core_months(fleet=self.contract.fleet, source_month=self.month)
        return any(one.is_behind for one in months) or bool(self._in(BatchState.UNLOADING))

    def require_batches(self, next_step: str) -> None:
        if not (self._in(BatchState.CURRENT, *WAITING) or self._blocked()):
            self._explain_emptiness(f"Nothing has landed for {self.month}. {next_step}")

    def require_core(self) -> None:
        if not self._in(BatchState.CURRENT):
            next_step = "Materialize the assets above this one first."
            self._explain_emptiness(f"Core has nothing for {self.month}. {next_step}")

    def failure(self, *, with_blocked: bool = True) -> FilesKeptOut | None:
        """For the files that this run has kept out so far, if any."""
        blocked = [problem_of(self.ledger, b) for b in self._blocked()] if with_blocked else []
        problems = [*blocked, *self._refused(only_files=True)]
        return FilesKeptOut.of(problems) if problems else None

    def _explain_emptiness(self, otherwise: str) -> None:
        """A month that is being emptied is materialized with no rows, so that others follow it."""
        state = self.state
        if (state.was_emptied or state.current) and self.has_work_left():
            return
        if problems := self._refused() + [problem_of(self.ledger, b) for b in self._blocked()]:
            raise FilesKeptOut.of(problems)
        if not state.was_emptied:
            raise FilesKeptOut.of(state.kept_out) if state.kept_out else TaxiError(otherwise)

    def _in(self, *states: BatchState) -> list[Batch]:
        return self.ledger.in_state(*states, fleet=self.contract.fleet, source_month=self.month)

    def _refused(self, *, only_files: bool = False) -> list[Problem]:
        """One for each file. With `only_files`, not for one that the TLC did not give."""
        problems: dict[int | None, Problem] = {}
        batches = self.ledger.of_run(self.run_id, BatchState.REFUSED)
        for batch in sorted(batches, key=lambda one: one.source_month != self.month):
            if not (only_files and self.ledger.import_of(batch).cause in NO_FILE_GIVEN):
                problems.setdefault(batch.import_file_id, problem_of(self.ledger, batch))
        return list(problems.values())

    def _blocked(self) -> list[Batch]:
        """Those that the gate blocked in this run, and earlier ones that the month needs.

        That is all of them if it has no other batch, and else the rebuilds of its batches in core.
        """
        if not (blocked := self._in(BatchState.BLOCKED)):
            return []
        still_open = [problem.batch for problem in self.state.problems]
        others = {batch.arrival_id for batch in self._in(BatchState.CURRENT, *WAITING)}
        its_own = self.ledger.of_run(self.run_id, BatchState.BLOCKED)
        return [
            batch
            for batch in blocked
            if batch in its_own
            or (batch in still_open and (not others or batch.arrival_id in others))
        ]


def _supersedes(later: Batch, earlier: Batch) -> bool:
    """Whether it is a rebuild of the other, the month's next official file, or names it."""
    if later.batch_id <= earlier.batch_id or later.is_partial > earlier.is_partial:
        return False
    are_official = later.is_official and earlier.is_official and not later.options.get("add")
    is_named = later.options.get("replace") == earlier.batch_id
    return later.file_hash == earlier.file_hash or are_official or is_named
