"""Working out which rows of the current batches are in core, month by month."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import Batch
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.core.audit import audit
from taxi_assets.stages.core.batch_trips import NO_MARKS, BatchTrips, apply_marks
from taxi_assets.stages.core.contested import contested_minutes, has_a_pickup_in
from taxi_assets.stages.core.doubts import Doubt
from taxi_assets.stages.core.matching import Matcher
from taxi_assets.stages.core.outdated import Outdated
from taxi_assets.stages.core.ranking import ComparedFile
from taxi_assets.stages.core.stored_batches import StoredBatches, neighbours
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.staging.mends import names_originals
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.warehouse.base import StageStore


class InDoubt(Exception):
    """A new file may share trips with another, so core cannot be computed with it."""

    def __init__(self, doubts: list[Doubt]) -> None:
        self.doubts = doubts


class DistinctTrips:
    def __init__(
        self, worker: Worker, warehouse: StageStore, contract: Contract, db: sql.Duck, scratch: Path
    ) -> None:
        self.db, self._scratch, self._contract = db, scratch, contract
        self._worker, self._warehouse = worker, warehouse
        self.stored = StoredBatches(worker, warehouse, contract)
        self.files = self.stored.files
        self._writes_trips = warehouse.serves_stage_files
        self._outdated = Outdated(db, self.files)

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
            marks = self.files.scan_marks(self.stored.marks(around))
            duplicates = f"SELECT trip_id, duplicate_of FROM {marks} WHERE is_duplicate"
            self.db.execute(f"CREATE OR REPLACE TEMP TABLE duplicates AS {duplicates}")

        def from_matcher() -> None:
            staged = [self._as_changed(batch) for batch in batches]
            self._matcher(staged, around[len(batches) :]).run(with_reversals=False)

        has_marks = self.files.are_there(self.stored.marks(around))
        doubts = self._audit(batches, around, from_marks if has_marks else from_matcher)
        remaining = {one.arrivals for one in doubts and self._audit(batches, around, from_matcher)}
        return [(doubt, doubt.arrivals not in remaining) for doubt in doubts]

    def as_it_was(self, month: str, in_core: Sequence[Batch]) -> list[BatchTrips]:
        """A month with these batches in core, by the contract of its newest. Nothing is audited."""
        if not (batches := [batch for batch in in_core if batch.month == month]):
            return []
        contract = self.stored.built_with(batches[-1])
        with sql.another_connection(self.db) as db:  # with temporary tables of its own
            then = DistinctTrips(self._worker, self._warehouse, contract, db, self._scratch)
            then._apply_changes(in_core, [])
            return then._month(month, in_core, ())[0]

    def _apply_changes(self, in_core: Sequence[Batch], gone: Sequence[Batch]) -> set[str]:
        """Returns the months whose rows the entering batches change, or the leaving ones did."""
        changing = [batch for batch in in_core if Options.of(batch).has_changes]
        self._outdated.read([file for b in changing for file in self.stored.changes(b)], in_core)
        entering = {batch.batch_id for batch in changing if not batch.is_current}
        months = {
            batch.month
            for batch in in_core
            if self._outdated.may_change(batch, entering) and self._as_changed(batch).outdated_rows
        }
        if any(Options.of(batch).has_changes for batch in gone):
            months |= {b.month for b in in_core if self._facts_on_record(b).get("outdated_rows")}
        return months

    def _as_changed(self, batch: Batch) -> StagedBatch:
        return self._outdated.apply(self.stored.with_files(batch))

    def _facts_on_record(self, batch: Batch) -> dict[str, Any]:
        output = self.stored.in_core(batch)
        return output.facts if output else {}

    def _had_marks(self, batch: Batch) -> bool:
        has_record = self.stored.in_core(batch)
        return bool(self.stored.marks([batch]) if has_record else batch.total_rows_duplicate)

    def _month(
        self, month: str, in_core: Sequence[Batch], new_arrivals: Collection[int]
    ) -> tuple[list[BatchTrips], set[str]]:
        """Its batches' trips, and the other months in which a row would get a mark."""
        batches = [batch for batch in in_core if batch.month == month]
        staged, others = [self._as_changed(b) for b in batches], neighbours(batches, in_core)
        changing = [batch for batch in in_core if Options.of(batch).has_changes]
        compared_with = _digest([*batches, *others, *changing])
        before = [self.stored.in_core(batch) for batch in batches]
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
        arrivals = {batch.arrival_id for batch in new}
        doubts = [one for one in matcher.run() if self._is_in_question(*one.files, arrivals)]
        if doubts := doubts or self._audit(new, batches + others):
            raise InDoubt(doubts)
        marks = matcher.find_marks()
        marked = [
            (one, marks.get(one.batch.batch_id, NO_MARKS), output)
            for one, output in zip(staged, before, strict=True)
        ]
        trips = apply_marks(
            self.db, self._scratch, self.files, marked, write_trips=self._writes_trips
        )
        results = [one.noting(compared_with=compared_with) for one in trips]
        return results, {batch.month for batch in in_core if batch.batch_id in marks} - {month}

    def _matcher(self, wanted: list[StagedBatch], others: list[Batch]) -> Matcher:
        known = [self.stored.known(batch) for batch in others]
        contested = contested_minutes(self._contract, wanted, known, self._outdated.minutes(wanted))
        wanted = [one for one in wanted if has_a_pickup_in(one, contested)]
        rivals = [self._as_changed(one.batch) for one in known if has_a_pickup_in(one, contested)]
        return Matcher(self.db, self.files, self.stored.as_files(wanted + rivals), contested)

    def _audit(
        self, new: list[Batch], around: list[Batch], before: Callable[[], None] = lambda: None
    ) -> list[Doubt]:
        """On the days that a new batch shares with another file. `before` fills `duplicates`."""
        is_in_question = partial(self._is_in_question, new={batch.arrival_id for batch in new})
        new_days = {day for batch in new for day in batch.pickup_days}
        met = [b for b in around if not new_days.isdisjoint(b.pickup_days)]
        if len({batch.arrival_id for batch in met}) < 2:
            return []
        by_day = defaultdict[int, list[ComparedFile]](list)
        for file in self.stored.as_files(map(self.stored.known, met)):
            for day in {day for one in file.batches for day in one.days.tolist()}:
                by_day[day].append(file)
        days = [
            day
            for day, files in sorted(by_day.items())
            if any(is_in_question(*pair) for pair in combinations(files, 2))
        ]
        if not days:
            return []
        audited = dict.fromkeys(file for day in days for file in by_day[day])
        files = self.stored.as_files(
            self._as_changed(b.batch) for file in audited for b in file.batches
        )
        before()
        return audit(self.db, self.files, files, days, is_in_question)

    def _is_in_question(self, one: ComparedFile, other: ComparedFile, new: set[int]) -> bool:
        if one.is_of_one_series_with(other):
            return False
        if new.isdisjoint((one.first.arrival_id, other.first.arrival_id)):
            return False
        # `--add` cannot have answered for mended rows that were never linked to their originals.
        return not one.is_declared_apart_from(other) or any(
            staged.facts.mended_rows is None and names_originals(self.stored.ledger, staged.batch)
            for staged in (*one.batches, *other.batches)
            if Options.of(staged.batch).add
        )


def _digest(batches: Iterable[Batch]) -> str:
    """A batch's rows never change, so its id stands for them."""
    ids = sorted({batch.batch_id for batch in batches})
    return hashlib.sha256(str(ids).encode()).hexdigest()[:16]
