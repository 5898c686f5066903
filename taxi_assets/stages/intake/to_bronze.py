"""The way of an accepted file through the landing zone into Bronze."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from taxi_assets.errors import TaxiError, first_line
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.ledger.states import FileState
from taxi_assets.months import utc_now
from taxi_assets.readers.source_file import SourceFile
from taxi_assets.stages.intake.landing_folders import (
    Inspection,
    LandingFolders,
    bronze_path,
    landing_path,
)
from taxi_assets.stages.intake.recovery import abandon
from taxi_assets.stages.intake.registration import Registration
from taxi_assets.storage.files import link_or_copy, sha256_of


@contextmanager
def on_record(entry: Registration) -> Iterator[None]:
    """Start the arrival's batch, and abandon its batches if the work on them breaks off."""
    entry.start()
    try:
        yield
    except BaseException as error:
        with suppress(TaxiError):  # if the server or the storage is down, a later step does it
            for batch in entry.batches:
                abandon(entry.ledger, entry.worker.settings, batch, first_line(error))
        raise


def put_in_bronze(
    entry: Registration, copy: Path, source: SourceFile, found: Inspection, **values: Any
) -> ImportFile:
    """Copy the file to landing and Bronze. It counts as there only after `commit_bronze`."""
    folders, file = LandingFolders(entry.worker.settings), entry.ledger.import_of(entry.batches[0])
    folders.land(file, copy, found)
    file = entry.ledger.move_file(
        file,
        FileState.LANDING_WRITTEN,
        FileState.READY_FOR_BRONZE,
        landing_path=landing_path(file),
        bronze_path=bronze_path(entry.contract, source.schema, str(file.file_hash), source.suffix),
        warning_count=len(found.warnings),
        **values,
    )
    folders.write_manifest(file)
    folders.keep_in_bronze(file)
    return file


@contextmanager
def commit_bronze(entry: Registration, file: ImportFile, found: Inspection) -> Iterator[None]:
    """What the block records of the file's batches commits with it."""
    with entry.ledger.transaction():
        took = (utc_now() - file.imported_at).total_seconds()
        file = entry.ledger.move_file(
            file, FileState.BRONZE_PROCESSED, finished_at=utc_now(), duration_seconds=took
        )
        yield
    LandingFolders(entry.worker.settings).write_manifest(file)
    for warning in found.warnings:
        entry.worker.reporter.warn(f"{file.file_name}: {warning}")


def restore_bronze(entry: Registration, copy: Path, same_bytes: Batch) -> None:
    """Bytes that arrive again mend their copy in Bronze, if that is lost or damaged."""
    kept = LandingFolders(entry.worker.settings).in_bronze(entry.ledger.import_of(same_bytes))
    if kept and not (kept.exists() and sha256_of(kept) == entry.file_hash):
        link_or_copy(copy, kept)
        entry.worker.reporter.info(f"Restored the copy of {entry.arrival.name} in Bronze.")
