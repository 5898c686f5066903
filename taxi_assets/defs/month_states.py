"""Bringing Dagster's picture of each month up to date when something changes outside its runs.

Another job can quarantine a file, a contract or a tolerance can be edited, and the TLC's monthly
report can arrive after the month. The job here then gives the month's checks new results, and
brings its row of mart.FleetMonth up to date.
"""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import checks, names
from taxi_assets.defs.choice import chosen_contracts
from taxi_assets.defs.data_folder import require_own_folder
from taxi_assets.defs.job_names import STATES_JOB, check_job_name
from taxi_assets.defs.month_step import evaluations
from taxi_assets.defs.resources import TaxiWarehouse
from taxi_assets.defs.runs import loads_a_month, months_under_way, unfinished_runs
from taxi_assets.defs.staging import TOLERANCES
from taxi_assets.defs.step import open_step
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import Month, read_account
from taxi_assets.ledger.quality import Quality
from taxi_assets.ledger.states import BatchState
from taxi_assets.ledger.verdict import TRIPS_TOLERANCE
from taxi_assets.settings import Settings
from taxi_assets.stages.fleet_months import refresh_fleet_months
from taxi_assets.warehouse.connect import open_ledger

_PAGE = 1000
_LAST_RUNS = 20
_REPORTED = "reported"


class Differences:
    """Where Dagster disagrees with the ledger. Months that a run is working on are left out."""

    def __init__(self, instance: dg.DagsterInstance, settings: Settings) -> None:
        self.contracts = chosen_contracts(settings)
        self.with_old_checks: list[Month] = []
        self.with_old_tolerances: dict[str, list[Month]] = {}  # by fleet
        self._shown_as_failed: list[Month] = []
        self._runs = unfinished_runs(instance)
        try:
            with closing(open_ledger(settings)) as ledger:
                require_own_folder(instance, settings, ledger, None, claim=False)
                account = read_account(ledger, self.contracts)
        except TaxiError:
            return  # the runs and the alerts say why
        for fleet, contract in self.contracts.items():
            months = {one.month: one for one in account.months if one.fleet == fleet}
            reported = dict(_last_reported(instance, contract))
            # A month leaves the account when its only file is given up.
            months |= {month: Month(fleet, month) for month in reported.keys() - months.keys()}
            busy = months_under_way(self._runs, contract)
            idle = [one for one in months.values() if one.month not in busy]
            self.with_old_checks += [m for m in idle if self.digest(m) != reported.get(m.month, "")]
            self._shown_as_failed += [m for m in idle if _only_failed(instance, contract, m)]
            if months and not busy and _has_new_tolerances(instance, contract):
                self.with_old_tolerances[fleet] = [one for one in idle if one.current]

    def digest(self, month: Month) -> str:
        """Text that changes when the month's checks should. It is empty if all was always well."""
        found = month.judgement
        is_far = found.faults or (found.trips_gap or 0) > TRIPS_TOLERANCE
        return _state_digest(month) + (f"; {found.reason}" if is_far else "")

    def check_results(self, month: Month) -> dict[str, dg.AssetCheckResult]:
        """The results that can change between the month's runs, by the layer of their asset."""
        results = {"raw": checks.files_accepted(month.kept_out), "core": checks.month_state(month)}
        if month.current and self.contracts[month.fleet].reported_as:
            results["months"] = checks.near_report(month.judgement)
        return results

    @property
    def runs_needed(self) -> list[tuple[str, str | None, str | None]]:
        """The runs that would remove the differences, each as a job, a fleet and a month."""
        under_way = {(run.job_name, run.tags.get(names.MONTH_TAG)) for run in self._runs}
        needed: list[tuple[str, str | None, str | None]] = [
            (check_job_name(one.fleet), one.fleet, one.month) for one in self._shown_as_failed
        ]
        if self.with_old_checks or self.with_old_tolerances:
            needed.insert(0, (STATES_JOB, None, None))
        return [run for run in needed if (run[0], run[2]) not in under_way]


