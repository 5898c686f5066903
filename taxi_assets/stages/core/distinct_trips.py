"""Working out which rows of the current batches are in core, month by month."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from taxi_assets import sql
from taxi_assets.contracts.differences import can_share_a_table
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal, TaxiError
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.records import Batch, Stage, StoredFile
from taxi_assets.stages.core.batch_trips import NO_MARKS, BatchTrips, apply_marks
from taxi_assets.stages.core.matching import Matcher, contested_minutes, has_a_pickup_in
from taxi_assets.stages.core.outdated import Outdated
from taxi_assets.stages.core.ranking import BatchPart
from taxi_assets.stages.core.replacement import Replacement
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.staging.month import staged_batch
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.warehouse.base import Warehouse
from taxi_assets.warehouse.stage_files import of_kind
from taxi_assets.worker import Worker


@dataclass
class DistinctTrips:
    worker: Worker
    warehouse: Warehouse
    contract: Contract
    db: sql.Duck
    scratch: Path
    _staged: dict[int, StagedBatch] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._outdated = Outdated(self.db, self.warehouse.files(self.contract))

    def replacement(self) -> Replacement:
        files = self.warehouse.files(self.contract)
        return Replacement(self.db, self.warehouse.ledger, files, self._with_files)

    def compute(
        self, months: Collection[str], in_core: Sequence[Batch], gone: Sequence[Batch]
    ) -> dict[str, list[BatchTrips]]:
        """Compute these months, and any other that shares a trip with them or did so before."""
        results, affected = {}, set()
        for month in sorted({*months, *self._apply_changes(in_core, gone)}):
            results[month], with_marks = self._month(month, in_core)
            touched = [batch for batch in (*in_core, *gone) if batch.month == month]
            affected |= with_marks | {
                other.month for other in _neighbours(touched, in_core) if self._had_marks(other)
            }
        for month in sorted(affected - results.keys()):
            results[month], _ = self._month(month, in_core)
        return results

    def newly_outdated(self, after: BatchTrips) -> int:
        """How many more of its valid rows are outdated than before the swap."""
        before = self._facts_on_record(after.staged.batch).get("outdated_valid_rows", 0)
        return max(0, after.facts.outdated_valid_rows - int(before))

    def _apply_changes(self, in_core: Sequence[Batch], gone: Sequence[Batch]) -> set[str]:
        """Returns the months whose rows the entering batches change, or the leaving ones did."""
        changing = [batch for batch in in_core if Options.of(batch).has_changes]
        self._outdated.read([file for b in changing for file in self._changes_of(b)], in_core)
        entering = {batch.batch_id for batch in changing if not batch.is_current}
        months = {
            batch.month
            for batch in in_core
            if self._outdated.may_change(batch, entering) and self._as_changed(batch).outdated_rows
        }
        if any(Options.of(batch).has_changes for batch in gone):
            months |= {b.month for b in in_core if self._facts_on_record(b).get("outdated_rows")}
        return months

    def _changes_of(self, batch: Batch) -> list[StoredFile]:
        """The batch's files of changes. Retention may have cleared its other files."""
        known, files = self._on_record(batch), self.warehouse.files(self.contract)
        if not (known and files.are_there(known.files("changes"))):
            known = self._with_files(batch)
        return known.files("changes")

    def _as_changed(self, batch: Batch) -> StagedBatch:
        return self._outdated.apply(self._with_files(batch))

    def _facts_on_record(self, batch: Batch) -> dict[str, Any]:
        output = self.warehouse.ledger.output(batch, Stage.CORE)
        return output.facts if output else {}

    def count_only_in(self, gone: Sequence[Batch], in_core: Sequence[Batch]) -> int:
        """How many trips of the batches that leave no other batch has."""
        rebuilt = {(b.file_hash, b.month, b.contract_hash, b.is_partial) for b in in_core}
        gone = [
            b for b in gone if (b.file_hash, b.month, b.contract_hash, b.is_partial) not in rebuilt
        ]
        files, staying = self.warehouse.files(self.contract), _neighbours(gone, in_core)
        leaving = [self._on_record(batch) for batch in gone]
        versions = recorded_contracts(self.warehouse.ledger, self.contract.fleet) if gone else {}
        comparable = all(
            one
            and files.are_there(one.output.files)
            and can_share_a_table(
                versions.get(one.batch.contract_hash, self.contract), self.contract
            )
            for one in leaving
        )
        if not (staying and comparable):
            return sum(batch.count("loaded") for batch in gone)
        matcher = self._matcher(list(filter(None, leaving)), staying, are_leaving=True)
        matcher.find_duplicates()
        clean = files.scan(file for one in leaving if one for file in one.files("clean"))
        # Those that were duplicates were not in core, whatever they match now.
        marks = files.scan_marks(
            file
            for batch in gone
            if (output := self.warehouse.ledger.output(batch, Stage.CORE))
            for file in output.files
            if files.are_there([file])
        )
        not_in_core = f"SELECT trip_id FROM {marks} WHERE is_duplicate"
        unmatched = (
            f"{clean} ANTI JOIN duplicates USING (trip_id) WHERE trip_id NOT IN ({not_in_core})"
        )
        return sql.count(self.db, unmatched)

    def _month(self, month: str, in_core: Sequence[Batch]) -> tuple[list[BatchTrips], set[str]]:
        """Its batches' trips, and the other months in which a row would get a mark."""
        batches = [batch for batch in in_core if batch.month == month]
        staged = [self._as_changed(batch) for batch in batches]
        matcher = self._matcher(staged, _neighbours(batches, in_core))
        matcher.find_duplicates()
        matcher.find_reversals()
        marks = matcher.find_marks()
        results = [
            apply_marks(
                self.db,
                self.scratch,
                matcher.files,
                one,
                marks.get(one.batch.batch_id, NO_MARKS),
                self.warehouse.ledger.output(one.batch, Stage.CORE),
                write_trips=self.warehouse.serves_stage_files,
            )
            for one in staged
        ]
        return results, {batch.month for batch in in_core if batch.batch_id in marks} - {month}

    def _matcher(
        self, wanted: list[StagedBatch], others: list[Batch], *, are_leaving: bool = False
    ) -> Matcher:
        known = [self._on_record(batch) or self._with_files(batch) for batch in others]
        contested = contested_minutes(self.contract, wanted, known, self._outdated.minutes(wanted))
        rivals = [self._as_changed(one.batch) for one in known if has_a_pickup_in(one, contested)]
        parts = [
            BatchPart(
                one,
                is_stray,
                is_leaving,
                Options.of(one.batch).add,
                self._disjoint_source(one.batch),
            )
            for some, is_leaving in ((wanted, are_leaving), (rivals, False))
            for one in some
            if has_a_pickup_in(one, contested)
            for is_stray in (False, True)
        ]
        return Matcher(self.db, self.warehouse.files(self.contract), parts, contested)

    def _on_record(self, batch: Batch) -> StagedBatch | None:
        output = self.warehouse.ledger.output(batch, Stage.STAGING)
        return StagedBatch(batch, output) if output else None

    def _with_files(self, batch: Batch) -> StagedBatch:
        if batch.batch_id not in self._staged:
            contract = self.contract
            if batch.contract_hash != contract.hash:
                versions = recorded_contracts(self.warehouse.ledger, batch.fleet)
                contract = versions.get(batch.contract_hash, contract)
            try:
                found = staged_batch(self.worker, self.warehouse, contract, batch)
            except Refusal as refusal:
                raise TaxiError(
                    f"The files of batch {batch.batch_id} ({batch.source_file_name}) are needed, "
                    f"and cannot be made again. {refusal} Or run `taxi unload {batch.batch_id}`."
                ) from None
            self._staged[batch.batch_id] = found
        return self._staged[batch.batch_id]

    def _had_marks(self, batch: Batch) -> bool:
        output = self.warehouse.ledger.output(batch, Stage.CORE)
        return bool(of_kind(output.files, "marks") if output else batch.total_rows_duplicate)

    def _disjoint_source(self, batch: Batch) -> str | None:
        file = self.warehouse.ledger.import_of(batch)
        # An increment holds only rows that its source has not given before, or replaces them.
        is_an_increment = file.source_details.keys() & {"rows_at_end", "is_increment"}
        return file.source_name if is_an_increment else None


def _neighbours(batches: Collection[Batch], others: Sequence[Batch]) -> list[Batch]:
    """Those of `others` that share a pickup day with any of `batches`, and are not among them."""
    ids = {batch.batch_id for batch in batches}
    days = {day for batch in batches for day in batch.pickup_days}
    return [o for o in others if o.batch_id not in ids and not days.isdisjoint(o.pickup_days)]
