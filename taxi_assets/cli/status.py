"""`taxi status`. It reads only the ledger, so it is quick and never waits for a load."""

import sys
from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from taxi_assets.cli.data_folder import settings_to_read
from taxi_assets.cli.options import BATCH, contract_for, demo_option
from taxi_assets.cli.output import as_typed, say, say_fields, say_json, say_table
from taxi_assets.errors import Cause
from taxi_assets.ledger.records import SUMMARY_COUNTS
from taxi_assets.ledger.states import BatchState, FileState

if TYPE_CHECKING:
    from taxi_assets.ledger.store import Ledger
    from taxi_assets.settings import Settings


@click.command()
@click.argument("batch_id", required=False, type=BATCH, metavar="[BATCH]")
@click.option("--fleet", metavar="NAME", help="Only this fleet.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--check", is_flag=True, help="Exit with 1 if anything needs attention.")
@demo_option
def status(batch_id: int | None, fleet: str | None, as_json: bool, check: bool, demo: bool) -> None:
    """Show the state of each month and what needs attention, or one batch's story."""
    from taxi_assets.cli.overview import overview, say_overview
    from taxi_assets.warehouse.connect import open_ledger

    if check and batch_id:
        raise click.UsageError("--check looks at all months, so it cannot go with a batch.")
    settings = settings_to_read(demo, only_warn=not (check or batch_id))
    with closing(open_ledger(settings)) as ledger:
        if fleet and not ledger.batches(fleet=fleet):
            contract_for(settings, fleet)
        found = (
            _story(settings, ledger, batch_id) if batch_id else overview(settings, ledger, fleet)
        )
    (say_json if as_json else _say_story if batch_id else say_overview)(found)
    if check and found["needs_attention"]:
        sys.exit(1)


def _story(settings: "Settings", ledger: "Ledger", batch_id: int) -> dict[str, Any]:
    from taxi_assets.stages.intake.landing_folders import LandingFolders

    batch, zone = ledger.batch(batch_id), LandingFolders(settings)
    file = ledger.import_of(batch)
    history = [{"status": row.landing_status, "at": row.moved_at} for row in ledger.history(file)]
    states = {move["status"] for move in history}
    return {
        "answers": {
            "arrived": file.file_hash is not None,
            "passed validation": FileState.LANDING_WRITTEN in states,
            "written to landing": FileState.LANDING_WRITTEN in states,
            "in Bronze": FileState.BRONZE_PROCESSED in states,
            "rejected": batch.state in (BatchState.REFUSED, BatchState.BLOCKED),
            "in core now": batch.is_current,
            "can be reprocessed": zone.kept_copy(file) is not None,
        },
        "replaces": [other.batch_id for other in ledger.batches(replaced_by_batch_id=batch_id)],
        "times_skipped": len(ledger.imports(batch_id=batch_id, cause=Cause.SEEN_BEFORE)),
        "bronze_file": zone.in_bronze(file),
        "batch": asdict(batch),
        "file": asdict(file),
        "history": history,
        "steps": [row._asdict() for row in ledger.steps(batch_id)],
        "findings": [asdict(finding) for finding in ledger.findings([batch])],
    }


def _say_story(story: dict[str, Any]) -> None:
    batch, file = story["batch"], story["file"]
    counts = [
        f"{batch[f'total_rows_{n}']:,} {n}"
        for n in SUMMARY_COUNTS
        if batch[f"total_rows_{n}"] is not None
    ]
    asked = {
        name: value for name, value in batch["options"].items() if name != "expected_to_replace"
    }
    whose = batch["fleet"] or file["entity"]
    say_fields(
        {
            "batch": f"{batch['batch_id']}: {whose} {batch['source_month'] or ''}",
            "status": batch["batch_status"] + (", partial" if batch["is_partial"] else ""),
            "error": batch["error_message"] and as_typed(batch["error_message"]),
            "file": batch["source_file_name"],
            "from": file["file_path"],
            "sha256": file["file_hash"],
            "rows": ", ".join(counts) or None,
            "options": ", ".join(f"{name}={value}" for name, value in asked.items()) or None,
            **story["answers"],
            "replaced by": batch["replaced_by_batch_id"]
            and f"batch {batch['replaced_by_batch_id']}",
            "replaces": ", ".join(f"batch {other}" for other in story["replaces"]) or None,
            "unloaded at": batch["unloaded_at"],
            "reprocess of": batch["parent_batch_id"]
            and f"batch {batch['parent_batch_id']}: {file['reprocess_reason']}",
            "landing states": " > ".join(move["status"] for move in story["history"]),
            "landing folder": file["landing_path"],
            "quarantine folder": file["quarantine_path"],
            "Bronze file": story["bronze_file"],
            "started": (
                f"{batch['started_at']:%Y-%m-%d %H:%M:%S} UTC by "
                f"{batch['created_by']} ({file['trigger_type']})"
            ),
            "Dagster run": batch["dagster_run_id"],
        }
    )
    say()
    say_table(
        ["step", "status", "rows", "seconds"],
        [
            (
                s["step_name"],
                s["step_status"],
                s["rows_affected"],
                f"{(s['finished_at'] - s['started_at']).total_seconds():.2f}",
            )
            for s in story["steps"]
        ],
        right=(False, False, True, True),
    )
    if story["findings"]:
        say()
        rows = [
            (f["rule_name"], f["affected_rows"], f["column_name"], f["issue_description"])
            for f in story["findings"]
        ]
        say_table(["finding", "rows", "columns", "meaning"], rows)
