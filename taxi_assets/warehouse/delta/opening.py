"""Opening a lakehouse's ledger, which must be its own and of this format.

Publishing makes the tables agree with the ledger, so one that is missing or older than the trips
would take trips out.
"""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.sqlite import create_ledger, empty_ledger, sqlite_ledger
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.version import FORMAT_VERSION, ledger_path, sqlite_version
from taxi_assets.runtime.locks import exclusive
from taxi_assets.settings import Settings
from taxi_assets.storage.files import bytes_if_there, write_whole
from taxi_assets.warehouse.delta.folder import WarehouseFolder

if TYPE_CHECKING:
    from taxi_assets.ledger.postgresql import PostgresLedger


def read_ledger(settings: Settings) -> Ledger:
    """Where nothing has been loaded yet, an empty one."""
    if settings.ledger_kind == "postgresql":
        return postgres_ledger(settings)
    return _existing_ledger(settings) or empty_ledger()


def open_ledger_to_write(settings: Settings) -> Ledger:
    if settings.ledger_kind == "postgresql":
        return postgres_ledger(settings, to_write=True)
    while not (ledger := _existing_ledger(settings)):
        with exclusive(settings.data_dir, "ledger-upgrade"):
            if not sqlite_version(ledger_path(settings.data_dir)):
                create_ledger(ledger_path(settings.data_dir))
    return ledger


def postgres_ledger(settings: Settings, *, to_write: bool = False) -> "PostgresLedger":
    """A reader does not look at the storage, so that it can still tell of an outage there."""
    from taxi_assets.ledger.postgresql import PostgresLedger, storage

    with ExitStack() as on_failure:
        on_failure.callback((ledger := PostgresLedger(settings)).close)
        if ledger.version() != FORMAT_VERSION:
            raise TaxiError(
                f"The database {ledger.place} is not set up for taxi-assets. Run `taxi db init`, "
                "or give `taxi db script` to a DBA."
            )
        if [url for (url,) in ledger.select(storage.select())] != [settings.storage_url]:
            raise TaxiError(
                f"The database {ledger.place} does not go with {settings.storage_url}. Correct "
                "TAXIPIPELINE_STORAGE_URL or, if all the files have been copied there, run "
                "`taxi db init --take-over`."
            )
        if to_write:
            refuse_older_ledger(WarehouseFolder(settings), ledger)
        on_failure.pop_all()
    return ledger


def _existing_ledger(settings: Settings) -> Ledger | None:
    folder, path = WarehouseFolder(settings), ledger_path(settings.data_dir)
    # In this order, a first load that begins meanwhile cannot pass for trips without a ledger.
    has_data = folder.has_data
    version = sqlite_version(path)
    if not version:
        if has_data:
            raise missing_ledger(folder)
        return None
    if version != FORMAT_VERSION:
        raise TaxiError(f"{folder.path} has format {version}. Run `taxi status` to upgrade it.")
    with ExitStack() as on_failure:
        on_failure.callback((ledger := sqlite_ledger(path)).close)
        refuse_older_ledger(folder, ledger)
        on_failure.pop_all()
    return ledger


def mark_ledger(folder: WarehouseFolder, ledger: Ledger) -> None:
    """Note beside the data how far the ledger has come: its last step, and that step's batch."""
    step = tables.steps.c
    for (last,) in ledger.select(sa.select(step.log_id).order_by(step.log_id.desc()).limit(1)):
        guid = _batch_guid_of_step(ledger, last)
        if read_mark(folder) != (last, guid):
            write_whole(folder.mark, f"{last} {guid}".encode())


def read_mark(folder: WarehouseFolder) -> tuple[int, str] | None:
    """None if it is missing or damaged."""
    text = bytes_if_there(folder.mark).decode(errors="replace")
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
    if is_older and not isinstance(folder.path, Path):
        raise TaxiError(
            f"The ledger in PostgreSQL is older than the trips in {folder.path}, or is another "
            "warehouse's. Nothing was changed. Check the two settings, restore the newer database, "
            "or finish `taxi db copy-embedded`. To go on with this ledger, move that folder aside, "
            "run `taxi verify --repair`, and load again what came after it; Bronze has every file."
        )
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
