"""The marts' step: it totals the month, and any other that core has changed."""

from dataclasses import replace
from decimal import Decimal

import dagster as dg

from taxi_assets.defs import checks, names
from taxi_assets.defs.chart import daily_chart
from taxi_assets.defs.month_step import ROWS, Events, MonthStep, Result, files_version
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.quality import Quality
from taxi_assets.stages.fleet_months import (
    accounted,
    reported_trips,
    totals_by_month,
    trips_per_day,
)
from taxi_assets.stages.marts import DailyVolume, refresh_marts
from taxi_assets.warehouse.small_tables import MONTHLY_REPORT

ASSETS = {
    "daily": "Trips, revenue, distance and tips by day and pickup zone, less reversed trips "
    "and what flags spoil.",
    "rules": "How many of each month's rows break each rule. It follows the ledger.",
    "months": "Every row of each month accounted for, beside the TLC's own count of its trips.",
}


def run(step: MonthStep) -> Events:
    step.problems.require_core()
    yield from total_other_months(step)
    if step.problems.state.is_out_of_date and not step.has_step("core"):
        raise TaxiError(
            f"Core has {step.month} as an earlier contract built it. Materialize the assets above "
            "this one first."
        )
    yield from step.report(results(step))


def total_other_months(step: MonthStep) -> Events:
    """Total the month and each other that core has changed, and announce those others."""
    for one in refresh_marts(*step.stage_arguments):
        if one.source_month != step.month:
            other = replace(step, month=one.source_month)
            yield from other.announce(results(other), f"Changed by the run of {step.month}.")


def results(step: MonthStep) -> list[Result]:
    ledger, contract, month, warehouse = step.ledger, step.contract, step.month, step.step.warehouse
    quality, version = Quality(ledger, ledger.current(contract.fleet, month)), step.core_version()
    volume = DailyVolume.of(warehouse, contract, month)
    daily = {
        "trips": sum(volume.trips.values()),
        "chart": dg.MetadataValue.md(daily_chart(volume.trips)),
    }
    holes = checks.verdict(names.NO_HOLES, volume.holes, "No day is far below the usual.")
    broken = sum(bool(quality.found(code)) for code in contract.reasons)
    totals = totals_by_month(ledger, fleet=contract.fleet, source_month=month)
    account = accounted(totals.get((contract.fleet, month), []))
    figures = {
        n: float(v) if isinstance(v, Decimal) else v for n, v in account.items() if v is not None
    }
    reported = reported_trips(trips_per_day(warehouse.rows_of(MONTHLY_REPORT)), contract, month)
    near_report = [checks.near_report(quality.batches, reported)] if contract.reported_as else []
    return [
        Result("daily", version, daily, [holes]),
        Result("rules", files_version(quality.batches, contract.hash), {ROWS: broken}),
        Result(
            "months",
            f"{version}-{account['rows_read']}",
            {ROWS: len(totals), **figures},
            near_report,
        ),
    ]
