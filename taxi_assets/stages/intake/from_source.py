"""Running a source. What it extracts then takes the path of any file."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic import SecretStr

from taxi_assets.contracts.catalog import load_contracts, load_entities
from taxi_assets.contracts.source import (
    ApiSource,
    DatabaseSource,
    PythonSource,
    Source,
    StreamSource,
)
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import ImportFile
from taxi_assets.ledger.states import BatchState, FileState
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import current_month, from_and_to
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.extract import Extract, Extractor
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.storage.files import remove, sha256_of


def open_extractor(source: Source, settings: Settings, reporter: Reporter) -> Extractor:
    # Imported late, since a load of files needs none of them.
    from taxi_assets.sources.database.extractor import Database
    from taxi_assets.sources.python import Function
    from taxi_assets.sources.socrata import Socrata
    from taxi_assets.sources.stream.extractor import Stream
    from taxi_assets.warehouse.sqlserver.server import Server

    def open_server(text: str) -> sa.Engine:
        return Server(settings.model_copy(update={"connection_string": SecretStr(text)})).engine()

    match source:
        case ApiSource():
            return Socrata(source, settings, reporter)
        case DatabaseSource():
            return Database(source, settings, reporter, open_server)
        case PythonSource():
            return Function(source, settings, reporter)
    folder = settings.contracts_dir
    contract = load_contracts(folder).get(source.fleet or "") or load_entities(folder)[source.name]
    return Stream(source, contract, settings, reporter)


def extracts_in_bronze(ledger: Ledger, settings: Settings, source: Source) -> list[Extract]:
    """Oldest first. One that was rebuilt, or skipped as known, is there once."""
    file = tables.imports.c
    in_bronze = file.bronze_path.is_not(None) & (file.landing_status != FileState.READY_FOR_BRONZE)
    kept = {one.file_hash: one for one in ledger.imports(in_bronze, source_name=source.name)}
    by_number = {
        one.source_details["sequence"]: one
        for one in ledger.imports(
            in_bronze | (file.cause == Cause.SEEN_BEFORE), source_name=source.name
        )
    }
    in_core = set(ledger.select(sa.select(tables.batches.c.file_hash).filter_by(is_current=True)))
    return [
        replace(_as_extract(one, settings, ledger, kept), is_in_core=(one.file_hash,) in in_core)
        for _, one in sorted(by_number.items())
    ]


def _as_extract(
    file: ImportFile, settings: Settings, ledger: Ledger, kept: dict[str | None, ImportFile]
) -> Extract:
    with_bytes = kept.get(file.file_hash) or ledger.import_of(ledger.batch(file.batch_id))
    return Extract(
        settings.in_bronze(with_bytes.bronze_path),
        file.file_path,
        file.watermark_start,
        file.watermark_end,
        file.source_details,
        str(file.file_hash),
        file.source_details.get("rows", with_bytes.row_count or 0),
    )


def quarantined_extract(ledger: Ledger, source: Source) -> ImportFile | None:
    """The source's newest extract, if it is in quarantine and has not been given up."""
    newest = ledger.imports(
        tables.imports.c.file_hash.is_not(None), source_name=source.name, last=1
    )
    for file in newest:
        batches = ledger.in_state(BatchState.REFUSED, import_file_id=file.import_file_id)
        if file.quarantine_path and not any(batch.unloaded_at for batch in batches):
            return file
    return None


def extract_source(
    intake: Intake, source: Source, options: Options, stretch: str | None = None
) -> Iterator[Receipt]:
    """What is new, or else all of `stretch`, which is FROM..TO."""
    settings, ledger, folder = (
        intake.worker.settings,
        intake.ledger,
        intake.worker.scratch.new_folder(),
    )
    window = from_and_to(stretch) if stretch else None
    origin: dict[str, Any] = source.model_dump(
        include={"source_system", "source_type", "load_type"}
    )
    origin["source_name"] = source.name
    options = options.but(times=options.times or source.times)
    source = source.model_copy(update={"times": options.times})

    def record(refusal: Refusal) -> Receipt:
        # A gap gets its own name, so that a later failure does not count as a retry of it.
        name = (
            f"{source.name} (gap after {sequence})" if refusal.cause == Cause.GAP else source.name
        )
        absent = Arrival(Path(source.name), name, options, source.fleet, origin=origin)
        return intake.record_absence(absent, refusal)

    with intake.worker.locks.named(f"source-{source.name}"):
        earlier = extracts_in_bronze(ledger, settings, source)
        sequence = earlier[-1].details["sequence"] if earlier else 0
        extractor = open_extractor(source, settings, intake.worker.reporter)
        try:
            for extract in extractor.extract(earlier, folder, window):
                if isinstance(extract, Refusal):
                    yield record(extract)
                    continue
                sequence += 1
                # Each increment gets its own name, or it could pass for a correction.
                name = (
                    extract.path.name
                    if isinstance(source, ApiSource)
                    else f"{source.name}_{sequence}.parquet"
                )
                provenance = origin | {
                    "file_path": extract.location,
                    "watermark_start": extract.watermark_start,
                    "watermark_end": extract.watermark_end,
                    "source_details": extract.details | {"sequence": sequence},
                }
                its_own = _options_for(extract, source, earlier, ledger, options)
                receipt = intake.receive(
                    Arrival(
                        extract.path, name, its_own, source.fleet, is_ours=True, origin=provenance
                    )
                )
                remove(extract.path)
                yield receipt
                if receipt.refusal and not isinstance(source, ApiSource):
                    break  # going on would move the position past it
                earlier[:] = extracts_in_bronze(ledger, settings, source)
        except Refusal as refusal:
            yield record(refusal)
        finally:
            remove(folder)


def _options_for(
    extract: Extract, source: Source, earlier: list[Extract], ledger: Ledger, options: Options
) -> Options:
    has_changes = "changes" in extract.details
    follows_on = earlier and source.load_type == "incremental" and not isinstance(source, ApiSource)
    if source.fleet and (has_changes or follows_on or isinstance(source, StreamSource)):
        with_months = [file for file in ledger.imports(source_name=source.name) if file.months]
        fallback_month = with_months[-1].months[0] if with_months else current_month()
        return options.but(has_changes=has_changes, fallback_month=fallback_month)
    if source.load_type == "full" or isinstance(source, ApiSource):
        # A source that has gone back to an earlier state gives bytes that were replaced since.
        window = extract.watermark_start, extract.watermark_end
        hashes = [
            one.file_hash
            for one in earlier
            if source.load_type == "full" or (one.watermark_start, one.watermark_end) == window
        ]
        if len(hashes) > 1 and (now := sha256_of(extract.path)) in hashes and now != hashes[-1]:
            return options.but(rebuild=True)
    return options
