"""Converting the tables of format 0002, which had no statistics and no checkpoints.

Its three small tables were files of JSON lines. Each step can be repeated, and those files go last.
"""

import hashlib
import json
from pathlib import Path

from taxi_assets.runtime.worker import Worker
from taxi_assets.storage.files import bytes_if_there
from taxi_assets.upgrades.traces import SMALL_TABLE_FILES
from taxi_assets.warehouse.delta.folder import WarehouseFolder
from taxi_assets.warehouse.delta.store import Lakehouse
from taxi_assets.warehouse.delta.table import PARTITION, DeltaFolder, add_action, noting
from taxi_assets.warehouse.small_tables import SMALL_TABLES
from taxi_assets.warehouse.stage_files import Damaged, is_whole


def convert_tables(worker: Worker, warehouse: Lakehouse) -> None:
    folder = WarehouseFolder(worker.settings)
    for name in folder.table_names():
        try:
            _add_statistics(folder.table(name))
            warehouse.list_table(name)
        except Damaged as error:
            worker.reporter.warn(str(error))
    for table in SMALL_TABLES:
        content, recorded = map(bytes_if_there, _old_files(worker, table.name))
        if recorded not in (b"", hashlib.sha256(content).hexdigest().encode()):
            said = "Run `taxi load zones`, which also totals the months again."
            worker.reporter.warn(f"The file of {table.name} is damaged. {said}")
        elif content:
            warehouse.replace_rows(table, [*map(json.loads, content.splitlines())])


def remove_old_files(worker: Worker) -> None:
    for name in SMALL_TABLE_FILES:
        for file in _old_files(worker, name):
            file.unlink(missing_ok=True)


def _old_files(worker: Worker, table: str) -> tuple[Path, Path]:
    """Its rows, and their hash. Format 0001 had none."""
    rows = worker.settings.data_dir / "warehouse" / SMALL_TABLE_FILES[table]
    return rows, rows.with_name(f".{rows.name}.sha256")


def _add_statistics(table: DeltaFolder) -> None:
    """Adding a live file again changes only what the log says of it."""
    found = table.snapshot()
    with table.committing() as delta:
        if delta and delta.metadata().configuration.get("delta.checkpointInterval") != "10":
            adds = [
                add_action(path, file.month, table.path / path, found.columns, is_new=False)
                for path, file in found.files.items()
                if is_whole(table.path / path)
            ]
            noted = noting(found.note, len(found.files))
            delta.create_write_transaction(
                [*adds], "append", delta.schema(), [PARTITION], commit_properties=noted
            )
    table.set_properties()
