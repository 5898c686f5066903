"""`taxi status` without a batch: every month's state, and what needs attention."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from taxi_assets.cli.output import advise, as_size, as_typed, say, say_table
from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import Month, State, read_account
from taxi_assets.ledger.next_steps import with_next_steps
from taxi_assets.ledger.problems import Kind
from taxi_assets.ledger.records import SUMMARY_COUNTS
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import as_ranges
from taxi_assets.operations.alerts import channels_down
from taxi_assets.settings import Settings
from taxi_assets.storage.files import files_below, long_form
from taxi_assets.warehouse.connect import is_anyone_working
from taxi_assets.warehouse.delta.folder import WarehouseFolder
from taxi_assets.warehouse.stage_files import Damaged

_PROBLEMS_SHOWN = 10
_BATCHES_SHOWN = 4


def overview(settings: Settings, ledger: Ledger, fleet: str | None) -> dict[str, Any]:
    try:
        contracts, concerns = load_contracts(settings.contracts_dir, try_rules=False), []
    except TaxiError as error:
        contracts, concerns = {}, [str(error)]
    account = read_account(ledger, contracts, **{"fleet": fleet} if fleet else {})
    concerns += [*account.concerns, *channels_down(settings)]
    fleets = dict.fromkeys(month.fleet for month in account.months)
    months = [month for one in fleets for month in account.of_fleet(one)]
    kinds = {problem.kind for problem in account.problems}
    if kinds == {Kind.UNFINISHED} and is_anyone_working(settings):
        kinds = set()
    return {
        "needs_attention": bool(kinds or concerns),
        "months": [_state(month) | _counts(month) for month in months if month.current],
        "months_without_trips": [_state(month) for month in months if not month.current],
        "problems": [
            {
                "batch_id": one.batch.batch_id,
                "fleet": one.batch.fleet,
                "month": one.batch.source_month,
                "file": one.batch.source_file_name,
                "status": "QUARANTINED" if one.kind == Kind.QUARANTINED else one.batch.batch_status,
                "kind": one.kind,
                "message": as_typed(with_next_steps(ledger, one)),
            }
            for one in account.problems
        ],
        "concerns": [*map(as_typed, concerns)],
        "disk_bytes": disk_use(settings),
        "replaced_bytes": _replaced_bytes(settings),
    }


def _state(month: Month) -> dict[str, Any]:
    return {
        "fleet": month.fleet,
        "month": month.month,
        "state": month.state,
        "why": as_typed(month.explanation),
    }


def _counts(month: Month) -> dict[str, Any]:
    current = month.current
    return {
        "batches": [batch.batch_id for batch in current],
        "files": [batch.source_file_name for batch in current],
        **{f"rows_{name}": sum(b.count(name) for b in current) for name in SUMMARY_COUNTS},
        "verdict": month.judgement.verdict,
        "reason": month.judgement.reason,
        "accepted": bool(month.judgement.acceptance),
        "official": any(batch.is_whole_month for batch in current),
        "partial": not any(batch.is_whole_month for batch in current),
        "trial": month.is_a_trial,
        "loaded_at": current[-1].finished_at,
    }


def say_overview(found: dict[str, Any]) -> None:
    if found["months"]:
        _say_months(found["months"])
    else:
        advise("Nothing is loaded yet. Try `taxi load 2024-01`, or `taxi demo`.")
    others: dict[tuple[str, State], list[str]] = {}
    for month in found["months_without_trips"]:
        others.setdefault((month["fleet"], month["state"]), []).append(month["month"])
    if others:
        say("\nWithout trips:")
        for (fleet, state), months in sorted(others.items()):
            say(f"  {fleet}, {state}: {as_ranges(months)}")
    problems = found["problems"]
    if problems or found["concerns"]:
        say("\nNeeds attention:" if found["needs_attention"] else "\nUnder way:")
        for concern in found["concerns"]:
            say(f"  {concern}")
        for one in problems[-_PROBLEMS_SHOWN:]:
            say(f"  batch {one['batch_id']}, {one['kind']}, {one['file']}: {one['message']}")
        if len(problems) > _PROBLEMS_SHOWN:
            say(f"  And {len(problems) - _PROBLEMS_SHOWN} earlier; `--json` lists them all.")
    disk = dict(found["disk_bytes"])
    if total := disk.pop("total"):
        free = disk.pop("free")
        parts = ", ".join(f"{name} {as_size(size)}" for name, size in disk.items() if size)
        say(f"\nDisk: {as_size(total)} ({parts}), and {as_size(free)} free.")
    if replaced := found["replaced_bytes"]:
        advise(
            f"Replaced files have {as_size(replaced)} of that. `taxi clean` removes the old ones."
        )


def _say_months(months: list[dict[str, Any]]) -> None:
    def batches(ids: list[int]) -> str:
        listed = ", ".join(map(str, ids[:_BATCHES_SHOWN]))
        more = len(ids) - _BATCHES_SHOWN
        return f"{listed} and {more} more" if more > 0 else listed

    rows = [
        [
            month["fleet"],
            month["month"],
            month["state"],
            month["verdict"] + (", accepted" if month["accepted"] else ""),
            batches(month["batches"]),
            "official" if month["official"] else "a trial" if month["trial"] else "other files",
            *(month[f"rows_{name}"] for name in SUMMARY_COUNTS),
            month["loaded_at"],
        ]
        for month in months
    ]
    if len(rows) > 1:
        totals = [sum(month[f"rows_{name}"] for month in months) for name in SUMMARY_COUNTS]
        rows.append(["total", "", "", "", "", "", *totals, ""])
    headers = ["fleet", "month", "state", "verdict", "batches", "from"]
    say_table([*headers, *SUMMARY_COUNTS, "at (UTC)"], rows)


def _replaced_bytes(settings: Settings) -> int:
    """In the files that have left the Delta tables, and stay for earlier versions' readers."""
    if settings.ledger_kind == "sqlserver":
        return 0
    folder, total = WarehouseFolder(settings), 0
    for table in map(folder.table, folder.table_names()):
        with suppress(Damaged):  # `taxi verify` is for that
            sizes = table.sizes()
            total += sum(sizes[path] for path in sizes.keys() - table.snapshot().files.keys())
    return total


def disk_use(settings: Settings) -> dict[str, int]:
    """In bytes. A file with several names counts once, in the first folder that has it."""
    data = settings.data_dir
    folders = {"bronze": settings.bronze, "warehouse": settings.store / "warehouse"}
    folders |= {name: settings.store / name for name in ("landing", "quarantine")}
    folders |= {"dagster": settings.dagster_home}
    used, seen = dict.fromkeys(folders, 0), set()
    for name, folder in folders.items():
        for file in files_below(long_form(folder)):
            with suppress(OSError):  # a load may remove it meanwhile
                found = file.lstat()
                identity = (found.st_dev, found.st_ino) if isinstance(file, Path) else file
                if identity not in seen:
                    seen.add(identity)
                    used[name] += found.st_size
    free = shutil.disk_usage(data).free if data.exists() else 0
    return used | {"total": sum(used.values()), "free": free}
