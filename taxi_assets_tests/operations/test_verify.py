import os
import re
from pathlib import Path

import duckdb
import pytest

from taxi_assets_tests.trips import row_hash, trip, trips


@pytest.fixture
def loaded(site):
    site.load("jan.parquet", trips(10))
    site.load("feb.csv", [*trips(10, "2024-02"), trip(0)])
    return site


def test_sound_warehouse_has_no_problems(any_site):
    any_site.load("a.csv", [*trips(10), *trips(2), trip(0, "2002-12")])

    assert "Months verified: 1. Problems: 0." in any_site.taxi("verify").stdout


@pytest.mark.parametrize(
    ("lost", "words"),
    [
        ("warehouse/yellow/trips/1.parquet", "is missing"),
        ("warehouse/yellow/duplicates/2-1.parquet", "more than once"),
    ],
)
def test_the_repair_that_it_names_works(loaded, lost, words):
    (loaded.data / lost).unlink()

    said = loaded.taxi("verify", status=1).stdout

    assert words in said
    loaded.taxi("reprocess", re.search(r"taxi reprocess (\d+)", said)[1])
    loaded.taxi("verify")
    assert loaded.count() == 20


def test_changed_bronze_is_found(loaded):
    kept = loaded.data / "bronze" / loaded.imports()[1].bronze_path
    kept.chmod(0o644)
    kept.write_text("overwritten")

    assert "has changed" in loaded.taxi("verify", "2024-02", status=1).stdout
    loaded.taxi("load", loaded.root / "files" / "feb.csv")
    loaded.taxi("verify")


def cut_short(path):
    os.truncate(path, 20)


@pytest.mark.parametrize(
    ("lost", "harm"),
    [("*", Path.unlink), ("*", cut_short), ("strays", Path.unlink), ("daily", cut_short)],
)
def test_months_that_share_trips_are_rebuilt_from_the_ledger_and_bronze(site, lost, harm):
    january, february = trips(20), trips(20, "2024-02")
    site.load("a_2024-01.csv", january + february[:2])
    site.load("b_2024-02.csv", february + january[:2])
    for path in site.data.glob(f"warehouse/yellow/{lost}/*.parquet"):
        harm(path)
    assert "taxi reprocess 2" in site.taxi("verify", status=1).stdout

    site.taxi("reprocess", "--status", "COMPLETED")

    site.taxi("verify")
    assert site.hashes() == sorted(map(row_hash, january + february))
    assert site.one("SELECT sum(trips) FROM mart.YellowTripDailyZone") == 40


def test_views_follow_a_folder_that_is_restored_elsewhere(site):
    site.load("a.csv", trips(5))
    site.set(DATA_DIR=(restored := site.data.rename(site.root / "restored")))

    site.taxi("verify")

    with duckdb.connect(restored / "warehouse" / "taxi.duckdb", read_only=True) as db:
        assert db.sql("SELECT count(*) FROM landing.YellowTripRaw").fetchall() == [(5,)]
