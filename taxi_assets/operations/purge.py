"""Deleting the files whose batches were all unloaded. They cannot be rebuilt afterwards."""

from contextlib import suppress
from dataclasses import dataclass

from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.ledger.states import WITH_ROWS, BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.version import ledger_path
from taxi_assets.runtime.locks import Locks
from taxi_assets.settings import Settings
from taxi_assets.stages.intake.landing_folders import LandingFolders
from taxi_assets.storage.files import remove


@dataclass(frozen=True)
class Unloaded:
    """A file that no batch needs any more, with each arrival that kept a copy of it."""

    file_hash: str
    arrivals: list[ImportFile]
    batches: list[Batch]  # those that were unloaded


def find_unloaded(settings: Settings, ledger: Ledger) -> list[Unloaded]:
    server_mark = settings.data_dir / "warehouse" / "data-folder.id"
    is_shared = server_mark.exists() and ledger_path(settings.data_dir).exists()
    if is_shared and not settings.storage_url:
        raise TaxiError(
            "The embedded warehouse and a SQL Server have both used this data folder, and either "
            "may need a file that the other has unloaded. Nothing was deleted. If the embedded one "
            f"is out of use, move all but {server_mark.name} out of {server_mark.parent}; if the "
            "server is, delete that file."
        )
    unloaded = ledger.batches(tables.batches.c.unloaded_at.is_not(None))
    hashes = dict.fromkeys(batch.file_hash for batch in unloaded if batch.file_hash)
    return [found for file_hash in hashes if (found := _if_unneeded(ledger, file_hash))]


def purge(settings: Settings, locks: Locks, ledger: Ledger, chosen: Unloaded) -> bool:
    """False if a load has taken the file up again. After a kill, the next purge finishes."""
    folders = LandingFolders(settings)
    with locks.file(chosen.file_hash):
        found = _if_unneeded(ledger, chosen.file_hash)
        for file in found.arrivals if found else ():
            if kept := folders.in_bronze(file):
                remove(kept)
                with suppress(OSError):
                    kept.parent.rmdir()
            if file.landing_path:
                folders.remove_folder(file.landing_path)
            if file.quarantine_path:
                folders.leave_quarantine(file, file.quarantine_path)
            ledger.move_file(file, bronze_path=None, landing_path=None, quarantine_path=None)
    return bool(found)


def _if_unneeded(ledger: Ledger, file_hash: str) -> Unloaded | None:
    batches = ledger.batches(file_hash=file_hash)
    own_ids = {batch.batch_id for batch in batches}
    arrivals = [
        file
        for file in ledger.imports(file_hash=file_hash)
        if file.bronze_path or file.landing_path or file.quarantine_path
    ]
    held = {file.import_file_id for file in arrivals if file.quarantine_path}
    newest = {(b.fleet, b.source_month): b for b in batches if b.rows or b.import_file_id in held}
    is_needed = (
        any(batch.state in (*WITH_ROWS, BatchState.RECEIVED) for batch in batches)
        # One that another file replaced can still be brought back.
        or not all(b.unloaded_at or b.replaced_by_batch_id in own_ids for b in newest.values())
        # A source reads its earlier extracts, to tell which rows are new.
        or any(file.source_name and file.bronze_path for file in arrivals)
    )
    if is_needed or not arrivals:
        return None
    return Unloaded(file_hash, arrivals, [batch for batch in batches if batch.unloaded_at])
