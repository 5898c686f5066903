"""Taking in a month's file from the TLC, unless its version has been dealt with."""

from pathlib import Path

import sqlalchemy as sa

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.files import remove
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.ledger.states import BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.sources.tlc.base import Tlc
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.stages.intake.reprocess import reprocess


def known_versions(ledger: Ledger, fleet: str, month: str) -> dict[str, tuple[ImportFile, Batch]]:
    """The TLC's versions of a month that have been dealt with, oldest first."""
    known: dict[str, tuple[ImportFile, Batch]] = {}
    for file in ledger.imports(tables.imports.c.etag.is_not(None), fleet=fleet, named_month=month):
        batch = ledger.batch(file.batch_id)
        known.pop(str(file.etag), None)
        if batch.state != BatchState.ABANDONED and not batch.is_partial:
            known[str(file.etag)] = file, batch
    return known


def receive_from_tlc(
    intake: Intake, tlc: Tlc, contract: Contract, month: str, options: Options
) -> Receipt:
    ledger, name = intake.ledger, contract.official_name(month)
    overruled = options.force or options.add or options.replace or options.times
    known = {
        version: (file, batch)
        for version, (file, batch) in known_versions(ledger, contract.fleet, month).items()
        if not (
            batch.unloaded_at or (batch.failure and overruled) or file.cause == Cause.BAD_REQUEST
        )
    }
    folder = intake.worker.new_folder()
    try:
        published = _last_file_from(ledger, tlc)
        try:
            found = tlc.download_month(contract, month, folder, list(known), published)
        except Refusal as refusal:
            origin = {"file_path": tlc.location}
            absent = Arrival(Path(name), name, options, contract.fleet, origin=origin)
            return intake.record_absence(absent, refusal)
        if found.version and found.version in known:
            return _answer_as_before(intake, contract, *known[found.version])
        origin = {"file_path": found.location, "etag": found.version}
        return intake.receive(
            Arrival(folder / found.name, found.name, options, contract.fleet, True, origin)
        )
    finally:
        remove(folder)


def _last_file_from(ledger: Ledger, tlc: Tlc) -> str | None:
    """The name of a file that this address is known to have."""
    file = tables.imports.c
    from_there = file.file_path.startswith(tlc.location, autoescape=True) & file.etag.is_not(None)
    newest = sa.select(file.file_name).where(from_there).order_by(file.import_file_id.desc())
    return next((name for (name,) in ledger.select(newest.limit(1))), None)


def _answer_as_before(
    intake: Intake, contract: Contract, file: ImportFile, batch: Batch
) -> Receipt:
    """For a version that need not be downloaded again."""
    is_blocked = batch.state == BatchState.BLOCKED
    if batch.replaced_by_batch_id or not (file.quarantine_path or is_blocked):
        return Receipt(file.file_name)
    if is_blocked or batch.contract_hash != contract.hash:
        return reprocess(intake, [batch], "Its month was asked for again.")[0]
    # This run is now the one that the file has failed.
    intake.ledger.update_batch(batch.batch_id, dagster_run_id=intake.worker.run_id)
    refusal = Refusal(Cause(str(file.cause)), "The TLC has not changed it.", str(file.message))
    return Receipt(file.file_name, refusal=refusal, quarantined=True, batch_id=batch.batch_id)
