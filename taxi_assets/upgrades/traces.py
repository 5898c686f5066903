"""What earlier formats and their running loads leave in a data folder."""

from pathlib import Path

import yaml

from taxi_assets.errors import TaxiError
from taxi_assets.storage.files import remove

SMALL_TABLE_FILES = {
    "reference.TaxiZone": "zones.jsonl",
    "reference.TlcMonthlyReport": "monthly_report.jsonl",
    "mart.FleetMonth": "fleet_months.jsonl",
}


def is_unfinished(warehouse: Path) -> bool:
    """Whether it still has files that an upgrade removes at its end."""
    old_files = (warehouse / name for name in SMALL_TABLE_FILES.values())
    return any(file.exists() for file in old_files) or bool(unfinished_fleets(warehouse))


def trip_files(warehouse: Path) -> list[Path]:
    """Format 0001's. Each is named by its batch."""
    return [*warehouse.glob("*/trips/*.parquet")]


def unfinished_fleets(warehouse: Path) -> list[str]:
    """Those that the upgrade has not finished with."""
    paths = (*warehouse.glob("*/catalog.jsonl"), *trip_files(warehouse))
    return sorted({path.relative_to(warehouse).parts[0] for path in paths})


def refuse_while_loading(data_dir: Path) -> None:
    from taxi_assets.runtime.locks import is_held  # slow to import, and `taxi sql` comes here

    if any(map(is_held, data_dir.glob("scratch/*/**/alive.lock"))):
        raise TaxiError(
            "The earlier taxi-assets is still loading. Stop it and `taxi ui`, then try again."
        )


def remove_server_leftovers(data_dir: Path) -> None:
    for folder in data_dir.glob("work/sqlserver/*-*"):
        remove(folder)


def upgraded_dagster_yaml(text: str, storages: dict[str, object]) -> str:
    """A user's edit of format 0001's file names a class that is gone, which set the storages."""
    if "TaxiInstance" not in text:
        return text
    edited = yaml.safe_load(text)
    edited.pop("instance_class", None)
    return yaml.safe_dump(edited if "storage" in edited else storages | edited)
