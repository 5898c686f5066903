"""Whatever is loaded, unloaded and reprocessed, in any order, core has the known trips once."""

import os
import random
import re
from collections import Counter
from decimal import Decimal

import pytest

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.month_requests import receive_paths
from taxi_assets.storage.files import path_as_text
from taxi_assets_tests.loading.known_trips import (
    FLEETS,
    distinct_trips,
    known_rows,
    official,
    unofficial_cuts,
)
from taxi_assets_tests.site import finish

SEEDS = range(int(os.environ.get("TAXI_TEST_HISTORIES", "1")))
PATHS = ("small", "large")  # by default, the fleets take turns
THROUGH_COMMANDS = [fleet.name for fleet in FLEETS] if len(SEEDS) > 1 else ["green"]
_STEPS = 12


class Commands:
    def __init__(self, site):
        self.site = site

    def load(self, paths):
        """Returns how many trips entered core and left it, or None if no batch is new."""
        said = self.site.taxi("load", *paths).stdout
        counts = re.search(r"entered core: (\d+)\. .* left: (\d+)", said)
        return counts and tuple(map(int, counts.groups()))

    def unload(self, batch_id):
        self.site.taxi("unload", batch_id)

    def reprocess(self, *batch_ids):
        self.site.taxi("reprocess", *batch_ids)


class Stages:
    """The same work without Dagster, which treats every fleet alike and takes most of the time."""

    def __init__(self, site):
        self.site, self.unload, self.reprocess = site, site.unload, site.reprocess

    def load(self, paths):
        with self.site.step() as step:
            receipts = receive_paths(step.intake, [*map(path_as_text, paths)], Options(), None)
            assert [receipt.refusal for receipt in receipts] == [None] * len(paths)
            moved = finish(step, step.warehouse.ledger.waiting())
        return sum(one.trips_entered for one in moved), sum(one.trips_left for one in moved)


class History:
    """The commands, and a model of them: the files that are loaded."""

    def __init__(self, site, fleet, seed):
        self.site, self.fleet, self.chance = site, fleet, random.Random(f"{fleet.name} {seed}")
        self.do = (Commands if fleet.name in THROUGH_COMMANDS else Stages)(site)
        self.rows = known_rows(seed, fleet.has_reversals)
        self.cuts = unofficial_cuts(fleet, self.rows, self.chance)
        self.versions = Counter()
        self.loaded, self.unloaded = {}, {}  # each file's hash
        self.log = []

    def step(self):
        moves = [self.load, self.load, self.load, self.publish]
        moves += [self.unload, self.rebuild] * bool(self.loaded)
        moves += [self.bring_back] * bool(self.unloaded)
        self.chance.choice(moves)()

    def load(self, *cuts):
        cuts = cuts or self.chance.sample(self.cuts, self.chance.choice([1, 1, 2]))
        before = distinct_trips(self.loaded).keys()
        paths = [
            cut.save(self.site.root / f"{len(self.log)}-{place}", self.fleet)
            for place, cut in enumerate(cuts)
        ]
        self.log.append(f"load {[(cut.name, len(cut.rows)) for cut in cuts]}")
        counts = self.do.load(paths)
        for cut, file in zip(cuts, self.site.imports()[-len(cuts) :], strict=True):
            self.unloaded.pop(cut, None)
            self.loaded[cut] = file.file_hash
        if counts:
            assert counts == (len(distinct_trips(self.loaded).keys() - before), 0), self.log

    def publish(self):
        month = self.chance.choice(["2024-01", "2024-02"])
        cut = official(self.fleet, self.rows, month, self.versions[month])
        self.versions[month] += 1
        earlier = [one for one in (*self.loaded, *self.unloaded) if one.name == cut.name]
        self.load(cut)
        for one in earlier:
            self.loaded.pop(one, None)
            self.unloaded.pop(one, None)

    def unload(self):
        cut = self.chance.choice([*self.loaded])
        self.log.append(f"unload {cut.name}")
        self.unloaded[cut] = self.loaded.pop(cut)
        for batch_id in self._batches(self.unloaded[cut]):
            self.do.unload(batch_id)

    def rebuild(self):
        cut = self.chance.choice([*self.loaded])
        self.log.append(f"rebuild {cut.name}")
        self.do.reprocess(self.chance.choice(self._batches(self.loaded[cut])))

    def bring_back(self):
        cut = self.chance.choice([*self.unloaded])
        self.log.append(f"bring back {cut.name}")
        self.loaded[cut] = self.unloaded.pop(cut)
        self.do.reprocess(*self._batches(self.loaded[cut]))

    def _batches(self, file_hash):
        """The newest for each of the file's months."""
        batches = self.site.batches(file_hash=file_hash)
        return [*{batch.month: batch.batch_id for batch in batches}.values()]

    def check(self):
        fleet, tables = self.fleet, load_contracts()[self.fleet.name].tables
        expected = distinct_trips(self.loaded)
        if not fleet.fare_column:
            expected = {n: (day, 0, False) for n, (day, _, _) in expected.items()}
        in_core = self.site.sql(
            f"SELECT {fleet.number_column}, CAST(pickup_datetime AS DATE), "
            f"{fleet.fare_column or 0}, {'is_reversed' if fleet.has_reversals else 0} "
            f"FROM {tables['core']}"
        )
        assert sorted(in_core) == sorted((n, *trip) for n, trip in expected.items()), self.log
        totals = {}
        for day, fare, is_reversed in expected.values():
            trips, revenue = totals.get(day, (0, Decimal()))
            totals[day] = (trips, revenue) if is_reversed else (trips + 1, revenue + fare)
        in_mart = self.site.sql(
            f"SELECT pickup_date, sum(trips), coalesce(sum(revenue), 0) FROM {tables['daily']} "
            "GROUP BY pickup_date"
        )
        assert {day: tuple(sums) for day, *sums in in_mart} == totals, self.log


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("fleet", "either_path"),
    [
        pytest.param(fleet, path, id=f"{path}-{fleet.name}")
        for number, fleet in enumerate(FLEETS)
        for path in (PATHS if len(SEEDS) > 1 else [PATHS[number % 2]])
    ],
    indirect=["either_path"],
)
def test_core_and_marts_have_the_known_trips_after_every_step(any_site, either_path, fleet, seed):
    history = History(any_site, fleet, seed)

    for _ in range(_STEPS):
        history.step()
        history.check()

    any_site.taxi("verify")
