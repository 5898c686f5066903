"""Ordinary sets of files that overlap. Each gives the distinct trips, in every order."""

import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import permutations
from zoneinfo import ZoneInfo

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from taxi_assets import sql
from taxi_assets.sources.synthetic import write_synthetic_month
from taxi_assets_tests.trips import (
    DROPOFF,
    PICKUP,
    reversal,
    row_hash,
    trip,
    trips,
    without_seconds,
)

JANUARY, FEBRUARY = trips(200), trips(200, "2024-02")
OFFICIAL, OFFICIAL_FEBRUARY = (f"yellow_tripdata_2024-0{month}.parquet" for month in (1, 2))


def on_days(first, last, rows=JANUARY):
    return [row for row in rows if first <= row[PICKUP].day <= last]


def hashes(rows):
    return sorted(map(row_hash, rows))


def in_every_order(cases):
    """Each case is its files, as (name, rows), and what they must give."""
    return pytest.mark.parametrize(
        ("files", "expected"),
        [
            pytest.param([files[at] for at in order], expected, id=f"{name} {order}")
            for name, (files, expected) in cases.items()
            for order in permutations(range(len(files)))
        ],
    )


def load_all(site, files):
    for name, rows in files:
        site.load(name, rows)
    assert [batch.error_message for batch in site.batches() if batch.failure] == []


EXPORT = ("export.csv", JANUARY + on_days(1, 2, FEBRUARY))
LARGE_EXPORT = ("export.csv", on_days(20, 31) + on_days(1, 2, FEBRUARY))


@in_every_order(
    {
        "pieces, and the whole without seconds": (
            [
                ("a.csv", JANUARY[::2]),
                ("b.csv", JANUARY[1::2]),
                ("all.csv", without_seconds(JANUARY)),
            ],
            JANUARY,
        ),
        "a sample without seconds, and the month": (
            [("sample.csv", without_seconds(JANUARY[::3])), ("anything.parquet", JANUARY)],
            JANUARY,
        ),
        "a sample without a column of the key": (
            [("sample.csv", trips(50, passenger_count=None)), ("all.csv", JANUARY)],
            JANUARY,
        ),
        "rolling windows under one name": (
            [("last7days.csv", on_days(first, first + 6)) for first in (1, 2, 3)],
            on_days(1, 9),
        ),
        "an export with strays, and both official files": (
            [EXPORT, (OFFICIAL, JANUARY), (OFFICIAL_FEBRUARY, FEBRUARY)],
            JANUARY + FEBRUARY,
        ),
        "an export with strays, and January": ([EXPORT, (OFFICIAL, JANUARY)], EXPORT[1]),
        "an export of two months, and February": (
            [LARGE_EXPORT, (OFFICIAL_FEBRUARY, FEBRUARY)],
            on_days(20, 31) + FEBRUARY,
        ),
        "twins that only their seconds tell apart": (
            [
                ("fine.csv", [trip(0)]),
                ("coarse.csv", without_seconds([trip(0), trip(0, extra=2.0)])),
                ("both.csv", [trip(0), trip(0, **{PICKUP: datetime(2024, 1, 1, 0, 0, 30)})]),
            ],
            [trip(0), trip(0, **{PICKUP: datetime(2024, 1, 1, 0, 0, 30)})],
        ),
    }
)
def test_overlapping_files(any_site, files, expected):
    load_all(any_site, files)

    assert any_site.hashes() == hashes(expected)
    assert any_site.one("SELECT sum(trips) FROM mart.YellowTripDailyZone") == len(expected)
    any_site.assert_reconciled()


@pytest.mark.parametrize("place_of_sample", range(3))
def test_sample_does_not_bring_back_what_the_official_file_corrected(any_site, place_of_sample):
    corrected = [row | {"total_amount": row["total_amount"] + 1} for row in JANUARY]
    files = [(OFFICIAL, JANUARY), (OFFICIAL, corrected)]
    files.insert(place_of_sample, ("sample.csv", JANUARY[::4]))

    load_all(any_site, files)

    assert any_site.hashes() == hashes(corrected)


def test_correction_takes_away_the_month_of_its_misdated_trips(any_site):
    misdated = [row | {n: row[n] + timedelta(31) for n in (PICKUP, DROPOFF)} for row in JANUARY]
    any_site.load("trips.csv", JANUARY[:170] + misdated[170:])
    assert [batch.month for batch in any_site.batches(is_current=True)] == ["2024-01", "2024-02"]

    asked = any_site.taxi("load", any_site.file("trips.csv", JANUARY), status=1).stderr
    assert "170 of that file's 200 trips" in asked
    said = any_site.taxi("quarantine", "release", 3, "--replace", 1).stdout

    assert any_site.hashes() == hashes(JANUARY)
    assert [batch.month for batch in any_site.batches(is_current=True)] == ["2024-01"]
    assert any_site.one("SELECT sum(trips) FROM mart.YellowTripDailyZone") == 200
    assert "entered core: 30. There already: 170. That left: 30." in said


