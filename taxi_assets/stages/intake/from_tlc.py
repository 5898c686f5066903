"""Taking in a month's file from the TLC, unless its version has been dealt with."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.ledger.states import BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.sources.tlc.base import Published, Tlc, ending_of
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.stages.intake.registration import rollback_note, seen_before
from taxi_assets.stages.intake.reprocess import reprocess
from taxi_assets.storage.files import remove, sha256_of

# In a file's source_details: a digest of its last bytes, and the version that could not be had.
ENDING, _OFFERED = "ending", "offered"
_GIVEN_UP = tables.batches.c.unloaded_at.is_not(None)


def last_version(ledger: Ledger, fleet: str, month: str) -> tuple[ImportFile, Batch] | None:
    """The version that the TLC last served for a month, with its latest try, if that is over."""
    files = ledger.imports(tables.imports.c.etag.is_not(None), fleet=fleet, named_month=month)
    # A reprocess has its parent's version, and says nothing of what the TLC serves.
    served = [file for file in files if file.parent_batch_id is None]
    if not served:
        return None
    file = next(one for one in reversed(files) if one.file_hash == served[-1].file_hash)
    batch = ledger.batch(file.batch_id)
    if batch.source_month != month:  # the file also has batches for other months
        batch = next(
            iter(ledger.batches(import_file_id=batch.import_file_id, source_month=month)), batch
        )
    if batch.state == BatchState.ABANDONED or batch.is_partial:
        return None
    return replace(file, etag=served[-1].etag), batch


def is_wanted_again(file: ImportFile, batch: Batch, options: Options) -> bool:
    """Whether a version that has been dealt with must be taken in even if it is unchanged."""
    overruled = options if batch.failure or batch.replaced_by_batch_id else options.unmet_by(batch)
    was_unloaded = batch.unloaded_at and Options.of(batch).rolled_back_to is None
    return bool(was_unloaded or overruled.flags or file.cause == Cause.BAD_REQUEST)


def receive_from_tlc(
    intake: Intake, tlc: Tlc, contract: Contract, month: str, options: Options
) -> Receipt:
    ledger = intake.ledger
    last = last_version(ledger, contract.fleet, month)
    known = [str(last[0].etag)] if last and not is_wanted_again(*last, options) else []
    folder = intake.worker.scratch.new_folder()
    try:
        published = _last_file_from(ledger, tlc)
        try:
            found = tlc.download_month(contract, month, folder, known, published)
        except Refusal as refusal:
            return _record_failure(intake, tlc, contract, month, options, refusal)
        if last and found.version and found.version in known:
            receipt = _repeat_earlier_result(intake, contract, *last)
        else:
            path = folder / found.name
            origin: dict[str, Any] = {"file_path": found.location, "etag": found.version}
            if not found.version:
                origin["source_details"] = {ENDING: ending_of(path)}
            if last and _is_an_earlier_version(ledger, sha256_of(path), *last):
                options = options.but(rebuild=True)
            arrival = Arrival(path, found.name, options, contract.fleet, True, origin)
            receipt = intake.receive(arrival)
        if not options.max_rows:
            _no_longer_behind(ledger, contract.fleet, month, receipt.batch_id)
        return receipt
    finally:
        remove(folder)


def _record_failure(
    intake: Intake, tlc: Tlc, contract: Contract, month: str, options: Options, refusal: Refusal
) -> Receipt:
    """A loaded month is behind only if the TLC was seen to have a version that is new here."""
    ledger, fleet, name = intake.ledger, contract.fleet, contract.official_name(month)
    origin: dict[str, Any] = {"file_path": tlc.location}
    whole = [batch for batch in ledger.current(fleet, month) if batch.is_whole_month]
    if whole and (offered := tlc.on_offer(contract, month)):
        if _is_known(ledger, offered, whole[-1]):
            _no_longer_behind(ledger, fleet, month, None)
        else:
            origin["source_details"] = {_OFFERED: offered.stamp}
            refusal = Refusal(
                Cause.REPUBLISHED,
                f"{month} is behind: the TLC has republished it, and core still has the earlier "
                f"file. {refusal.problem}",
                f"{refusal.next_step} `taxi load {month} --fleet {fleet}` fetches it.",
            )
    return intake.record_absence(Arrival(Path(name), name, options, fleet, origin=origin), refusal)


def _is_known(ledger: Ledger, offered: Published, in_core: Batch) -> bool:
    """Whether that version is in core, was the last to be dealt with, or has been given up."""
    fleet, month = in_core.fleet, in_core.month
    files = ledger.imports(fleet=fleet, named_month=month)
    given_up = ledger.batches(_GIVEN_UP, fleet=fleet, source_month=month, file_hash=None)
    if any(ledger.import_of(b).source_details.get(_OFFERED) == offered.stamp for b in given_up):
        return True
    served = [f for f in files if f.etag is not None and f.file_hash == in_core.file_hash]
    if not served:  # it was loaded from a path, so only its size can tell
        own = ledger.import_of(in_core)
        if own.file_name != offered.name or offered.size in (None, own.file_size_bytes):
            return True
    if last := last_version(ledger, fleet, month):
        served.append(last[0])
    return any(
        offered.is_still(file.etag, file.file_size_bytes, file.source_details.get(ENDING))
        for file in served
    )


def _no_longer_behind(ledger: Ledger, fleet: str, month: str, successor: int | None) -> None:
    """The failed downloads give way to the batch that came of this one, or else to core's."""
    failed = ledger.imports(cause=Cause.REPUBLISHED, fleet=fleet, named_month=month)
    for batch in (ledger.batch(file.batch_id) for file in failed):
        if not batch.replaced_by_batch_id:
            in_core = (other.batch_id for other in ledger.current(fleet, month))
            by = successor or max(in_core, default=None)
            ledger.update_batch(batch.batch_id, replaced_by_batch_id=by)


