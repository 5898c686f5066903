"""`taxi load` and `taxi demo`."""

import shlex
import shutil
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from taxi_assets.cli.commands import expand_targets
from taxi_assets.cli.options import (
    contract_for,
    demo_option,
    dry_run_option,
    fleet_option,
    overruling_options,
    settings_for,
)
from taxi_assets.cli.output import note, say
from taxi_assets.errors import TaxiError

if TYPE_CHECKING:
    from taxi_assets.loading.arrival import Options
    from taxi_assets.settings import Settings

_DEMO_MONTHS = ("2024-01", "2024-02", "2024-03")


@click.command()
@click.argument("targets", nargs=-1, metavar="[FILE... | MONTH... | FROM..TO | latest]")
@fleet_option
@overruling_options
@click.option(
    "--max-rows",
    type=click.IntRange(min=1),
    metavar="N",
    help="Load the first N rows as a trial, which a later full load replaces.",
)
@click.option("--source", metavar="NAME", help="Load what is new in an API or database source.")
@click.option("--window", metavar="FROM..TO", help="With --source: extract this stretch again.")
@dry_run_option
@demo_option
def load(
    targets: tuple[str, ...],
    fleet: str | None,
    force: bool,
    add: bool,
    replace: int | None,
    max_rows: int | None,
    source: str | None,
    window: str | None,
    dry_run: bool,
    demo: bool,
) -> None:
    """Load files, months from the TLC, or the inbox.

    Each month is a Dagster run, which `taxi ui` shows. Loading the same thing twice changes
    nothing, so after a failure or Ctrl-C just run the command again.

    \b
      taxi load 2024-01            one month from the TLC
      taxi load 2024-01..2024-12   a range; FROM..latest works too
      taxi load latest             the newest month that the TLC has published
      taxi load trips.csv.gz       files (Parquet, CSV, JSON, Excel), which are never touched
      taxi load zones              the names of the taxi zones, for the marts and the report
      taxi load                    whatever waits in the inbox (data/input)
    """
    from taxi_assets.cli.runner import command_pipeline, run_tasks
    from taxi_assets.cli.targets import describe_plan, plan, tasks_for
    from taxi_assets.loading.arrival import Options

    if add and replace:
        raise click.UsageError("Give --add or --replace, not both.")
    if replace and max_rows:
        raise click.UsageError(
            "A --max-rows trial replaces nothing, so it cannot go with --replace."
        )
    if source and (targets or fleet or replace or max_rows or dry_run):
        raise click.UsageError("--source goes only with --window, --force and --add.")
    if window and not source:
        raise click.UsageError("--window needs --source.")
    settings = settings_for(demo)
    if source:
        _load_source(settings, source, window, Options(force=force, add=add))
        return
    contract = contract_for(settings, fleet)
    if targets == ("zones",) and not dry_run:
        _load_zones(settings)
        return
    wanted = plan(settings, contract, expand_targets(targets))
    if replace and len(wanted) != 1:
        raise click.UsageError("--replace needs exactly one file or month.")
    with command_pipeline(settings) as pipeline:
        if dry_run:
            describe_plan(pipeline, contract, wanted)
            return
        options = Options(force=force, add=add, replace=replace, max_rows=max_rows)
        tasks = tasks_for(pipeline, contract, fleet, wanted, options)
        if not tasks:
            say(f"Nothing to load in the inbox, {settings.inbox}. Try `taxi load 2024-01`.")
        elif not run_tasks(pipeline, tasks):
            sys.exit(1)


def _load_source(settings: "Settings", name: str, window: str | None, options: "Options") -> None:
    from taxi_assets.cli.runner import Task, command_pipeline, run_tasks
    from taxi_assets.contracts.files import load_sources
    from taxi_assets.loading.extraction import extract_source

    sources = load_sources(settings.contracts_dir)
    if name not in sources:
        known = ", ".join(sources) or "none yet; see docs/sources.md"
        raise click.UsageError(f"There is no source {name!r}. Those declared: {known}.")
    with command_pipeline(settings) as pipeline:
        task = Task(
            name, None, lambda: list(extract_source(pipeline, sources[name], options, window))
        )
        if not run_tasks(pipeline, [task]):
            sys.exit(1)


def _load_zones(settings: "Settings") -> None:
    from taxi_assets.cli.runner import command_pipeline
    from taxi_assets.defs.launcher import Launcher

    with command_pipeline(settings) as pipeline, closing(Launcher(pipeline)) as launcher:
        if problem := launcher.load_zones():
            raise TaxiError(problem)
    note("Loaded the taxi zones into reference.TaxiZone.")


@click.command()
@click.pass_context
def demo(context: click.Context) -> None:
    """Load synthetic months, offline, into a folder of their own."""
    from taxi_assets.sources.synthetic import write_synthetic_month, write_synthetic_zones
    from taxi_assets.sources.tlc.base import ZONE_LOOKUP

    settings = settings_for(demo=True)
    note(f"Synthetic trips, in {settings.data_dir}")
    for number, month in enumerate(_DEMO_MONTHS):
        file = Path(settings.api_base_url, contract_for(settings, None).official_name(month))
        if not file.exists():
            write_synthetic_month(file, month, 100_000 + 9_000 * number)
    write_synthetic_zones(Path(settings.api_base_url, ZONE_LOOKUP).resolve())
    context.invoke(load, targets=_DEMO_MONTHS, demo=True)
    _load_zones(settings)
    on_path = shutil.which("taxi") == sys.argv[0]
    taxi = (
        "taxi" if on_path else shlex.quote(sys.argv[0]) if sys.platform != "win32" else sys.argv[0]
    )
    say(f"\nOpen these months in the Dagster UI:  {taxi} ui --demo")
    say(f'Or query them:  {taxi} sql --demo "SELECT count(*) FROM core.Trip"')