def for_hire(first_hour, last_hour, *, by_timetable=False):
    """Two cars leave about every twenty minutes, to a timetable or not."""
    return [
        {
            "dispatching_base_num": "B00013",
            "pickup_datetime": datetime(2024, 1, 1) + timedelta(minutes=minute + late),
            "Affiliated_base_number": "B00013",
        }
        for minute in range(first_hour * 60, last_hour * 60, 20)
        for late in ((0, 0) if by_timetable else random.Random(minute).choices(range(20), k=2))
    ]


TIMETABLE = for_hire(0, 24, by_timetable=True)


@in_every_order(
    {
        "days 1-10 and 8-20": (
            [("fhv_a.csv", for_hire(0, 240)), ("fhv_b.csv", for_hire(168, 480))],
            480 * 6,
        ),
        "some hours of one day": (
            [("fhv_a.csv", for_hire(0, 14)), ("fhv_b.csv", for_hire(9, 24))],
            24 * 6,
        ),
        "cut between two rows that are the same": (
            [("fhv_a.csv", TIMETABLE[:51]), ("fhv_b.csv", TIMETABLE[51:])],
            24 * 6,
        ),
    }
)
def test_files_without_a_key(any_site, files, expected):
    load_all(any_site, files)

    assert any_site.count("core.FhvTrip") == expected


def for_hire_day(chance, alike_share):
    """Distinct trips, some of which look exactly like the one before."""
    rows = []
    for second in sorted(chance.sample(range(80_000), 2000)):
        pickup = datetime(2024, 1, 9) + timedelta(seconds=second)
        row = {"dispatching_base_num": "B00013", "pickup_datetime": pickup}
        row["dropOff_datetime"] = pickup + timedelta(seconds=chance.randrange(200, 2000))
        rows.append(rows[-1] if rows and chance.random() < alike_share else row)
    return rows


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_random_samples_without_a_key_count_what_they_share_once(any_site, share):
    chance = random.Random(share)
    rows = for_hire_day(chance, alike_share=0)
    samples = [chance.sample(range(len(rows)), int(share * len(rows))) for _ in range(2)]

    load_all(any_site, [(f"fhv_{n}.csv", [rows[at] for at in s]) for n, s in enumerate(samples)])

    assert any_site.count("core.FhvTrip") == len({*samples[0], *samples[1]}) < 2 * len(samples[0])


@pytest.mark.parametrize(("alike_share", "first"), [(0.002, 1000), (0.2, 1000), (0.2, 100)])
def test_disjoint_files_without_a_key_keep_trips_that_look_alike(any_site, alike_share, first):
    chance = random.Random(first)
    chance.shuffle(rows := for_hire_day(chance, alike_share))

    load_all(any_site, [("fhv_a.csv", rows[:first]), ("fhv_b.csv", rows[first:])])

    assert any_site.count("core.FhvTrip") == len(rows)


@in_every_order(
    {
        "a sample with the charge": (
            [("sample.csv", JANUARY[:9]), (OFFICIAL, [*JANUARY, reversal(trip(3))])],
            [trip(3)],
        ),
        "the charge and its reversal apart": (
            [("a.csv", JANUARY[:9]), ("b.csv", [*JANUARY[9:], reversal(trip(3))])],
            [trip(3)],
        ),
        "a reversal without seconds": (
            [("a.csv", JANUARY[:9]), ("b.csv", without_seconds([*JANUARY, reversal(trip(3))]))],
            [trip(3)],
        ),
        "one reversal in two files, and two charges": (
            [
                ("a.csv", [*JANUARY, trip(3, passenger_count=2), reversal(trip(3))]),
                ("b.csv", [*JANUARY[:9], reversal(trip(3))]),
            ],
            [trip(3)],
        ),
    }
)
def test_reversals_across_files(any_site, either_path, files, expected):
    load_all(any_site, files)

    cancelled = any_site.sql("SELECT pickup_datetime FROM core.Trip WHERE is_reversed = 1")
    assert cancelled == [(row[PICKUP],) for row in expected]
    assert any_site.one("SELECT sum(revenue) FROM mart.YellowTripDailyZone") == any_site.one(
        "SELECT sum(total_amount) FROM core.Trip"
    ) - sum(Decimal(str(row["total_amount"])) for row in expected)


