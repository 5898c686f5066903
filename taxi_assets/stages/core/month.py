"""Computing a month of core from the current batches, and swapping it in with one commit."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime

from taxi_assets.contracts.differences import can_share_a_table
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal, TaxiError
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.records import Batch, LoggedStep, Stage
from taxi_assets.ledger.states import IN_CORE, WAITING, BatchState
from taxi_assets.ledger.store import Ledger, user
from taxi_assets.months import utc_now
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.core.batch_trips import BatchTrips, data_version
from taxi_assets.stages.core.distinct_trips import DistinctTrips, InDoubt
from taxi_assets.stages.core.doubts import Doubt, ask_about
from taxi_assets.stages.core.ranking import ComparedFile
from taxi_assets.stages.core.replacement import Replacement
from taxi_assets.stages.core.stored_batches import neighbours
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.refusals import refuse_from_bronze
from taxi_assets.stages.intake.trips import supersede
from taxi_assets.stages.landing import land_month
from taxi_assets.stages.staging.month import stage_month
from taxi_assets.warehouse.base import Warehouse


@dataclass(frozen=True)
class Movement:
    """What a commit did to the fleet's trips, in whichever month."""

    trips_entered: int
    trips_already_there: int  # brought by the new batches, and in core before
    trips_left: int
    why_trips_left: str


def load_core(worker: Worker, warehouse: Warehouse, contract: Contract, month: str) -> Movement:
    """Bring a month of core up to date. Months can share trips, so only one loads at a time."""
    with worker.locks.core(contract.fleet), ExitStack() as locks:
        months = sorted({month, *(b.month for b in _unfit_for_table(warehouse, contract))})
        if len(months) > 1:
            worker.reporter.warn(
                f"The key or a column's type changed, so all {len(months)} months of "
                f"{contract.tables['core']} are rebuilt, and swapped in together."
            )
        months = _with_whole_files(warehouse.ledger, contract.fleet, months)
        for each in months:
            locks.enter_context(worker.locks.month(contract.fleet, each))
            if len(months) > 1:  # the others' own runs may not have come yet
                land_month(worker, warehouse, contract, each)
                stage_month(worker, warehouse, contract, each)
        movement = None
        while not movement:  # once more for each time that files are held
            with worker.scratch.duckdb() as (db, scratch):
                distinct = DistinctTrips(worker, warehouse, contract, db, scratch)
                movement = _Swap(worker, warehouse, contract, distinct).run(months)
        warehouse.publish(contract)
        warehouse.sweep(contract)
    return movement


def _with_whole_files(ledger: Ledger, fleet: str, months: list[str]) -> list[str]:
    """A file of several months that meets another is judged whole, and enters or is held whole."""
    waiting = _by_file(ledger.waiting(fleet=fleet))
    if not (spanning := [file for file in waiting if len(file) > 1]):
        return months
    everyone = ledger.in_state(*WAITING, *IN_CORE, fleet=fleet)
    together = [
        {batch.month for batch in file}
        for file in spanning
        if neighbours(file, [other for other in everyone if other.arrival_id != file[0].arrival_id])
    ]
    found = set(months)
    while more := [some for some in together if some & found and some - found]:
        found = found.union(*more)
    return sorted(found)


def _by_file(batches: list[Batch]) -> list[list[Batch]]:
    """In the order in which the files arrived."""
    files: dict[int | None, list[Batch]] = {}
    for batch in sorted(batches, key=lambda batch: (batch.arrival_id, batch.batch_id)):
        files.setdefault(batch.import_file_id, []).append(batch)
    return list(files.values())


def _unfit_for_table(warehouse: Warehouse, contract: Contract) -> list[Batch]:
    """The current batches that were built with another key, or other types."""
    versions = recorded_contracts(warehouse.ledger, contract.fleet)
    unfit = {key for key, old in versions.items() if not can_share_a_table(old, contract)}
    current = warehouse.ledger.batches(fleet=contract.fleet, is_current=True) if unfit else []
    # A batch whose contract is not on record may have been built with any of them.
    return [batch for batch in current if batch.contract_hash not in versions.keys() - unfit]


