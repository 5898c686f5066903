"""`taxi unload` and `taxi clean`."""

import sys
from contextlib import closing
from typing import TYPE_CHECKING

import click

from taxi_assets.cli.options import (
    BATCH,
    check_ways_to_look,
    contract_for,
    demo_option,
    dry_run_option,
    json_option,
    preview_option,
    settings_for,
)
from taxi_assets.cli.output import as_size, note, say, say_table
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import Batch
from taxi_assets.months import as_ranges, parse_months

if TYPE_CHECKING:
    from taxi_assets.ledger.store import Ledger
    from taxi_assets.runtime.locks import Locks
    from taxi_assets.settings import Settings


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="BATCH... | MONTH... | FROM..TO")
@click.option("--fleet", metavar="NAME", help="Whose months. [default: yellow]")
@preview_option
@json_option
@dry_run_option
@demo_option
def unload(
    targets: tuple[str, ...],
    fleet: str | None,
    preview: bool,
    as_json: bool,
    dry_run: bool,
    demo: bool,
) -> None:
    """Take batches, or whole months, out of the warehouse.

    Where another batch has one of their trips, that copy comes back. A file that was quarantined or
    failed is given up, and no longer needs attention. The files are kept, so `taxi reprocess BATCH`
    undoes this.
    """
    from taxi_assets.cli.launching import launch, report_states, show_preview
    from taxi_assets.contracts.catalog import require_contract
    from taxi_assets.runs.requests import month_run
    from taxi_assets.stages.core.unload import choose_to_unload, give_up, needs_a_run
    from taxi_assets.warehouse.connect import open_ledger

    check_ways_to_look(preview=preview, as_json=as_json, dry_run=dry_run)
    ids = [BATCH.convert(int(text), None, None) for text in targets if text.isdecimal()]
    months = [month for text in targets if not text.isdecimal() for month in parse_months(text)]
    settings = settings_for(demo)
    contract = contract_for(settings, fleet)
    with closing(open_ledger(settings)) as ledger:
        batches = choose_to_unload(ledger, ids, contract, months)
        for batch in batches:
            if fleet and batch.fleet != fleet:
                raise TaxiError(f"Batch {batch.batch_id} is of {batch.fleet}. Nothing was changed.")
            if needs_a_run(batch):
                require_contract(batch.fleet, settings.contracts_dir)
        if not batches:
            raise TaxiError(
                f"{contract.fleet} has nothing in {as_ranges(months)}. `taxi status` lists the "
                "months, and --fleet chooses another fleet."
            )
        if not as_json:
            _say_batches(batches)
        count = sum(not batch.unloaded_at for batch in batches)
        if dry_run:
            say(f"\nBatches that would be unloaded: {count}. Nothing was changed.")
            return
        by_month: dict[tuple[str, str], list[int]] = {}
        for batch in batches:
            if needs_a_run(batch):
                by_month.setdefault((batch.fleet, batch.month), []).append(batch.batch_id)
            elif not preview:
                give_up(ledger, batch)
    runs = [month_run(*place, unload=some) for place, some in by_month.items()]
    if preview:
        if not as_json:
            say()
        show_preview(settings, runs, as_json=as_json)
        return
    left = launch(settings, runs, as_json=as_json).trips_left
    if not runs:
        report_states(settings)
    summary = f"\nBatches unloaded: {count}. Trips that left core: {left:,}."
    if count < len(batches):
        summary += f" Unloaded already: {len(batches) - count}."
    if undo := " ".join(str(batch.batch_id) for batch in batches if batch.file_hash):
        summary += f" `taxi reprocess {undo}` undoes this."
    (note if as_json else say)(summary)


def _say_batches(batches: list[Batch]) -> None:
    rows = [
        (str(b.batch_id), b.fleet, b.source_month, b.source_file_name, b.state, b.count("loaded"))
        for b in batches
    ]
    say_table(["batch", "fleet", "month", "file", "state", "trips"], rows)


@click.command()
@click.option(
    "--purge-unloaded", is_flag=True, help="Also delete the files of what was unloaded, for good."
)
@click.option("--yes", is_flag=True, help="Purge without asking.")
@dry_run_option
@demo_option
def clean(purge_unloaded: bool, yes: bool, dry_run: bool, demo: bool) -> None:
    """Expire old landing copies that are safe in Bronze, and vacuum the Delta tables."""
    from taxi_assets.cli.launching import TerminalReporter
    from taxi_assets.contracts.catalog import load_contracts
    from taxi_assets.operations import retention
    from taxi_assets.runtime.worker import working
    from taxi_assets.stages.intake.refusals import abandon_dead_intakes
    from taxi_assets.warehouse.connect import open_warehouse

    settings = settings_for(demo)
    contracts = load_contracts(settings.contracts_dir)
    with (
        working(settings, TerminalReporter()) as worker,
        closing(open_warehouse(worker, contracts)) as warehouse,
    ):
        if not dry_run:
            abandon_dead_intakes(warehouse.ledger, worker)
        if purge_unloaded:
            _purge(settings, worker.locks, warehouse.ledger, dry_run, yes)
        cleaning = retention.clean(settings, worker.locks, warehouse, contracts, dry_run=dry_run)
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


def _purge(
    settings: "Settings", locks: "Locks", ledger: "Ledger", dry_run: bool, yes: bool
) -> None:
    from taxi_assets.operations.retention import find_unloaded, purge
    from taxi_assets.warehouse.stage_files import GRACE_SECONDS

    if not (found := find_unloaded(settings, ledger)):
        say("No unloaded file is left to delete.")
        return
    sizes = [one.arrivals[0].file_size_bytes or 0 for one in found]
    rows = [
        (
            ", ".join(str(batch.batch_id) for batch in one.batches),
            as_ranges({batch.source_month for batch in one.batches if batch.source_month}),
            one.arrivals[0].file_name,
            as_size(size),
            "the TLC, if it is unchanged" if one.arrivals[0].etag else "only a copy of your own",
        )
        for one, size in zip(found, sizes, strict=True)
    ]
    say_table(["batches", "months", "file", "size", "can come back from"], rows)
    say("\nWithout these files, `taxi reprocess` can no longer rebuild their batches.")
    if dry_run:
        say(f"Files that would be deleted: {len(found)}, {as_size(sum(sizes))}.")
        return
    if not (yes or (sys.stdin.isatty() and click.confirm("Delete them?", err=True))):
        raise TaxiError("Nothing was deleted. To delete them without being asked, add --yes.")
    freed = [
        size for one, size in zip(found, sizes, strict=True) if purge(settings, locks, ledger, one)
    ]
    after = f"{GRACE_SECONDS // 60} minutes"
    if settings.ledger_kind != "sqlserver" and settings.keep_replaced_days:
        after = f"{settings.keep_replaced_days} days (TAXIPIPELINE_KEEP_REPLACED_DAYS)"
    say(
        f"Files deleted: {len(freed)}, {as_size(sum(freed))}. Their rows' files go with the first "
        f"`taxi clean` from {after} after the unload."
    )
