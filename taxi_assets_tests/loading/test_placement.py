"""Which month a file goes to, and which file wins there."""

import pytest

from taxi_assets.ledger.records import Stage
from taxi_assets.readers.naming import named_month
from taxi_assets.stages.core import matching
from taxi_assets.stages.intake import routing
from taxi_assets.stages.intake.arrival import Arrival
from taxi_assets_tests.site import finish
from taxi_assets_tests.trips import PICKUP, row_hash, trips, without_seconds

OFFICIAL = "yellow_tripdata_2024-01.parquet"


def current(site):
    return [batch.batch_id for batch in site.batches(is_current=True)]


@pytest.mark.parametrize(
    ("name", "month"),
    [
        ("x_2024-01.csv", "2024-01"),
        ("2024-01_part2.csv", "2024-01"),
        ("x_2024-01-15.csv", None),
        ("2024-01_to_2024-03.csv", None),
        ("12024-01.csv", None),
    ],
)
def test_month_in_a_name(name, month):
    assert named_month(name) == month


@pytest.mark.parametrize(
    ("name", "own", "others", "are_strays"),
    [
        ("a.csv", 1000, 4, True),
        ("a.csv", 50, 1, True),
        ("a.csv", 95, 5, False),
        ("a_2024-01.csv", 95, 5, False),
        (OFFICIAL, 95, 5, True),
        (OFFICIAL, 70, 30, False),
    ],
)
def test_only_a_few_strays_stay_with_their_file(read, name, own, others, are_strays):
    found = read(name, trips(own) + trips(others, "2024-06") + trips(1, "2002-12"))

    assert found.months == (["2024-01"] if are_strays else ["2024-01", "2024-06"])


def test_share_of_another_month_goes_there_from_an_official_file_too(site):
    rows = trips(70) + trips(1, "2002-12") + trips(30, "2024-06")

    site.taxi("load", site.file(OFFICIAL, rows))

    months = site.sql("SELECT source_month, count(*) FROM core.Trip GROUP BY 1 ORDER BY 1")
    assert months == [("2024-01", 71), ("2024-06", 30)]
    with site.ledger() as ledger:
        assert ledger.output(site.batch(1), Stage.LANDING).facts["decisions"] == [
            "the fleet is yellow, by its columns",
            "the month is 2024-01, which has 70 of its 101 pickups, and keeps 1 from other months",
        ]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("few_months", [1, 2], ids=["in pieces", "month by month"])
def test_file_of_many_months_is_split(any_site, monkeypatch, suffix, few_months):
    monkeypatch.setattr(routing, "_ROWS_IN_A_STRETCH", 4)
    monkeypatch.setattr(routing, "_FEW_MONTHS", few_months)
    rows = trips(10) + trips(30, "2024-02") + trips(2, "2002-12") + trips(1, **{PICKUP: None})

    any_site.load(f"a.{suffix}", rows)

    assert [(b.source_month, b.rows, b.total_rows_loaded) for b in any_site.batches()] == [
        ("2024-01", 10, 10),
        ("2024-02", 33, 32),
    ]
    assert any_site.one("SELECT min(raw_id) FROM landing.YellowTripRaw WHERE batch_id = 2") == 11
    any_site.assert_reconciled()


def test_files_of_different_days_are_added_without_being_compared(site, monkeypatch):
    site.load("first.csv", trips(4))
    monkeypatch.setattr(matching, "read_rows", None)

    site.load("second.csv", trips(range(4, 12)))

    assert [batch.pickup_months for batch in site.batches(is_current=True)] == [
        {"2024-01": [1]},
        {"2024-01": [2, 3, 4]},
    ]


def test_split_file_stays_pending_until_all_its_months_are_done(site):
    path = site.file("a.csv", trips(10) + trips(10, "2024-02"))
    with site.step() as step:
        finish(step, step.intake.receive(Arrival(path, path.name)).batches[:1])
    assert "waiting" in site.taxi("status").stdout

    site.taxi("load", path)

    assert (site.count(), len(site.batches())) == (20, 2)


def test_official_file_of_two_months_comes_back_after_its_own_month_was_unloaded(site):
    site.publish("2024-02", trips(20) + trips(30, "2024-02"))
    site.taxi("load", "2024-02")
    site.taxi("unload", "2024-02")

    site.taxi("load", "2024-02")

    assert site.count() == 50


def test_gate_judges_a_file_before_its_split(site):
    site.load("a.csv", trips(900) + trips(200, "2024-02", fare_amount=-1.0))
    site.load("b.csv", trips(700, "2024-03") + trips(300, "2024-04", fare_amount=-1.0))

    assert [batch.failure for batch in site.batches()] == [None, None, "blocked", "blocked"]


def test_same_bytes_are_skipped_whatever_their_name(any_site):
    any_site.load("a.csv", trips(10))

    receipt = any_site.load("copy.csv", trips(10))

    assert [batch.batch_id for batch in receipt.batches] == [1]
    assert (len(any_site.batches()), any_site.count()) == (1, 10)
    assert "same bytes" in any_site.imports()[1].message