@dg.op(out={})
def report_month_states(
    context: dg.OpExecutionContext, taxi_warehouse: TaxiWarehouse
) -> Iterator[dg.AssetCheckEvaluation | dg.AssetObservation]:
    """This needs a run: from outside any, Dagster stores only one check result for each month."""
    try:
        with open_step(context, taxi_warehouse) as step:
            refresh_fleet_months(step.worker.locks, step.warehouse)
    except dg.Failure as failure:  # as on a server that waits for `taxi db init`
        context.log.warning(f"mart.FleetMonth keeps its earlier states. {failure.description}")
    found = Differences(context.instance, settings := taxi_warehouse.settings())
    for month in found.with_old_checks:
        contract = found.contracts[month.fleet]
        for layer, result in found.check_results(month).items():
            key = names.asset_key(contract, layer)
            yield from evaluations(context.instance, key, month.month, [result])
        metadata: dict[str, Any] = {"state": str(month.state), _REPORTED: found.digest(month)}
        landing, said = names.asset_key(contract, "raw"), f"The month is {month.state}."
        yield dg.AssetObservation(landing, said, metadata, month.month)
    for fleet, months in found.with_old_tolerances.items():
        contract = found.contracts[fleet]
        key = names.asset_key(contract, "clean")
        with closing(open_ledger(settings)) as ledger:
            for month in months:
                results = checks.rule_results(contract, Quality(ledger, month.current))
                yield from evaluations(context.instance, key, month.month, results)
        version = {TOLERANCES: checks.tolerances_version(contract)}
        yield dg.AssetObservation(key, "Every month is judged by today's tolerances.", version)


@dg.job(
    name=STATES_JOB,
    description="Brings the checks of each month's state up to date. It is launched for you.",
    **names.OUR_JOB,
)
def states_job() -> None:
    report_month_states()


def _state_digest(month: Month) -> str:
    turned_away = [
        batch.batch_id
        for batch in month.batches
        if batch.file_hash and batch.state in (BatchState.REFUSED, BatchState.BLOCKED)
    ]
    if not (turned_away or month.needs_attention or month.was_emptied):
        return ""
    still_open = [problem.batch.batch_id for problem in month.problems]
    concerns = "out of date; " if month.is_out_of_date else ""
    concerns += "trial; " if month.is_a_trial else ""
    return f"{month.state}; {concerns}batches turned away: {turned_away}; open: {still_open}"


def _last_reported(instance: dg.DagsterInstance, contract: Contract) -> Iterator[tuple[str, str]]:
    """Months with their digests, oldest first, from the observations of the landing asset."""
    key, cursor, has_more = names.asset_key(contract, "raw"), None, True
    while has_more:
        records, cursor, has_more = instance.fetch_observations(key, _PAGE, cursor, ascending=True)
        for one in (record.asset_observation for record in records):
            if one and one.partition and _REPORTED in one.metadata:
                yield one.partition, str(one.metadata[_REPORTED].value or "")


def _has_new_tolerances(instance: dg.DagsterInstance, contract: Contract) -> bool:
    """Against those by which all months were last judged, or else those of the first load."""
    key = names.asset_key(contract, "clean")
    events: list[Any] = [
        one.asset_observation for one in instance.fetch_observations(key, 1).records
    ]
    if not events:
        first = instance.fetch_materializations(key, 1, ascending=True).records
        events = [one.asset_materialization for one in first]
    versions = [getattr(event.metadata.get(TOLERANCES), "value", None) for event in events]
    return versions not in ([], [checks.tolerances_version(contract)])


def _only_failed(instance: dg.DagsterInstance, contract: Contract, month: Month) -> bool:
    """Whether it has no trips and its last run failed, so that all its checks show as failed."""
    if month.current or not month.problems:
        return False
    of_month = dg.RunsFilter(tags={names.MONTH_TAG: month.month})
    for record in instance.get_run_records(of_month, limit=_LAST_RUNS):
        run = record.dagster_run
        if run.job_name == check_job_name(contract.fleet):
            return False
        if loads_a_month(run, contract):
            return run.status == dg.DagsterRunStatus.FAILURE
    return False
