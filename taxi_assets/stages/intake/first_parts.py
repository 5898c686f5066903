"""A file that has grown takes the place of its first parts, which were taken before it was whole.

The bytes prove which those are, so no comparison of trips is needed.
"""

import zipfile
from typing import IO

from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.sources.inbox import Found, is_unchanged
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.stages.intake.trips import supersede
from taxi_assets.storage.objects import Place


def receive_whole(intake: Intake, found: Found, options: Options, fleet: str | None) -> Receipt:
    ledger = intake.ledger
    copies = [] if options.max_rows else _earlier_copies(intake, found)
    parts = [file for file, growth in copies if growth]
    was_loaded_whole = len(parts) < len(copies)
    if was_loaded_whole and any(b.is_current or b.is_waiting for b in _batches_of(ledger, parts)):
        options = options.but(rebuild=True)  # it was sent again, and its first part replaced it
    receipt = intake.receive(Arrival.of(found, options, fleet))
    if parts and not is_unchanged(found):  # it may have been overwritten before it was copied
        still = {file.import_file_id for file, _ in _earlier_copies(intake, found)}
        parts = [part for part in parts if part.import_file_id in still]
    if parts and receipt.batches:
        _replace(ledger, parts, receipt.batches)
    return receipt


def _replace(ledger: Ledger, parts: list[ImportFile], whole: list[Batch]) -> None:
    with ledger.transaction():
        earlier = _batches_of(ledger, parts)
        for batch in earlier:
            if not batch.is_current:
                supersede(ledger, batch, whole[0])
        in_core = {_place(batch): batch for batch in earlier if batch.is_current}
        # `replace` reaches only a batch's own month. Should the whole file have lost a month,
        # core takes it for a correction, which reaches them all.
        if in_core.keys() <= set(map(_place, whole)):
            for batch in whole:
                if (part := in_core.get(_place(batch))) and not Options.of(batch).replace:
                    options = ledger.lock_batch(batch).options | {"replace": part.batch_id}
                    ledger.update_batch(batch.batch_id, options=options)


def _batches_of(ledger: Ledger, files: list[ImportFile]) -> list[Batch]:
    return [batch for file in files for batch in ledger.batches(import_file_id=file.import_file_id)]


def _place(batch: Batch) -> tuple[str, str | None]:
    return batch.fleet, batch.source_month


def _earlier_copies(intake: Intake, found: Found) -> list[tuple[ImportFile, int]]:
    """The latest arrivals from its path whose bytes it begins with, each with its growth since."""
    copies, path = [], str(found.path).encode(errors="replace").decode()  # as the ledger has it
    for file in reversed(intake.ledger.imports(file_name=found.name)):
        if file.file_path == path and (copy := intake.folders.kept_copy(file)):
            if (growth := _growth(found, copy)) is None:
                break
            copies.append((file, growth))
    return copies


def _growth(found: Found, copy: Place) -> int | None:
    """How many bytes it has gained since an earlier copy. None if it has changed otherwise."""
    size = sum(stat.st_size for stat in found.files.values())
    try:
        with copy.open("rb") as earlier:
            if not found.is_folder:
                return size - earlier.tell() if _begins_with(found.path, earlier) else None
            with zipfile.ZipFile(earlier) as archive:
                parts, entries = found.parts_by_name, archive.infolist()
                if all(_begins_with(parts[e.filename], archive.open(e)) for e in entries):
                    return size - sum(entry.file_size for entry in entries)
    except (OSError, KeyError, zipfile.BadZipFile):
        pass  # a part is gone; intake tells of a file that cannot be read
    return None


def _begins_with(whole: Place, part: IO[bytes]) -> bool:
    with whole.open("rb") as stream:
        while block := part.read(1 << 20):
            if stream.read(len(block)) != block:
                return False
    return True
