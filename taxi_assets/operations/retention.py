"""Expiring landing copies after the contract's number of days, but never an only copy."""

from dataclasses import dataclass
from datetime import timedelta

from taxi_assets.contracts.catalog import load_entities
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import ImportFile
from taxi_assets.ledger.states import FILE_MOVES, FileState
from taxi_assets.months import utc_now
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.intake.landing_folders import LandingFolders
from taxi_assets.storage.files import sha256_of
from taxi_assets.warehouse.base import Warehouse


@dataclass(frozen=True)
class Cleaning:
    expired: list[ImportFile]
    kept: list[ImportFile]  # due, but Bronze does not have their bytes


def clean(
    worker: Worker, warehouse: Warehouse, contracts: dict[str, Contract], *, dry_run: bool = False
) -> Cleaning:
    ledger, folders, cleaning = warehouse.ledger, LandingFolders(worker.settings), Cleaning([], [])
    entities = load_entities(worker.settings.contracts_dir)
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
                with worker.locks.core(file.fleet):
                    for batch in ledger.batches(
                        import_file_id=file.import_file_id, is_current=True
                    ):
                        warehouse.clear_rebuildable_rows(contract, batch)
            with ledger.transaction():
                if _can_expire(ledger.lock_import(file)):  # another command may have come first
                    folders.remove_folder(str(file.landing_path))
                    ledger.move_file(file, FileState.EXPIRED, landing_path=None)
    for contract in () if dry_run else contracts.values():
        with worker.locks.core(contract.fleet):
            if warehouse.serves_stage_files and ledger.batches(fleet=contract.fleet):
                warehouse.publish(contract)  # after a kill, readers may still have the old files
            warehouse.sweep(contract)
    return cleaning


def _can_expire(file: ImportFile) -> bool:
    return FileState.EXPIRED in FILE_MOVES[FileState(file.landing_status)]
