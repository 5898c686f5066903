"""Reading Dagster's runs: which are under way, which died, and why one failed."""

import time
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime

import dagster as dg
import psutil

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.errors import first_line
from taxi_assets.locks import living_workers
from taxi_assets.operations.alerts import WINDOW, Alert
from taxi_assets.settings import Settings

_Status = dg.DagsterRunStatus
_IN_A_PROCESS = [_Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]
# A worker ends a moment before its run does, and a run starts some time before its worker.
_SECONDS_TO_FINISH = 15
_SECONDS_TO_START = 300


def unfinished_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return list(instance.get_runs(dg.RunsFilter(statuses=[_Status.QUEUED, *_IN_A_PROCESS])))


def months_under_way(runs: Iterable[dg.DagsterRun], contract: Contract) -> set[str]:
    return {run.tags[names.MONTH_TAG] for run in runs if _loads_a_month(run, contract)}


def _loads_a_month(run: dg.DagsterRun, contract: Contract) -> bool:
    """Runs from an asset's page, and their backfills, belong to no job of ours."""
    return names.MONTH_TAG in run.tags and (
        run.job_name == names.job_name(contract)
        or not (run.asset_selection or frozenset()).isdisjoint(names.asset_keys(contract))
    )


def record_worker(instance: dg.DagsterInstance, run: dg.DagsterRun, worker_id: str) -> None:
    # With the run's id, since a retry inherits the tags of the run that died.
    instance.add_run_tags(run.run_id, {names.WORKER_TAG: f"{run.run_id} {worker_id}"})


def _worker_of(run: dg.DagsterRun) -> str | None:
    run_id, _, worker_id = run.tags.get(names.WORKER_TAG, "").partition(" ")
    return worker_id if run_id == run.run_id else None


def fail_dead_runs(instance: dg.DagsterInstance, settings: Settings) -> int:
    """Free the slots of runs whose process is gone, which Dagster would hold for ever."""
    runs = instance.get_runs(dg.RunsFilter(statuses=_IN_A_PROCESS))
    alive, dead = living_workers(settings.data_dir), 0
    for run in runs:
        worker = _worker_of(run)
        last = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
        if worker in alive or not last:
            continue
        patience = _SECONDS_TO_FINISH if worker else _SECONDS_TO_START
        if last[0].timestamp < max(psutil.boot_time(), time.time() - patience):
            dead += 1
            if run.status == _Status.CANCELING:
                instance.report_run_canceled(run)
            else:
                instance.report_run_failed(
                    run, "Its process stopped without a word, as after a kill or a reboot."
                )
    return dead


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
        title, again = f"{run.job_name} failed", "Re-executing it"
        for contract in contracts:
            if _loads_a_month(run, contract):
                fleet, month = contract.fleet, run.tags[names.MONTH_TAG]
                title = f"{fleet} {month}: the run failed"
                again = f"`taxi load {month} --fleet {fleet}`"
        cause = cause_of_failure(instance, run.run_id)
        yield Alert(
            f"run {run.run_id}",
            title,
            f"{cause}\n{again} tries again; run {run.run_id} has the log.",
        )
