"""Gathering alerts from Dagster's history and the ledger, and sending the new ones."""

from collections.abc import Mapping
from contextlib import closing
from datetime import datetime

import dagster as dg

from taxi_assets.contract_files import load_contracts
from taxi_assets.defs.runs import run_alerts
from taxi_assets.errors import TaxiError
from taxi_assets.loading.alerts import Alert, file_alerts, overdue_alerts, rule_alerts, send
from taxi_assets.months import utc_now
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.warehouse.connect import open_ledger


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
    try:
        try:
            alerts, told = _from_the_ledger(settings, followed or {}, now)
        except TaxiError as error:
            alerts, told = (
                [Alert(f"ledger {now:%Y-%m-%d}", "The warehouse cannot be used", str(error))],
                set(),
            )
        return send(settings, [*run_alerts(instance, now, told), *alerts], reporter)
    except Exception as error:
        reporter.warn(f"Alerts could not be sent: {type(error).__name__}.")
        return 0


def _from_the_ledger(
    settings: Settings, followed: Mapping[str, str], now: datetime
) -> tuple[list[Alert], set[str]]:
    with closing(open_ledger(settings)) as ledger:
        alerts = [
            *file_alerts(ledger, now),
            *rule_alerts(ledger, load_contracts(settings.contracts_dir), now),
        ]
        for fleet, since in followed.items():
            alerts += overdue_alerts(ledger, settings, fleet, since, now)
        return alerts, {file.execution_id for file in ledger.quarantined()}
