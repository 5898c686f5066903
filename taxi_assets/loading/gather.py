"""Collecting what there is to load: from the inbox, from Bronze and from the TLC."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.files import remove
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, Failure, ImportFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.loading.arrival import Arrival, Options, Receipt
from taxi_assets.loading.intake import receive, record_absence
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.loading.reprocess import by_file, reprocess
from taxi_assets.locks import exclusive
from taxi_assets.readers.naming import named_fleet, named_month
from taxi_assets.sources.inbox import arrivals_in, has_arrived, relative_name
from taxi_assets.sources.tlc.base import Tlc


def gather_month(
    pipeline: Pipeline,
    tlc: Tlc | None,
    contract: Contract,
    month: str,
    options: Options,
    inbox_files: Sequence[str] | None = None,
) -> list[Receipt]:
    """What waits for the month, the TLC's file if it is new, and batches of an older contract."""
    ledger = pipeline.ledger
    with gathering(pipeline, contract.fleet, month):
        receipts = list(unfinished(pipeline, fleet=contract.fleet, source_month=month))
        for arrival in inbox_arrivals(pipeline, options, only=inbox_files):
            fleet = named_fleet(arrival.name, pipeline.contracts)
            if fleet in (None, contract.fleet) and named_month(arrival.name) in (None, month):
                receipts.append(receive_from_inbox(pipeline, arrival))
        receipts = [_only(receipt, contract.fleet, month) for receipt in receipts]
        if tlc and not any(batch.is_official for r in receipts for batch in r.batches):
            receipts.append(fetch_month(pipeline, tlc, contract, month, options))
        leaving = {
            batch_id
            for receipt in receipts
            for batch in receipt.waiting
            for batch_id in Options.of(batch).expected_to_replace
        }
        for batch in ledger.current(contract.fleet, month):
            if batch.contract_hash != contract.hash and batch.batch_id not in leaving:
                overrule = Options(force=options.force)
                receipts.append(reprocess(pipeline, [batch], "The contract changed.", overrule))
    return receipts


def gathering(pipeline: Pipeline, fleet: str, month: str) -> AbstractContextManager[None]:
    return exclusive(pipeline.settings.data_dir, f"gather-{fleet}-{month}")


def _only(receipt: Receipt, fleet: str, month: str) -> Receipt:
    """A file with no month in its name may be for others; those batches go on waiting."""

    def here(batches: list[Batch]) -> list[Batch]:
        return [batch for batch in batches if (batch.fleet, batch.month) == (fleet, month)]

    return replace(
        receipt, waiting=here(receipt.waiting), already_loaded=here(receipt.already_loaded)
    )


def unfinished(
    pipeline: Pipeline, is_wanted: Callable[[ImportFile], bool] = lambda file: True, **equal: object
) -> Iterator[Receipt]:
    """Batches that wait for their month's run, and those whose run was interrupted."""
    ledger = pipeline.ledger
    for batch in ledger.waiting(is_partial=False, **equal):
        if is_wanted(ledger.import_of(batch)):
            yield Receipt(batch.source_file_name, [batch], batch_id=batch.batch_id)
    yield from read_again(pipeline, is_wanted, **equal)


def read_again(
    pipeline: Pipeline, is_wanted: Callable[[ImportFile], bool] = lambda file: True, **equal: object
) -> Iterator[Receipt]:
    """Batches whose run was interrupted, from Bronze."""
    for batches in by_file(pipeline.ledger.interrupted(**equal)):
        if is_wanted(pipeline.ledger.import_of(batches[0])):
            yield reprocess(pipeline, batches, "Its load was interrupted.")


def inbox_arrivals(
    pipeline: Pipeline,
    options: Options,
    fleet: str | None = None,
    only: Sequence[str] | None = None,
) -> list[Arrival]:
    inbox = pipeline.settings.inbox
    return [
        Arrival(
            one.path, one.name, options, fleet, in_inbox=one, folder=one if one.is_folder else None
        )
        for one in arrivals_in(inbox, pipeline.settings)
        if only is None or relative_name(one.path, inbox) in only
    ]


def receive_from_inbox(pipeline: Pipeline, arrival: Arrival) -> Receipt:
    if arrival.in_inbox and has_arrived(arrival.in_inbox):
        return receive(pipeline, arrival)
    if arrival.path.exists():
        pipeline.reporter.warn(f"{arrival.name} is still being written; it stays in the inbox.")
    return Receipt(arrival.name)


def known_versions(ledger: Ledger, fleet: str, month: str) -> dict[str, tuple[ImportFile, Batch]]:
    """The TLC's versions of a month that have been dealt with, oldest first."""
    known: dict[str, tuple[ImportFile, Batch]] = {}
    for file in ledger.imports(tables.imports.c.etag.is_not(None), fleet=fleet, named_month=month):
        batch = ledger.batch(file.batch_id)
        known.pop(str(file.etag), None)
        if batch.failure != Failure.INTERRUPTED and not batch.is_partial:
            known[str(file.etag)] = file, batch
    return known


def fetch_month(
    pipeline: Pipeline, tlc: Tlc, contract: Contract, month: str, options: Options
) -> Receipt:
    ledger, name = pipeline.ledger, contract.official_name(month)
    overruled = options.force or options.add or options.replace
    known = {
        version: (file, batch)
        for version, (file, batch) in known_versions(ledger, contract.fleet, month).items()
        if not (
            batch.unloaded_at or (batch.failure and overruled) or file.cause == Cause.BAD_REQUEST
        )
    }
    folder = pipeline.worker.new_folder()
    try:
        try:
            found = tlc.download_month(contract, month, folder, list(known), _witness(ledger, tlc))
        except Refusal as refusal:
            origin = {"file_path": tlc.location}
            return record_absence(
                pipeline, Arrival(Path(name), name, options, contract.fleet, origin=origin), refusal
            )
        if found.version and found.version in known:
            return _as_before(pipeline, *known[found.version])
        origin = {"file_path": found.location, "etag": found.version}
        arrival = Arrival(
            folder / found.name, found.name, options, contract.fleet, True, origin=origin
        )
        return receive(pipeline, arrival)
    finally:
        remove(folder)


def _witness(ledger: Ledger, tlc: Tlc) -> str | None:
    """The name of the last file that came from this address."""
    file = tables.imports.c
    from_there = file.file_path.startswith(tlc.location, autoescape=True) & file.etag.is_not(None)
    newest = sa.select(file.file_name).where(from_there).order_by(file.import_file_id.desc())
    return next((name for (name,) in ledger.select(newest.limit(1))), None)


def _as_before(pipeline: Pipeline, file: ImportFile, batch: Batch) -> Receipt:
    """The TLC's file has not changed, so neither has the answer."""
    contract = pipeline.contracts[batch.fleet]
    kept_out = file.quarantine_path or batch.failure == Failure.BLOCKED
    if kept_out and not batch.replaced_by_batch_id:
        if batch.failure == Failure.BLOCKED or batch.contract_hash != contract.hash:
            return reprocess(pipeline, [batch], "Its month was asked for again.")
        refusal = Refusal(Cause(str(file.cause)), "The TLC has not changed it.", str(file.message))
        return Receipt(file.file_name, refusal=refusal, quarantined=True, batch_id=batch.batch_id)
    if batch.is_open:
        return Receipt(file.file_name, [batch], batch_id=batch.batch_id)
    current = pipeline.ledger.current(batch.fleet, batch.month)
    return Receipt(file.file_name, already_loaded=[b for b in current if b.is_official] or current)
