"""Reading Dagster's runs: which are under way, which are ours, and why one failed."""

from collections.abc import Iterable

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.dagster_internals import events_of
from taxi_assets.defs.job_names import load_job_name
from taxi_assets.errors import first_line
from taxi_assets.warehouse.small_tables import ZONES

_Status = dg.DagsterRunStatus
IN_A_PROCESS = [_Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]


def unfinished_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return runs_in(instance, [_Status.QUEUED, *IN_A_PROCESS])


def runs_in(instance: dg.DagsterInstance, statuses: list[_Status]) -> list[dg.DagsterRun]:
    return [one.dagster_run for one in instance.get_run_records(dg.RunsFilter(statuses=statuses))]


def months_under_way(runs: Iterable[dg.DagsterRun], contract: Contract) -> set[str]:
    return {run.tags[names.MONTH_TAG] for run in runs if loads_a_month(run, contract)}


def loads_a_month(run: dg.DagsterRun, contract: Contract) -> bool:
    """Runs from an asset's page, and their backfills, belong to no job of ours."""
    return names.MONTH_TAG in run.tags and (
        run.job_name == load_job_name(contract.fleet)
        or not (run.asset_selection or frozenset()).isdisjoint(names.asset_keys(contract))
    )


def is_wholly_ours(run: dg.DagsterRun, contracts: Iterable[Contract]) -> bool:
    """A run of one of our jobs, or of our assets and no others."""
    if names.PROJECT_TAG in run.tags:
        return True
    ours = {key for contract in contracts for key in names.asset_keys(contract)}
    ours.add(names.table_key(ZONES.name))
    return bool(run.asset_selection and run.asset_selection <= ours)


def cause_of_failure(instance: dg.DagsterInstance, run_id: str) -> str:
    kinds = {
        dg.DagsterEventType.RESOURCE_INIT_FAILURE,
        dg.DagsterEventType.STEP_FAILURE,
        dg.DagsterEventType.RUN_FAILURE,
    }
    events = events_of(instance, run_id, *kinds)
    for event in events:
        error = getattr(event.event_specific_data, "error", None)
        while error and error.cause and error.cls_name != "Failure":
            error = error.cause
        if error:
            return str(error.message.partition(": ")[2].strip() or first_line(error.message))
    return str(events[-1].message) if events else "The UI has its log."
