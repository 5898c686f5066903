"""Working out which rows of the current batches are in core, month by month."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from taxi_assets import sql
from taxi_assets.contracts.differences import can_share_a_table
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal, TaxiError
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.records import Batch, Stage, StoredFile
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.core.audit import audit
from taxi_assets.stages.core.batch_trips import NO_MARKS, BatchTrips, apply_marks
from taxi_assets.stages.core.contested import contested_minutes, has_a_pickup_in
from taxi_assets.stages.core.doubts import Doubt
from taxi_assets.stages.core.matching import Matcher
from taxi_assets.stages.core.outdated import Outdated
from taxi_assets.stages.core.ranking import ComparedFile
from taxi_assets.stages.core.replacement import Replacement
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.staging.mends import names_originals
from taxi_assets.stages.staging.month import staged_as_built
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.warehouse.base import Warehouse
from taxi_assets.warehouse.stage_files import of_kind


class InDoubt(Exception):
    """A new file may share trips with another, so core cannot be computed with it."""

    def __init__(self, doubts: list[Doubt]) -> None:
        self.doubts = doubts


@dataclass
class DistinctTrips:
    worker: Worker
    warehouse: Warehouse
    contract: Contract
    db: sql.Duck
    scratch: Path
    _staged: dict[int, StagedBatch] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.files = self.warehouse.files(self.contract)
        self._outdated = Outdated(self.db, self.files)

    def replacement(self) -> Replacement:
        def compared(batches: Sequence[Batch]) -> ComparedFile:
            return self._as_files(map(self._with_files, batches))[0]

        return Replacement(self.db, self.warehouse.ledger, self.files, compared)

    def compute(
        self,
        months: Collection[str],
        in_core: Sequence[Batch],
        gone: Sequence[Batch],
        new_arrivals: Collection[int],
    ) -> dict[str, list[BatchTrips]]:
        """Compute these months, and any other that shares a trip with them or did so before.

        The new arrivals are audited, which may raise InDoubt.
        """
        results, affected = {}, set()
        for month in sorted({*months, *self._apply_changes(in_core, gone)}):
            results[month], with_marks = self._month(month, in_core, new_arrivals)
            touched = [batch for batch in (*in_core, *gone) if batch.month == month]
            affected |= with_marks | {
                other.month for other in neighbours(touched, in_core) if self._had_marks(other)
            }
        for month in sorted(affected - results.keys()):
            results[month], _ = self._month(month, in_core, ())
        return results

    def doubts_on_record(self, month: str, in_core: Sequence[Batch]) -> list[tuple[Doubt, bool]]:
        """Audit a month as core has it. With each doubt, whether computing it again settles it."""
        batches = [batch for batch in in_core if batch.month == month]
        around = [*batches, *neighbours(batches, in_core)]
        if len(around) < 2:
            return []
        self._apply_changes(in_core, [])

        def from_marks() -> None:
            marks = self.files.scan_marks(self._marks_on_record(around))
            duplicates = f"SELECT trip_id, duplicate_of FROM {marks} WHERE is_duplicate"
            self.db.execute(f"CREATE OR REPLACE TEMP TABLE duplicates AS {duplicates}")

        def from_matcher() -> None:
            staged = [self._as_changed(batch) for batch in batches]
            self._matcher(staged, around[len(batches) :]).run(with_reversals=False)

        has_marks = self.files.are_there(self._marks_on_record(around))
        doubts = self._audit(batches, around, from_marks if has_marks else from_matcher)
        remaining = {one.arrivals for one in doubts and self._audit(batches, around, from_matcher)}
        return [(doubt, doubt.arrivals not in remaining) for doubt in doubts]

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
        known = self._on_record(batch)
        if not (known and self.files.are_there(known.files("changes"))):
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
        versions = recorded_contracts(self.warehouse.ledger, self.contract.fleet) if gone else {}
        built_with = (versions.get(batch.contract_hash, self.contract) for batch in gone)
        staying, all_of_them = neighbours(gone, in_core), sum(b.count("loaded") for b in gone)
        if not (staying and all(can_share_a_table(one, self.contract) for one in built_with)):
            return all_of_them
        try:
            leaving = [self._with_files(batch) for batch in gone]
        except TaxiError:  # a batch whose file is lost must still be able to leave
            return all_of_them
        self._matcher(leaving, staying, are_leaving=True).run(with_reversals=False)
        clean = self.files.scan(file for one in leaving for file in one.files("clean"))
        # Those that were duplicates were not in core, whatever they match now.
        marks = self.files.scan_marks(
            file for file in self._marks_on_record(gone) if self.files.are_there([file])
        )
        not_in_core = f"SELECT trip_id FROM {marks} WHERE is_duplicate"
        unmatched = (
            f"{clean} ANTI JOIN duplicates USING (trip_id) WHERE trip_id NOT IN ({not_in_core})"
        )
        return sql.count(self.db, unmatched)

    def _month(
        self, month: str, in_core: Sequence[Batch], new_arrivals: Collection[int]
    ) -> tuple[list[BatchTrips], set[str]]:
        """Its batches' trips, and the other months in which a row would get a mark."""
        batches = [batch for batch in in_core if batch.month == month]
        staged, others = [self._as_changed(b) for b in batches], neighbours(batches, in_core)
        changing = [batch for batch in in_core if Options.of(batch).has_changes]
        compared_with = _digest([*batches, *others, *changing])
        before = [self.warehouse.ledger.output(batch, Stage.CORE) for batch in batches]
        as_they_are = [
            BatchTrips(one, output, has_changed=False)
            for one, output in zip(staged, before, strict=True)
            if output
            and output.facts.get("compared_with") == compared_with
            and all(file.name in output.facts["made_from"] for file in one.files("clean"))
            and self.files.are_there(output.files)
        ]
        if len(as_they_are) == len(batches):
            return as_they_are, set()
        matcher = self._matcher(staged, others)
        new = [batch for batch in batches if batch.arrival_id in new_arrivals]
        doubts = [one for one in matcher.run() if self._is_in_question(*one.files, new)]
        if doubts := doubts or self._audit(new, batches + others):
            raise InDoubt(doubts)
        marks = matcher.find_marks()
        results = [
            apply_marks(
                self.db,
                self.scratch,
                self.files,
                one,
                marks.get(one.batch.batch_id, NO_MARKS),
                output,
                write_trips=self.warehouse.serves_stage_files,
            ).noting(compared_with=compared_with)
            for one, output in zip(staged, before, strict=True)
        ]
        return results, {batch.month for batch in in_core if batch.batch_id in marks} - {month}

    def _matcher(
        self, wanted: list[StagedBatch], others: list[Batch], *, are_leaving: bool = False
    ) -> Matcher:
        known = [self._on_record(batch) or self._with_files(batch) for batch in others]
        contested = contested_minutes(self.contract, wanted, known, self._outdated.minutes(wanted))
        wanted = [one for one in wanted if has_a_pickup_in(one, contested)]
        rivals = [self._as_changed(one.batch) for one in known if has_a_pickup_in(one, contested)]
        if are_leaving:
            files = self._as_files(wanted, are_leaving=True) + self._as_files(rivals)
        else:
            files = self._as_files(wanted + rivals)
        return Matcher(self.db, self.files, files, contested)

    def _audit(
        self, new: list[Batch], around: list[Batch], before: Callable[[], None] = lambda: None
    ) -> list[Doubt]:
        """On the days that a new batch shares with another file. `before` fills `duplicates`."""
        new_days = {day for batch in new for day in batch.pickup_days}
        met = [b for b in around if not new_days.isdisjoint(b.pickup_days)]
        if len({batch.arrival_id for batch in met}) < 2:
            return []
        by_day = defaultdict[int, list[ComparedFile]](list)
        for file in self._as_files(self._on_record(b) or self._with_files(b) for b in met):
            for day in {day for one in file.batches for day in one.days.tolist()}:
                by_day[day].append(file)
        days = [
            day
            for day, files in sorted(by_day.items())
            if any(self._is_in_question(*pair, new) for pair in combinations(files, 2))
        ]
        if not days:
            return []
        audited = dict.fromkeys(file for day in days for file in by_day[day])
        files = self._as_files(self._as_changed(b.batch) for file in audited for b in file.batches)
        before()
        return audit(self.db, self.files, files, days, partial(self._is_in_question, new=new))

    def _is_in_question(self, one: ComparedFile, other: ComparedFile, new: list[Batch]) -> bool:
        if one.is_of_one_series_with(other):
            return False
        if not any(b.arrival_id in (one.first.arrival_id, other.first.arrival_id) for b in new):
            return False
        # `--add` cannot have answered for mended rows that were never linked to their originals.
        return not one.is_declared_apart_from(other) or any(
            staged.facts.mended_rows is None
            and names_originals(self.warehouse.ledger, staged.batch)
            for staged in (*one.batches, *other.batches)
            if Options.of(staged.batch).add
        )

    def _as_files(
        self, batches: Iterable[StagedBatch], *, are_leaving: bool = False
    ) -> list[ComparedFile]:
        by_arrival = defaultdict[int, list[StagedBatch]](list)
        for one in batches:
            by_arrival[one.batch.arrival_id].append(one)
        return [
            ComparedFile(some, self._increment_of(some[0].batch), are_leaving)
            for some in by_arrival.values()
        ]

    def _on_record(self, batch: Batch) -> StagedBatch | None:
        output = self.warehouse.ledger.output(batch, Stage.STAGING)
        return StagedBatch(batch, output) if output else None

    def _with_files(self, batch: Batch) -> StagedBatch:
        if batch.batch_id not in self._staged:
            try:
                found = staged_as_built(self.worker, self.warehouse, self.contract, batch)
            except Refusal as refusal:
                raise TaxiError(
                    f"The files of batch {batch.batch_id} ({batch.source_file_name}) are needed, "
                    f"and cannot be made again. {refusal} Or run `taxi unload {batch.batch_id}`."
                ) from None
            self._staged[batch.batch_id] = found
        return self._staged[batch.batch_id]

    def _marks_on_record(self, batches: Iterable[Batch]) -> list[StoredFile]:
        outputs = (self.warehouse.ledger.output(batch, Stage.CORE) for batch in batches)
        return [file for output in outputs if output for file in of_kind(output.files, "marks")]

    def _had_marks(self, batch: Batch) -> bool:
        output = self.warehouse.ledger.output(batch, Stage.CORE)
        return bool(of_kind(output.files, "marks") if output else batch.total_rows_duplicate)

    def _increment_of(self, batch: Batch) -> str | None:
        if batch.is_official:
            return None
        file = self.warehouse.ledger.import_of(batch)
        # An increment holds only rows that its source has not given before, or replaces them.
        is_an_increment = file.source_details.keys() & {"rows_at_end", "is_increment"}
        return file.source_name if is_an_increment else None


def _digest(batches: Iterable[Batch]) -> str:
    """A batch's rows never change, so its id stands for them."""
    ids = sorted({batch.batch_id for batch in batches})
    return hashlib.sha256(str(ids).encode()).hexdigest()[:16]


def neighbours(batches: Collection[Batch], others: Sequence[Batch]) -> list[Batch]:
    """Those of `others`, apart from `batches`, that have a pickup within a day of theirs.

    The next day counts, since a time can be rounded to midnight.
    """
    ids = {batch.batch_id for batch in batches}
    days = {
        (f"{near:%Y-%m}", near.day)
        for month, day in {day for batch in batches for day in batch.pickup_days}
        for near in _around(month, day)
    }
    return [o for o in others if o.batch_id not in ids and not days.isdisjoint(o.pickup_days)]


def _around(month: str, day: int) -> list[date]:
    middle = date(int(month[:-3]), int(month[-2:]), day)
    is_at_the_edge = middle in (date.min, date.max)
    return [middle] if is_at_the_edge else [middle + timedelta(step) for step in (-1, 0, 1)]
