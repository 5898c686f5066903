"""Putting the report's page together."""

import calendar
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import jinja2

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.ledger.month_state import State, read_account
from taxi_assets.ledger.verdict import TRIPS_TOLERANCE
from taxi_assets.months import utc_now
from taxi_assets.report import charts
from taxi_assets.report.figures import fleet_figures, step_seconds, trips_by_operator
from taxi_assets.report.zone_map import shades, zone_outlines
from taxi_assets.settings import Settings
from taxi_assets.storage.files import replacing
from taxi_assets.warehouse.connect import open_ledger


def write_report(settings: Settings, target: Path, only_fleet: str | None = None) -> None:
    contracts = [
        c for c in load_contracts(settings.contracts_dir).values() if only_fleet in (None, c.fleet)
    ]
    with closing(open_ledger(settings)) as ledger:
        only = {"fleet": only_fleet} if only_fleet else {}
        account = read_account(ledger, {contract.fleet: contract for contract in contracts}, **only)
        fleets = [fleet_figures(settings, ledger, c, account.of_fleet(c.fleet)) for c in contracts]
        seconds = step_seconds(ledger)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template("page.html").render(
        fleets=[fleet for fleet in fleets if fleet.states],
        without_trips=[fleet.contract.title for fleet in fleets if not fleet.months],
        problems=account.problems[::-1],
        concerns=account.concerns,
        states=list(State),
        month_names=calendar.month_abbr,
        seconds=seconds,
        charts=charts,
        operators=trips_by_operator(fleets),
        outlines=zone_outlines(settings) if any(fleet.pickups for fleet in fleets) else None,
        shades=shades,
        report_tolerance=TRIPS_TOLERANCE,
        now=utc_now(),
        is_synthetic=settings.is_demo,
        plotly=files("plotly").joinpath("package_data", "plotly.min.js").read_text("utf-8"),
    )
    with replacing(target, durable=False) as partial:
        partial.write_text(page, "utf-8")
