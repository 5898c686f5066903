"""The account of a change to core: each month before and after, and whether that is too much."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from taxi_assets.contracts.model import ChangeLimits
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import Batch, StageOutput
from taxi_assets.stages.core.batch_trips import BatchTrips, CoreFacts, data_version
from taxi_assets.stages.core.comparison import Comparison, Difference, by_totals
from taxi_assets.stages.core.distinct_trips import DistinctTrips
from taxi_assets.stages.fleet_months import accounted
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.warehouse.stage_files import of_kind

_TRIPS_AT_ONCE = 4_000_000  # several months are compared together only if they are small


@dataclass(frozen=True)
class Account:
    """Of one month."""

    before: Sequence[BatchTrips]
    after: Sequence[BatchTrips]
    difference: Difference

    @property
    def figures(self) -> dict[str, Any]:
        """The fields of a Change that follow from the two versions alone."""
        found = self.difference
        totals: dict[str, Any] = {}
        for side, batches in (("before", self.before), ("after", self.after)):
            totals[f"trips_{side}"] = _trips(batches)
            totals |= {f"{name}_{side}": _total(batches, name) for name in ("revenue", "distance")}
        return dict(
            trips_added=found.added,
            trips_removed=found.removed,
            trips_changed=found.changed,
            changed_columns=found.columns,
            batches_entered=[one.batch.batch_id for one in _only_in(self.after, self.before)],
            batches_left=[one.batch.batch_id for one in _only_in(self.before, self.after)],
            data_version=data_version(self.after),
            samples=found.samples,
            **totals,
        )

    def objection(self, limits: ChangeLimits, successors: dict[int, int]) -> str | None:
        """Why the change is too large to make unasked. A trial's trips are not worth holding."""
        found, whose = self.difference, "the month's"
        if all(one.batch.is_partial for one in self.before):
            return None
        trips, removed = _trips(self.before), found.removed - found.moved_out
        # Or else a file that is cut short could lose its trips unseen, among a month's many files.
        replaced = [one for one in _only_in(self.before, self.after) if not one.batch.is_partial]
        if removed <= _trips(replaced) < trips:
            trips, whose = _trips(replaced), "the replaced files'"
        losses = [(removed, trips, whose)] + [
            (min(removed, _trips(old) - new.facts.trips), _trips(old), "the replaced files'")
            for old, new in self._replacements(successors)
            if old[0].batch.arrival_id != new.batch.arrival_id  # a rule edit is judged whole
        ]
        for lost, trips, whose in losses:
            if _are_too_many(lost, trips, limits):
                return (
                    f"removes {lost:,} of {whose} {trips:,} trips ({lost / trips:.1%}; the limit "
                    f"is {limits.max_removed_share * 100:g}%)"
                )
        before, after = (_total(side, "revenue") for side in (self.before, self.after))
        # With no changed trip, only a contract that counts revenue otherwise can have moved it.
        if not before or 0 < found.changed < limits.min_trips:
            return None
        moved = (after or 0) - before - found.revenue_added + found.revenue_removed
        if abs(float(moved / before)) > limits.max_revenue_share:
            return (
                f"moves the month's revenue by {moved / before:+.1%} through changed trips (the "
                f"limit is {limits.max_revenue_share * 100:g}%)"
            )
        return None

    def suspects(self, limits: ChangeLimits, successors: dict[int, int]) -> Iterator[Batch]:
        """The entering batches whose own totals are far from those of what they replace."""
        for old, new in self._replacements(successors):
            before, after = (float(_total(side, "revenue") or 0) for side in (old, [new]))
            is_shrunken = _are_too_many(_trips(old) - new.facts.trips, _trips(old), limits)
            if is_shrunken or abs(after - before) > limits.max_revenue_share * abs(before):
                yield new.batch

    def _replacements(
        self, successors: dict[int, int]
    ) -> Iterator[tuple[list[BatchTrips], BatchTrips]]:
        """`successors` has the id of the batch that takes each leaving batch's place."""
        replaced = defaultdict[int, list[BatchTrips]](list)
        for old in self.before:
            if old.batch.batch_id in successors and not old.batch.is_partial:
                replaced[successors[old.batch.batch_id]].append(old)
        for new in self.after:
            if new.batch.batch_id in replaced:
                yield replaced[new.batch.batch_id], new


def _are_too_many(removed: int, trips: int, limits: ChangeLimits) -> bool:
    return removed >= limits.min_trips and removed > limits.max_removed_share * trips


