"""Files that may have another's trips: the question, its three answers, and `taxi verify`."""

import csv
import re
import shlex
from datetime import timedelta

import pytest

from taxi_assets.stages.core import audit, distinct_trips, matching
from taxi_assets.stages.core.ranking import Way
from taxi_assets_tests.loading.changed_copies import synthetic_trips
from taxi_assets_tests.loading.test_each_trip_once import OFFICIAL, for_hire, hashes
from taxi_assets_tests.trips import DROPOFF, PICKUP, trip, trips

TWO_MONTHS = trips(20) + trips(20, "2024-02")


def in_km(rows):
    return [row | {"trip_distance": round(row["trip_distance"] * 1.609, 2)} for row in rows]


def later(rows, **amount):
    return [row | {n: row[n] + timedelta(**amount) for n in (PICKUP, DROPOFF)} for row in rows]


def commands_in(said):
    return [shlex.split(command) for command in re.findall(r"`taxi ([^`]+)`", said)]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [(0, TWO_MONTHS), (1, in_km(TWO_MONTHS)), (2, TWO_MONTHS + in_km(TWO_MONTHS))],
    ids=["a copy", "a replacement", "other trips"],
)
def test_held_file_names_a_command_for_each_answer(any_site, answer, expected):
    any_site.load("miles.csv", TWO_MONTHS)

    said = any_site.taxi("load", any_site.file("km.csv", in_km(TWO_MONTHS)), status=1).stderr

    assert said.count("20 of its rows look like trips of batch 1 (miles.csv)") == 1
    assert re.search(r"^3 +1 .* 0\.40\n1 +1 .* 0\.25$", said, re.MULTILINE)
    assert any_site.hashes() == hashes(TWO_MONTHS)
    assert "\n\nbatch    row    vendor_id" in any_site.taxi("quarantine", "show", 3).stdout
    any_site.taxi("status", "--check", status=1)

    any_site.taxi(*commands_in(said)[answer])

    assert any_site.hashes() == hashes(expected)
    any_site.taxi("status", "--check")
    any_site.taxi("verify")


def test_release_without_an_answer_asks_again(site):
    site.load("miles.csv", trips(20))
    site.load("km.csv", in_km(trips(20)))

    said = site.taxi("quarantine", "release", 2, status=1).stderr

    assert (commands_in(said)[0], site.count()) == (["unload", "3"], 20)


def test_no_month_of_a_held_file_enters_core(site):
    rows = later(trips(range(60)), hours=-2)[1:]
    site.load("local.csv", rows[::-1])
    shifted = later(rows, hours=-96)

    receipt = site.load("shifted.csv", shifted)

    assert [site.batch(batch.batch_id).failure for batch in receipt.batches] == ["refused"] * 2
    assert site.hashes() == hashes(rows)


def test_of_files_that_come_together_only_the_changed_copy_is_held(site):
    site.load("a.csv", trips(30))
    paths = [
        site.file(name, rows)
        for name, rows in (
            ("again.csv", trips(30)[::-1]),
            ("km.csv", in_km(trips(30))),
            ("more.csv", trips(range(100, 130))),
        )
    ]

    site.taxi("load", *paths, status=1)

    assert [b.source_file_name for b in site.batches() if b.failure] == ["km.csv"]
    assert site.count() == 60


def test_answer_does_not_keep_a_republished_month_from_replacing(site):
    site.load(OFFICIAL, trips(20))
    site.load("km.csv", in_km(trips(range(20, 25))))
    site.load(OFFICIAL, trips(25))

    site.reprocess(3, release=True, add=True)

    assert ([b.batch_id for b in site.batches(is_current=True)], site.count()) == ([2, 4], 30)


def test_file_that_was_added_does_not_answer_for_later_copies_of_itself(site):
    site.load("a.csv", trips(20), add=True)

    site.load("km.csv", in_km(trips(20)))

    assert (site.imports()[1].cause, site.count()) == ("look_alike", 20)


def test_one_changed_day_is_found_in_large_files(site, monkeypatch):
    monkeypatch.setattr(audit, "_ENOUGH_ROWS", 1)
    rows = synthetic_trips("yellow", 3000)
    site.load("a.csv", rows[::2])

    site.load("b.csv", rows[1::2] + in_km([r for r in rows[::2] if r[PICKUP].day == 11]))

    assert site.imports()[1].cause == "look_alike"


@pytest.mark.parametrize("name", ["fhv_a.csv", "fhv_b.csv"])
def test_keyless_rows_that_chance_could_match_are_held(any_site, name):
    any_site.load("fhv_a.csv", for_hire(0, 14, by_timetable=True))

    any_site.load(name, for_hire(0, 24, by_timetable=True))

    assert "these rows have no key" in any_site.batch(2).error_message
    assert any_site.count("core.FhvTrip") == 14 * 6