@dataclass
class _Swap:
    worker: Worker
    warehouse: Warehouse
    contract: Contract
    distinct: DistinctTrips
    started: datetime = field(default_factory=utc_now)
    entering: list[Batch] = field(default_factory=list)
    # Each batch that leaves, with the one that replaces it; None when it is unloaded.
    leaving: list[tuple[Batch, Batch | None]] = field(default_factory=list)
    decisions: dict[int, list[str]] = field(default_factory=dict)

    def run(self, months: list[str]) -> Movement | None:
        """Returns None, having swapped nothing, if it had to hold a file."""
        ledger, step = self.warehouse.ledger, LoggedStep.DEDUPLICATE
        try:
            in_core = self._choose_batches(months)
            gone = [batch for batch, _ in self.leaving if batch.is_current]
            changing = {*months, *(batch.month for batch in gone)}
            results = self.distinct.compute(changing, in_core, gone, self._new_arrivals(gone))
            movement = self._movement(results, in_core, gone)
            changed = [
                (one.staged.batch, [*one.staged.output.files, *one.output.files])
                for of_month in results.values()
                for one in of_month
                if one.has_changed
            ]
            compared_at, step = utc_now(), LoggedStep.LOAD_CORE
            with self.warehouse.swap(self.contract, changed, gone):
                self._record(results, compared_at)
        except InDoubt as found:
            self._hold(found.doubts, self._new_arrivals(gone))
            return None
        except BaseException as error:
            for batch in self.entering:
                ledger.record_interruption(batch, error, step)
            raise
        return movement

    def _choose_batches(self, months: list[str]) -> list[Batch]:
        """The fleet's batches after the swap. Files are judged in the order that they arrived."""
        ledger, fleet = self.warehouse.ledger, self.contract.fleet
        in_core = []
        for batch in ledger.batches(fleet=fleet, is_current=True):
            if batch.state == BatchState.UNLOADING and batch.month in months:
                self.leaving.append((batch, None))
            else:
                in_core.append(batch)
        replacement = Replacement(self.distinct.db, self.distinct.stored)
        staged = [b for b in ledger.in_state(BatchState.STAGED, fleet=fleet) if b.month in months]
        for file in _by_file(staged):
            try:
                replaced = replacement.by(file, in_core)
            except Refusal as refusal:
                self._refuse(file, refusal)
                continue
            except BaseException:
                self.entering += file  # which puts the interruption on their record
                raise
            in_core = [other for other in in_core if other not in replaced] + file
            self.entering = [other for other in self.entering if other not in replaced] + file
            successors = {batch.month: batch for batch in file}
            self.leaving += [(other, successors.get(other.month, file[0])) for other in replaced]
        self.decisions = replacement.decisions
        for batch in _unfit_for_table(self.warehouse, self.contract):
            if batch in in_core:
                raise TaxiError(
                    f"Batch {batch.batch_id} ({batch.source_file_name}) could not be rebuilt with "
                    f"the new key or types, so {self.contract.tables['core']} is unchanged. `taxi "
                    f"status` says why: mend that, or run `taxi unload {batch.batch_id}`."
                )
        return in_core

    def _new_arrivals(self, gone: list[Batch]) -> set[int]:
        """Those that must be audited. A rebuild on the same clock has been before."""
        rebuilt = {(b.arrival_id, b.month, b.is_partial, Options.of(b).times) for b in gone}
        return {
            b.arrival_id
            for b in self.entering
            if (b.arrival_id, b.month, b.is_partial, Options.of(b).times) not in rebuilt
        }

    def _hold(self, doubts: list[Doubt], new: set[int]) -> None:
        """Quarantine the newer file of each pair, unless the other is quarantined itself."""

        def age(file: ComparedFile) -> tuple[bool, int]:
            return file.first.arrival_id in new, file.first.arrival_id

        held: set[int] = set()
        for doubt in sorted(doubts, key=lambda one: (max(map(age, one.files)), -one.rows)):
            if held.isdisjoint(doubt.arrivals):
                newer = max(doubt.files, key=age)
                held.add(arrival_id := newer.first.arrival_id)
                file = [batch for batch in self.entering if batch.arrival_id == arrival_id]
                said, other = doubt.describe(self.distinct.db, self.distinct.files, newer)
                self._refuse(file, ask_about(said, file, other))

    def _refuse(self, file: list[Batch], refusal: Refusal) -> None:
        refusal = refusal.for_batch(file[0].batch_id)
        for batch in file:
            refuse_from_bronze(self.worker, self.warehouse.ledger, self.contract, batch, refusal)

    def _movement(
        self, results: dict[str, list[BatchTrips]], in_core: list[Batch], gone: list[Batch]
    ) -> Movement:
        after = {one.staged.batch.batch_id: one for month in results.values() for one in month}
        growth = sum(one.facts.trips - one.staged.batch.count("loaded") for one in after.values())
        growth -= sum(batch.count("loaded") for batch in gone)
        left = 0
        if self.entering:
            left = self.distinct.count_only_in(gone, in_core)
        elif gone:  # the totals tell, and no row need be read
            left = max(0, -growth)
        reasons = [
            f"batch {batch.batch_id} was {'replaced' if successor else 'unloaded'}"
            for batch, successor in self.leaving
            if left and batch.is_current
        ]
        changed = sum(
            # Those that were duplicates were not in core.
            min(self.distinct.newly_outdated(one), max(0, before.count("loaded") - one.facts.trips))
            for one in after.values()
            if one.facts.outdated_valid_rows and (before := one.staged.batch).is_current
        )
        if changed and self.entering:
            left, reasons = left + changed, [*reasons, "their source updated or deleted them"]
        if growth + left < 0:
            why = "another file has them, as copies or as rejected rows"
            left, reasons = -growth, [*reasons, why]
        entered = [after[batch.batch_id].staged for batch in self.entering]
        brought = sum(one.rows("clean") - one.outdated_valid_rows for one in entered)
        return Movement(growth + left, max(0, brought - growth - left), left, ", ".join(reasons))

    def _record(self, results: dict[str, list[BatchTrips]], compared_at: datetime) -> None:
        ledger = self.warehouse.ledger
        for month, batches in results.items():
            for one in (one for one in batches if one.has_changed or one.has_new_facts):
                batch, trips = one.staged.batch, one.facts.trips
                if decisions := self.decisions.get(batch.batch_id):
                    one = one.noting(decisions=decisions)
                ledger.set_output(batch, Stage.CORE, one.output)
                duplicates = batch.count("cleaned") - trips
                ledger.update_batch(
                    batch.batch_id, total_rows_duplicate=duplicates, total_rows_loaded=trips
                )
            if batches or any(batch.month == month for batch, _ in self.leaving):
                ledger.update_core_month(
                    self.contract.fleet,
                    month,
                    trips=sum(one.facts.trips for one in batches),
                    data_version=data_version(batches),
                    **{"mart_version": None} if self._has_other_batches(month, batches) else {},
                )
        for batch, successor in self.leaving:
            if not successor:
                said = f"By {user()}."
                ledger.log_step(
                    batch.batch_id, LoggedStep.UNLOAD, self.started, batch.count("loaded"), said
                )
                ledger.move_batch(batch, BatchState.UNLOADED, unloaded_at=utc_now())
            elif not batch.is_current:
                supersede(ledger, batch, successor)
            elif batch.state == BatchState.UNLOADING:
                ledger.move_batch(batch, BatchState.UNLOADED, unloaded_at=utc_now())
            else:
                ledger.move_batch(
                    batch, BatchState.REPLACED, replaced_by_batch_id=successor.batch_id
                )
        for batch in self.entering:
            self._complete(ledger.batch(batch.batch_id), compared_at)

    def _has_other_batches(self, month: str, batches: list[BatchTrips]) -> bool:
        """Whether its batches changed. If so, its marts are rebuilt even for equal trips."""
        return any(one.has_changed for one in batches) or any(
            batch.month == month for batch, _ in self.leaving
        )

    def _complete(self, batch: Batch, compared_at: datetime) -> None:
        ledger, batch_id = self.warehouse.ledger, batch.batch_id
        replaced = [
            str(old.batch_id) for old, new in self.leaving if new and new.batch_id == batch_id
        ]
        outcome = (
            f"Replaced batch {', '.join(replaced)}." if replaced else f"Added to {batch.month}."
        )
        duplicates = batch.count("duplicate")
        ledger.log_step(
            batch_id, LoggedStep.DEDUPLICATE, self.started, duplicates, finished_at=compared_at
        )
        ledger.log_step(batch_id, LoggedStep.LOAD_CORE, compared_at, batch.count("loaded"))
        ledger.log_step(batch_id, LoggedStep.FINISH_BATCH, utc_now(), message=outcome)
        ledger.move_batch(batch, BatchState.CURRENT)
        if batch.is_whole_month and not Options.of(batch).add:
            for other in ledger.batches(
                fleet=batch.fleet, source_month=batch.month, is_official=True, is_current=False
            ):
                if other.arrival_id < batch.arrival_id:
                    supersede(ledger, other, batch)
