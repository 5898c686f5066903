"""Opening the embedded warehouse's ledger, which must be its own and of this format.

Publishing makes the tables agree with the ledger, so one that is missing or older than the trips
would take trips out.
"""

import re
from collections.abc import Iterable
from pathlib import Path

import sqlalchemy as sa

from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.sqlite import create_ledger, empty_ledger, sqlite_ledger
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.version import FORMAT_VERSION, ledger_path, sqlite_version
from taxi_assets.runtime.locks import exclusive
from taxi_assets.settings import Settings
from taxi_assets.storage.files import replacing
from taxi_assets.warehouse.delta.folder import WarehouseFolder


def read_ledger(settings: Settings) -> Ledger:
    """Where nothing has been loaded yet, an empty one."""
    return _existing_ledger(settings) or empty_ledger()


def open_ledger_to_write(settings: Settings) -> Ledger:
    while not (ledger := _existing_ledger(settings)):
        with exclusive(settings.data_dir, "ledger-upgrade"):
            if not sqlite_version(ledger_path(settings.data_dir)):
                create_ledger(ledger_path(settings.data_dir))
    return ledger


def _existing_ledger(settings: Settings) -> Ledger | None:
    folder, path = WarehouseFolder.of(settings.data_dir), ledger_path(settings.data_dir)
    # In this order, a first load that begins meanwhile cannot pass for trips without a ledger.
    has_data = folder.has_data
    version = sqlite_version(path)
    if not version:
        if has_data:
            raise missing_ledger(folder)
        return None
    if version != FORMAT_VERSION:
        raise TaxiError(f"{folder.path} has format {version}. Run `taxi status` to upgrade it.")
    ledger = sqlite_ledger(path)
    try:
        refuse_older_ledger(folder, ledger)
    except BaseException:
        ledger.close()
        raise
    return ledger


def mark_ledger(folder: WarehouseFolder, ledger: Ledger) -> None:
    """Note beside the data how far the ledger has come: its last step, and that step's batch."""
    step = tables.steps.c
    for (last,) in ledger.select(sa.select(step.log_id).order_by(step.log_id.desc()).limit(1)):
        guid = _batch_guid_of_step(ledger, last)
        if read_mark(folder) != (last, guid):
            with replacing(folder.mark) as partial:
                partial.write_text(f"{last} {guid}")


def read_mark(folder: WarehouseFolder) -> tuple[int, str] | None:
    """None if it is missing or damaged."""
    text = folder.mark.read_text(errors="replace") if folder.mark.exists() else ""
    found = re.fullmatch(r"(\d+) ([0-9a-f-]{36})", text)
    return (int(found[1]), found[2]) if found else None


def missing_ledger(folder: WarehouseFolder) -> TaxiError:
    return TaxiError(
        f"{folder.path} has trips, but its ledger.sqlite is missing or empty. Nothing was changed. "
        "Put the ledger back from a backup. With no backup, move that folder aside and load the "
        "months again; Bronze has every file."
    )


def refuse_older_ledger(
    folder: WarehouseFolder, ledger: Ledger, more_files: Iterable[Path] = ()
) -> None:
    if mark := read_mark(folder):
        is_older = _batch_guid_of_step(ledger, mark[0]) != mark[1]
    else:  # the names of the data files tell which batches there are
        names = [*more_files, *folder.path.glob("stages/*/clean/*.parquet")]
        ids = [int(found[0]) for path in names if (found := re.match(r"\d+", path.name))]
        ((newest,),) = ledger.select(sa.select(sa.func.max(tables.batches.c.batch_id)))
        is_older = max(ids, default=0) > (newest or 0)
    if is_older:
        raise TaxiError(
            f"The ledger in {folder.path} is older than its trips, or is another warehouse's. "
            "Nothing was changed. Put the newer ledger.sqlite back. To go on with this one, move "
            "all else out of that folder, run `taxi verify --repair`, and load again what came "
            "after it; Bronze has every file."
        )


def _batch_guid_of_step(ledger: Ledger, log_id: int) -> str | None:
    step, batch = tables.steps.c, tables.batches.c
    query = sa.select(batch.batch_guid).where(
        step.log_id == log_id, step.batch_id == batch.batch_id
    )
    return next((guid for (guid,) in ledger.select(query)), None)
