"""The matcher: which rows of several files are one trip, and which trips are reversed.

It is the only code that takes rows of different files for copies. pairing.py says which rows
agree, chance.py whether that proves anything, and ranking.py which copy stays.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa

from taxi_assets import sql
from taxi_assets.stages.core import pairing
from taxi_assets.stages.core.chance import NEARLY_ALL, Evidence
from taxi_assets.stages.core.contested import in_portions, read_rows
from taxi_assets.stages.core.doubts import EXAMPLES, Doubt
from taxi_assets.stages.core.pairing import EMPTY, MINUTE, Compared, Mask, Numbers, Rows, take
from taxi_assets.stages.core.ranking import (
    ComparedFile,
    Ranking,
    Way,
    coordinates,
    is_an_amount,
    ways_between,
)
from taxi_assets.stages.staging.staged_batch import StagedBatch, pickup_minute
from taxi_assets.warehouse.stage_files import StageFiles

Between = tuple[int, int, Way]  # the places of two files, and a way to pair their rows
_AMPLE_PAIRS = 10_000
_PORTIONS_AT_ONCE = 2


@dataclass
class _Meeting:
    """The pairs that two files make in one way, and whether they are taken for copies."""

    evidence: Evidence = field(default_factory=Evidence)
    pairs: int = 0
    examples: list[list[int]] = field(default_factory=list)
    answers: set[bool] = field(default_factory=set)  # that portions of rows have gone by
    is_settled: bool = False

    def are_copies(self, way: Way) -> bool:
        found = self.evidence
        if way == Way.WITHOUT_KEY:
            # A file that cannot be told is held. For one in core already, this is the best guess.
            return found.proves_copies or found.is_full
        if found.agreeing >= NEARLY_ALL * found.rows:
            return True
        return found.is_well_above_chance if way == Way.WITHOUT_AMOUNTS else found.is_above_chance

    def needs_evidence(self, way: Way) -> bool:
        is_proven = way != Way.WITHOUT_KEY and self.pairs > _AMPLE_PAIRS and self.answers == {True}
        return not (self.is_settled or is_proven)

    def settle(self, way: Way) -> bool:
        """Take no more evidence. Returns whether any rows went by another answer than the last."""
        was_wrong = self.answers - {self.are_copies(way)}
        self.is_settled, self.answers = True, set()
        return bool(was_wrong)


@dataclass(frozen=True)
class _Matched:
    """Of some rows, the ids of the duplicates, of their originals, and of the reversed trips."""

    duplicates: Numbers
    originals: Numbers
    reversed: Numbers
    waiting: Rows  # to be matched with the rows of other portions


class Matcher:
    """Fills two tables of `db`: `duplicates` and `reversals`, each with a `trip_id`.

    The first begins with the rows that outdated.py has left out.
    """

    def __init__(
        self, db: sql.Duck, stored: StageFiles, files: Sequence[ComparedFile], contested: Numbers
    ) -> None:
        self._db, self._stored, self._contract = db, stored, stored.contract
        self._files, self._contested = files, contested
        self._batches = [one for file in files for one in file.batches]
        self._has_key = np.array([self._contract.has_key(file.columns) for file in files], bool)
        self._meetings: dict[Between, _Meeting] = defaultdict(_Meeting)
        self._judging = threading.Lock()

    def run(self, *, with_reversals: bool = True) -> list[Doubt]:
        """Returns the files without a key of which it cannot tell whether they share trips.

        Each portion of rows goes by the evidence so far. If the whole differs, it starts anew.
        """
        self._db.register("arrow_minutes", pa.table({"minute": self._contested}))
        self._db.execute("CREATE OR REPLACE TEMP TABLE contested AS FROM arrow_minutes")
        self._match_all(with_reversals)
        while sum(meeting.settle(way) for (_, _, way), meeting in self._meetings.items()):
            self._match_all(with_reversals)
        why = "the same values, but these rows have no key, and different trips could too"
        return [
            Doubt((self._files[one], self._files[other]), meeting.pairs, why, meeting.examples)
            for (one, other, way), meeting in self._meetings.items()
            if way == Way.WITHOUT_KEY and meeting.evidence.cannot_tell
        ]

    def find_marks(self) -> dict[int, str]:
        """A *mark* is a clean row that core must see otherwise than staging stored it.

        Returns a query for the marks of each batch that has any. Call it after `run`.
        """
        if not (batches := self._batches):
            return {}

        def scan(kind: str, some: Iterable[StagedBatch]) -> str:
            needed = ("trip_id", "duplicate_of", "is_reversed", self._contract.roles.pickup)
            return self._stored.scan((file for one in some for file in one.files(kind)), needed)

        query = sql.render(
            "duckdb/marks",
            batch_ids=[one.batch.batch_id for one in batches],
            rejected=scan("rejected", batches),
            with_negatives=scan("clean", (one for one in batches if one.facts.negative_rows)),
            with_outdated=scan("clean", (one for one in batches if one.outdated_valid_rows)),
            minute=pickup_minute(self._contract),
        )
        self._db.execute(f"CREATE OR REPLACE TEMP TABLE all_marks AS {query}")
        its_batch = f"trip_id // {sql.TRIP_ID_STRIDE}"
        marked = self._db.execute(f"SELECT DISTINCT {its_batch} FROM all_marks").fetchall()
        return {one: f"FROM all_marks WHERE {its_batch} = {one}" for (one,) in marked}

    def _match_all(self, with_reversals: bool) -> None:
        self._db.execute(
            "CREATE OR REPLACE TEMP TABLE duplicates AS SELECT trip_id, duplicate_of FROM left_out;"
            "CREATE OR REPLACE TEMP TABLE reversals (trip_id BIGINT)"
        )
        if not self._files:
            return
        ranking, reversals = Ranking(self._files), with_reversals and self._contract.reversals
        compared = self._compared(self._names(range(len(self._files))))
        columns = {*compared.names} - {"is_negative"}
        if reversals:
            columns |= {*reversals.same, *reversals.opposite}
        outdated = self._db.sql("SELECT trip_id FROM left_out").fetchnumpy()["trip_id"]
        portions = in_portions(self._batches, self._contested)
        # A pickup in a portion's last minute may have been rounded into the next portion's first.
        edges = [minute for one, other in pairwise(portions) for minute in (one[-1], other[0])]

        def match(rows: Rows, later_minutes: Sequence[int]) -> _Matched:
            trip = self._trips(rows, ranking.files_of(ids := rows["trip_id"]))
            waits = _any_of_group(trip, np.isin(rows[compared.pickup] // MINUTE, later_minutes))
            stays = _copies_that_stay(rows, trip, ranking, compared)
            is_first = stays == np.arange(len(stays))
            goes = ~is_first & ~waits
            twins = self._reversed(rows, is_first & ~waits) if reversals else ids[:0]
            return _Matched(ids[goes], ids[stays[goes]], twins, take(rows, waits))

        def match_portion(minutes: Numbers) -> _Matched:
            rows = read_rows(self._db, self._stored, self._batches, minutes, sorted(columns))
            if len(outdated):
                rows = take(rows, ~np.isin(rows["trip_id"], outdated))
            return match(rows, edges)

        threads = ThreadPoolExecutor(_PORTIONS_AT_ONCE)
        try:
            waiting = [self._store(found) for found in threads.map(match_portion, portions)]
        finally:
            threads.shutdown(cancel_futures=True)
            pa.default_memory_pool().release_unused()  # for the audit and the writing, which follow
        if edges:
            self._store(match(reduce(pairing.joined, waiting), []))
        if any(file.mends for file in self._files):  # whose rows took part twice
            self._db.execute(
                "CREATE OR REPLACE TEMP TABLE duplicates AS SELECT trip_id, min(duplicate_of) AS "
                "duplicate_of FROM duplicates GROUP BY ALL;"
                "DELETE FROM reversals WHERE trip_id IN (SELECT trip_id FROM duplicates)"
            )

    def _trips(self, rows: Rows, file: Numbers) -> Numbers:
        """A number for each row, which the copies of one trip share: the place of one of them."""
        trip, everyone = np.arange(len(file)), range(len(self._files))
        if len(self._files) < 2 or not len(file):
            return trip
        in_all = set.intersection(*(set(self._names([one])) for one in everyone))
        block = pairing.blocks(rows, self._compared(self._without_amounts(in_all)))
        some_row = np.empty_like(block)
        some_row[block] = trip
        some_row = some_row[block]
        # Nearly every block is one trip with the same key in each file, which needs no pairing.
        key = pairing.hashed(
            (rows[n] for n in self._compared(self._names(everyone)).names), len(file)
        )
        is_odd = (key != key[some_row]) | ~self._has_key[file] | _is_repeated(block, file)
        is_plain = ~_any_of_group(block, is_odd)
        trip[is_plain] = some_row[is_plain]
        unsettled = np.flatnonzero(~is_plain & _any_of_group(block, file != file[some_row]))
        unsettled = unsettled[np.argsort(rows["trip_id"][unsettled], kind="stable")]
        for between in self._to_compare(block[unsettled], file[unsettled]):
            self._pair(between, rows, file, trip, unsettled)
        return trip

    def _to_compare(self, block: Numbers, file: Numbers) -> list[Between]:
        found = []
        for one in np.unique(file).tolist():
            others = np.unique(file[np.isin(block, block[file == one])])
            for other in others[others > one].tolist():
                ways = ways_between(self._contract, self._files[one], self._files[other])
                found += [(one, other, way) for way in ways]
        return sorted(found, key=lambda between: between[2])

    def _pair(
        self, between: Between, rows: Rows, file: Numbers, trip: Numbers, unsettled: Numbers
    ) -> None:
        """Join the trips of the two files' rows that agree. Rows that have a copy take part too."""
        one, other, way = between
        names = self._names([one, other])
        compared = self._compared(
            self._without_amounts(names) if way == Way.WITHOUT_AMOUNTS else names
        )
        needed = {name: rows[name] for name in compared.names}

        def apart(places: Numbers) -> tuple[Numbers, Numbers]:
            """Each file's rows whose trip has no row in the other yet."""
            mine, theirs = places[file[places] == one], places[file[places] == other]
            return mine[~np.isin(trip[mine], trip[theirs])], theirs[
                ~np.isin(trip[theirs], trip[mine])
            ]

        mine, theirs = apart(unsettled)
        if not (len(mine) and len(theirs)):
            return
        find = pairing.equal_pairs if way == Way.EQUAL_KEY else pairing.agreeing_pairs
        found = find(take(needed, mine), take(needed, theirs), compared)
        mine, theirs = mine[found[0]], theirs[found[1]]
        if not len(mine):
            return

        def evidence() -> Evidence:
            # Without a key, rows that a third file has linked are evidence like any others.
            everyone = np.flatnonzero(file == one), np.flatnonzero(file == other)
            sides = everyone if way == Way.WITHOUT_KEY else apart(np.concatenate(everyone))
            both = take(needed, sides[0]), take(needed, sides[1])
            return Evidence.of(*both, compared, self._contract.roles.vendor)

        pairs = rows["trip_id"][np.stack([mine, theirs], 1)]
        if way != Way.EQUAL_KEY and not self._are_copies(between, pairs, evidence):
            return
        # A trip has at most one row in each file, so a pair that would break this is left apart.
        into = np.arange(len(trip))
        into[trip[theirs]] = trip[mine]
        joined = into[trip[unsettled]]
        fits = ~np.isin(joined, joined[_is_repeated(joined, file[unsettled])])
        trip[unsettled[fits]] = joined[fits]

    def _are_copies(
        self, between: Between, pairs: Numbers, evidence: Callable[[], Evidence]
    ) -> bool:
        with self._judging:
            meeting, way = self._meetings[between], between[2]
        found = evidence() if meeting.needs_evidence(way) else None
        with self._judging:
            if found:
                meeting.evidence += found
                meeting.pairs += len(pairs)
                meeting.examples = pairs[:EXAMPLES].tolist()
            meeting.answers.add(answer := meeting.are_copies(way))
        return answer

    def _reversed(self, rows: Rows, is_first: Mask) -> Numbers:
        """The ids of the trips that negative rows cancel, one for one."""
        reversals = self._contract.reversals
        assert reversals
        compared = self._compared([*reversals.same, *reversals.opposite], by_sign=False)
        needed = {name: rows[name] for name in compared.names}
        negative = np.flatnonzero(is_first & (rows["is_negative"] == 1))
        if not len(negative):
            return negative
        cancelling = take(needed, negative)
        for name in reversals.opposite:
            cancelling[name] = np.where(cancelling[name] == EMPTY, EMPTY, -cancelling[name])
        near = pairing.near_each_other(cancelling, needed, compared)[1]
        valid = near[is_first[near] & (rows["is_rejected"][near] == 0)]
        valid = valid[np.argsort(rows["trip_id"][valid], kind="stable")]
        _, twins = pairing.agreeing_pairs(cancelling, take(needed, valid), compared)
        return np.asarray(rows["trip_id"][valid[twins]])

    def _names(self, places: Iterable[int]) -> list[str]:
        """The key or, if one of these files has none, every column; as far as any is filled."""
        places = list(places)
        filled = set().union(*(self._files[place].columns for place in places))
        names = (
            self._contract.key_columns if self._has_key[places].all() else self._contract.columns
        )
        return [name for name in names if name in filled]

    def _without_amounts(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not is_an_amount(self._contract, name)]

    def _compared(self, names: Collection[str], *, by_sign: bool = True) -> Compared:
        """With `by_sign`, a negative row is no copy of the trip that it cancels."""
        contract, pickup = self._contract, self._contract.roles.pickup
        times = [n for n in names if contract.columns[n].kind == "time" and n != pickup]
        points = [name for name in names if name in coordinates(contract)]
        others = [name for name in names if name not in (pickup, *times, *points)]
        if by_sign:
            others.append("is_negative")
        return Compared((pickup, *times), (*points,), (*others,))

    def _store(self, found: _Matched) -> Rows:
        """Returns the rows that are still to be matched."""
        for table, columns in (
            ("duplicates", {"trip_id": found.duplicates, "duplicate_of": found.originals}),
            ("reversals", {"trip_id": found.reversed}),
        ):
            if len(columns["trip_id"]):
                self._db.register("arrow_ids", pa.table(columns))
                self._db.execute(f"INSERT INTO {table} FROM arrow_ids").unregister("arrow_ids")
        return found.waiting


