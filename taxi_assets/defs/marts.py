"""The marts' step: it totals the month, and any other that core has changed."""

import base64
from dataclasses import replace
from datetime import date
from decimal import Decimal

import dagster as dg

from taxi_assets.defs import checks
from taxi_assets.defs.month_step import ROWS, Events, MonthStep, Result, files_version
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import read_month
from taxi_assets.ledger.quality import Quality
from taxi_assets.stages.fleet_months import accounted, totals_by_month
from taxi_assets.stages.marts import refresh_marts
from taxi_assets.warehouse.catalog import LAYERS

ASSETS = {
    "daily": LAYERS["daily"],
    "rules": "How many of each month's rows break each rule. It follows the ledger.",
    "months": "Every row of each month accounted for, with its verdict and the TLC's own figures.",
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
    for one in refresh_marts(
        step.step.worker.locks, step.step.warehouse, step.contract, step.month
    ):
        if one.source_month != step.month:
            other = replace(step, month=one.source_month)
            yield from other.announce(results(other), f"Changed by the run of {step.month}.")
        # Core's step came before the month was measured, so only now is its verdict known.
        state = checks.month_state(read_month(step.ledger, step.contract, one.source_month))
        totalled = replace(step, month=one.source_month)
        yield from totalled.announce([Result("core", "", {}, [state])], None)


def results(step: MonthStep) -> list[Result]:
    ledger, contract, month = step.ledger, step.contract, step.month
    quality, version = Quality(ledger, ledger.current(contract.fleet, month)), step.core_version()
    state = step.problems.state
    judgement = state.judgement
    days = judgement.measured.days if judgement.measured else {}
    daily = {"trips": sum(days.values()), "chart": dg.MetadataValue.md(daily_chart(days))}
    broken = sum(bool(quality.found(code)) for code in contract.reasons)
    totals = totals_by_month(ledger, fleet=contract.fleet, source_month=month)
    account = accounted(totals.get((contract.fleet, month), []))
    figures: dict[str, object] = {
        n: float(v) if isinstance(v, Decimal) else v for n, v in account.items() if v is not None
    }
    if state.current:
        figures |= {"verdict": str(judgement.verdict), "reason": judgement.reason}
    near_report = [checks.near_report(judgement)] if contract.reported_as else []
    return [
        Result("daily", version, daily, [checks.no_lost_days(judgement)]),
        Result("rules", files_version(quality.batches, contract.hash), {ROWS: broken}),
        Result(
            "months",
            f"{version}-{account['rows_read']}",
            {ROWS: len(totals), **figures},
            near_report,
        ),
    ]


_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 640, 190, 64, 26, 22


def daily_chart(trips: dict[date, int]) -> str:
    """Markdown with an SVG image. A charting library would add a second to every run."""
    most = max([1, *trips.values()])
    step, tall, base = (_WIDTH - _LEFT - 8) / 31, _HEIGHT - _TOP - _BOTTOM, _HEIGHT - _BOTTOM
    parts = [
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="6" fill="white"/>',
        f'<text x="{_LEFT}" y="15" font-weight="bold">Trips a day (weekends lighter)</text>',
    ]
    for share in (0, 0.5, 1):
        y = base - tall * share
        parts.append(f'<path d="M{_LEFT} {y}H{_WIDTH - 8}" stroke="#ddd"/>')
        parts.append(
            f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{most * share:,.0f}</text>'
        )
    for day, count in trips.items():
        x, height = _LEFT + step * (day.day - 1), tall * count / most
        colour = "#9db4e8" if day.weekday() >= 5 else "#3f66c6"
        parts.append(
            f'<rect x="{x + 2:.0f}" y="{base - height:.1f}" width="{step - 4:.0f}" '
            f'height="{height:.1f}" fill="{colour}"/>'
        )
        if day.day % 2:
            parts.append(
                f'<text x="{x + step / 2:.0f}" y="{base + 15}" '
                f'text-anchor="middle">{day.day}</text>'
            )
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'font-family="sans-serif" font-size="11" fill="#333">{"".join(parts)}</svg>'
    )
    return f"![Trips a day](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"
