"""What the matcher takes for one trip, and what a file is to an earlier one of its name."""

import random
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from taxi_assets.stages.core import contested
from taxi_assets_tests.loading.changed_copies import synthetic_trips
from taxi_assets_tests.loading.test_each_trip_once import hashes, in_every_order, load_all
from taxi_assets_tests.trips import DROPOFF, PICKUP, trip, trips, without_seconds

SOME = trips(20)


def rounded(rows):
    half = timedelta(seconds=30)
    return without_seconds([row | {n: row[n] + half for n in (PICKUP, DROPOFF)} for row in rows])


def at(start, number, **changes):
    pickup = datetime.fromisoformat(start) + timedelta(hours=number)
    return trip(number, **{PICKUP: pickup, DROPOFF: pickup + timedelta(seconds=645)} | changes)


def blank(rows, name, but=()):
    return [row if place in but else row | {name: None} for place, row in enumerate(rows)]


LATE = [at("2024-01-31 20:59:41", number) for number in range(4)]
TWINS = [trip(0, passenger_count=1), trip(0, passenger_count=2)]
DEARER = [row | {"total_amount": row["total_amount"] + 3} for row in trips(range(6, 30))]


@in_every_order(
    {
        "other vendors are empty": (
            [
                ("a.csv", blank(SOME, "VendorID", range(18))),
                ("b.csv", blank(SOME, "VendorID", [0])),
            ],
            blank(SOME, "VendorID", range(18)),
        ),
        "an empty value stands for one trip only": (
            [("a.csv", TWINS), ("b.csv", [*blank(TWINS[:1], "passenger_count"), TWINS[0]])],
            TWINS,
        ),
        "seconds lost on some days": (
            [("a.csv", SOME), ("b.csv", without_seconds(SOME[:9]) + SOME[9:])],
            SOME,
        ),
        "rounded into the next month": ([("a.csv", LATE), ("b.csv", rounded(LATE))], LATE),
    }
)
def test_copies_that_have_lost_something(any_site, files, expected):
    load_all(any_site, files)

    assert any_site.hashes() == hashes(expected)


@pytest.mark.parametrize("place_of_backup", range(3))
def test_copy_of_a_corrected_trip_is_a_copy(any_site, place_of_backup):
    files = [("last.csv", SOME), ("last.csv", DEARER)]
    files.insert(place_of_backup, ("backup.csv", SOME[::-1]))

    load_all(any_site, files)

    assert any_site.hashes() == hashes(SOME[:6] + DEARER)


@pytest.mark.parametrize("lose", [np.float32, lambda value: round(value, 7)])
def test_coordinates_may_have_been_rounded_twice(site, lose):
    rows = synthetic_trips("green", 2000)
    points = [name for name in rows[0] if name.endswith("itude")]

    site.load("green_a.csv", rows)
    site.load("green_b.csv", [row | {n: float(lose(row[n])) for n in points} for row in rows])

    assert [batch.is_current for batch in site.batches()] == [True, True]
    assert site.count("core.GreenTrip") == 2000


@pytest.mark.parametrize("fleet", ["yellow", "fhv"])
def test_copies_are_found_across_the_portions_that_are_read(site, monkeypatch, fleet):
    monkeypatch.setattr(contested, "_ROWS_IN_A_PORTION", 1)
    rows = synthetic_trips(fleet, 20_000)[:600]
    half = timedelta(seconds=30)
    times = [name for name in rows[0] if name.endswith("datetime")]

    site.load(f"{fleet}_a.csv", rows)
    site.load(
        f"{fleet}_b.csv", without_seconds([r | {n: r[n] + half for n in times} for r in rows])
    )

    assert [batch.is_current for batch in site.batches()] == [True, True]
    assert sum(batch.total_rows_loaded for batch in site.batches()) == 600


def test_trips_charged_again_are_not_merged_between_halves_of_one_name(site):
    rows = synthetic_trips("yellow", 4000)
    rows += [row | {"total_amount": row["total_amount"] + 1} for row in rows[::200]]
    random.Random(1).shuffle(rows)

    load_all(site, [("export.csv", rows[:2000]), ("export.csv", rows[2000:])])

    assert site.count() == len(rows)


def test_real_month_and_its_older_csv_with_other_vendors_empty(site, real_files):
    path = real_files / "whole_months" / "green_tripdata_2020-04.parquet"
    rows = pq.read_table(path)
    vendors = pc.if_else(rows["passenger_count"].is_null(), pa.scalar(None), rows["VendorID"])

    site.load(path)
    site.load("output.csv", rows.set_column(0, "VendorID", vendors).to_pylist())

    assert [batch.total_rows_loaded for batch in site.batches()] == [35_346, 0]


HOURS = [at("2024-01-09 10:00:17", number) for number in range(26)]
STRAYS = [at("2002-12-31 23:00:17", 0), at("2088-01-01 00:00:17", 1)]
QUARTER = trips(10) + trips(10, "2024-02") + trips(10, "2024-03")


@pytest.mark.parametrize(
    ("earlier", "later", "current", "count"),
    [
        pytest.param(HOURS[:24], HOURS[1:25], [1, 2], 25, id="an hour later"),
        pytest.param(HOURS[1:25], HOURS[:24], [1, 2], 25, id="an hour earlier"),
        pytest.param(
            trips(90) + STRAYS, trips(range(2, 92)) + STRAYS, [1, 2], 94, id="with misdated rows"
        ),
        pytest.param(HOURS[:20], HOURS, [2], 26, id="grown"),
        pytest.param(HOURS, HOURS[:9] + HOURS[10:], [2], 25, id="a trip withdrawn"),
        pytest.param(HOURS, without_seconds(HOURS), [2], 26, id="saved again"),
        pytest.param(HOURS[::2], [*HOURS[1::2], HOURS[0]], [1, 2], 26, id="one trip shared"),
        pytest.param(QUARTER, QUARTER[:-2], [4, 5, 6], 28, id="judged over all its months"),
    ],
)
def test_file_of_the_same_name(any_site, earlier, later, current, count):
    load_all(any_site, [("export.csv", earlier), ("export.csv", later)])

    assert [batch.batch_id for batch in any_site.batches(is_current=True)] == current
    assert any_site.count() == count


def test_keyless_files_of_one_name_with_other_zones_both_stay(any_site):
    for zone in (3, 7):
        rows = [
            {"Dispatching_base_num": "B09990", "Pickup_date": datetime(2015, 3, 2, 8, minute)}
            | {"locationID": zone}
            for minute in range(10)
        ]
        any_site.load("trips.csv", rows)

    assert any_site.count("core.FhvTrip") == 20
