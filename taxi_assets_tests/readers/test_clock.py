"""Real pickups tell which clock they follow, even in a small file."""

import random
from collections import Counter
from datetime import datetime, timedelta

import pyarrow.parquet as pq
import pytest

from taxi_assets.stages.intake.clock import seem_to_be_utc

CUTS = {
    "all": lambda time: True,
    "weekends": lambda time: time.weekday() >= 5,
    "one day": lambda time: time.day == 11,
    "a week": lambda time: 8 <= time.day < 15,
}


def by_hour(times, hours_later=0):
    return Counter(t.replace(minute=0, second=0) + timedelta(hours=hours_later) for t in times)


@pytest.mark.parametrize("cut", CUTS)
def test_500_real_pickups_are_enough(real_files, cut):
    month = pq.read_table(real_files / "whole_months" / "green_tripdata_2024-01.parquet")
    times = [*filter(CUTS[cut], month["lpep_pickup_datetime"].to_pylist())]

    for seed in range(5):
        sample = random.Random(seed).sample(times, 500)
        assert [seem_to_be_utc(by_hour(sample, hours)) for hours in (0, 5)] == [False, True]


@pytest.mark.parametrize("hours", [range(-2, 4), range(-10, 3), range(8, 20)], ids=str)
def test_local_pickups_of_only_some_hours_are_not_taken_for_utc(real_files, hours):
    sample = pq.read_table(real_files / "samples" / "yellow_2025-02_random5k.parquet")
    times = sample["tpep_pickup_datetime"].to_pylist()

    assert not seem_to_be_utc(by_hour(t for t in times if t.hour in {h % 24 for h in hours}))


@pytest.mark.parametrize("count", [0, 1, 20, 300, 50_000])
def test_pickups_with_no_rhythm_are_taken_as_they_are(count):
    chance = random.Random(count)
    times = [datetime(2024, 3, 1) + timedelta(hours=chance.randrange(744)) for _ in range(count)]

    assert not seem_to_be_utc(by_hour(times))
