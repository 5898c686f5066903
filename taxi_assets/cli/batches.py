"""`taxi reprocess`, `taxi unload` and `taxi clean`."""

import sys
from datetime import date
from typing import TYPE_CHECKING, Any

import click

from taxi_assets.cli.options import (
    BATCH,
    demo_option,
    dry_run_option,
    overruling_options,
    parse_months,
    settings_for,
)
from taxi_assets.cli.output import note, say, say_table
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import Batch, BatchStatus, State
from taxi_assets.months import from_and_to

if TYPE_CHECKING:
    from taxi_assets.loading.pipeline import Pipeline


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
    type=click.Choice([*map(str, BatchStatus), *map(str, State)], case_sensitive=False),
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
@overruling_options
@dry_run_option
@demo_option
def reprocess(
    batch_ids: tuple[int, ...],
    months: tuple[str, ...],
    reason: str,
    force: bool,
    add: bool,
    replace: int | None,
    dry_run: bool,
    demo: bool,
    **selectors: Any,
) -> None:
    """Rebuild batches from Bronze or quarantine, with no download.

    Selectors narrow one another. They take current batches, and with --status or --file also
    failed ones. A batch that was replaced or unloaded comes back only if you name its id.
    """
    from taxi_assets.cli.runner import command_pipeline
    from taxi_assets.loading.reprocess import Selection, select

    selection = Selection(
        months=tuple(m for text in months for m in parse_months(text)), **selectors
    )
    if bool(batch_ids) == (selection != Selection()):
        raise click.UsageError(
            "Name batches by id or choose them with options such as --stale, one or the other."
        )
    with command_pipeline(settings_for(demo)) as pipeline:
        named = [pipeline.ledger.batch(batch_id) for batch_id in dict.fromkeys(batch_ids)]
        batches = named or select(pipeline, selection)
        if not batches:
            say("No batch matches; nothing to do.")
        elif dry_run:
            rows = [
                (str(b.batch_id), b.fleet, b.source_month, b.source_file_name, b.batch_status)
                for b in batches
            ]
            say_table(["batch", "fleet", "month", "file", "status"], rows)
            say(f"\n{len(batches)} would be reprocessed. Nothing was changed.")
        else:
            run_again(pipeline, batches, reason, {"force": force, "add": add, "replace": replace})


def run_again(
    pipeline: "Pipeline",
    batches: list[Batch],
    reason: str,
    overrule: dict[str, Any],
    *,
    release: bool = False,
) -> None:
    from taxi_assets.cli.runner import Task, run_tasks
    from taxi_assets.loading import reprocess
    from taxi_assets.loading.arrival import Options

    if overrule["replace"] and (overrule["add"] or len(batches) > 1):
        raise click.UsageError("--replace needs exactly one batch, and cannot go with --add.")

    def task(parents: list[Batch]) -> Task:
        return Task(
            parents[0].source_file_name,
            parents[0].source_month if len(parents) == 1 and parents[0].rows else None,
            lambda: [
                reprocess.reprocess(pipeline, parents, reason, Options(**overrule), release=release)
            ],
        )

    if not run_tasks(pipeline, [task(parents) for parents in reprocess.by_file(batches)]):
        sys.exit(1)


@click.command()
@click.argument("batch_id", type=BATCH, metavar="BATCH")
@demo_option
def unload(batch_id: int, demo: bool) -> None:
    """Take a batch's rows out of the warehouse.

    Where another batch has one of its trips, that copy comes back. Its file stays in Bronze, so
    `taxi reprocess BATCH` undoes this.
    """
    from contextlib import closing

    from taxi_assets.cli.runner import command_pipeline
    from taxi_assets.defs.launcher import Launcher
    from taxi_assets.loading.month import holding_month

    with command_pipeline(settings_for(demo)) as pipeline:
        batch = pipeline.ledger.batch(batch_id)
        if batch.unloaded_at or batch.replaced_by_batch_id or not batch.rows:
            raise TaxiError(
                f"Batch {batch_id} has no rows in the warehouse. See `taxi status {batch_id}`."
            )
        contract = pipeline.contracts[batch.fleet]
        with holding_month(pipeline, contract, batch.month) as month:
            month.unload(batch)
        with closing(Launcher(pipeline)) as launcher:
            launcher.show_unloaded(contract, batch.month)
    say(
        f"Unloaded batch {batch_id} ({batch.source_file_name}): {batch.total_rows_loaded or 0:,} "
        f"trips of {batch.month}. `taxi reprocess {batch_id}` brings it back."
    )


@click.command()
@dry_run_option
@demo_option
def clean(dry_run: bool, demo: bool) -> None:
    """Expire old landing copies that are safe in Bronze."""
    from taxi_assets.cli.runner import command_pipeline
    from taxi_assets.operations.retention import expire_landing_copies

    with command_pipeline(settings_for(demo)) as pipeline:
        cleaning = expire_landing_copies(pipeline, dry_run=dry_run)
    for file in cleaning.kept:
        note(
            f"warning: kept {file.landing_path}: Bronze does not have its bytes. See `taxi verify`."
        )
    if cleaning.expired:
        say_table(
            ["batch", "file", "arrived"],
            [(str(f.batch_id), f.file_name, f.imported_at) for f in cleaning.expired],
        )
    say(f"Landing copies {'that would expire' if dry_run else 'expired'}: {len(cleaning.expired)}.")