def _is_an_earlier_version(
    ledger: Ledger, file_hash: str, last: ImportFile, its_batch: Batch
) -> bool:
    """Whether the TLC has gone back to a version of the file that was replaced here."""
    seen = seen_before(ledger, file_hash, last.fleet, None, is_official=True)
    was_unloaded = its_batch.unloaded_at and not rollback_note(ledger, its_batch)
    is_news = file_hash != last.file_hash or its_batch.failure or was_unloaded
    return bool(is_news and seen.replaced and not seen.batches)


def _last_file_from(ledger: Ledger, tlc: Tlc) -> str | None:
    """The name of a file that this address is known to have."""
    file = tables.imports.c
    from_there = file.file_path.startswith(tlc.location, autoescape=True) & file.etag.is_not(None)
    newest = sa.select(file.file_name).where(from_there).order_by(file.import_file_id.desc())
    return next((name for (name,) in ledger.select(newest.limit(1))), None)


def _repeat_earlier_result(
    intake: Intake, contract: Contract, file: ImportFile, batch: Batch
) -> Receipt:
    """This version was handled before, so repeat that result and do not download it again."""
    is_blocked = batch.state == BatchState.BLOCKED
    if note := rollback_note(intake.ledger, batch):
        intake.worker.reporter.warn(note)
    if batch.replaced_by_batch_id or not (file.quarantine_path or is_blocked):
        return Receipt(file.file_name)
    if is_blocked or batch.contract_hash != contract.hash:
        return reprocess(intake, [batch], "Its month was asked for again.")[0]
    # Point the batch at this run, so that this run fails with the batch's cause.
    intake.ledger.update_batch(batch.batch_id, dagster_run_id=intake.worker.run_id)
    refusal = Refusal(Cause(str(file.cause)), "The TLC has not changed it.", str(file.message))
    return Receipt(file.file_name, refusal=refusal, quarantined=True, batch_id=batch.batch_id)
