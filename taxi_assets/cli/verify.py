"""`taxi verify`."""

import sys

import click

from taxi_assets.cli.options import contract_for, demo_option, settings_for
from taxi_assets.cli.output import say
from taxi_assets.months import parse_months


@click.command()
@click.argument("months", nargs=-1, metavar="[MONTH... | FROM..TO]")
@click.option("--fleet", metavar="NAME", help="Only this fleet.")
@click.option("--repair", is_flag=True, help="Make damaged files again, from Bronze.")
@demo_option
def verify(months: tuple[str, ...], fleet: str | None, repair: bool, demo: bool) -> None:
    """Rehash every stored file, recount months and look for duplicates.

    It names the repair for whatever it finds, and without --repair changes no trips.
    """
    from taxi_assets.cli.launching import launch
    from taxi_assets.cli.terminal import TerminalReporter
    from taxi_assets.operations.verify import clear_damage, verify_warehouse
    from taxi_assets.runs.requests import month_run

    settings, asked = settings_for(demo), {m for text in months for m in parse_months(text)}
    contract_for(settings, fleet)
    verified, problems = verify_warehouse(settings, TerminalReporter(), fleet, asked)
    if repair and problems:
        for problem in problems:
            say(f"Found: {problem.what}")
        launch(settings, [month_run(*place) for place in clear_damage(settings, problems)])
        verified, problems = verify_warehouse(settings, TerminalReporter(), fleet, asked)
    for problem in problems:
        say(f"{problem.what} Repair: {problem.repair}.")
    say(f"Months verified: {verified}. Problems: {len(problems)}.")
    sys.exit(1 if problems else 0)