def test_summary_says_what_entered_was_there_and_left(any_site):
    def summary(name, rows):
        said = any_site.taxi("load", any_site.file(name, rows)).stdout
        return next(line for line in said.splitlines() if line.startswith("Trips that"))

    summary("sample.csv", without_seconds(JANUARY[:30]))

    assert summary(OFFICIAL, JANUARY[10:]) == (
        "Trips that entered core: 170. There already: 20. That left: 0."
    )
    assert summary(OFFICIAL, [*JANUARY[10:195], trip(500)]) == (
        "Trips that entered core: 1. There already: 185. That left: 5."
    )
    assert "left core: 10." in any_site.taxi("unload", 1).stdout


def test_trace_lists_the_other_copies(any_site):
    any_site.load("coarse.csv", without_seconds(JANUARY[5:9]))
    any_site.load("fine.csv", [*JANUARY[:9], trip(5)])

    def copies(trip_id):
        said = any_site.taxi("trace", trip_id).stdout.partition("other copy")[2]
        return [" ".join(line.split()) for line in said.splitlines()[2:]]

    assert copies(2_000_000_006) == [
        "1000000001 coarse.csv 1 a duplicate",
        "2000000010 fine.csv 10 a duplicate",
    ]
    assert "2000000006 fine.csv 6 in core" in copies(1_000_000_001)
    assert copies(2_000_000_001) == []


def busy_days():
    """New York's rhythm: few pickups at four in the morning."""
    by_hour = [5, 4, 3, 2, 1, 1, 3, 6, 8, 8, 8, 9, 9, 9, 10, 10, 10, 11, 12, 11, 10, 10, 9, 7]
    starts = [
        datetime(2024, 3, day, hour, minute, 17)
        for day in range(5, 15)  # the clocks go forward on the tenth
        for hour, count in enumerate(by_hour)
        for minute in range(count)
        if (day, hour) != (10, 2)
    ]
    return [
        trip(number, **{PICKUP: start, DROPOFF: start + timedelta(minutes=9)})
        for number, start in enumerate(starts)
    ]


def test_times_that_are_really_utc_are_converted_only_on_record(site):
    def labelled(convert):
        return [row | {n: convert(row[n]) for n in (PICKUP, DROPOFF)} for row in busy_days()]

    new_york = ZoneInfo("America/New_York")
    really = labelled(lambda time: time.replace(tzinfo=new_york).astimezone(UTC))
    site.load("labelled.parquet", labelled(lambda t: t.replace(tzinfo=UTC)))

    said = site.taxi("load", site.file("utc.parquet", really), status=1).stderr
    assert "taxi quarantine release 2 --times utc" in said
    site.taxi("quarantine", "release", 2, "--times", "utc")
    site.unload(1)

    assert site.batch(3).options["times"] == "utc"
    assert site.hashes() == hashes(busy_days())


def test_real_month_as_three_files_and_then_without_seconds(site, real_files):
    lines = pq.read_table(real_files / "whole_months" / "green_tripdata_2024-01.parquet")
    for piece in range(3):
        site.load(f"piece{piece}.parquet", lines[piece::3])
    before = site.count("core.GreenTrip")
    for name in ("lpep_pickup_datetime", "lpep_dropoff_datetime"):
        minutes = pc.floor_temporal(lines[name], unit="minute")
        lines = lines.set_column(lines.schema.get_field_index(name), name, minutes)

    site.load("resaved.parquet", lines)

    assert site.count("core.GreenTrip") == before > 50_000


@pytest.fixture(scope="module")
def full_days(tmp_path_factory):
    """Trips look alike only within a minute, so a few days show all that a month would."""
    path = tmp_path_factory.mktemp("full") / "month.parquet"
    write_synthetic_month(path, "2024-01", 3_000_000)
    return f"(FROM {sql.file_literal(path)} WHERE {PICKUP} < '2024-01-05')"


@pytest.mark.parametrize(("precision", "share_lost"), [("second", 0), ("minute", 0.0001)])
def test_disjoint_halves_of_a_full_month_keep_their_trips(site, full_days, precision, share_lost):
    times = ", ".join(f"date_trunc('{precision}', {name}) AS {name}" for name in (PICKUP, DROPOFF))
    for half in range(2):
        path = site.root / f"half{half}.parquet"
        with sql.connect() as db:  # the month's own repeats stay together, in one half
            sql.write_parquet(
                db,
                f"SELECT * REPLACE ({times}) FROM {full_days} "
                f"WHERE hash({PICKUP}, {DROPOFF}) % 2 = {half}",
                path,
            )
        site.load(path)

    across = "is_duplicate AND duplicate_of // 1000000000 <> batch_id"
    assert site.count(f"staging.YellowTripClean WHERE {across}") <= share_lost * site.count()
    assert site.count() > 350_000