def test_official_file_replaces_the_official_batch_in_any_format(any_site):
    any_site.load("yellow_tripdata_2024-01.csv.gz", trips(10))
    any_site.load("extra.csv", trips(range(100, 103)))

    any_site.load(OFFICIAL, trips(range(20, 29)))

    assert current(any_site) == [2, 3]
    assert any_site.batch(1).replaced_by_batch_id == 3
    assert [
        any_site.count(table)
        for table in ("landing.YellowTripRaw", "staging.YellowTripClean", "core.Trip")
    ] == [12] * 3


def test_replaced_bytes_come_back_only_by_id(any_site):
    any_site.load(OFFICIAL, trips(10))
    any_site.load(OFFICIAL, trips(20))

    assert "taxi reprocess 1" in any_site.load(OFFICIAL, trips(10)).problem
    any_site.taxi("reprocess", "--file", OFFICIAL, "--month", "2024-01")
    assert any_site.count() == 20
    assert "taxi reprocess 5 --replace 4" in any_site.taxi("reprocess", 1, status=1).stderr
    assert any_site.count() == 20
    any_site.reprocess(5, replace=4)
    assert any_site.count() == 10


@pytest.mark.parametrize("name", [OFFICIAL, "export.csv"])
def test_bringing_back_a_small_batch_never_evicts_a_larger_one_in_silence(site, name):
    site.load(name, trips(20))
    site.load(name, trips(500))
    assert current(site) == [2]

    said = site.taxi("reprocess", 1, status=1).stderr

    assert "would take out batch 2" in said
    assert (current(site), site.count()) == ([2], 500)


def test_sample_that_replace_took_out_comes_back_beside_the_official_file(site):
    site.load("sample.csv", without_seconds(trips(20)))
    site.load(OFFICIAL, trips(500), replace=1)

    site.reprocess(1)

    assert (current(site), site.count()) == ([2, 3], 500)


def test_shrunken_replacement_is_quarantined_until_released(site):
    site.load(OFFICIAL, trips(100))
    assert "is quarantined" in site.taxi("load", site.file(OFFICIAL, trips(80)), status=1).stderr
    assert (site.count(), site.imports()[1].cause) == (100, "large_change")

    site.reprocess(2, release=True)

    assert site.count() == 80


def test_same_name_is_a_correction_only_with_mostly_the_same_trips(any_site):
    any_site.load("export.csv", trips(20))
    any_site.load("export.csv", trips(20, total_amount=99.0), force=True)
    any_site.load("export.csv", trips(range(15, 40)))

    assert current(any_site) == [2, 3]


def test_replace_puts_a_coarser_copy_in_place_of_a_finer(any_site):
    any_site.load("a.csv", trips(20))

    any_site.load("resaved.csv", without_seconds(trips(20)), replace=1)

    assert any_site.hashes() == sorted(map(row_hash, without_seconds(trips(20))))


def test_official_file_leaves_the_samples_current_as_duplicates(site):
    site.load("resaved.csv", without_seconds(trips(10)))
    site.load("sample.csv", trips(range(50, 55)))

    site.load(OFFICIAL, trips(100))

    assert [batch.total_rows_loaded for batch in site.batches(is_current=True)] == [0, 0, 100]


def test_add_and_replace_overrule_on_record(site):
    site.load(OFFICIAL, trips(20))
    site.load("resaved.csv", without_seconds(trips(20)), add=True)
    site.load("tiny.csv", trips([99]), replace=1)

    assert (current(site), site.count()) == ([2, 3], 21)
    assert (site.batch(2).options["add"], site.batch(3).options["replace"]) == (True, 1)
    assert "not a current batch" in site.load("late.csv", trips([98]), replace=1).problem
    assert (
        "not a current batch of 2024-02"
        in site.load("other.csv", trips(1, "2024-02"), replace=2).problem
    )


@pytest.mark.parametrize("name", [OFFICIAL, "a.csv"])
def test_trial_is_partial_and_a_full_load_replaces_it(any_site, name):
    any_site.load(name, trips(50), max_rows=5)
    any_site.load(name, trips(50), max_rows=5)
    assert [(b.is_partial, b.total_rows_loaded) for b in any_site.batches()] == [(True, 5)]

    any_site.load(name, trips(50))

    assert (current(any_site), any_site.count()) == ([2], 50)


def test_trial_replaces_nothing(site):
    site.load(OFFICIAL, trips(50))
    site.load(OFFICIAL, trips(60), max_rows=5)

    assert (current(site), site.count()) == ([1, 2], 50)


def test_unload_brings_back_another_copy_and_can_be_undone(any_site):
    any_site.load("a.csv", trips(10))
    any_site.load("b.csv", trips(range(6, 12)))

    any_site.unload(1)

    assert (any_site.count(), any_site.batch(2).total_rows_duplicate) == (6, 0)
    assert "Unloaded already: 1" in any_site.taxi("unload", 1).stdout
    any_site.unload(2)
    assert any_site.count() == 0
    any_site.reprocess(1)
    any_site.load("b.csv", trips(range(6, 12)))
    assert any_site.count() == 12
