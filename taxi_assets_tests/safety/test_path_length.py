"""Paths stay short, and `taxi doctor` sees when Windows' limit on them would be passed."""

import sqlite3
from contextlib import closing

import pytest

from taxi_assets.operations import doctor
from taxi_assets.storage.files import LONGEST_PATH_BELOW, windows_long_form
from taxi_assets_tests.trips import DROPOFF, PICKUP, as_csv, trips


@pytest.mark.parametrize("setting", ["DATA_DIR", "ARCHIVE_DIRECTORY"])
def test_doctor_fails_from_the_first_character_too_many(site, monkeypatch, setting):
    site.publish("2024-01", trips(1))
    longest = site.root / "the-longest-that-fits"
    monkeypatch.setattr(doctor, "path_limit", lambda: len(str(longest)) + LONGEST_PATH_BELOW)

    site.set(**{setting: longest})
    assert "ok     path length" in site.taxi("doctor").stdout

    site.set(**{setting: f"{longest}x"})
    said = site.taxi("doctor", status=1).stdout
    assert "FAILED path length" in said
    assert f"TAXIPIPELINE_{setting}" in said


@pytest.mark.parametrize(
    ("platform", "long_paths", "limit"),
    [("win32", False, 259), ("win32", True, None), ("linux", False, None)],
)
def test_only_windows_without_long_paths_has_a_limit(monkeypatch, platform, long_paths, limit):
    with monkeypatch.context() as patch:
        patch.setattr(doctor.sys, "platform", platform)
        patch.setattr(doctor, "_long_paths_are_enabled", lambda: long_paths)
        found = doctor.path_limit()

    assert found == limit


@pytest.mark.parametrize(
    ("path", "long"),
    [
        (r"C:\taxi\..\data/new", r"\\?\C:\data\new"),
        (r"\\server\share\data", r"\\?\UNC\server\share\data"),
        (r"\\?\C:\data", r"\\?\C:\data"),
    ],
)
def test_long_form_of_a_windows_path(path, long):
    assert windows_long_form(path) == long


def test_no_path_that_a_load_makes_is_longer_than_doctor_allows_for(site):
    """The longest fleet's name, long file names, and batch ids of six digits."""
    site.load("a.csv", trips(1))
    with closing(sqlite3.connect(site.data / "warehouse" / "ledger.sqlite")) as ledger, ledger:
        ledger.execute("UPDATE sqlite_sequence SET seq = 99999 WHERE name = 'BatchControl'")
    long = "exported from the dispatch system " * 4
    rides = [
        {"hvfhs_license_num": "HV0003", "dispatching_base_num": "B1", "PULocationID": 1}
        | {"pickup_datetime": row[PICKUP], "dropoff_datetime": row[DROPOFF], "DOLocationID": 2}
        for row in trips(3)
    ]
    site.load(f"{long}.csv.gz", as_csv(trips(3)))
    site.load(f"{long}.parquet", rides)
    site.load(f"{long}.csv", "not,trips\n1,2\n")

    assert [batch.fleet for batch in site.batches(is_current=True)][-1] == "fhvhv"
    in_long_form = {site.data / "landing", site.data / "quarantine"}
    paths = [path for path in site.data.rglob("*") if in_long_form.isdisjoint(path.parents)]
    paths += [path.with_name("." * 17) for path in paths if path.is_file()]  # while it is written
    longest = max(map(str, paths), key=len)
    assert len(longest) - len(str(site.data)) <= LONGEST_PATH_BELOW, longest
