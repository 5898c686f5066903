"""What `taxi clean` removes: old landing copies, replaced files, and those that were unloaded."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from taxi_assets.contracts.catalog import load_entities
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.ledger.states import FILE_MOVES, WITH_ROWS, BatchState, FileState
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.version import ledger_path
from taxi_assets.months import utc_now
from taxi_assets.runtime.locks import Locks
from taxi_assets.settings import Settings
from taxi_assets.stages.intake.landing_folders import LandingFolders
from taxi_assets.storage.files import remove, sha256_of
from taxi_assets.warehouse.base import Warehouse


@dataclass(frozen=True)
class Cleaning:
    expired: list[ImportFile]
    kept: list[ImportFile]  # due, but Bronze does not have their bytes


def clean(
    settings: Settings,
    locks: Locks,
    warehouse: Warehouse,
    contracts: dict[str, Contract],
    *,
    dry_run: bool = False,
) -> Cleaning:
    """Expire landing copies after the contract's number of days, but never an only copy."""
    ledger, folders, cleaning = warehouse.ledger, LandingFolders(settings), Cleaning([], [])
    entities = load_entities(settings.contracts_dir)
    for file in ledger.imports(tables.imports.c.landing_path.is_not(None)):
        contract = contracts.get(file.fleet) or entities.get(file.source_name or "")
        if not (contract and _can_expire(file)):
            continue
        if utc_now() - file.imported_at < timedelta(days=contract.landing_retention_days):
            continue
        kept = folders.in_bronze(file)
        if not (kept and kept.is_file() and sha256_of(kept) == file.file_hash):
            cleaning.kept.append(file)
            continue
        cleaning.expired.append(file)
        if not dry_run:
            if isinstance(contract, Contract):
                with locks.core(file.fleet):
                    in_core = ledger.batches(import_file_id=file.import_file_id, is_current=True)
                    for batch in in_core:
                        warehouse.clear_rebuildable_rows(contract, batch)
            with ledger.transaction():
                if _can_expire(ledger.lock_import(file)):  # another command may have come first
                    folders.remove_folder(str(file.landing_path))
                    ledger.move_file(file, FileState.EXPIRED, landing_path=None)
    for contract in () if dry_run else contracts.values():
        with locks.core(contract.fleet):
            if warehouse.serves_stage_files and ledger.batches(fleet=contract.fleet):
                warehouse.publish(contract)  # after a kill, readers may still have the old files
            warehouse.sweep(contract)
    if not dry_run:
        warehouse.vacuum(contracts.values())
    return cleaning


def _can_expire(file: ImportFile) -> bool:
    return FileState.EXPIRED in FILE_MOVES[FileState(file.landing_status)]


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
    """Delete a file for good, or return False if a load has taken it up again.

    After a kill, the next purge finishes.
    """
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
