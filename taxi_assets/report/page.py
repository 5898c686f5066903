"""Putting the report's page together."""

import calendar
from collections import Counter
from contextlib import closing
from functools import partial
from importlib.resources import files
from pathlib import Path

import jinja2

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.ledger import verdict
from taxi_assets.ledger.month_state import read_account
from taxi_assets.ledger.next_steps import with_next_steps
from taxi_assets.months import as_ranges, utc_now
from taxi_assets.operations.alerts import channels_down
from taxi_assets.report import charts, wording
from taxi_assets.report.figures import fleet_figures, step_seconds
from taxi_assets.report.market import markets
from taxi_assets.report.zone_map import shades, zone_outlines
from taxi_assets.settings import Settings
from taxi_assets.storage.files import replacing
from taxi_assets.warehouse.connect import open_ledger


def write_report(settings: Settings, target: Path, only_fleet: str | None = None) -> None:
    contracts = {
        name: contract
        for name, contract in load_contracts(settings.contracts_dir).items()
        if only_fleet in (None, name)
    }
    with closing(open_ledger(settings)) as ledger:
        account = read_account(ledger, contracts, **{"fleet": only_fleet} if only_fleet else {})
        fleets = [
            fleet_figures(settings, ledger, contract, account.of_fleet(name))
            for name, contract in contracts.items()
        ]
        advice = {one.batch.batch_id: with_next_steps(ledger, one) for one in account.problems}
        seconds = step_seconds(ledger)
    months = sorted((one for fleet in fleets for one in fleet.listed), key=lambda one: one.rank)
    restated = [
        (r, one) for fleet in fleets for one in fleet.months.values() for r in one.restatements
    ]
    environment = _environment(settings)
    environment.globals["advice"] = advice
    page = environment.get_template("page.html").render(
        fleets=[fleet for fleet in fleets if fleet.months],
        months=months,
        verdicts=Counter(one.verdict for one in months),
        only_fleet=only_fleet,
        without_trips=[fleet.contract.title for fleet in fleets if not fleet.loaded],
        without_contract=sorted({one.fleet for one in account.months} - contracts.keys()),
        problems=account.problems[::-1],
        concerns=[*account.concerns, *channels_down(settings)],
        restated=sorted(restated, key=lambda one: one[0].change.changed_at, reverse=True),
        markets=markets(fleets),
        seconds=seconds,
        outlines=zone_outlines(settings) if any(fleet.zones for fleet in fleets) else None,
        now=utc_now(),
        is_synthetic=settings.is_demo,
        plotly=files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"),
    )
    with replacing(target, durable=False) as unfinished:
        unfinished.write_text(page, "utf-8")


def _environment(settings: Settings) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        optimized=False,  # each template is used once, so compiling it is most of its time
    )
    environment.filters |= {
        "number": wording.number,
        "compact": wording.compact,
        "dollars": wording.dollars,
        "percent": wording.percent,
        "counted": wording.counted,
        "message": partial(wording.message, is_demo=settings.is_demo),
        "ranges": as_ranges,
    }
    environment.globals |= {
        "charts": charts,
        "shades": shades,
        "limits": verdict,
        "month_names": calendar.month_abbr,
    }
    return environment
