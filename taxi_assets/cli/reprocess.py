"""`taxi reprocess`."""

from contextlib import closing
from datetime import date
from typing import TYPE_CHECKING, Any

import click

from taxi_assets.cli.options import (
    BATCH,
    check_ways_to_look,
    demo_option,
    dry_run_option,
    json_option,
    overruling_options,
    preview_option,
    settings_for,
)
from taxi_assets.cli.output import say, say_table
from taxi_assets.ledger.states import BatchStatus, FileState
from taxi_assets.months import from_and_to, parse_months

if TYPE_CHECKING:
    from taxi_assets.runs.requests import Run


def _days(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[date, date] | None:
    if text is None:
        return None
    first, last = from_and_to(text)
    try:
        return date.fromisoformat(first), date.fromisoformat(last)
    except ValueError:
        raise click.BadParameter("give a day like 2026-07-10, or FROM..TO") from None


@click.command()
@click.argument("batch_ids", nargs=-1, type=BATCH, metavar="[BATCH...]")
@click.option("--file", "files", multiple=True, metavar="NAME", help="By file name or pattern.")
@click.option(
    "--ingestion-date",
    "ingested",
    callback=_days,
    metavar="DAY[..DAY]",
    help="By day of arrival, UTC.",
)
@click.option(
    "--month", "--months", "months", multiple=True, metavar="MONTH[..MONTH]", help="By month."
)
@click.option(
    "--status",
    type=click.Choice([*map(str, BatchStatus), *map(str, FileState)], case_sensitive=False),
    metavar="STATUS",
    help="By batch or landing status, such as FAILED or QUARANTINED.",
)
@click.option("--source", metavar="NAME", help="By source system, such as nyc_tlc.")
@click.option("--domain", metavar="NAME", help="By domain, such as mobility.")
@click.option("--entity", metavar="NAME", help="By entity, such as yellow_trips.")
@click.option("--fleet", metavar="NAME", help="By fleet.")
@click.option("--stale", is_flag=True, help="Batches built with an older contract.")
@click.option(
    "--reason",
    default="Requested on the command line.",
    metavar="TEXT",
    help="Why, for the record.",
)
@click.option(
    "--use-shipped-contract", is_flag=True, help="Give up a contract of your own that has gone."
)
@overruling_options
@preview_option
@json_option
@dry_run_option
@demo_option
def reprocess(
    batch_ids: tuple[int, ...],
    months: tuple[str, ...],
    reason: str,
    force: bool,
    add: bool,
    replace: int | None,
    times: str | None,
    use_shipped_contract: bool,
    preview: bool,
    as_json: bool,
    dry_run: bool,
    demo: bool,
    **selectors: Any,
) -> None:
    """Rebuild batches from Bronze or quarantine, with no download.

    Selectors narrow one another. They take current batches, and with --status or --file also
    failed ones. A batch that was replaced or unloaded comes back only if you name its id.
    """
    from taxi_assets.cli.launching import launch, show_preview
    from taxi_assets.contracts.catalog import load_contracts
    from taxi_assets.ledger.contracts import record
    from taxi_assets.operations.selection import Selection, select
    from taxi_assets.runs.loading import finishing_runs
    from taxi_assets.warehouse.connect import open_ledger

    check_ways_to_look(preview=preview, as_json=as_json, dry_run=dry_run)
    if use_shipped_contract and preview:
        raise click.UsageError("Give --use-shipped-contract or --preview, not both.")
    selection = Selection(
        months=tuple(m for text in months for m in parse_months(text)), **selectors
    )
    if bool(batch_ids) == (selection != Selection()):
        raise click.UsageError(
            "Name batches by id or choose them with options such as --stale, one or the other."
        )
    settings = settings_for(demo)
    contracts = load_contracts(settings.contracts_dir)
    with closing(open_ledger(settings)) as ledger:
        named = [ledger.batch(batch_id) for batch_id in dict.fromkeys(batch_ids)]
        batches = named or select(ledger, contracts, selection)
        if use_shipped_contract and not dry_run:
            # If the lost contract changed only a tolerance, no batch is stale or selected.
            for fleet in {batch.fleet for batch in batches or ledger.batches()} & contracts.keys():
                record(ledger, contracts[fleet])
        # A rebuild that broke off may no longer match what selected it.
        left = finishing_runs(ledger, lambda b: bool(b.parent_batch_id) and b.fleet in contracts)
    overrule: dict[str, Any] = {"force": force, "add": add, "replace": replace, "times": times}
    ids = [batch.batch_id for batch in batches]
    runs = [run_again(ids, reason=reason, **overrule)] if ids else []
    runs += [] if named else left
    if preview:
        show_preview(settings, runs, as_json=as_json)
    elif as_json or (runs and not dry_run):
        launch(settings, runs, as_json=as_json)
    elif not batches:
        say("No batch matches; nothing to do.")
    else:
        rows = [
            (str(b.batch_id), b.fleet, b.source_month, b.source_file_name, b.batch_status)
            for b in batches
        ]
        say_table(["batch", "fleet", "month", "file", "status"], rows)
        say(f"\n{len(batches)} would be reprocessed. Nothing was changed.")


def run_again(batch_ids: list[int], **config: Any) -> "Run":
    from taxi_assets.runs.requests import intake_run
    from taxi_assets.stages.intake.arrival import Options

    Options.asked(add=config["add"], replace=config["replace"])  # before a run is launched
    return intake_run(batches=batch_ids, **config)
