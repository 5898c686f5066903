"""Small files that wait together are sorted by the same queries, with the results of each alone."""

import random

import pyarrow as pa
import pytest

from taxi_assets.ledger.records import Stage
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.month_requests import receive_paths
from taxi_assets.stages.staging import month
from taxi_assets_tests.site import finish
from taxi_assets_tests.trips import reversal, trip, trips


def load_together(site, paths, before_staging=lambda: None):
    with site.step() as step:
        receipts = receive_paths(step.intake, [*map(str, paths)], Options(force=True), None)
        before_staging()
        finish(step, [batch for receipt in receipts for batch in receipt.batches])


def some_files(site, seed):
    """With repeats, reversals and flags, and with trips and reversals of each other's."""
    chance, paths = random.Random(seed), []
    for number in range(8):
        rows = trips(range(number * 20, number * 20 + 20))
        rows += chance.sample(rows, chance.randrange(3))
        rows += map(reversal, trips(chance.sample(range(number * 20 + 20), chance.randrange(4))))
        rows += trips(chance.sample(range(160), chance.randrange(3)))
        rows += [trip(1000 + number, trip_distance=500.5)] * chance.randrange(2)
        rows += [trip(2000 + number, store_and_fwd_flag="maybe")] * chance.randrange(2)
        chance.shuffle(rows)
        paths.append(site.file(f"part{number}{('.csv', '.parquet')[number % 2]}", rows))
    return paths


def all_that_was_stored(site):
    tables = {
        "core.Trip": "* EXCLUDE (loaded_at)",
        "staging.YellowTripClean": "*",
        "staging.YellowTripRejected": "COLUMNS(lambda name: name <> 'rejected_at')",
        "mart.FleetMonth": "*",
    }
    found = [site.sql(f"SELECT {what} FROM {table} ORDER BY ALL") for table, what in tables.items()]
    with site.ledger() as ledger:
        for batch in ledger.batches():
            core = ledger.output(batch, Stage.CORE).facts
            found += [ledger.output(batch, Stage.STAGING).facts, core["totals"], core["content"]]
            found += [batch.state, ledger.findings([batch])]
    return found


@pytest.mark.parametrize("seed", [1, 2])
def test_a_group_gives_what_its_files_give_alone(site, monkeypatch, seed):
    paths, sizes, sort = some_files(site, seed), [], month._sort

    def counting(*arguments, **options):
        sizes.append(len(arguments[-1]))
        return sort(*arguments, **options)

    monkeypatch.setattr(month, "_sort", counting)
    load_together(site, paths)
    assert sizes == [4, 4]
    together = all_that_was_stored(site)

    site.set(DATA_DIR=site.root / "alone")
    monkeypatch.setattr(month, "_MOST_IN_A_GROUP", 1)
    load_together(site, paths)
    assert sizes[2:] == [1] * 8
    assert all_that_was_stored(site) == together
    site.assert_reconciled()


def test_files_with_other_types_keep_their_own_values(site):
    whole = site.file("whole.parquet", trips(range(5), trip_distance=2))
    fractions = site.file("fractions.parquet", trips(range(5, 10), trip_distance=2.25))
    load_together(site, [whole, fractions])
    assert float(site.one("SELECT sum(trip_distance) FROM core.Trip")) == 21.25


def test_a_column_named_like_duckdbs_own_moves_no_row(site):
    files = [trips(range(first, first + 5), file_index=1) for first in (0, 5)]
    load_together(site, [site.file(f"{at}.parquet", rows) for at, rows in enumerate(files)])
    assert site.sql("SELECT batch_id, count(*) FROM core.Trip GROUP BY 1 ORDER BY 1") == [
        (1, 5),
        (2, 5),
    ]


def test_a_damaged_file_keeps_no_other_of_its_group_out(site):
    paths = [
        site.file(f"{at}.parquet", pa.Table.from_pylist(trips(range(at * 50, at * 50 + 50))))
        for at in range(3)
    ]

    def damage_the_second():
        kept = site.data / "bronze" / site.imports()[1].bronze_path
        kept.chmod(0o644)
        with kept.open("r+b") as stream:
            stream.seek(4)
            stream.write(b"\xff" * 200)

    load_together(site, paths, damage_the_second)
    assert [batch.state for batch in site.batches()] == ["current", "refused", "current"]
    assert site.count() == 100


def test_file_that_exhausts_memory_is_set_aside_and_the_others_load(site, monkeypatch):
    sort = month._sort

    def with_little_memory(worker, warehouse, contract, group, **options):
        if sum(one.batch.rows for one in group) > 20:
            raise MemoryError("Unable to allocate 256 MiB")
        return sort(worker, warehouse, contract, group, **options)

    files = site.file("large.csv", trips(30)), site.file("small.csv", trips(range(30, 35)))
    with monkeypatch.context() as capped:
        capped.setattr(month, "_sort", with_little_memory)
        said = site.taxi("load", *files, status=1).stderr

    assert "needs more memory" in said
    assert site.count() == 5
    site.taxi("quarantine", "release", 1)
    assert site.count() == 35
