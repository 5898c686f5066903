"""Times with no zone are New York's. Labelled ones are New York's only if their rhythm shows it."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pyarrow.parquet as pq
import pytest

from taxi_assets.errors import Refusal
from taxi_assets.stages.intake.clock import Clock, ZoneLabels
from taxi_assets_tests.readers.test_other_formats import parquet, zipped
from taxi_assets_tests.trips import DROPOFF, PICKUP, as_csv, row_hash, trip, trips

NEW_YORK = ZoneInfo("America/New_York")
BY_HOUR = [5, 4, 3, 2, 1, 1, 3, 6, 8, 8, 8, 9, 9, 9, 10, 10, 10, 11, 12, 11, 10, 10, 9, 7]
CITY = [
    trip(minute, **{PICKUP: start, DROPOFF: start + timedelta(minutes=9)})
    for day in range(5, 9)
    for hour, count in enumerate(BY_HOUR)
    for minute in range(count)
    for start in [datetime(2024, 3, day, hour, minute, 17)]
]
FEW = trips(20, "2024-03") + trips(range(60, 70), "2024-03")  # either side of the clock change


def with_times(change, rows):
    return [row | {name: change(row[name]) for name in (PICKUP, DROPOFF)} for row in rows]


def converted(rows, zone=UTC):
    return with_times(lambda time: time.replace(tzinfo=NEW_YORK).astimezone(zone), rows)


def is_taken_as_written(times):
    labels = ZoneLabels({"Z": Counter(time.replace(minute=0, second=0) for time in times)})
    try:
        labels.choose_clock(Clock(), is_official=False)
    except Refusal:
        return False
    return True


@pytest.mark.parametrize(
    "file",
    [
        "whole_months/green_tripdata_2024-01.parquet",
        "whole_months/green_tripdata_2020-04.parquet",
        "samples/yellow_2025-02_random5k.parquet",
    ],
)
def test_real_pickups_in_utc_never_pass_for_new_yorks(real_files, file):
    local = pq.read_table(real_files / file).column(1).to_pylist()
    chance = random.Random(1)

    # In the lockdown, the hours after midnight were quieter still.
    assert is_taken_as_written(chance.sample(local, 1000)) == ("2020-04" not in file)
    for _ in range(100):
        first, length = chance.randrange(24), chance.choice([3, 12, 18, 21, 24, 24])
        sample = chance.sample(local, chance.choice([5, 100, 1000]))
        shift = [time for time in sample if (time.hour - first) % 24 < length]
        in_utc = [time.replace(tzinfo=NEW_YORK).astimezone(UTC) for time in shift]
        assert not (in_utc and is_taken_as_written(t.replace(tzinfo=None) for t in in_utc))


@pytest.mark.parametrize("label", ["Z", ".000z", " UTC", "+00:00", "+00", " +0000", " GMT", None])
def test_label_of_utc_is_a_question_unless_the_rhythm_answers_it(read, label):
    def file(rows):
        if label is None:
            return "a.parquet", with_times(lambda time: time.replace(tzinfo=UTC), rows)
        return "a.csv", with_times(lambda time: f"{time:%Y-%m-%dT%H:%M:%S}{label}", rows)

    found = read(*file(CITY))

    found.assert_are(CITY)
    assert found.decisions[-1].startswith("times are New York's, though labelled")
    for rows in (converted(CITY), FEW):
        assert "--times utc" in read(*file(rows)).refusal.next_step


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "zone", [UTC, ZoneInfo("Europe/Berlin"), timezone(timedelta(hours=-5))], ids=str
)
def test_times_of_another_zone_are_held_and_then_converted_from_it(read, suffix, zone):
    rows = converted(FEW, zone)

    assert read(f"a.{suffix}", rows).refusal.cause == "ambiguous"
    read(f"a.{suffix}", rows, times="utc").assert_are(FEW)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("times", [None, "local", "utc"])
def test_times_with_new_yorks_own_offsets_are_never_moved(read, suffix, times):
    read(f"a.{suffix}", converted(FEW, NEW_YORK), times=times).assert_are(FEW)


def test_one_labelled_row_holds_no_file_but_many_do(read):
    one = read("a.csv", FEW[1:] + converted(FEW[:1]))
    half = read("a.csv", FEW[15:] + converted(FEW[:15]))

    assert len(one.valid) == 30
    assert one.decisions[-1] == "times are New York's, with the 1 labelled +00:00"
    assert half.refusal.problem.startswith("15 of its 30 pickups are labelled +00:00")


def test_parts_with_and_without_a_zone_are_held(read):
    archive = zipped({"a.parquet": parquet(CITY), "b.parquet": parquet(converted(FEW))})

    assert "labelled UTC and with no zone" in read("a.zip", archive).refusal.problem


def test_official_name_does_not_hide_times_that_are_plainly_utc(read):
    assert read("yellow_tripdata_2024-03.parquet", converted(CITY)).refusal.cause == "ambiguous"


def test_odd_rhythm_with_no_label_is_only_a_warning(read, caplog):
    late = with_times(lambda time: time + timedelta(hours=5), CITY)

    found = read("a.csv", late)

    found.assert_are(late)
    read("b.csv", CITY)
    (warning,) = caplog.messages
    assert warning.startswith("a.csv")
    assert "`--times utc`" in warning


def test_labelled_file_that_was_loaded_before_is_rebuilt_as_written(read):
    labelled = with_times(lambda time: time.replace(tzinfo=UTC), FEW)

    read("a.csv", labelled, months=["2024-03"]).assert_are(FEW)


@pytest.mark.parametrize("by", ["setting", "contract"])
def test_standing_answer_is_for_labelled_files_and_stays_with_the_batch(site, by):
    site.set(ZONED_TIMES="utc" if by == "setting" else "local")
    if by == "contract":
        site.edit_contract({"zoned_times": "utc"})

    site.load("labelled.csv", as_csv(converted(FEW[:20])))
    site.load("plain.csv", FEW[20:])
    site.set(ZONED_TIMES="local")
    site.reprocess(1)

    assert site.hashes() == sorted(map(row_hash, FEW))
