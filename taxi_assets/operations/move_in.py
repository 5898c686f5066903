"""Bringing the embedded warehouse's months into SQL Server, from the Bronze that they share."""

import json
from collections.abc import Callable

from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.sqlite import read_sqlite_ledger
from taxi_assets.loading.arrival import Arrival, Options, Receipt, origin_of
from taxi_assets.loading.intake import receive
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.loading.reprocess import by_file
from taxi_assets.warehouse.views import zones_file


class MoveIn:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        embedded = read_sqlite_ledger(pipeline.settings.data_dir)
        batches = embedded.batches(is_current=True, is_partial=False)
        self._imports = {batch.batch_id: embedded.import_of(batch) for batch in batches}
        self._hashes = {batch.file_hash for batch in batches}
        embedded.close()
        self.files = by_file(batches)

    def copy_zones(self) -> None:
        path = zones_file(self._pipeline.settings)
        if lines := path.read_bytes().splitlines() if path.exists() else None:
            self._pipeline.warehouse.replace_zones([json.loads(line) for line in lines])

    def copier(self, batches: list[Batch]) -> Callable[[], list[Receipt]]:
        return lambda: [self._copy(batches)]

    def _copy(self, batches: list[Batch]) -> Receipt:
        pipeline, file = self._pipeline, self._imports[batches[0].batch_id]
        there = [
            other
            for batch in batches
            for other in pipeline.ledger.current(batch.fleet, batch.month)
        ]
        strangers = [other for other in there if other.file_hash not in self._hashes]
        if batches[0].is_official and (
            newer := [other for other in strangers if other.is_whole_month]
        ):
            return Receipt(file.file_name, already_loaded=newer)
        before = Options.of(batches[0])
        # Files that stood side by side there stand side by side here, with no second guessing.
        options = Options(force=before.force, waived=before.waived, add=not strangers)
        arrival = Arrival(
            pipeline.settings.bronze / str(file.bronze_path),
            file.file_name,
            options,
            file.fleet,
            is_ours=True,
            origin=origin_of(file),
            expected_hash=file.file_hash,
            months=file.months,
            only_months=[batch.month for batch in batches],
        )
        return receive(pipeline, arrival)
