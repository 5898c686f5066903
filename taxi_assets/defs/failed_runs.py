"""The failures that only Dagster knows of: a run died, or failed with no trace in the ledger."""

import re
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.dagster_internals import events_of
from taxi_assets.defs.job_names import INTAKE_JOB, load_job_name, step_name
from taxi_assets.defs.runs import (
    cause_of_failure,
    is_a_preview,
    is_wholly_ours,
    loads_a_month,
    months_under_way,
    unfinished_runs,
)
from taxi_assets.errors import Cause
from taxi_assets.ledger.states import BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.operations.alerts import Alert
from taxi_assets.operations.ledger_alerts import WINDOW, key_of_file

_Status = dg.DagsterRunStatus
_SUCCESSES_READ = 200


class Work(NamedTuple):
    """What a run was for: a fleet's month, or else a job."""

    fleet: str = ""
    month: str = ""
    job: str = ""
    files: str = ""  # taking in other files mends nothing


def failed_runs(
    instance: dg.DagsterInstance, ledger: Ledger, contracts: dict[str, Contract], now: datetime
) -> Iterator[tuple[Work, Alert]]:
    """Only a work's last run counts. Failures of one cause share a key until it has succeeded."""
    recent = dg.RunsFilter(
        statuses=[_Status.FAILURE], updated_after=(now - WINDOW).replace(tzinfo=UTC)
    )
    latest = {
        work: record
        for record in instance.get_run_records(recent, ascending=True)
        if (work := _work_of(instance, record.dagster_run, contracts.values()))
    }
    under_way = unfinished_runs(instance) if latest else []
    for work, record in latest.items():
        run = record.dagster_run
        if run.tags.get("dagster/will_retry") == "true" or (
            work.month and work.month in months_under_way(under_way, contracts[work.fleet])
        ):
            continue
        success = _last_success(instance, run, work)
        is_mended = success and success.storage_id > record.storage_id
        if is_mended or _is_in_the_ledger(instance, ledger, run, work):
            continue
        title, again = f"{work.job} failed", "Re-executing it"
        if work.month:
            title = f"{work.fleet} {work.month}: the run failed"
            again = f"Re-executing it, or `taxi load {work.month} --fleet {work.fleet}`,"
        cause = cause_of_failure(instance, run.run_id)
        # Numbers, such as a process's, differ from one try to the next.
        key = f"{title} {re.sub('[0-9a-f-]*[0-9][0-9a-f-]*', '', cause)}"
        # The next step to run will find that these were abandoned.
        left = ledger.in_state(BatchState.RECEIVED, dagster_run_id=run.run_id)
        alert = Alert(
            f"{key} after {success and success.dagster_run.run_id}",
            title,
            f"{cause}\n{again} tries again; run {run.run_id} has the log.",
            covers=tuple(key_of_file(ledger, batch, Cause.INTERRUPTED) for batch in left),
        )
        yield work, alert


def _work_of(
    instance: dg.DagsterInstance, run: dg.DagsterRun, contracts: Collection[Contract]
) -> Work | None:
    """None for a preview, and for a run that failed in a team's own step."""
    if is_a_preview(run):
        return None
    is_ours = is_wholly_ours(run, contracts)
    for one in contracts:
        if loads_a_month(run, one) if is_ours else _failed_in_our_step(instance, run, one):
            return Work(one.fleet, run.tags[names.MONTH_TAG])
    return _job_of(run) if is_ours else None


def _job_of(run: dg.DagsterRun) -> Work:
    files = str(run.run_config.get("ops")) if run.job_name == INTAKE_JOB else ""
    return Work(job=run.job_name, files=files)


def _last_success(
    instance: dg.DagsterInstance, run: dg.DagsterRun, work: Work
) -> dg.RunRecord | None:
    month = {names.MONTH_TAG: run.tags[names.MONTH_TAG]} if names.MONTH_TAG in run.tags else None
    alike = dg.RunsFilter(job_name=work.job or None, statuses=[_Status.SUCCESS], tags=month)
    for record in instance.get_run_records(alike, limit=_SUCCESSES_READ):
        other = record.dagster_run
        # A run of fewer assets may have left out the step that fails.
        covers_it = other.job_name == load_job_name(work.fleet) and not other.asset_selection
        is_the_same = (
            _job_of(other) == _job_of(run) and other.asset_selection == run.asset_selection
        )
        if (covers_it or is_the_same) and not is_a_preview(other):
            return record
    return None


def _is_in_the_ledger(
    instance: dg.DagsterInstance, ledger: Ledger, run: dg.DagsterRun, work: Work
) -> bool:
    """Whether it failed for a file that it refused, or left its error on a batch."""
    for event in events_of(instance, run.run_id, dg.DagsterEventType.STEP_FAILURE):
        given = event.step_failure_data.user_failure_data
        if given and names.IN_THE_LEDGER in given.metadata:
            return True
    waiting = ledger.waiting(fleet=work.fleet, source_month=work.month) if work.month else []
    abandoned = ledger.in_state(BatchState.ABANDONED, dagster_run_id=run.run_id)
    return any(batch.error_message for batch in (*waiting, *abandoned))


def _failed_in_our_step(
    instance: dg.DagsterInstance, run: dg.DagsterRun, contract: Contract
) -> bool:
    """Whether a run that also has a team's own assets failed in one of our steps."""
    steps = {step_name(contract.fleet, stage) for stage in ("landing", "staging", "core", "marts")}
    return names.MONTH_TAG in run.tags and any(
        event.step_key in steps
        for event in events_of(instance, run.run_id, dg.DagsterEventType.STEP_FAILURE)
    )
