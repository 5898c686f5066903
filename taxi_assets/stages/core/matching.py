"""Finding the trips that several batches hold, and those that a negative row of any cancels.

Copies of a trip, and its reversal, share the minute of its pickup. So only *contested* minutes are
read: those in which two batches or more have a pickup. Most months have a few dozen, or none.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import pairwise, product

import numpy as np
import pyarrow as pa

from taxi_assets import sql
from taxi_assets.contracts.model import MALFORMED, UNREADABLE, Contract
from taxi_assets.months import bounds
from taxi_assets.stages.core.ranking import (
    BatchPart,
    Comparison,
    comparisons,
    grouped,
    shared_columns,
)
from taxi_assets.stages.staging.staged_batch import (
    MINUTES_IN_A_DAY,
    StagedBatch,
    is_negative,
    pickup_minute,
)
from taxi_assets.warehouse.stage_files import StageFiles

Minutes = dict[date, int]  # for each day, a bit for each minute
_WHOLE_DAY = (1 << MINUTES_IN_A_DAY) - 1
_LEAST_SHARE_WITHOUT_KEY = 0.95
_LEAST_TIMES_CHANCE = 5  # without a key: matches, against those that chance would give
_MOST_STRETCHES = 8
_ROWS_COMPARED_AT_ONCE = 2_500_000
_FEWEST_DAYS_AT_ONCE = 4
_MOST_PORTIONS = 4  # each may have to read the files whole


def contested_minutes(
    contract: Contract,
    wanted: Collection[StagedBatch],
    others: Collection[StagedBatch],
    outdated: Minutes,
) -> Minutes:
    """The minutes in which a `wanted` batch may share a trip. With no key, the whole day."""
    everyone = [*wanted, *others]
    contested = _union([_overlap([one.minutes for one in everyone]), outdated])
    mine = _union(one.minutes for one in wanted)
    contested = {
        day: bits & mine[day] for day, bits in contested.items() if bits & mine.get(day, 0)
    }
    keyless = _union(one.minutes for one in everyone if not contract.has_key(one.facts.columns))
    return {day: _WHOLE_DAY if day in keyless else bits for day, bits in contested.items()}


def has_a_pickup_in(staged: StagedBatch, minutes: Minutes) -> bool:
    return any(bits & minutes.get(day, 0) for day, bits in staged.minutes.items())


@dataclass
class Matcher:
    """Fills two tables of `db`: `duplicates` and `reversals`, each with a `trip_id`.

    The first begins with the rows that outdated.py has left out.
    """

    db: sql.Duck
    files: StageFiles
    parts: Sequence[BatchPart]
    contested: Minutes
    _minutes: dict[int, Minutes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for part in self.parts:
            first, after = bounds(part.staged.batch.month)
            self._minutes[part.id] = {
                day: bits & self.contested[day]
                for day, bits in part.staged.minutes.items()
                if bits & self.contested.get(day, 0) and (first <= day < after) != part.is_stray
            }
        self.parts = sorted((p for p in self.parts if self._minutes[p.id]), key=lambda p: p.rank)
        self.db.register("arrow_minutes", pa.table({"minute": _numbered(self.contested)}))
        self.db.execute(
            "CREATE OR REPLACE TEMP TABLE contested AS FROM arrow_minutes;"
            "CREATE OR REPLACE TEMP TABLE duplicates AS SELECT trip_id, duplicate_of FROM left_out;"
            "CREATE OR REPLACE TEMP TABLE reversals (trip_id BIGINT, negative_id BIGINT)"
        )

    def find_duplicates(self) -> None:
        for comparison in comparisons(self.files.contract, self.parts):
            sides = [_union(self._minutes[part.id] for part in side) for side in comparison.sides]
            batches = {
                part.staged.batch.batch_id: part for side in comparison.sides for part in side
            }
            rows = sum(part.staged.batch.rows for part in batches.values())
            for days in _portions(sorted(_overlap(sides)), rows):
                self.db.execute(f"INSERT INTO duplicates {self._copies(comparison, days)}")

    def find_reversals(self) -> None:
        """Pair negative rows with trips, finest times first. Call it after `find_duplicates`."""
        contract = self.files.contract
        if not contract.reversals:
            return
        same = contract.reversals.same
        kinds = grouped(
            sorted(self.parts, key=lambda part: part.precision_ms),
            lambda part: (part.precision_ms, *shared_columns(same, [part])),
        )
        pairs = sorted(product(kinds, kinds), key=lambda pair: pair[0] is not pair[1])
        for with_negatives, with_trips in pairs:
            holders = [part for part in with_negatives if part.staged.facts.negative_rows]
            days = _overlap([self._minutes_of(holders), self._minutes_of(with_trips)])
            if not days:
                continue
            both = [with_negatives[0], with_trips[0]]
            columns, precision_ms = shared_columns(same, both), max(p.precision_ms for p in both)
            trips = self._rows(
                [with_trips], days, same, "clean", where=self._at_times_of(holders, precision_ms)
            )
            query = sql.render(
                "duckdb/reversals",
                negatives=f"FROM ({self._rows([holders], days, same, 'rejected')}) "
                "WHERE is_negative AND trip_id NOT IN (SELECT negative_id FROM reversals)",
                trips=f"FROM ({trips}) ANTI JOIN reversals USING (trip_id)",
                minute=pickup_minute(contract),
                same=self._compared(columns, precision_ms),
                opposite=contract.reversals.opposite,
            )
            self.db.execute(f"INSERT INTO reversals {query}")

    def _at_times_of(self, holders: Iterable[BatchPart], precision_ms: int) -> str:
        """A quick condition that rules out most of the trips that no rejected row can cancel."""
        contract = self.files.contract
        pickup = [contract.roles.pickup]
        if not (contract.reversals and pickup[0] in contract.reversals.same):
            return "true"
        rejected = {file for part in holders for file in part.staged.files("rejected")}
        (time,) = self._compared(pickup, precision_ms)
        return f"{time} IN (SELECT {time} FROM {self.files.scan(rejected, pickup)})"

    def find_marks(self) -> dict[int, str]:
        """A *mark* is a clean row that core must see otherwise than staging stored it.

        Returns a query for the marks of each batch that has any. Call it after `find_reversals`.
        """
        batches = {part.staged.batch.batch_id: part.staged for part in self.parts}
        if not batches:
            return {}

        def scan(kind: str, some: Iterable[StagedBatch]) -> str:
            needed = ("trip_id", "duplicate_of", "is_reversed", self.files.contract.roles.pickup)
            return self.files.scan((file for one in some for file in one.files(kind)), needed)

        query = sql.render(
            "duckdb/marks",
            batch_ids=[*batches],
            rejected=scan("rejected", batches.values()),
            with_negatives=scan("clean", (b for b in batches.values() if b.facts.negative_rows)),
            with_outdated=scan("clean", (b for b in batches.values() if b.outdated_valid_rows)),
            minute=pickup_minute(self.files.contract),
        )
        self.db.execute(f"CREATE OR REPLACE TEMP TABLE all_marks AS {query}")
        its_batch = f"trip_id // {sql.TRIP_ID_STRIDE}"
        marked = self.db.execute(f"SELECT DISTINCT {its_batch} FROM all_marks").fetchall()
        return {one: f"FROM all_marks WHERE {its_batch} = {one}" for (one,) in marked}

    def _copies(self, comparison: Comparison, days: Collection[date]) -> str:
        contract = self.files.contract
        # The values of an unreadable row cannot be trusted to say which trip it is.
        readable = f"left(rejection_reason, 4) NOT IN ('{UNREADABLE}', '{MALFORMED}')"
        counted = readable if comparison.with_rejected else "false"
        rows = self._rows(comparison.sides, days, comparison.columns, "clean", "rejected")
        return sql.render(
            "duckdb/copies",
            rows=f"FROM ({rows}) WHERE NOT is_rejected OR is_negative OR {counted}",
            minute=pickup_minute(contract),
            compared=self._compared(comparison.columns, comparison.precision_ms),
            exact=contract.key_columns or comparison.columns,
            least_share=comparison.without_key and _LEAST_SHARE_WITHOUT_KEY,
            times_chance=_LEAST_TIMES_CHANCE,
        )

    def _compared(self, columns: Iterable[str], precision_ms: int) -> list[str]:
        kinds = self.files.contract.columns
        return [
            f"epoch_ms({sql.identifier(name)}) // {precision_ms}"
            if kinds[name].kind == "time"
            else sql.identifier(name)
            for name in columns
        ] or ["NULL"]

    def _rows(
        self,
        sides: list[list[BatchPart]],
        days: Collection[date],
        columns: Iterable[str],
        *kinds: str,
        where: str = "true",
    ) -> str:
        """The contested rows of these days that are not known to be duplicates yet."""
        contract = self.files.contract
        needed = {"trip_id", "batch_id", "rejection_reason", contract.roles.pickup, *columns}
        needed |= {
            *contract.key_columns,
            *(contract.reversals.opposite if contract.reversals else ()),
        }
        ranks = {part.id: rank for rank, part in enumerate(self.parts)}
        places = [
            (
                p.staged.batch.batch_id,
                *map(str, bounds(p.staged.batch.month)),
                p.is_stray,
                side,
                ranks[p.id],
            )
            for side, parts in enumerate(sides)
            for p in parts
        ]
        stretches = []
        for first, after in _stretches(days):
            holders = {
                part.staged.batch.batch_id: part.staged
                for side in sides
                for part in side
                if any(first <= day < after for day in self._minutes[part.id])
            }
            files = (file for one in holders.values() for file in one.files(*kinds))
            stretches.append((self.files.scan(files, needed), first, after))
        return sql.render(
            "duckdb/contested_rows",
            stretches=stretches,
            places=places,
            where=where,
            pickup=sql.identifier(contract.roles.pickup),
            minute=pickup_minute(contract),
            is_negative=is_negative(contract),
        )

    def _minutes_of(self, parts: Iterable[BatchPart]) -> Minutes:
        return _union(self._minutes[part.id] for part in parts)


def _union(several: Iterable[Minutes]) -> Minutes:
    found: Minutes = {}
    for minutes in several:
        for day, bits in minutes.items():
            found[day] = found.get(day, 0) | bits
    return found


def _overlap(several: Iterable[Minutes]) -> Minutes:
    """The minutes that two or more of them have."""
    once: Minutes = {}
    twice: Minutes = {}
    for minutes in several:
        for day, bits in minutes.items():
            if again := once.get(day, 0) & bits:
                twice[day] = twice.get(day, 0) | again
            once[day] = once.get(day, 0) | bits
    return twice


def _numbered(minutes: Minutes) -> pa.Array:
    """As minutes since 1970."""
    numbers = [np.empty(0, np.int64)]
    for day, bits in minutes.items():
        packed = np.frombuffer(bits.to_bytes(MINUTES_IN_A_DAY // 8, "little"), np.uint8)
        of_day = np.flatnonzero(np.unpackbits(packed, bitorder="little"))
        numbers.append(of_day + (day - date(1970, 1, 1)).days * MINUTES_IN_A_DAY)
    return pa.array(np.concatenate(numbers))


def _portions(days: list[date], rows: int) -> list[list[date]]:
    """Comparing some days at a time takes less memory. `rows` is how many their batches have."""
    wanted = min(_MOST_PORTIONS, 1 + rows // _ROWS_COMPARED_AT_ONCE)
    size = max(_FEWEST_DAYS_AT_ONCE, math.ceil(len(days) / wanted))
    return [days[at : at + size] for at in range(0, len(days), size)]


def _stretches(days: Collection[date]) -> list[tuple[date, date]]:
    """A few ranges that cover the days, so that DuckDB can pass over the rest of each file."""
    ordered = sorted(days)
    gaps = sorted(range(1, len(ordered)), key=lambda at: ordered[at - 1] - ordered[at])
    cuts = [at for at in gaps[: _MOST_STRETCHES - 1] if (ordered[at] - ordered[at - 1]).days > 1]
    edges = [0, *sorted(cuts), len(ordered)]
    return [(ordered[start], ordered[end - 1] + timedelta(1)) for start, end in pairwise(edges)]