def test_file_of_the_same_name_with_some_of_its_trips_is_held_whole(any_site):
    any_site.load("q1.csv", TWO_MONTHS)

    any_site.load("q1.csv", TWO_MONTHS[:20] + in_km(TWO_MONTHS[20:]))

    assert [batch.failure for batch in any_site.batches()] == [None, None, "refused", "refused"]
    assert any_site.hashes() == hashes(TWO_MONTHS)


def test_verify_finds_what_was_doubled_without_the_audit(any_site, monkeypatch):
    any_site.load("a.csv", trips(30))
    with monkeypatch.context() as patch:
        patch.setattr(distinct_trips, "audit", lambda *_: [])
        patch.setattr(distinct_trips, "_digest", lambda batches: str(len(batches)))
        patch.setattr(matching, "ways_between", lambda *_: [Way.EQUAL_KEY])
        any_site.load("blank.csv", trips(10, passenger_count=None))
        any_site.load("km.csv", in_km(trips(range(15, 30))))
    assert any_site.count() == 55

    said = any_site.taxi("verify", status=1).stdout
    assert "batch 2 (blank.csv) may double trips. 10 of its rows" in said
    assert "Problems: 2." in said
    left = any_site.taxi("verify", "--repair", status=1).stdout.rpartition("Repair:")[2]

    assert any_site.count() == 45
    any_site.taxi(*commands_in(left)[0])
    assert any_site.hashes() == hashes(trips(30))
    any_site.taxi("verify")


def test_unload_counts_what_left_after_the_stage_files_were_cleaned(any_site):
    any_site.load("a.csv", trips(30))
    any_site.load("b.csv", trips(range(20, 45)))
    any_site.load("c.csv", trips(range(40, 50)))
    any_site.edit_contract({"landing_retention_days": 0})
    any_site.taxi("clean")

    replaced = any_site.taxi("load", any_site.file("d.csv", trips(5)), "--replace", 1).stdout
    any_site.taxi("clean")
    unloaded = any_site.taxi("unload", 2).stdout

    assert "entered core: 0. There already: 5. That left: 15." in replaced
    assert "left core: 20." in unloaded


LEFT_RUNNING = [row | {DROPOFF: row[PICKUP] + timedelta(hours=23)} for row in trips(range(50, 56))]


def mend(site, fleet="yellow"):
    """As the manual says: export the rejected rows, edit them, and add them."""
    path, table = site.root / "mended.csv", f"staging.{fleet.capitalize()}TripRejected"
    site.taxi("export", "--to", path, "--query", f"SELECT * FROM {table}")
    with path.open() as lines:
        rows = [row for row in csv.DictReader(lines) if row["rejection_rule"] == "R008"]
    for row in rows:
        row["dropoff_datetime"] = row["pickup_datetime"][:10] + " 23:59:59.5"
        row["pickup_datetime"] = row["pickup_datetime"][:10] + " 23:00:00"
    site.taxi("load", "--add", "--fleet", fleet, site.file("mended.csv", rows))
    return len(rows)


def drop_r008(site, fleet="yellow"):
    path = site.root / "contracts" / f"{fleet}.yaml"
    path.parent.mkdir(exist_ok=True)
    path.write_text("extends: shipped\nrules: {R008: null}\n")
    site.set(CONTRACTS_DIR=path.parent)
    site.taxi("db", "init")
    site.taxi("reprocess", "--stale")


@pytest.mark.parametrize("is_republished", [False, True])
def test_mended_rows_stand_for_their_originals_after_the_rule_is_dropped(any_site, is_republished):
    any_site.load(OFFICIAL, trips(40) + LEFT_RUNNING)
    mend(any_site)
    if is_republished:
        any_site.load(OFFICIAL, [*LEFT_RUNNING[::-1], *trips(40), trip(41)])
    before = any_site.hashes()
    assert len(before) == 46 + is_republished

    drop_r008(any_site)

    assert any_site.hashes() == before
    any_site.taxi("verify")
    any_site.unload(any_site.batches(source_file_name="mended.csv", is_current=True)[0].batch_id)
    assert set(hashes(LEFT_RUNNING)) < set(any_site.hashes())


def test_mended_rows_of_a_real_month_count_once(site, real_files):
    site.load(real_files / "whole_months" / "green_tripdata_2024-01.parquet")
    valid = site.count("core.GreenTrip")
    mended = mend(site, "green")

    drop_r008(site, "green")

    assert mended >= 173
    assert site.count("core.GreenTrip") == valid + 173
