"""Comparing two versions of some months, trip by trip. Ids and times of loading do not count.

Nearly all trips are settled in one pass, by who drove them, when and where. The rest are paired by
what the matcher or their source has said of them, and then by the matcher's own pairing.py.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import Batch
from taxi_assets.stages.core import pairing
from taxi_assets.stages.core.batch_trips import BatchTrips, trips_of
from taxi_assets.stages.core.pairing import EMPTY, MINUTE, Compared, Rows, take
from taxi_assets.stages.core.ranking import coordinates
from taxi_assets.warehouse.stage_files import StageFiles, typed_columns

SAMPLES = 3
_ROWS_IN_A_PORTION = 500_000
_CONTENT = "its content"
Sample = dict[str, Any]


@dataclass
class Difference:
    """Of one month. A *moved* trip counts as added or removed, but another month has its copy."""

    added: int = 0
    removed: int = 0
    changed: int = 0
    moved_in: int = 0
    moved_out: int = 0
    columns: dict[str, int] = field(default_factory=dict)
    revenue_added: Decimal = Decimal(0)
    revenue_removed: Decimal = Decimal(0)
    samples: dict[str, list[Sample]] = field(default_factory=dict)


def by_totals(old: Sequence[BatchTrips], new: Sequence[BatchTrips]) -> dict[str, Difference]:
    """Without reading a row. It is exact unless one that enters has trips of one that leaves."""
    found = defaultdict[str, Difference](Difference)
    growth = defaultdict[tuple[str, int], list[Any]](lambda: [0, 0])
    for sign, batches in ((-1, old), (1, new)):
        for one in batches:
            revenue = sum(total.revenue or 0 for total in one.facts.totals if total.kind == "trip")
            so_far = growth[one.batch.month, one.batch.batch_id]
            so_far[:] = so_far[0] + sign * one.facts.trips, so_far[1] + sign * revenue
    for (name, _), (trips, revenue) in growth.items():
        month = found[name]
        if trips >= 0:
            month.added, month.revenue_added = month.added + trips, month.revenue_added + revenue
        else:
            month.removed -= trips
            month.revenue_removed -= revenue
    return found


class Comparison:
    """`old` and `new` are the batches that differ. One that is in both has other marks."""

    def __init__(
        self,
        db: sql.Duck,
        files: StageFiles,
        built_with: Callable[[Batch], Contract],
        old: Sequence[BatchTrips],
        new: Sequence[BatchTrips],
    ) -> None:
        self._db, self._files, self._built_with = db, files, built_with
        self._sides = {"old": old, "new": new}
        self._batches = {one.batch.batch_id: one.batch for one in (*old, *new)}
        self._contract = built_with((new or old)[-1].batch)
        self._columns = self._compared_columns()
        self._marks = {"old_marks": self._scan_marks(old), "new_marks": self._scan_marks(new)}

    def differences(self) -> dict[str, Difference]:
        """By month."""
        if not all(self._sides.values()):
            return self._of_the_only_side()
        if apart := self._if_no_trip_leaves():
            return apart
        found = defaultdict[str, Difference](Difference)
        self._pair()
        ids = self._count_one_sided(found) + self._count_changed(found)
        rows = {
            side: self._rows(side, f"trip_id IN {wanted}") if wanted else {}
            for at, side in enumerate(self._sides)
            for wanted in [[pair[at] for pair in ids if pair[at]]]
        }
        for old_id, new_id in ids:
            before, after = rows["old"].get(old_id), rows["new"].get(new_id)
            kind = "changed" if before and after else "removed" if before else "added"
            sample = {"before": before, "after": after} if kind == "changed" else before or after
            samples = found[self._month_of(old_id or new_id)].samples
            samples.setdefault(kind, []).append(sample or {})
        return found

    def side_by_side(self) -> str:
        """A query for every trip that differs."""
        self._pair()
        return sql.render("duckdb/comparison/side_by_side", columns=[*self._columns])

    def _compared_columns(self) -> dict[str, str]:
        """Core's columns with their types, as far as either version fills them."""
        everyone = [one for side in self._sides.values() for one in side]
        contracts = {c.hash: c for c in (self._built_with(one.batch) for one in everyone)}.values()
        filled = {self._contract.roles.pickup, "quality_flags"}
        filled = filled.union(*(one.staged.facts.columns for one in everyone))
        for contract in contracts:
            filled |= {"is_reversed"} if contract.reversals else set()
            # Without points, a zone only repeats the file's own.
            filled |= contract.zone_sources.keys() if contract.has_points(filled) else set()
        types = typed_columns(self._contract)
        for contract in contracts:
            types |= {n: kind for n, kind in typed_columns(contract).items() if n not in types}
        return {name: kind for name, kind in types.items() if name in filled}

    def _define_sides(self) -> None:
        ids = [{one.batch.batch_id for one in side} for side in self._sides.values()]
        if staying := ids[0] & ids[1]:
            self._db.execute(sql.render("duckdb/comparison/remarked", **self._marks))
        for side, batches in self._sides.items():
            groups = defaultdict[tuple[str, bool], list[BatchTrips]](list)
            for one in batches:
                groups[one.batch.contract_hash, one.batch.batch_id in staying].append(one)
            parts = [
                (built, trips_of(replace(self._files, contract=built), some), stays)
                for (_, stays), some in groups.items()
                for built in [self._built_with(some[0].batch)]
            ]
            empty = (
                self._contract,
                trips_of(replace(self._files, contract=self._contract), []),
                False,
            )
            view = sql.render(
                "duckdb/comparison/side",
                name=f"{side}_trips",
                parts=parts or [empty],
                columns=self._columns,
                typed_columns=typed_columns,
                quoted=sql.identifier,
            )
            self._db.execute(view)

    def _of_the_only_side(self) -> dict[str, Difference]:
        """Batches only enter, or only leave, so only the samples need reading."""
        self._define_sides()
        side, kind = ("new", "added") if self._sides["new"] else ("old", "removed")
        found = by_totals(*self._sides.values())
        for name, month in found.items():
            rows = self._rows(side, f"source_month = {sql.literal(name)} LIMIT {SAMPLES}")
            month.samples = {kind: [*rows.values()]} if rows else {}
        return found

    def _if_no_trip_leaves(self) -> dict[str, Difference] | None:
        """As when a new file reverses a few earlier trips. Its own then need no pairing."""
        old, new = self._sides.values()
        trips = {one.batch.batch_id: one.facts.trips for one in old}
        staying = [one for one in new if trips.get(one.batch.batch_id) == one.facts.trips]
        entering = [one for one in new if one.batch.batch_id not in trips]
        if not entering or len(staying) < len(old):
            return None
        before, after = (
            f"SELECT trip_id FROM {self._scan_marks(side)} WHERE is_duplicate"
            for side in (old, staying)
        )
        if sql.count(self._db, f"({after} EXCEPT {before})"):
            return None
        compare = partial(Comparison, self._db, self._files, self._built_with)
        found = compare(old, staying).differences()
        for name, month in compare([], entering).differences().items():
            rest = found.get(name, Difference())
            samples = rest.samples | month.samples
            found[name] = replace(
                month, changed=rest.changed, columns=rest.columns, samples=samples
            )
        return found

    def _scan_marks(self, batches: Sequence[BatchTrips]) -> str:
        return self._files.scan_marks(file for one in batches for file in one.output.files)

    @cached_property
    def _ways_to_pair(self) -> list[list[str]]:
        """The columns on which two rows must agree, strictest first. The second is the identity.

        A trip can change in its measures, or else in its places, or in its dropoff and vendor.
        """
        roles = self._contract.roles

        def filled(*names: str | None) -> list[str]:
            return [name for name in dict.fromkeys(names) if name and name in self._columns]

        places = filled(roles.pickup_zone, roles.dropoff_zone, *coordinates(self._contract))
        ride, measures = filled(roles.dropoff, roles.vendor), filled(roles.distance, *roles.revenue)
        ways = [ride + places + measures, ride + places]
        ways += [ride + measures, places + measures] if measures else []
        return [filled(roles.pickup, *way) for way in ways]

    def _pair(self) -> None:
        """Fills `changed` and `one_sided`: see outcome.sql."""
        self._define_sides()
        db, (everything, identity, *_) = self._db, self._ways_to_pair
        values = {"columns": self._columns, "identity": identity, "paired_by": everything}
        db.execute(sql.render("duckdb/comparison/differing", **values))
        hashes = [str(batch.file_hash) for batch in self._batches.values()]
        files = {"batch_id": [*self._batches], "file": np.unique(hashes, return_inverse=True)[1]}
        db.register("file_of_batch", pa.table(files))
        db.execute(sql.render("duckdb/comparison/known_pairs", **self._marks))
        for first, last in self._portions():
            self._pair_by_values(*(self._numbers(side, first, last) for side in self._sides))
        db.execute(sql.render("duckdb/comparison/outcome"))

    def _portions(self) -> Iterator[tuple[int, int]]:
        """Ranges of pickups whose rows fit in memory. They overlap, as times may be rounded."""
        counts = "SELECT count(*) FILTER (NOT is_new), count(*) FILTER (is_new) FROM unpaired"
        left = [count - sql.count(self._db, "pairs") for count in sql.one_row(self._db, counts)]
        if all(left):
            parts = math.ceil(sum(left) / _ROWS_IN_A_PORTION)
            pickup = f"epoch_us(coalesce({sql.identifier(self._contract.roles.pickup)}, 'epoch'))"
            shares = [part / parts for part in range(parts + 1)]
            query = f"SELECT quantile_disc({pickup}, {shares}) FROM unpaired"
            for first, last in pairwise(sql.one_row(self._db, query)[0]):
                yield first - MINUTE, last

    def _compared(self, names: Sequence[str]) -> Compared:
        times = [name for name in names if self._columns[name] == "TIMESTAMP"]
        points = [name for name in names if name in coordinates(self._contract)]
        return Compared((*times,), (*points,), (*(n for n in names if n not in times + points),))

    def _numbers(self, side: str, first: int, last: int) -> Rows:
        compared = self._compared(self._ways_to_pair[0])
        query = sql.render(
            "duckdb/comparison/numbers",
            side=side,
            pickup=compared.pickup,
            others=compared.names[1:],
            times=compared.times,
            coordinates=compared.coordinates,
            empty=EMPTY,
            first=first,
            last=last,
        )
        return {name: np.asarray(v) for name, v in self._db.execute(query).fetchnumpy().items()}

    def _pair_by_values(self, old: Rows, new: Rows) -> None:
        equal = Compared((self._contract.roles.pickup,), (), (_CONTENT,))
        for compared in (equal, *map(self._compared, self._ways_to_pair)):
            if not (len(old["trip_id"]) and len(new["trip_id"])):
                return
            find = pairing.equal_pairs if compared is equal else pairing.agreeing_pairs
            mine, theirs = find(old, new, compared)
            ids = pa.table({"old_id": old["trip_id"][mine], "new_id": new["trip_id"][theirs]})
            self._db.register("found", ids).execute("INSERT INTO pairs FROM found")
            old, new = (
                take(rows, np.delete(np.arange(len(rows["trip_id"])), paired))
                for rows, paired in ((old, mine), (new, theirs))
            )

    def _count_one_sided(self, found: dict[str, Difference]) -> list[tuple[int, int]]:
        """Returns the old and the new id of each sample, with 0 for the one that it lacks."""
        ids = []
        for month, is_new, count, moved, revenue, firsts in self._db.execute(
            "SELECT source_month, is_new, count(*), count(*) FILTER (is_moved), "
            f'coalesce(sum("counted revenue"), 0), min(trip_id, {SAMPLES}) FROM one_sided '
            "GROUP BY ALL"
        ).fetchall():
            one = found[month]
            if is_new:
                one.added, one.moved_in, one.revenue_added = count, moved, revenue
            else:
                one.removed, one.moved_out, one.revenue_removed = count, moved, revenue
            ids += [(0, trip_id) if is_new else (trip_id, 0) for trip_id in firsts]
        return ids

    def _count_changed(self, found: dict[str, Difference]) -> list[tuple[int, int]]:
        """Returns the ids of samples: the first to change in each column, and a few more."""
        db = self._db
        if not sql.count(db, "changed"):
            return []
        # Joining millions of trips by all their columns would take several times the memory.
        old, new = (
            sql.one_row(
                db, sql.render("duckdb/comparison/column_sums", side=s, columns=self._columns)
            )
            for s in self._sides
        )
        columns = [name for name, a, b in zip(self._columns, old, new, strict=True) if a != b]
        wanted = defaultdict[str, list[int]](list)
        query = sql.render("duckdb/comparison/column_counts", columns=columns)
        for batch_id, count, *figures in sorted(db.execute(query).fetchall()):
            month = self._batches[batch_id].month
            one = found[month]
            one.changed += count
            for name, differing, first in zip(columns, figures[::2], figures[1::2], strict=True):
                if differing:
                    one.columns[name] = one.columns.get(name, 0) + differing
                    wanted[month].append(first)
        firsts = (
            f"SELECT min(old_id, {SAMPLES}) FROM changed GROUP BY old_id // {sql.TRIP_ID_STRIDE}"
        )
        for (some,) in sorted(db.execute(firsts).fetchall()):
            wanted[self._month_of(some[0])] += some
        ids = [one for some in wanted.values() for one in [*dict.fromkeys(some)][:SAMPLES]]
        return sorted(db.execute(f"FROM changed WHERE old_id IN {ids}").fetchall())

    def _month_of(self, trip_id: int) -> str:
        return self._batches[trip_id // sql.TRIP_ID_STRIDE].month

    def _rows(self, side: str, condition: str) -> dict[int, Sample]:
        """By id. Values are text, so that the ledger keeps them exactly."""
        texts = ", ".join(
            f"{name}::VARCHAR AS {name}" for name in map(sql.identifier, self._columns)
        )
        rows = sql.records(self._db, f"SELECT trip_id, {texts} FROM {side}_trips WHERE {condition}")
        return {row["trip_id"]: row for row in rows}
