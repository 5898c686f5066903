"""`taxi status`. It reads only the ledger, so it is quick and never waits for a load."""

from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from taxi_assets.cli.options import BATCH, demo_option, settings_for
from taxi_assets.cli.output import say, say_fields, say_json, say_table
from taxi_assets.errors import Cause
from taxi_assets.ledger.records import SUMMARY_COUNTS, Batch
from taxi_assets.ledger.states import BatchState, BatchStatus, FileState

if TYPE_CHECKING:
    from taxi_assets.ledger.store import Ledger
    from taxi_assets.settings import Settings

_PROBLEMS_SHOWN = 10


@click.command()
@click.argument("batch_id", required=False, type=BATCH, metavar="[BATCH]")
@click.option("--fleet", metavar="NAME", help="Only this fleet.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@demo_option
def status(batch_id: int | None, fleet: str | None, as_json: bool, demo: bool) -> None:
    """Show what is loaded and what is not, or one batch's story."""
    from taxi_assets.warehouse.connect import open_ledger

    settings = settings_for(demo)
    with closing(open_ledger(settings)) as ledger:
        found = _story(settings, ledger, batch_id) if batch_id else _overview(ledger, fleet)
    (say_json if as_json else _say_story if batch_id else _say_overview)(found)


def _overview(ledger: "Ledger", fleet: str | None) -> dict[str, Any]:
    batches = ledger.batches(
        replaced_by_batch_id=None, unloaded_at=None, **{"fleet": fleet} if fleet else {}
    )
    months: dict[tuple[str, str], list[Batch]] = {}
    for batch in batches:
        if batch.is_current:
            months.setdefault((batch.fleet, batch.month), []).append(batch)
    held = {file.batch_id for file in ledger.quarantined()}
    # A failure to get a file is history once its month has loaded since.
    problems = [
        {
            "batch_id": b.batch_id,
            "fleet": b.fleet,
            "month": b.source_month,
            "file": b.source_file_name,
        }
        | {
            "status": "QUARANTINED" if b.batch_id in held else b.batch_status,
            "message": b.error_message,
        }
        for b in batches
        if b.batch_status != BatchStatus.COMPLETED
        and (
            b.state == BatchState.RECEIVED
            or b.batch_id in held
            or b.rows
            or all(
                other.batch_id < b.batch_id
                for other in months.get((b.fleet, b.source_month or ""), ())
            )
        )
    ]
    return {
        "months": [
            {"fleet": fleet_name, "month": month, "batches": [b.batch_id for b in current]}
            | {"files": [b.source_file_name for b in current]}
            | {f"rows_{n}": sum(b.count(n) for b in current) for n in SUMMARY_COUNTS}
            | {"official": any(b.is_whole_month for b in current)}
            | {"partial": any(b.is_partial for b in current), "loaded_at": current[-1].finished_at}
            for (fleet_name, month), current in sorted(months.items())
        ],
        "problems": problems,
    }


def _say_overview(overview: dict[str, Any]) -> None:
    months, problems = overview["months"], overview["problems"]
    if months:
        rows = [
            [
                m["fleet"],
                m["month"],
                ", ".join(map(str, m["batches"])),
                "partial" if m["partial"] else "official" if m["official"] else "other files",
                *(m[f"rows_{name}"] for name in SUMMARY_COUNTS),
                m["loaded_at"],
            ]
            for m in months
        ]
        if len(rows) > 1:
            rows.append(
                [
                    "total",
                    "",
                    "",
                    "",
                    *(sum(m[f"rows_{n}"] for m in months) for n in SUMMARY_COUNTS),
                    "",
                ]
            )
        say_table(["fleet", "month", "batches", "from", *SUMMARY_COUNTS, "at (UTC)"], rows)
    else:
        say("Nothing is loaded yet. Try `taxi load 2024-01`, or `taxi demo`.")
    if problems:
        more = (
            f", the last {_PROBLEMS_SHOWN} of {len(problems)}"
            if len(problems) > _PROBLEMS_SHOWN
            else ""
        )
        say(f"\nNot loaded{more}:")
        for problem in problems[-_PROBLEMS_SHOWN:]:
            message = problem["message"] or "Being loaded, or waiting for `taxi load`."
            say(f"  batch {problem['batch_id']}, {problem['status']}, {problem['file']}: {message}")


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
    say_fields(
        {
            "batch": f"{batch['batch_id']}: {batch['fleet']} {batch['source_month'] or ''}",
            "status": batch["batch_status"] + (", partial" if batch["is_partial"] else ""),
            "error": batch["error_message"],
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
