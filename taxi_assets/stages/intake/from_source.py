"""Running an API or database source. What it extracts then takes the path of any file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from pydantic import SecretStr

from taxi_assets.contracts.source import ApiSource, Source
from taxi_assets.errors import Cause, Refusal
from taxi_assets.files import remove
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import ImportFile
from taxi_assets.ledger.states import FileState
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import from_and_to
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.database import Database
from taxi_assets.sources.extract import Extract, Extractor
from taxi_assets.sources.socrata import Socrata
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.warehouse.sqlserver.server import Server


def open_extractor(source: Source, settings: Settings, reporter: Reporter) -> Extractor:
    def open_server(text: str) -> sa.Engine:
        return Server(settings.model_copy(update={"connection_string": SecretStr(text)})).engine()

    if isinstance(source, ApiSource):
        return Socrata(source, settings, reporter)
    return Database(source, settings, reporter, open_server)


def extracts_in_bronze(ledger: Ledger, settings: Settings, source: Source) -> list[Extract]:
    """Oldest first. One that was rebuilt, or skipped as known, is there once."""
    file = tables.imports.c
    in_bronze = file.bronze_path.is_not(None) & (file.landing_status != FileState.READY_FOR_BRONZE)
    kept = {
        one.file_hash: one.bronze_path for one in ledger.imports(in_bronze, source_name=source.name)
    }
    by_number = {
        one.source_details["sequence"]: one
        for one in ledger.imports(
            in_bronze | (file.cause == Cause.SEEN_BEFORE), source_name=source.name
        )
    }
    return [_as_extract(one, settings, ledger, kept) for _, one in sorted(by_number.items())]


def _as_extract(
    file: ImportFile, settings: Settings, ledger: Ledger, kept: dict[str | None, str | None]
) -> Extract:
    path = kept.get(file.file_hash) or ledger.import_of(ledger.batch(file.batch_id)).bronze_path
    return Extract(
        settings.bronze / str(path),
        file.file_path,
        file.watermark_start,
        file.watermark_end,
        file.source_details,
    )


def holding_up(ledger: Ledger, source: Source) -> ImportFile | None:
    """The source's newest extract, if it is in quarantine."""
    newest = ledger.imports(tables.imports.c.file_hash.is_not(None), source_name=source.name)[-1:]
    return next((file for file in newest if file.quarantine_path), None)


def extract_source(
    intake: Intake, source: Source, options: Options, stretch: str | None = None
) -> Iterator[Receipt]:
    """What is new, or else all of `stretch`, which is FROM..TO."""
    settings, ledger, folder = intake.worker.settings, intake.ledger, intake.worker.new_folder()
    window = from_and_to(stretch) if stretch else None
    origin: dict[str, Any] = source.model_dump(
        include={"source_system", "source_type", "load_type"}
    )
    origin["source_name"] = source.name
    with intake.worker.lock(f"source-{source.name}"):
        earlier = extracts_in_bronze(ledger, settings, source)
        sequence = earlier[-1].details["sequence"] if earlier else 0
        try:
            for extract in open_extractor(source, settings, intake.worker.reporter).extract(
                earlier, folder, window
            ):
                sequence += 1
                # A name of its own, or a small increment could pass for a correction of the last.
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
                receipt = intake.receive(
                    Arrival(
                        extract.path, name, options, source.fleet, is_ours=True, origin=provenance
                    ),
                )
                remove(extract.path)
                yield receipt
                if receipt.refusal and not isinstance(source, ApiSource):
                    break  # going on would move the watermark past it
        except Refusal as refusal:
            yield intake.record_absence(
                Arrival(Path(source.name), source.name, options, source.fleet, origin=origin),
                refusal,
            )
        finally:
            remove(folder)
