"""`taxi_assets.load` and `taxi_assets.connect`, from plain Python."""

import subprocess
import sys

import pyarrow as pa
import pytest

import taxi_assets
from taxi_assets_tests.trips import trips, write

COUNT = "SELECT count(*) AS trips FROM core.Trip"


def test_connection_sees_each_load_of_a_month_a_file_or_the_inbox(any_site):
    any_site.publish("2024-01", trips(5))

    result = taxi_assets.load("2024-01")
    connection = taxi_assets.connect()

    assert [(file.month, file.result) for file in result.files] == [("2024-01", "loaded")]
    assert isinstance(connection.query(COUNT), pa.Table)
    assert taxi_assets.load(any_site.file("a.csv", trips(3, "2024-02"))).trips_entered == 3
    write(any_site.inbox / "b.csv", trips(2, "2024-03"))
    assert taxi_assets.load().trips_entered == 2
    assert connection.query(COUNT).to_pylist() == [{"trips": 10}]
    with pytest.raises(taxi_assets.TaxiError):
        connection.query("DELETE FROM core.Trip")


def test_load_raises_for_a_bad_file_once_the_rest_is_in(site):
    files = [site.file("bad.csv", "nonsense"), site.file("good.csv", trips(3))]

    with pytest.raises(taxi_assets.LoadFailed, match=r"bad\.csv is quarantined") as raised:
        taxi_assets.load(*files, data_dir="elsewhere")

    assert [file.result for file in raised.value.result.files] == ["quarantined", "loaded"]
    assert taxi_assets.connect("elsewhere").query(COUNT).to_pylist() == [{"trips": 3}]
    assert not site.data.exists()


def test_reading_does_not_wait_for_dagster(site):
    site.load("a.csv", trips(5))
    script = f"""
import sys, taxi_assets
print(taxi_assets.connect().query({COUNT!r})["trips"][0], "dagster" in sys.modules)"""

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "5 False\n"