def account_for(
    distinct: DistinctTrips, current: Sequence[Batch], after: dict[str, list[BatchTrips]]
) -> dict[str, Account]:
    """For each month that is not as core has it now. `current` are all the fleet's batches."""
    of_month = defaultdict[str, list[Batch]](list)
    for batch in current:
        of_month[batch.month].append(batch)
    before = {m: _as_it_is(distinct, of_month[m], after[m], current) for m in sorted(after)}
    differing = {m: sides for m in before if any(sides := differing_batches(before[m], after[m]))}
    found: dict[str, Difference] = {}
    for old, new in _in_groups(differing):
        is_a_first_load = not any(before[one.batch.month] for one in (*old, *new))
        found |= by_totals(old, new) if is_a_first_load else _compared(distinct, old, new)
    return {m: Account(before[m], after[m], found.get(m, Difference())) for m in differing}


def differing_batches(
    before: Sequence[BatchTrips], after: Sequence[BatchTrips]
) -> tuple[list[BatchTrips], list[BatchTrips]]:
    """Each side without the batches that give both the same trips."""

    def contents(one: BatchTrips) -> tuple[int, int, int]:
        return one.batch.batch_id, one.facts.trips, one.facts.content

    same = set(map(contents, before)) & set(map(contents, after))
    old, new = ([one for one in side if contents(one) not in same] for side in (before, after))
    return old, new


def _as_it_is(
    distinct: DistinctTrips, batches: list[Batch], after: list[BatchTrips], current: Sequence[Batch]
) -> list[BatchTrips]:
    """A month's batches as the ledger has them. Lost marks and totals are worked out again."""
    stored, unknown = distinct.stored, StageOutput([], {})
    found = []
    for batch in batches:
        without_totals = CoreFacts(made_from="", trips=batch.count("loaded"), content=0)
        output = stored.in_core(batch) or StageOutput([], without_totals.model_dump())
        found.append(BatchTrips(StagedBatch(batch, unknown), output, has_changed=False))
    old, new = differing_batches(found, after)
    is_on_record = all(one.output.facts.get("totals") for one in old)
    marks = stored.marks(one.batch for one in old) if new else []
    if is_on_record and stored.files.are_there(marks):
        return found
    try:
        return distinct.as_it_was(batches[0].month, current)
    except TaxiError:  # a batch whose file is lost must still be able to leave
        return found


def _in_groups(
    differing: dict[str, tuple[list[BatchTrips], list[BatchTrips]]],
) -> Iterator[tuple[list[BatchTrips], list[BatchTrips]]]:
    """Within a group, a trip can be followed from one month to another."""
    olds: list[BatchTrips] = []
    news: list[BatchTrips] = []
    for old, new in differing.values():
        size = _trips(_only_in([*olds, *old], [*news, *new]))
        if size > _TRIPS_AT_ONCE and (olds or news):
            yield olds, news
            olds, news = [], []
        olds, news = olds + old, news + new
    if olds or news:
        yield olds, news


def _compared(
    distinct: DistinctTrips, old: list[BatchTrips], new: list[BatchTrips]
) -> dict[str, Difference]:
    """If the earlier rows cannot be had, all their trips count as removed."""
    stored = distinct.stored
    try:
        # Samples alone are not worth making a file again.
        rebuilt = stored.with_files if new else stored.known
        old = [replace(one, staged=rebuilt(one.batch)) for one in old]
    except TaxiError:
        return by_totals(old, new)
    needed = [file for one in old for file in one.staged.files("clean", "repeats")]
    needed += [file for one in old for file in of_kind(one.output.files, "marks")]
    if not (stored.files.are_there(needed) and all(one.facts.made_from for one in old)):
        return by_totals(old, new)
    return Comparison(distinct.db, stored.files, stored.built_with, old, new).differences()


def _only_in(one: Sequence[BatchTrips], other: Sequence[BatchTrips]) -> list[BatchTrips]:
    ids = {theirs.batch.batch_id for theirs in other}
    return [mine for mine in one if mine.batch.batch_id not in ids]


def _trips(batches: Sequence[BatchTrips]) -> int:
    return sum(one.facts.trips for one in batches)


def _total(batches: Sequence[BatchTrips], measure: str) -> Decimal | None:
    """As mart.FleetMonth has it."""
    total: Decimal | None = accounted([t for one in batches for t in one.facts.totals])[measure]
    return total
