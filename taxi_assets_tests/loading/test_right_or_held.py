"""However a copy was changed, its trips count once or it is held. Other trips always load."""

import os
import random
from collections import Counter

import pytest

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets_tests.loading.changed_copies import (
    ORDINARY,
    REAL,
    SYNTHETIC,
    UNFORESEEN,
    column,
    real_trips,
    some_changes,
    synthetic_trips,
)

COPIES = int(os.environ.get("TAXI_TEST_COPIES", "3"))
_TRIPS = int(os.environ.get("TAXI_TEST_COPY_ROWS", "3000"))


class Pair:
    """A first file, which stays loaded, and second files, each of which is unloaded again."""

    def __init__(self, site, fleet, rows, seed):
        self.site, self.fleet, self.rows, self.chance = site, fleet, rows, random.Random(seed)
        self.tables, self.numbers = load_contracts()[fleet].tables, {}
        self.first = sorted(self.chance.sample(range(len(rows)), len(rows) // 2))
        self.others = sorted(set(range(len(rows))) - set(self.first))
        assert self._load("first", self.first, []).is_current
        self.before = self._in_core()

    def try_second(self, numbers, changes, name=None):
        """Returns whether it was held, having checked that it is that or right."""
        said = f"{[change.name for change in changes]}, {len(numbers)} rows"
        batch = self._load(name or f"second{len(self.numbers)}", numbers, changes)
        after = self._in_core()
        if not batch.is_current:
            assert self.site.imports()[-1].cause == "look_alike", batch.error_message
            assert after == self.before, said
            return True
        assert [number for number, times in after.items() if times > 1] == [], said
        valid = self._numbers(self.tables["clean"], "raw_id", f"batch_id = {batch.batch_id}")
        assert {*self.before, *(valid.keys() - set(self.first))} - after.keys() == set(), said
        for one in self.site.batches(arrival_id=batch.arrival_id):
            self.site.unload(one.batch_id)
        return False

    def sample(self, numbers, share):
        return self.chance.sample(numbers, int(share * len(numbers)))

    def _load(self, name, numbers, changes):
        rows = [self.rows[number] for number in numbers]
        for change in changes:
            rows = change.apply(rows, self.chance)
        receipt = self.site.load(f"{self.fleet}_{name}.parquet", rows)
        assert receipt.batches, receipt.problem
        self.numbers |= {batch.batch_id: numbers for batch in receipt.batches}
        return self.site.batch(receipt.batches[0].batch_id)

    def _in_core(self):
        return self._numbers(self.tables["core"], "source_raw_id", "1 = 1")

    def _numbers(self, table, row, where):
        found = self.site.sql(f"SELECT batch_id, {row} FROM {table} WHERE {where}")
        return Counter(self.numbers[batch_id][place - 1] for batch_id, place in found)


@pytest.fixture(params=[*SYNTHETIC, *REAL])
def pair(request, any_site):
    if fleet := SYNTHETIC.get(request.param):
        return Pair(any_site, fleet, synthetic_trips(fleet, _TRIPS), request.param)
    fleet, name = REAL[request.param]
    rows = real_trips(request.getfixturevalue("real_files") / name, _TRIPS)
    return Pair(any_site, fleet, rows, request.param)


def test_copy_is_right_or_held_and_other_trips_load(pair):
    chance, row = pair.chance, pair.rows[0]

    def overlapping():
        numbers = pair.sample(pair.first, chance.choice([1, 0.5, 0.1]))
        return numbers + pair.sample(pair.others, chance.choice([0, 0, 0.5]))

    for _ in range(COPIES):
        pair.try_second(overlapping(), some_changes(UNFORESEEN + ORDINARY, row, chance))
    for _ in range(1 + COPIES // 3):
        changes = some_changes(ORDINARY, row, chance)
        assert not pair.try_second(overlapping(), changes), changes

        # All of the other trips, or those of one hour, one place or one vendor.
        some = chance.choice([None, "pickup", "from", "vendor"])
        values = {n: pair.rows[n][column(row, some)] if some else 0 for n in pair.others}
        kinds = {n: getattr(value, "hour", value) for n, value in values.items()}
        ((commonest, _),) = Counter(kinds.values()).most_common(1)
        others = [number for number in pair.others if kinds[number] == commonest]
        changes = some_changes(ORDINARY, row, chance)[: chance.randrange(2)]
        name = chance.choice([None, "first"])
        assert not pair.try_second(others, changes, name), (some, changes, name)
