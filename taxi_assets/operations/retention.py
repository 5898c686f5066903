"""Expiring landing copies after the contract's number of days, but never an only copy."""

from dataclasses import dataclass
from datetime import timedelta

from taxi_assets.files import sha256_of
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import LEGAL_MOVES, ImportFile, State
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.months import utc_now


@dataclass(frozen=True)
class Cleaning:
    expired: list[ImportFile]
    kept: list[ImportFile]  # due, but Bronze does not have their bytes


def expire_landing_copies(pipeline: Pipeline, *, dry_run: bool = False) -> Cleaning:
    cleaning = Cleaning([], [])
    for file in pipeline.ledger.imports(tables.imports.c.landing_path.is_not(None)):
        contract = pipeline.contracts.get(file.fleet)
        if not contract or State.EXPIRED not in LEGAL_MOVES[State(file.landing_status)]:
            continue
        if utc_now() - file.imported_at < timedelta(days=contract.landing_retention_days):
            continue
        kept = pipeline.zone.in_bronze(file)
        if not (kept and kept.is_file() and sha256_of(kept) == file.file_hash):
            cleaning.kept.append(file)
            continue
        cleaning.expired.append(file)
        if not dry_run:
            for batch in pipeline.ledger.batches(import_file_id=file.import_file_id):
                if batch.is_current:
                    pipeline.warehouse.clear_rebuildable_rows(contract, batch)
            pipeline.zone.remove_folder(str(file.landing_path))
            pipeline.ledger.move(file, State.EXPIRED, landing_path=None)
    return cleaning
