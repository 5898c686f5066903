"""A small file that stands for an enormous one is refused quickly, in little memory."""

import json
import time
from contextlib import suppress

import psutil
import pyarrow as pa
import pytest

from taxi_assets_tests.safety.bombs import BOMBS, FLAG, parquet
from taxi_assets_tests.trips import as_csv, trip, trips

MOST_BYTES = 1.5e9
MOST_CPU_SECONDS = 15  # several times what it takes, for the sake of slow machines


def watched(command):
    """The peak memory and the CPU time of a command and its children. Past either, it is ended."""
    process, peak, seconds = psutil.Process(command.pid), 0, 0
    while command.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(one.memory_info().rss for one in family))
            seconds = max(seconds, sum(sum(one.cpu_times()[:2]) for one in family))
            if peak > MOST_BYTES or seconds > MOST_CPU_SECONDS:
                for one in family:
                    one.kill()
        time.sleep(0.02)
    return peak, seconds


@pytest.mark.parametrize("name", BOMBS)
@pytest.mark.fault
def test_bomb_is_quarantined_quickly_in_little_memory(site, name):
    site.inbox.mkdir(parents=True)
    BOMBS[name](site.inbox / name)

    with site.spawn("load") as command:
        peak, seconds = watched(command)
        said = command.stderr.read()

    assert peak < MOST_BYTES
    assert seconds < MOST_CPU_SECONDS
    assert command.returncode == 1, said
    assert "too_large" in site.taxi("quarantine", "list").stdout, said
    assert not (site.inbox / name).exists()


def test_parquet_file_with_a_few_long_values_is_loaded(site):
    parquet(site.root / "a.parquet", pa.array(["x" * 50_000] * 3 + ["N"] * 997))

    site.load(site.root / "a.parquet")

    assert site.count() + site.count("staging.YellowTripRejected") == 1000


def test_sheets_worth_of_blank_rows_and_a_long_value_are_let_through(site):
    text = as_csv([*trips(200), trip(200, **{FLAG: "x" * 50_000})]) + "\r\n" * 2**20

    site.load("a.csv.gz", text)

    assert site.count() + site.count("staging.YellowTripRejected") == 201


def test_indented_json_is_not_taken_for_a_flood_of_short_lines(site):
    text = json.dumps(trips(20_000), default=str, indent=0)

    site.load("a.json", text)

    assert site.count() == 20_000
