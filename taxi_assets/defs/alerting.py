"""Gathering the alerts for what is wrong now, and sending the new ones."""

from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime, timedelta

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.choice import placed_contracts
from taxi_assets.defs.failed_runs import failed_runs
from taxi_assets.defs.runs import UNFINISHED, months_under_way
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import read_account
from taxi_assets.months import utc_now
from taxi_assets.operations.alerts import Alert, send
from taxi_assets.operations.ledger_alerts import (
    incomplete_alerts,
    out_of_date_alerts,
    overdue_alerts,
    problem_alerts,
    restatement_alerts,
    rule_alerts,
)
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.warehouse.connect import open_ledger

_LONGEST_BACKFILL = timedelta(days=1)  # a run that is stuck must not hold a digest back for ever


def send_alerts(
    instance: dg.DagsterInstance,
    settings: Settings,
    reporter: Reporter,
    followed: Mapping[str, str] | None = None,
) -> int:
    """Never raises, so never fails a load. `followed` maps fleets to their first months."""
    if not settings.alert_urls:
        return 0
    try:
        return send(settings, _alerts(instance, settings, followed or {}), reporter)
    except Exception as error:
        reporter.warn(f"Alerts could not be sent: {type(error).__name__}.")
        return 0


def _alerts(
    instance: dg.DagsterInstance, settings: Settings, followed: Mapping[str, str]
) -> list[Alert]:
    """Nothing can be judged without the contracts and the ledger, so the rest waits for them."""
    try:
        contracts = placed_contracts(settings)
    except TaxiError as error:
        return [_standstill(instance, "A contract cannot be used", error)]
    try:
        return _for_what_is_wrong(instance, settings, contracts, followed, utc_now())
    except TaxiError as error:
        return [_standstill(instance, "The warehouse cannot be used", error)]


def _standstill(instance: dg.DagsterInstance, title: str, error: TaxiError) -> Alert:
    """It is the same one until a run has succeeded."""
    ours = dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS], tags=names.OUR_JOB["tags"])
    last = [record.dagster_run.run_id for record in instance.get_run_records(ours, limit=1)]
    return Alert(f"{title} after {last}", title, f"{error} Nothing is loaded until it is mended.")


def _for_what_is_wrong(
    instance: dg.DagsterInstance,
    settings: Settings,
    contracts: dict[str, Contract],
    followed: Mapping[str, str],
    now: datetime,
) -> list[Alert]:
    is_loading = _is_loading(instance, contracts, now)
    with closing(open_ledger(settings)) as ledger:
        account = read_account(ledger, contracts)
        failed = dict(failed_runs(instance, ledger, contracts, now))
        alerts = [
            *failed.values(),
            *problem_alerts(ledger, account),
            *out_of_date_alerts(account, contracts),
            *rule_alerts(ledger, contracts, now),
            *restatement_alerts(ledger, now),
        ]
        for fleet, since in followed.items():
            months = [work.month for work in failed if work.fleet == fleet]
            alerts += overdue_alerts(ledger, account, settings, fleet, since, months, now)
    return alerts if is_loading else [*alerts, *incomplete_alerts(account)]


def _is_loading(
    instance: dg.DagsterInstance, contracts: dict[str, Contract], now: datetime
) -> bool:
    """A backfill's incomplete months wait for its end, and then make one message."""
    since = (now - _LONGEST_BACKFILL).replace(tzinfo=UTC)
    records = instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED, created_after=since))
    runs = [record.dagster_run for record in records]
    return any(months_under_way(runs, contract) for contract in contracts.values())
