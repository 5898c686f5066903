"""Computing a month of core from the current batches, and swapping it in with one commit."""

import uuid
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum, auto
from typing import Any

from taxi_assets.contracts.differences import can_share_a_table
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal, TaxiError
from taxi_assets.ledger.changes import Change, ChangeCause, latest_version, record_change
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.records import Batch, LoggedStep, Stage
from taxi_assets.ledger.states import IN_CORE, WAITING, BatchState
from taxi_assets.ledger.store import Ledger, user
from taxi_assets.months import utc_now
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.core.account import Account, account_for
from taxi_assets.stages.core.batch_trips import BatchTrips, data_version
from taxi_assets.stages.core.distinct_trips import DistinctTrips, InDoubt
from taxi_assets.stages.core.doubts import Doubt, ask_about
from taxi_assets.stages.core.ranking import ComparedFile
from taxi_assets.stages.core.replacement import Replacement
from taxi_assets.stages.core.stored_batches import neighbours
from taxi_assets.stages.core.swap_plan import SwapPlan, too_large
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.refusals import refuse_from_bronze
from taxi_assets.stages.intake.trips import supersede
from taxi_assets.stages.landing import land_month
from taxi_assets.stages.staging.month import stage_month
from taxi_assets.warehouse.base import StageStore


@dataclass
class Movement:
    """What a load did to the fleet's trips, in whichever month."""

    trips_entered: int = 0
    trips_already_there: int = 0  # brought by the new batches, and in core before
    trips_left: int = 0
    trips_changed: int = 0
    why_trips_left: str = ""
    held: list[Change] = field(default_factory=list)  # the changes that it did not make

    @property
    def figures(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "held" and value != ""}


def load_core(worker: Worker, warehouse: StageStore, contract: Contract, month: str) -> Movement:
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
        movement = Movement()

        def swap(without: list[Batch]) -> None:
            outcome = None
            while outcome != _Outcome.SWAPPED:
                with worker.scratch.duckdb() as (db, scratch):
                    distinct = DistinctTrips(worker, warehouse, contract, db, scratch)
                    plan = SwapPlan(distinct.stored)
                    attempt = _Swap(worker, warehouse, distinct, plan, movement)
                    outcome = attempt.run(months, without)
                if outcome == _Outcome.MIXED:
                    swap(without + attempt.to_hold)

        swap([])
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


def _unfit_for_table(warehouse: StageStore, contract: Contract) -> list[Batch]:
    """The current batches that were built with another key, or other types."""
    versions = recorded_contracts(warehouse.ledger, contract.fleet)
    unfit = {key for key, old in versions.items() if not can_share_a_table(old, contract)}
    current = warehouse.ledger.batches(fleet=contract.fleet, is_current=True) if unfit else []
    # A batch whose contract is not on record may have been built with any of them.
    return [batch for batch in current if batch.contract_hash not in versions.keys() - unfit]


class _Outcome(Enum):
    SWAPPED = auto()
    HELD = auto()  # a file, so the others must be tried without it
    MIXED = auto()  # too large, so all but the files `to_hold` must be swapped in first


