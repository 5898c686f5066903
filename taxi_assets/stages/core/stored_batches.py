"""What staging and core have stored of a fleet's batches, read from the ledger once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date, timedelta
from functools import cached_property

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal, TaxiError
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.records import Batch, ImportFile, Stage, StageOutput, StoredFile
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.core.ranking import ComparedFile
from taxi_assets.stages.staging.month import staged_batch
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.warehouse.base import StageStore
from taxi_assets.warehouse.stage_files import of_kind


class StoredBatches:
    """It is good for as long as the caller holds core's lock."""

    def __init__(self, worker: Worker, warehouse: StageStore, contract: Contract) -> None:
        self._worker, self._warehouse = worker, warehouse
        self.ledger, self.files = warehouse.ledger, warehouse.files(contract)
        self._staged: dict[int, StagedBatch] = {}
        self._with_files: set[int] = set()
        self._in_core: dict[int, StageOutput | None] = {}
        self._imports: dict[int, ImportFile] = {}

    def built_with(self, batch: Batch) -> Contract:
        """Today's contract if the batch's own is not on record."""
        today = self.files.contract
        if batch.contract_hash == today.hash:
            return today
        return self._contracts.get(batch.contract_hash, today)

    @cached_property
    def _contracts(self) -> dict[str, Contract]:
        return recorded_contracts(self.ledger, self.files.contract.fleet)

    def known(self, batch: Batch) -> StagedBatch:
        """Its facts. Retention may have cleared its files."""
        if batch.batch_id not in self._staged:
            if not (output := self.ledger.output(batch, Stage.STAGING)):
                return self.with_files(batch)
            self._staged[batch.batch_id] = StagedBatch(batch, output)
        return self._staged[batch.batch_id]

    def with_files(self, batch: Batch) -> StagedBatch:
        """Files that are gone are made again."""
        if batch.batch_id not in self._with_files:
            try:
                found = staged_batch(self._worker, self._warehouse, self.built_with(batch), batch)
            except Refusal as refusal:
                raise TaxiError(
                    f"The files of batch {batch.batch_id} ({batch.source_file_name}) are needed, "
                    f"and cannot be made again. {refusal} Or run `taxi unload {batch.batch_id}`."
                ) from None
            self._staged[batch.batch_id] = found
            self._with_files.add(batch.batch_id)
        return self._staged[batch.batch_id]

    def changes(self, batch: Batch) -> list[StoredFile]:
        """Its files of rows that update or delete others."""
        is_there = self.files.are_there(found := self.known(batch).files("changes"))
        return found if is_there else self.with_files(batch).files("changes")

    def in_core(self, batch: Batch) -> StageOutput | None:
        if batch.batch_id not in self._in_core:
            output = self.ledger.output(batch, Stage.CORE) if batch.is_current else None
            self._in_core[batch.batch_id] = output
        return self._in_core[batch.batch_id]

    def marks(self, batches: Iterable[Batch]) -> list[StoredFile]:
        outputs = filter(None, map(self.in_core, batches))
        return [file for output in outputs for file in of_kind(output.files, "marks")]

    def import_of(self, batch: Batch) -> ImportFile:
        if batch.batch_id not in self._imports:
            self._imports[batch.batch_id] = self.ledger.import_of(batch)
        return self._imports[batch.batch_id]

    def as_files(self, batches: Iterable[StagedBatch]) -> list[ComparedFile]:
        by_arrival = defaultdict[int, list[StagedBatch]](list)
        for one in batches:
            by_arrival[one.batch.arrival_id].append(one)
        return [
            ComparedFile(some, self._increment_of(some[0].batch)) for some in by_arrival.values()
        ]

    def _increment_of(self, batch: Batch) -> str | None:
        if batch.is_official:
            return None
        file = self.import_of(batch)
        # An increment holds only rows that its source has not given before, or replaces them.
        is_an_increment = file.source_details.keys() & {"rows_at_end", "is_increment"}
        return file.source_name if is_an_increment else None


def neighbours(batches: Collection[Batch], others: Sequence[Batch]) -> list[Batch]:
    """Those of `others`, apart from `batches`, that have a pickup within a day of theirs.

    The next day counts, since a time can be rounded to midnight.
    """
    ids = {batch.batch_id for batch in batches}
    if not (others := [other for other in others if other.batch_id not in ids]):
        return []
    days = {
        (f"{near:%Y-%m}", near.day)
        for month, day in {day for batch in batches for day in batch.pickup_days}
        for near in _around(date(int(month[:-3]), int(month[-2:]), day))
    }
    return [other for other in others if not days.isdisjoint(other.pickup_days)]


def _around(day: date) -> list[date]:
    return [day] if day in (date.min, date.max) else [day + timedelta(n) for n in (-1, 0, 1)]
