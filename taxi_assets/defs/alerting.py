"""Gathering alerts from Dagster's history and the ledger, and sending the new ones."""

from collections.abc import Mapping
from contextlib import closing
from datetime import datetime

import dagster as dg

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.contracts.model import Contract
from taxi_assets.defs.run_alerts import run_alerts
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import read_account
from taxi_assets.months import utc_now
from taxi_assets.operations.alerts import (
    Alert,
    overdue_alerts,
    rule_alerts,
    send,
    state_alerts,
)
from taxi_assets.runtime.reporter import Reporter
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
    contracts: dict[str, Contract] = {}
    try:
        try:
            contracts = load_contracts(settings.contracts_dir)
            alerts = _from_the_ledger(settings, contracts, followed or {}, now)
        except TaxiError as error:
            alerts = [Alert(f"ledger {now:%Y-%m-%d}", "The warehouse cannot be used", str(error))]
        failed_runs = run_alerts(instance, contracts.values(), now)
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
        ]
        for fleet, since in followed.items():
            alerts += overdue_alerts(ledger, settings, fleet, since, now)
        return alerts
