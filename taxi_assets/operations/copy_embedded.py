"""Bringing the embedded warehouse's months into SQL Server, from the Bronze that they share."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from taxi_assets.contracts.catalog import require_contract
from taxi_assets.errors import Cause
from taxi_assets.ledger.contracts import require_overrides
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import BatchState
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt, origin_of
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.storage.files import link_or_copy
from taxi_assets.warehouse.base import Warehouse
from taxi_assets.warehouse.delta.opening import read_ledger
from taxi_assets.warehouse.delta.store import Lakehouse
from taxi_assets.warehouse.small_tables import MONTHLY_REPORT, ZONES


def copy_embedded(intake: Intake, warehouse: Warehouse) -> Iterator[Receipt]:
    """Files come in the order in which they first arrived, so later versions stay the later."""
    settings = intake.worker.settings
    reader = replace(intake.worker, settings=settings.embedded)
    with closing(Lakehouse(reader, embedded := read_ledger(reader.settings), {})) as source:
        reference = {table.name: source.rows_of(table) for table in (ZONES, MONTHLY_REPORT)}
        current = embedded.batches(is_current=True, is_partial=False)
        current += embedded.in_state(BatchState.KEPT)
        by_arrival: dict[tuple[int, str], list[Batch]] = {}
        for batch in current:
            by_arrival.setdefault((batch.arrival_id, batch.fleet), []).append(batch)
        files = [(embedded.import_of(some[0]), some) for _, some in sorted(by_arrival.items())]
        for name in {file.fleet or file.source_name for file, _ in files}:
            require_contract(name, settings.contracts_dir)
        # The server's ledger is new, so only this one knows which rules the months were built by.
        for fleet in sorted(intake.contracts.keys() & {batch.fleet for batch in current}):
            require_overrides(embedded, intake.contracts[fleet])
    for table in (ZONES, MONTHLY_REPORT):
        if rows := reference[table.name]:
            with intake.worker.locks.named("reference"):
                warehouse.replace_rows(table, rows)
    shapes = settings.embedded.zone_shapes
    if shapes != settings.zone_shapes and shapes.exists():
        link_or_copy(shapes, settings.zone_shapes)
    hashes = {batch.file_hash for batch in current}
    for file, batches in files:
        there = intake.ledger.current(file.fleet, batches[0].source_month or "")
        has_newer = any(other.is_whole_month and other.file_hash not in hashes for other in there)
        if not (batches[0].is_official and has_newer):
            yield intake.receive(
                Arrival(
                    settings.embedded.bronze / str(file.bronze_path),
                    file.file_name,
                    _as_accepted(Options.of(batches[0])),
                    file.fleet,
                    is_ours=True,
                    origin=origin_of(file),
                    expected_hash=file.file_hash,
                    months=file.months,
                    only_months=[batch.month for batch in batches if batch.fleet],
                )
            )


def _as_accepted(options: Options) -> Options:
    """Whatever change the file makes has been made in the embedded warehouse already."""
    options = options.for_a_rebuild
    return options.but(replace=None, rebuild=False, waived=(*options.waived, Cause.LARGE_CHANGE))
