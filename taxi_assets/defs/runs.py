"""Reading Dagster's runs: which are under way, which are ours, and why one failed."""

from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.errors import first_line
from taxi_assets.job_names import load_job_name, step_name
from taxi_assets.operations.alerts import WINDOW, Alert
from taxi_assets.warehouse.columns import ZONES_TABLE

_Status = dg.DagsterRunStatus
IN_A_PROCESS = [_Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]


def unfinished_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return list(instance.get_runs(dg.RunsFilter(statuses=[_Status.QUEUED, *IN_A_PROCESS])))


def months_under_way(runs: Iterable[dg.DagsterRun], contract: Contract) -> set[str]:
    return {run.tags[names.MONTH_TAG] for run in runs if _loads_a_month(run, contract)}


def _loads_a_month(run: dg.DagsterRun, contract: Contract) -> bool:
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
    return bool(run.asset_selection) and {*ours, names.table_key(ZONES_TABLE)} >= {
        *(run.asset_selection or ())
    }


def _failed_in_our_step(
    instance: dg.DagsterInstance, run: dg.DagsterRun, contract: Contract
) -> bool:
    """For a run of a team's job, or of their assets beside ours."""
    steps = {step_name(contract.fleet, stage) for stage in ("landing", "staging", "core", "marts")}
    return names.MONTH_TAG in run.tags and any(
        entry.step_key in steps
        for entry in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE)
    )


def cause_of_failure(instance: dg.DagsterInstance, run_id: str) -> str:
    kinds = {
        dg.DagsterEventType.RESOURCE_INIT_FAILURE,
        dg.DagsterEventType.STEP_FAILURE,
        dg.DagsterEventType.RUN_FAILURE,
    }
    events = [entry.get_dagster_event() for entry in instance.all_logs(run_id, of_type=kinds)]
    for event in events:
        error = getattr(event.event_specific_data, "error", None)
        while error and error.cause and error.cls_name != "Failure":
            error = error.cause
        if error:
            return str(error.message.partition(": ")[2].strip() or first_line(error.message))
    return str(events[-1].message) if events else "The UI has its log."


def run_alerts(
    instance: dg.DagsterInstance,
    contracts: Collection[Contract],
    now: datetime,
    told_already: set[str],
) -> Iterator[Alert]:
    """`told_already` has the runs whose quarantined file gets an alert of its own."""
    recent = dg.RunsFilter(
        statuses=[_Status.FAILURE], updated_after=(now - WINDOW).replace(tzinfo=UTC)
    )
    for run in instance.get_runs(recent, ascending=True):
        if run.run_id in told_already or run.tags.get("dagster/will_retry") == "true":
            continue
        is_ours = is_wholly_ours(run, contracts)
        fleets = [
            c.fleet
            for c in contracts
            if (_loads_a_month(run, c) if is_ours else _failed_in_our_step(instance, run, c))
        ]
        if fleets:
            fleet, month = fleets[0], run.tags[names.MONTH_TAG]
            title = f"{fleet} {month}: the run failed"
            again = f"`taxi load {month} --fleet {fleet}`"
        elif is_ours:
            title, again = f"{run.job_name} failed", "Re-executing it"
        else:
            continue
        cause = cause_of_failure(instance, run.run_id)
        yield Alert(
            f"run {run.run_id}",
            title,
            f"{cause}\n{again} tries again; run {run.run_id} has the log.",
        )
