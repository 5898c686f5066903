"""`taxi quarantine`."""

import json
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from taxi_assets.cli.data_folder import settings_to_read
from taxi_assets.cli.options import (
    BATCH,
    contract_for,
    demo_option,
    fleet_option,
    overruling_options,
    preview_option,
    settings_for,
)
from taxi_assets.cli.output import as_typed, say, say_fields, say_json, say_table
from taxi_assets.cli.reprocess import run_again
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import Batch, ImportFile

if TYPE_CHECKING:
    from taxi_assets.ledger.store import Ledger


@click.group()
def quarantine() -> None:
    """List, explain and release the files that failed inspection."""


@quarantine.command("list")
@demo_option
def list_files(demo: bool) -> None:
    """List the files in quarantine."""
    from taxi_assets.ledger.month_state import read_account
    from taxi_assets.warehouse.connect import open_ledger

    with closing(open_ledger(settings_to_read(demo))) as ledger:
        still_open = {one.batch.import_file_id for one in read_account(ledger, {}).problems}
        rows = [
            (str(f.batch_id), f.file_name, f.cause, f.imported_at, f.import_file_id in still_open)
            for f in ledger.quarantined()
        ]
    if rows:
        say_table(["batch", "file", "cause", "arrived (UTC)", "needs attention"], rows, [False] * 5)
    else:
        say("The quarantine is empty.")


@quarantine.command()
@click.argument("batch_id", type=BATCH, metavar="BATCH")
@click.option("--json", "as_json", is_flag=True, help="Print its error_report.json.")
@demo_option
def show(batch_id: int, as_json: bool, demo: bool) -> None:
    """Say why a file is in quarantine, and what to do."""
    from taxi_assets.warehouse.connect import open_ledger

    settings = settings_to_read(demo)
    with closing(open_ledger(settings)) as ledger:
        file, _ = _held(ledger, batch_id)
    folder = settings.store / str(file.quarantine_path)
    try:
        report = json.loads((folder / "error_report.json").read_bytes())
    except (FileNotFoundError, ValueError):
        raise TaxiError(
            f"{folder / 'error_report.json'} is missing or damaged; `taxi verify` names the "
            f"repair. The ledger says: {file.message}"
        ) from None
    if as_json:
        say_json(report)
        return
    received = [column["name"] for column in report["received_schema"] or ()]
    required = [column["name"] for column in report["expected_schema"] if column["required"]]
    problem, _, examples = report["error"].partition("\n")
    say_fields(
        {
            "file": file.file_name,
            "from": file.file_path,
            "cause": report["cause"],
            "problem": problem.removesuffix(" For example:"),
            "next step": as_typed(report["next_step"]),
            "to give it up": as_typed(f"`taxi unload {batch_id}`"),
            "its columns": ", ".join(received) or None,
            "required columns": ", ".join(required),
            "kept in": folder,
        }
    )
    if examples:
        say(f"\n{examples.rstrip()}")


@quarantine.command()
@click.argument("batch_ids", nargs=-1, required=True, type=BATCH, metavar="BATCH...")
@click.option(
    "--reason", default="Released from quarantine.", metavar="TEXT", help="Why, for the record."
)
@fleet_option
@overruling_options
@preview_option
@demo_option
def release(batch_ids: tuple[int, ...], preview: bool, demo: bool, **config: Any) -> None:
    """Load a file from quarantine.

    This overrules the judgement that put it there: its name, month, size, unknown columns, a last
    line cut short or a large change. Where it was ambiguous, give --fleet or --times. Any other
    cause must be mended first, in the contract, the settings or the quarantined copy; otherwise the
    file goes back.
    """
    from taxi_assets.cli.launching import launch, show_preview
    from taxi_assets.stages.intake.reprocess import released_as
    from taxi_assets.warehouse.connect import open_ledger

    settings = settings_for(demo)
    contract_for(settings, config["fleet"])
    with closing(open_ledger(settings)) as ledger:
        held = []
        for batch in map(ledger.batch, batch_ids):
            # One that is released already is given again, which finishes what a kill has left.
            held += [batch] if released_as(ledger, batch) else _held(ledger, batch.batch_id)[1]
    run = run_again(list(dict.fromkeys(b.batch_id for b in held)), release=True, **config)
    (show_preview if preview else launch)(settings, [run])


def _held(ledger: "Ledger", batch_id: int) -> tuple[ImportFile, list[Batch]]:
    """The file, and the batches of it that were refused."""
    for batch in ledger.batches(batch_id=batch_id):
        file = ledger.import_of(batch)
        if file.quarantine_path:
            refused = ledger.batches(import_file_id=file.import_file_id, failure="refused")
            # A file that never got in is read whole, so its first batch stands for all.
            return file, refused if refused[0].rows else refused[:1]
    raise TaxiError(f"Batch {batch_id} is not in quarantine. `taxi quarantine list` shows what is.")
