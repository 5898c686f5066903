"""Gathering alerts from Dagster's history and the ledger, and sending the new ones."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime

import dagster as dg

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.dagster_internals import events_of
from taxi_assets.defs.job_names import load_job_name, step_name
from taxi_assets.defs.runs import cause_of_failure, is_wholly_ours, loads_a_month
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import read_account
from taxi_assets.months import utc_now
from taxi_assets.operations.alerts import (
    WINDOW,
    Alert,
    overdue_alerts,
    restatement_alerts,
    rule_alerts,
    send,
    state_alerts,
)
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.warehouse.connect import open_ledger

_Status = dg.DagsterRunStatus


def send_alerts(
    instance: dg.DagsterInstance,
    settings: Settings,
    reporter: Reporter,
    followed: Mapping[str, str] | None = None,
) -> int:
    """Never raises, so never fails a load. `followed` maps fleets to their first months."""
    if not settings.alert_urls:
        return 0
    now = utc_now()
    contracts: dict[str, Contract] = {}
    try:
        try:
            contracts = load_contracts(settings.contracts_dir)
            alerts = _from_the_ledger(settings, contracts, followed or {}, now)
        except TaxiError as error:
            alerts = [Alert(f"ledger {now:%Y-%m-%d}", "The warehouse cannot be used", str(error))]
        failed_runs = _from_failed_runs(instance, contracts.values(), now)
        return send(settings, [*failed_runs, *alerts], reporter)
    except Exception as error:
        reporter.warn(f"Alerts could not be sent: {type(error).__name__}.")
        return 0


def _from_the_ledger(
    settings: Settings, contracts: dict[str, Contract], followed: Mapping[str, str], now: datetime
) -> list[Alert]:
    with closing(open_ledger(settings)) as ledger:
        alerts = [
            *state_alerts(read_account(ledger, contracts), contracts, now),
            *rule_alerts(ledger, contracts, now),
            *restatement_alerts(ledger, now),
        ]
        for fleet, since in followed.items():
            alerts += overdue_alerts(ledger, settings, fleet, since, now)
        return alerts


def _from_failed_runs(
    instance: dg.DagsterInstance, contracts: Collection[Contract], now: datetime
) -> Iterator[Alert]:
    """Runs that fail in the same way share one alert, until the same work has succeeded."""
    recent = dg.RunsFilter(
        statuses=[_Status.FAILURE], updated_after=(now - WINDOW).replace(tzinfo=UTC)
    )
    for record in instance.get_run_records(recent, ascending=True):
        run = record.dagster_run
        if run.tags.get("dagster/will_retry") == "true":
            continue
        is_ours = is_wholly_ours(run, contracts)
        fleets = [
            c
            for c in contracts
            if (loads_a_month(run, c) if is_ours else _failed_in_our_step(instance, run, c))
        ]
        if fleets:
            fleet, month = fleets[0].fleet, run.tags[names.MONTH_TAG]
            title = f"{fleet} {month}: the run failed"
            again = f"Re-executing it, or `taxi load {month} --fleet {fleet}`,"
        elif is_ours:
            title, again = f"{run.job_name} failed", "Re-executing it"
        else:
            continue
        success = _last_success(instance, run, fleets[0] if fleets else None)
        is_mended = success and success.storage_id > record.storage_id
        if is_mended or not (cause := _cause_to_alert(instance, run)):
            continue
        # Numbers, such as a batch's, differ from one try to the next.
        key = f"{title} {re.sub('[0-9a-f-]*[0-9][0-9a-f-]*', '', cause)}"
        yield Alert(
            f"{key} after {success and success.dagster_run.run_id}",
            title,
            f"{cause}\n{again} tries again; run {run.run_id} has the log.",
        )


def _last_success(
    instance: dg.DagsterInstance, run: dg.DagsterRun, contract: Contract | None
) -> dg.RunRecord | None:
    """The month's last successful run or, for a job with no month, the last one before `run`."""
    if not contract:
        same_job = dg.RunsFilter(job_name=run.job_name, statuses=[_Status.SUCCESS])
        return next(iter(instance.get_run_records(same_job, limit=1, cursor=run.run_id)), None)
    month = {names.MONTH_TAG: run.tags[names.MONTH_TAG]}
    for record in instance.get_run_records(dg.RunsFilter(statuses=[_Status.SUCCESS], tags=month)):
        other = record.dagster_run
        # A run of fewer assets may have left out the step that fails.
        covers_it = other.job_name == load_job_name(contract.fleet) and not other.asset_selection
        is_alike = other.job_name == run.job_name and other.asset_selection == run.asset_selection
        if covers_it or is_alike:
            return record
    return None


def _cause_to_alert(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str | None:
    for event in events_of(instance, run.run_id, dg.DagsterEventType.STEP_FAILURE):
        given = event.step_failure_data.user_failure_data
        if given and names.OTHER_CAUSES in given.metadata:
            return str(given.metadata[names.OTHER_CAUSES].value or "") or None
    return cause_of_failure(instance, run.run_id)


def _failed_in_our_step(
    instance: dg.DagsterInstance, run: dg.DagsterRun, contract: Contract
) -> bool:
    """Whether a run that also has a team's own assets failed in one of our steps."""
    steps = {step_name(contract.fleet, stage) for stage in ("landing", "staging", "core", "marts")}
    return names.MONTH_TAG in run.tags and any(
        event.step_key in steps
        for event in events_of(instance, run.run_id, dg.DagsterEventType.STEP_FAILURE)
    )
