"""A file that has grown takes the place of its first parts, which were taken before it was whole.

The bytes prove which those are, so no comparison of trips is needed.
"""

import zipfile
from typing import IO

from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.object_storage import Place
from taxi_assets.readers.naming import PARTS_SUFFIX
from taxi_assets.stages.intake.arrival import Options, Receipt
from taxi_assets.stages.intake.receive import Intake, supersede


def replace_first_parts(intake: Intake, whole: ImportFile, receipt: Receipt) -> None:
    """`whole` is the arrival that the receipt is for."""
    ledger = intake.ledger
    if not (waiting := [batch for batch in receipt.batches if batch.is_waiting]):
        return
    first_parts = _first_parts(intake, whole)
    with ledger.transaction():
        earlier = [
            batch
            for file in first_parts
            for batch in ledger.batches(import_file_id=file.import_file_id)
        ]
        for batch in earlier:
            if not batch.is_current:
                supersede(ledger, batch, waiting[0])
        in_core = {_place(batch): batch for batch in earlier if batch.is_current}
        # `replace` reaches only a batch's own month. Should the whole file have lost a month,
        # core takes it for a correction, which reaches them all.
        if in_core.keys() <= set(map(_place, receipt.batches)):
            for batch in waiting:
                if (part := in_core.get(_place(batch))) and not Options.of(batch).replace:
                    options = batch.options | {"replace": part.batch_id}
                    ledger.update_batch(batch.batch_id, options=options)


def _place(batch: Batch) -> tuple[str, str | None]:
    return batch.fleet, batch.source_month


def _first_parts(intake: Intake, whole: ImportFile) -> list[ImportFile]:
    """The latest arrivals from the same path, as far back as the whole file begins with them."""
    copy, found = _copy_of(intake, whole), []
    for file in reversed(intake.ledger.imports(file_name=whole.file_name)):
        if file.file_path != whole.file_path or file.file_hash == whole.file_hash:
            continue
        if copy and (part := _copy_of(intake, file)):
            if not _has_grown_from(copy, part, is_folder=whole.file_name.endswith(PARTS_SUFFIX)):
                break
            found.append(file)
    return found


def _copy_of(intake: Intake, file: ImportFile) -> Place | None:
    """An arrival that was skipped or released has its bytes under another."""
    same_bytes = intake.ledger.imports(file_hash=file.file_hash) if file.file_hash else []
    return next(filter(None, map(intake.folders.kept_copy, same_bytes)), None)


def _has_grown_from(whole: Place, part: Place, *, is_folder: bool) -> bool:
    with whole.open("rb") as later, part.open("rb") as earlier:
        if not is_folder:
            return _begins_with(later, earlier)
        try:
            with zipfile.ZipFile(later) as after, zipfile.ZipFile(earlier) as before:
                return set(before.namelist()) <= set(after.namelist()) and all(
                    _begins_with(after.open(name), before.open(name)) for name in before.namelist()
                )
        except zipfile.BadZipFile:  # it is a file that only has such a name
            return False


def _begins_with(whole: IO[bytes], part: IO[bytes]) -> bool:
    while block := part.read(1 << 20):
        if whole.read(len(block)) != block:
            return False
    return True