def _copies_that_stay(rows: Rows, trip: Numbers, ranking: Ranking, compared: Compared) -> Numbers:
    """For each row, the place of the best copy of its trip."""
    stays = np.arange(len(trip))
    places = np.flatnonzero(np.bincount(trip)[trip] > 1)
    if not len(places):
        return stays
    copies = take({n: rows[n] for n in ("trip_id", "is_rejected", *compared.names)}, places)
    trip, score = trip[places], ranking.preference(copies, compared)

    def lowest(among: Mask) -> Numbers:
        """For each copy, the best of its trip's among these, or -1."""
        least, best = np.full(len(stays), score.max()), np.full(len(stays), -1)
        np.minimum.at(least, trip[among], score[among])
        is_best = among & (score == least[trip])
        best[trip[is_best]] = np.flatnonzero(is_best)
        return best[trip]

    best, valid = lowest(np.ones(len(trip), bool)), lowest(copies["is_rejected"] == 0)
    split = np.flatnonzero((best != valid) & (valid >= 0))
    split = split[
        ~ranking.overrules(take(copies, best[split]), take(copies, valid[split]), compared)
    ]
    best[split] = valid[split]
    stays[places] = places[best]
    return stays


def _any_of_group(group: Numbers, is_so: Mask) -> Mask:
    """For each row, whether any row of its group is so. Groups are numbered below the rows."""
    found = np.zeros(len(group), bool)
    found[group[is_so]] = True
    return found[group]


def _is_repeated(group: Numbers, file: Numbers) -> Mask:
    """For each row, whether its group has several rows of one file."""
    files = int(file.max()) + 1
    both = np.sort(group * files + file)
    return np.isin(group, both[1:][both[1:] == both[:-1]] // files, kind="table")
