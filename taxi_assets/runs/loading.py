"""Launching some runs, and then a run for each month that they have left waiting."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

from taxi_assets.defs.job_names import ZONES_JOB
from taxi_assets.errors import Cause, TaxiError
from taxi_assets.ledger.month_state import awaiting_zones
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import WAITING, BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.runs.requests import Outcome, Run, month_run
from taxi_assets.runs.results import LoadResult, own_batches, summarize
from taxi_assets.runs.runner import Runner
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.warehouse.connect import open_ledger


class Loading:
    """After Ctrl-C, `result` has what was done until then."""

    def __init__(self, settings: Settings, reporter: Reporter, workers: int) -> None:
        self._settings = settings
        self._reporter = reporter
        self._workers = workers
        self._outcomes: list[Outcome] = []
        self._tlc_is_blocking: str | None = None

    def launch(self, runs: Sequence[Run]) -> None:
        """Runs that only take files in go first, so that each month needs one run."""
        with closing(Runner(self._settings, self._reporter, self._workers)) as runner:
            self._execute(runner, [run for run in runs if not run.month])
            asked = [run for run in runs if run.month]
            self._execute(
                runner, asked + self._left_waiting(0, {(r.fleet, r.month) for r in asked})
            )
            # A month's run can take in a file of the inbox that turns out to be for other months.
            self._execute(runner, self._left_waiting(len(runs) - len(asked), set()))
            if any(run.job == ZONES_JOB or run.asks_the_tlc for run in runs):
                with self._ledger() as ledger:
                    months = {(b.fleet, b.month) for b in awaiting_zones(ledger, self._settings)}
                self._execute(runner, [month_run(*place) for place in sorted(months)])

    def result(self) -> LoadResult:
        if not self._outcomes:
            return LoadResult()
        with self._ledger() as ledger:
            return summarize(ledger, self._outcomes)

    def _ledger(self) -> closing[Ledger]:
        """If the server has gone down, the runs that it failed say more than its silence does."""
        try:
            return closing(open_ledger(self._settings))
        except TaxiError as error:
            said = [*(outcome.error for outcome in self._outcomes if outcome.error), str(error)]
            raise TaxiError(" ".join(dict.fromkeys(said))) from None

    def _execute(self, runner: Runner, runs: Sequence[Run]) -> None:
        started = time.monotonic()
        for done, outcome in enumerate(runner.execute(runs, self._why_not), 1):
            self._outcomes.append(outcome)
            if outcome.error and outcome.run.asks_the_tlc and outcome.run_id:
                with self._ledger() as ledger:
                    for file in ledger.imports(
                        execution_id=outcome.run_id, cause=Cause.TLC_IS_BLOCKING
                    ):
                        self._tlc_is_blocking = file.message
            if len(runs) > 1:
                left = (time.monotonic() - started) / done * (len(runs) - done)
                estimate = f", about {timedelta(seconds=round(left))} left" if left else ""
                self._reporter.info(f"[{done}/{len(runs)}] {outcome.run.place}{estimate}")

    def _why_not(self, run: Run) -> str | None:
        return self._tlc_is_blocking if run.asks_the_tlc else None

    def _left_waiting(self, since: int, planned: set[tuple[str | None, str | None]]) -> list[Run]:
        """Runs for the other months whose files the finished runs took in, or were given again.

        A batch that another command has taken to core gets one too, since that one may have died.
        """
        months = set()
        if outcomes := self._outcomes[since:]:
            with self._ledger() as ledger:
                for outcome in outcomes:
                    batches, skipped = own_batches(ledger, outcome)
                    found = [b for b in batches if b.is_waiting or b.is_current]
                    found += [batch for _, batch in skipped if batch.source_month]
                    its_own = (outcome.run.fleet, outcome.run.month)
                    months |= {(b.fleet, b.month) for b in found if (b.fleet, b.month) != its_own}
        return [month_run(fleet, month) for fleet, month in sorted(months - planned)]


def finishing_runs(ledger: Ledger, is_own: Callable[[Batch], bool]) -> list[Run]:
    """A run for each month that has one of the command's batches, and whose last run broke off."""
    behind = {(one.fleet, one.source_month) for one in ledger.core_months() if one.is_behind}
    months: dict[tuple[str, str], list[int]] = {}
    for batch in filter(is_own, ledger.batches()):
        is_under_way = batch.state in (*WAITING, BatchState.UNLOADING)
        if is_under_way or (batch.fleet, batch.source_month) in behind:
            waiting = months.setdefault((batch.fleet, batch.month), [])
            if batch.is_waiting:
                waiting.append(batch.batch_id)
    return [replace(month_run(*place), resumes=tuple(ids)) for place, ids in sorted(months.items())]
