"""`taxi load` and `taxi demo`."""

import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from taxi_assets.cli.commands import expand_targets
from taxi_assets.cli.options import (
    check_ways_to_look,
    contract_for,
    demo_option,
    dry_run_option,
    fleet_option,
    json_option,
    overruling_options,
    preview_option,
    settings_for,
)
from taxi_assets.cli.output import note, say
from taxi_assets.errors import TaxiError

if TYPE_CHECKING:
    from taxi_assets.runs.requests import Run
    from taxi_assets.settings import Settings
    from taxi_assets.stages.intake.arrival import Options

_DEMO_MONTHS = ("2024-01", "2024-02", "2024-03")
# These are written but not loaded, so that there is something to materialize in the UI.
_DEMO_MONTHS_LEFT = ("2024-04", "2024-05", "2024-06")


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
@click.option(
    "--source", metavar="NAME", help="Load what is new in a source, or an entity's files."
)
@click.option("--window", metavar="FROM..TO", help="With --source: extract this stretch again.")
@json_option
@preview_option
@dry_run_option
@demo_option
def load(
    targets: tuple[str, ...],
    fleet: str | None,
    force: bool,
    add: bool,
    replace: int | None,
    times: str | None,
    max_rows: int | None,
    source: str | None,
    window: str | None,
    as_json: bool,
    preview: bool,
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
      taxi load trips.csv.gz       files or folders (Parquet, CSV, JSON, XML, Excel), never touched
      taxi load zones              reference data anew: the zones, and the TLC's monthly report
      taxi load                    whatever waits in the inbox (data/input)
    """
    from taxi_assets.cli.launching import TerminalReporter, launch, show_preview
    from taxi_assets.runs.targets import find_targets, runs_for
    from taxi_assets.stages.intake.arrival import Options

    options = Options.asked(force=force, add=add, replace=replace, times=times, max_rows=max_rows)
    if source and (fleet or replace or max_rows or dry_run):
        raise click.UsageError(
            "--source goes only with --window, --force, --add, --times and --preview."
        )
    if window and not source:
        raise click.UsageError("--window needs --source.")
    check_ways_to_look(preview=preview, as_json=as_json, dry_run=dry_run)
    with _errors_as_json() if as_json else nullcontext():
        settings = settings_for(demo)
        if source:
            runs = _runs_for_source(settings, source, targets, window, options)
            if preview:
                show_preview(settings, runs, as_json=as_json)
            elif not (launch(settings, runs, as_json=as_json).files or as_json):
                say("Nothing was loaded: there is nothing new.")
            return
        contract = contract_for(settings, fleet)
        if targets == ("zones",):
            if fleet or options.flags or dry_run or preview:
                raise click.UsageError("`taxi load zones` goes only with --json and --demo.")
            _load_zones(settings, as_json)
            return
        wanted = find_targets(settings, contract, expand_targets(targets), TerminalReporter())
        if dry_run:
            from taxi_assets.cli.dry_run import describe_targets

            describe_targets(settings, contract, wanted, options)
            return
        runs = runs_for(settings, contract, fleet, wanted, options)
        if not (wanted or preview):
            settings.inbox.mkdir(parents=True, exist_ok=True)
        if preview:
            show_preview(settings, runs, as_json=as_json)
        elif runs or as_json:
            launch(settings, runs, as_json=as_json)
        else:
            say(f"Nothing to load in the inbox, {settings.inbox}. Try `taxi load 2024-01`.")
            if options.flags:
                say(f"To give {options.flags} to a file that is loaded, name that file.")


@contextmanager
def _errors_as_json() -> Iterator[None]:
    """Print the error as JSON too, so that a script gets JSON even when no run could start."""
    from taxi_assets.cli.launching import say_result_as_json
    from taxi_assets.runs.results import LoadResult

    try:
        yield
    except TaxiError as error:
        say_result_as_json(LoadResult(errors=[str(error)]))
        raise


def _runs_for_source(
    settings: "Settings",
    name: str,
    files: tuple[str, ...],
    window: str | None,
    options: "Options",
) -> list["Run"]:
    from taxi_assets.cli.launching import TerminalReporter
    from taxi_assets.contracts.catalog import load_entities, load_sources
    from taxi_assets.runs.loading import finishing_runs
    from taxi_assets.runs.requests import extract_run, intake_run
    from taxi_assets.runs.targets import find_targets
    from taxi_assets.storage.files import path_as_text
    from taxi_assets.warehouse.connect import open_ledger

    sources = load_sources(settings.contracts_dir)
    entities = load_entities(settings.contracts_dir)
    if name in entities.keys() - sources.keys():
        if window or not files:
            raise click.UsageError(f"{name} comes as files. Name them, or put them in the inbox.")
        options.refuse_for_entity(name)
        targets = find_targets(
            settings, contract_for(settings, None), expand_targets(files), TerminalReporter()
        )
        paths = [path_as_text(Path(one) if isinstance(one, str) else one) for one in targets]
        return [intake_run(paths=paths, entity=name)]
    if files:
        raise click.UsageError("--source takes files only for an entity that comes as files.")
    if name not in sources:
        known = ", ".join(sources | entities) or "none yet; see docs/reference/sources.md"
        raise click.UsageError(f"There is no source {name!r}. Those declared: {known}.")
    with closing(open_ledger(settings)) as ledger:
        its_own = {batch.batch_id for batch in ledger.of_source(name)}
        left = finishing_runs(ledger, lambda batch: batch.batch_id in its_own)
    return [extract_run(name, window=window, **options.record), *left]


def _load_zones(settings: "Settings", as_json: bool) -> None:
    from taxi_assets.cli.launching import launch
    from taxi_assets.defs.job_names import ZONES_JOB
    from taxi_assets.runs.requests import Run

    launch(settings, [Run(ZONES_JOB)], as_json=as_json)
    note("Loaded the taxi zones into reference.TaxiZone.")


@click.command()
@click.pass_context
def demo(context: click.Context) -> None:
    """Load synthetic months, offline, into a folder of their own."""
    from taxi_assets.sources.synthetic import write_synthetic_month, write_synthetic_reference

    settings = settings_for(demo=True, may_be_new=True)
    note(f"Synthetic trips, in {settings.data_dir}")
    months = _DEMO_MONTHS + _DEMO_MONTHS_LEFT
    rows = {month: 100_000 + 9_000 * number for number, month in enumerate(months)}
    for month, count in rows.items():
        file = Path(settings.api_base_url, contract_for(settings, None).official_name(month))
        if not file.exists():
            write_synthetic_month(file, month, count)
    write_synthetic_reference(Path(settings.api_base_url), rows)
    context.invoke(load, targets=_DEMO_MONTHS, demo=True)
    on_path = shutil.which("taxi") == sys.argv[0]
    taxi = (
        "taxi" if on_path else shlex.quote(sys.argv[0]) if sys.platform != "win32" else sys.argv[0]
    )
    say(f"\nOpen these months in the Dagster UI:  {taxi} ui --demo")
    say(f'Or query them:  {taxi} sql --demo "SELECT count(*) FROM core.Trip"')
