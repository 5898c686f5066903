"""`taxi verify` and `taxi doctor`."""

import sys
from contextlib import suppress

import click

from taxi_assets.cli.data_folder import settings_to_read, with_scratch
from taxi_assets.cli.options import contract_for, demo_option, settings_for
from taxi_assets.cli.output import advise, say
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
    from taxi_assets.cli.launching import TerminalReporter, launch
    from taxi_assets.defs.job_names import ZONES_JOB
    from taxi_assets.operations.verify import verify_warehouse
    from taxi_assets.runs.requests import Run, month_run
    from taxi_assets.warehouse.delta.damage import LOAD_ZONES

    asked = {m for text in months for m in parse_months(text)}
    settings = settings_to_read(demo)
    settings = settings if repair else with_scratch(settings)
    contract_for(settings, fleet)
    verified, problems = verify_warehouse(settings, TerminalReporter(), fleet, asked, mend=repair)
    if repair and problems:
        for problem in problems:
            say(f"Found: {problem.what}")
        runs = [month_run(*place) for place in sorted({p.run for p in problems if p.run})]
        if any(problem.repair == LOAD_ZONES for problem in problems):
            runs.append(Run(ZONES_JOB))
        with suppress(SystemExit):  # a blocked month's run fails, and yet has made its files
            launch(settings, runs)
        verified, problems = verify_warehouse(settings, TerminalReporter(), fleet, asked)
    for problem in problems:
        advise(f"{problem.what} Repair: {problem.repair}.")
    say(f"Months verified: {verified}. Problems: {len(problems)}.")
    sys.exit(1 if problems else 0)


@click.command()
@demo_option
def doctor(demo: bool) -> None:
    """Check the set-up, and name the remedy for whatever is wrong."""
    from taxi_assets.operations.doctor import diagnose

    healthy = True
    for finding in diagnose(settings_for(demo, upgrade=False)):
        healthy &= finding.passed
        advise(f"{'ok' if finding.passed else 'FAILED':<7}{finding.subject:<16}{finding.detail}")
    sys.exit(0 if healthy else 1)