@dataclass
class _Swap:
    """Write, audit, publish: compute the months whole, compare them with core's, and swap."""

    worker: Worker
    warehouse: StageStore
    distinct: DistinctTrips
    plan: SwapPlan
    movement: Movement
    started: datetime = field(default_factory=utc_now)
    decisions: dict[int, list[str]] = field(default_factory=dict)
    to_hold: list[Batch] = field(default_factory=list)

    @property
    def contract(self) -> Contract:
        return self.distinct.files.contract

    def run(self, months: list[str], without: list[Batch]) -> _Outcome:
        ledger, plan, step = self.warehouse.ledger, self.plan, LoggedStep.DEDUPLICATE
        try:
            current = ledger.batches(fleet=self.contract.fleet, is_current=True)
            in_core = self._choose_batches(current, months, without)
            changing = {*months, *(batch.month for batch in plan.gone)}
            results = self.distinct.compute(changing, in_core, plan.gone, self._new_arrivals())
            accounts = account_for(self.distinct, current, results)
            changes = self._changes(accounts)
            if outcome := self._hold_if_too_large(accounts, changes):
                return outcome
            changed = [
                (one.batch, [*one.staged.output.files, *one.output.files])
                for of_month in results.values()
                for one in of_month
                if one.has_changed
            ]
            compared_at, step = utc_now(), LoggedStep.LOAD_CORE
            with self.warehouse.swap(self.contract, changed, plan.gone):
                self._record(results, compared_at)
                for change in changes:
                    record_change(ledger, replace(change, changed_at=utc_now()))
        except InDoubt as found:
            self._hold(found.doubts, self._new_arrivals())
            return _Outcome.HELD
        except BaseException as error:
            for batch in plan.entering:
                ledger.record_interruption(batch, error, step)
            raise
        self._count(accounts, changes)
        return _Outcome.SWAPPED

    def _changes(self, accounts: dict[str, Account]) -> list[Change]:
        fleet, swap_id, found = self.contract.fleet, uuid.uuid4().hex, []
        limits, successors = self.contract.change_limits, self.plan.successors
        for month, account in accounts.items():
            cause, description = self.plan.cause(month, had_trips=bool(account.before))
            is_judged = self.plan.entering and cause != ChangeCause.ROLLBACK
            change = Change(
                **account.figures,
                fleet=fleet,
                source_month=month,
                version=latest_version(self.warehouse.ledger, fleet, month) + 1,
                swap_id=swap_id,
                cause=cause,
                description=description,
                over_limit=account.objection(limits, successors) if is_judged else None,
                restored_version=self.plan.restored_version(month),
                changed_at=self.started,
                created_by=user(),
                dagster_run_id=self.worker.run_id,
            )
            found.append(change)
        return found

    def _hold_if_too_large(
        self, accounts: dict[str, Account], changes: list[Change]
    ) -> _Outcome | None:
        """Files are held only for a change that is all their own."""
        plan, limits = self.plan, self.contract.change_limits
        if not (large := [change for change in changes if change.over_limit]):
            return None
        its_accounts = [accounts[change.source_month] for change in large]
        self.to_hold = plan.to_hold(
            batch for one in its_accounts for batch in one.suspects(limits, plan.successors)
        )
        # A new key or type can only come in for all months at once.
        is_indivisible = bool(_unfit_for_table(self.warehouse, self.contract))
        if not self.to_hold or (is_indivisible and plan.has_a_part_asked_for):
            return None
        if not is_indivisible and (plan.unloads or self.to_hold != plan.entering):
            return _Outcome.MIXED
        for file in _by_file(self.to_hold):
            its_own = [one for one in large if one.source_month in {b.month for b in file}]
            self._refuse(file, too_large((its_own or large)[0], file))
        self.movement.held += changes
        return _Outcome.HELD

    def _choose_batches(
        self, current: list[Batch], months: list[str], without: list[Batch]
    ) -> list[Batch]:
        """The fleet's batches after the swap. Files are judged in the order that they arrived."""
        ledger, fleet = self.warehouse.ledger, self.contract.fleet
        in_core = []
        for batch in current:
            if batch.state == BatchState.UNLOADING and batch.month in months:
                self.plan.leaving.append((batch, None))
            else:
                in_core.append(batch)
        replacement = Replacement(self.distinct.db, self.distinct.stored)
        staged = [b for b in ledger.in_state(BatchState.STAGED, fleet=fleet) if b.month in months]
        left_out = {batch.batch_id for batch in without}
        for file in _by_file([batch for batch in staged if batch.batch_id not in left_out]):
            try:
                replaced = replacement.by(file, in_core)
            except Refusal as refusal:
                self._refuse(file, refusal)
                continue
            except BaseException:
                self.plan.entering += file  # which puts the interruption on their record
                raise
            in_core = [other for other in in_core if other not in replaced] + file
            self.plan.entering = [
                other for other in self.plan.entering if other not in replaced
            ] + file
            successors = {batch.month: batch for batch in file}
            self.plan.leaving += [
                (other, successors.get(other.month, file[0])) for other in replaced
            ]
        self.decisions = replacement.decisions
        for batch in _unfit_for_table(self.warehouse, self.contract):
            if batch in in_core:
                raise TaxiError(
                    f"Batch {batch.batch_id} ({batch.source_file_name}) could not be rebuilt with "
                    f"the new key or types, so {self.contract.tables['core']} is unchanged. `taxi "
                    f"status` says why: mend that, or run `taxi unload {batch.batch_id}`."
                )
        return in_core

    def _new_arrivals(self) -> set[int]:
        """Those that must be audited. A rebuild on the same clock has been before."""
        gone = self.plan.gone
        rebuilt = {(b.arrival_id, b.month, b.is_partial, Options.of(b).times) for b in gone}
        return {
            b.arrival_id
            for b in self.plan.entering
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
                file = [batch for batch in self.plan.entering if batch.arrival_id == arrival_id]
                said, other = doubt.describe(self.distinct.db, self.distinct.files, newer)
                self._refuse(file, ask_about(said, file, other))

    def _refuse(self, file: list[Batch], refusal: Refusal) -> None:
        refusal = refusal.for_batch(file[0].batch_id)
        for batch in file:
            refuse_from_bronze(self.worker, self.warehouse.ledger, self.contract, batch, refusal)

    def _count(self, accounts: dict[str, Account], changes: list[Change]) -> None:
        """A trip that only moves to another month neither enters nor leaves."""
        movement, found = self.movement, [account.difference for account in accounts.values()]
        entered = sum(one.added - one.moved_in for one in found)
        ids = {batch.batch_id for batch in self.plan.entering}
        brought = sum(
            one.staged.rows("clean") - one.staged.outdated_valid_rows
            for account in accounts.values()
            for one in account.after
            if one.batch.batch_id in ids
        )
        movement.trips_entered += entered
        movement.trips_already_there += max(0, brought - entered)
        movement.trips_left += sum(one.removed - one.moved_out for one in found)
        movement.trips_changed += sum(one.changed for one in found)
        reasons = [
            change.description
            for change, one in zip(changes, found, strict=True)
            if one.removed > one.moved_out
        ]
        movement.why_trips_left = " ".join([movement.why_trips_left, *reasons]).strip()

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
            if batches or any(batch.month == month for batch, _ in self.plan.leaving):
                ledger.update_core_month(
                    self.contract.fleet,
                    month,
                    trips=sum(one.facts.trips for one in batches),
                    data_version=data_version(batches),
                    **{"mart_version": None} if self._has_other_batches(month, batches) else {},
                )
        for batch, successor in self.plan.leaving:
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
        for batch in self.plan.entering:
            self._complete(ledger.batch(batch.batch_id), compared_at)

    def _has_other_batches(self, month: str, batches: list[BatchTrips]) -> bool:
        """Whether its batches changed. If so, its marts are rebuilt even for equal trips."""
        return any(one.has_changed for one in batches) or any(
            batch.month == month for batch, _ in self.plan.leaving
        )

    def _complete(self, batch: Batch, compared_at: datetime) -> None:
        ledger, batch_id = self.warehouse.ledger, batch.batch_id
        replaced = [
            str(old.batch_id) for old, new in self.plan.leaving if new and new.batch_id == batch_id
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
