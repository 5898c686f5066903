"""Bringing Dagster's picture of each month up to date when something changes outside its runs.

Another job can quarantine a file, a contract can be edited, and the TLC's monthly report can arrive
after the month. The job here then gives the month's checks new results. Dagster cannot forget a
materialization, so a month that was unloaded, or has only a trial, also gets a run that fails on
purpose. Nothing else stops it from showing as done.
"""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import dagster as dg

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.contracts.model import Contract
from taxi_assets.defs import checks, names
from taxi_assets.defs.job_names import STATES_JOB, mark_job_name
from taxi_assets.defs.resources import TaxiWarehouse
from taxi_assets.defs.runs import months_under_way, unfinished_runs
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import Month, read_account
from taxi_assets.ledger.states import BatchState
from taxi_assets.settings import Settings
from taxi_assets.stages.fleet_months import REPORT_TOLERANCE, gap_from_report
from taxi_assets.warehouse.connect import open_ledger
from taxi_assets.warehouse.reading import read_rows
from taxi_assets.warehouse.small_tables import FLEET_MONTHS

_PAGE = 1000
_REPORTED = "reported"
_TLC_TRIPS = f"SELECT fleet, source_month, tlc_reported_trips FROM {FLEET_MONTHS.name}"


class Differences:
    """Where Dagster disagrees with the ledger. Months that a run is working on are left out."""

    def __init__(self, instance: dg.DagsterInstance, settings: Settings) -> None:
        self.contracts = load_contracts(settings.contracts_dir)
        self.with_old_checks: list[Month] = []
        self.wrongly_shown_as_done: list[Month] = []
        self._runs = unfinished_runs(instance)
        self._tlc_trips: dict[tuple[str, str], int] = {}
        try:
            with closing(open_ledger(settings)) as ledger:
                account = read_account(ledger, self.contracts)
            if any(batch.is_whole_month for one in account.months for batch in one.current):
                rows = read_rows(settings, _TLC_TRIPS)
                self._tlc_trips = {(fleet, month): trips for fleet, month, trips in rows}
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
            self.wrongly_shown_as_done += _wrongly_shown_as_done(instance, contract, idle)

    def digest(self, month: Month) -> str:
        """Text that changes when the month's checks should. It is empty if all was always well."""
        tlc_trips = self._tlc_trips.get((month.fleet, month.month))
        is_far = abs(gap_from_report(month.current, tlc_trips) or 0) > REPORT_TOLERANCE
        return _state_digest(month) + f"; the TLC reports {tlc_trips} trips" * is_far

    def check_results(self, month: Month) -> dict[str, dg.AssetCheckResult]:
        """The results that can change between the month's runs, by the layer of their asset."""
        results = {"raw": checks.files_accepted(month.kept_out), "core": checks.month_state(month)}
        if month.current and self.contracts[month.fleet].reported_as:
            tlc_trips = self._tlc_trips.get((month.fleet, month.month))
            results["months"] = checks.near_report(month.current, tlc_trips)
        return results

    @property
    def runs_needed(self) -> list[tuple[str, str | None, str | None]]:
        """The runs that would remove the differences, each as a job, a fleet and a month."""
        needed: list[tuple[str, str | None, str | None]] = [
            (mark_job_name(one.fleet), one.fleet, one.month) for one in self.wrongly_shown_as_done
        ]
        if self.with_old_checks and not any(run.job_name == STATES_JOB for run in self._runs):
            needed.insert(0, (STATES_JOB, None, None))
        return needed


@dg.op(out={})
def report_month_states(
    context: dg.OpExecutionContext, taxi_warehouse: TaxiWarehouse
) -> Iterator[dg.AssetCheckEvaluation | dg.AssetObservation]:
    """This needs a run: from outside any, Dagster stores only one check result for each month."""
    found = Differences(context.instance, taxi_warehouse.settings())
    for month in found.with_old_checks:
        contract = found.contracts[month.fleet]
        for layer, result in found.check_results(month).items():
            yield dg.AssetCheckEvaluation(
                asset_key=(key := names.asset_key(contract, layer)),
                target_materialization_data=_target(context.instance, key, month.month),
                check_name=str(result.check_name),
                passed=result.passed,
                metadata=result.metadata,
                severity=result.severity,
                description=result.description,
                partition=month.month,
            )
        metadata: dict[str, Any] = {"state": str(month.state), _REPORTED: found.digest(month)}
        landing, said = names.asset_key(contract, "raw"), f"The month is {month.state}."
        yield dg.AssetObservation(landing, said, metadata, month.month)


@dg.job(
    name=STATES_JOB,
    description="Brings the checks of each month's state up to date. It is launched for you.",
    **names.OUR_JOB,
)
def states_job() -> None:
    report_month_states()


def _target(instance: dg.DagsterInstance, key: dg.AssetKey, month: str) -> Any:
    """The UI shows a result as missing unless it points at the month's latest materialization."""
    for latest in instance.fetch_materializations(dg.AssetRecordsFilter(key, [month]), 1).records:
        kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION
        for entry in instance.all_logs(latest.run_id, of_type=kind):
            evaluation = entry.get_dagster_event().asset_check_evaluation_data
            if pointer := evaluation.target_materialization_data:
                # Dagster does not export this class, so take it from an existing result.
                return type(pointer)(
                    storage_id=latest.storage_id, run_id=latest.run_id, timestamp=latest.timestamp
                )
    return None


def is_incomplete(month: Month) -> bool:
    return month.was_emptied or month.is_a_trial


def _state_digest(month: Month) -> str:
    turned_away = [
        batch.batch_id
        for batch in month.batches
        if batch.file_hash and batch.state in (BatchState.REFUSED, BatchState.BLOCKED)
    ]
    if not (turned_away or month.needs_attention or month.was_emptied):
        return ""
    still_open = [problem.batch.batch_id for problem in month.problems]
    concerns = "out of date; " * month.is_out_of_date + "trial; " * month.is_a_trial
    return f"{month.state}; {concerns}batches turned away: {turned_away}; open: {still_open}"


def _last_reported(instance: dg.DagsterInstance, contract: Contract) -> Iterator[tuple[str, str]]:
    """Months with their digests, oldest first, from the observations of the landing asset."""
    key, cursor, has_more = names.asset_key(contract, "raw"), None, True
    while has_more:
        records, cursor, has_more = instance.fetch_observations(key, _PAGE, cursor, ascending=True)
        for one in (record.asset_observation for record in records):
            if one and one.partition and _REPORTED in one.metadata:
                yield one.partition, str(one.metadata[_REPORTED].value or "")


def _wrongly_shown_as_done(
    instance: dg.DagsterInstance, contract: Contract, months: list[Month]
) -> list[Month]:
    if not (incomplete := {month.month: month for month in months if is_incomplete(month)}):
        return []
    core = names.asset_key(contract, "core")
    shown = instance.get_status_by_partition(core, [*incomplete], names.monthly(contract)) or {}
    done = dg.AssetPartitionStatus.MATERIALIZED
    return [month for key, month in incomplete.items() if shown.get(key) == done]
