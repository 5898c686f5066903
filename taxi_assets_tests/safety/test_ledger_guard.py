"""A ledger that is missing, or older than the trips, stops every writing command."""

import shutil

import pytest

from taxi_assets.warehouse import stage_files
from taxi_assets_tests.trips import row_hash, trips

JANUARY, FEBRUARY = trips(10), trips(7, "2024-02")


@pytest.fixture
def loaded(site, monkeypatch):
    """backup.sqlite is the ledger from before February."""
    monkeypatch.setattr(stage_files, "GRACE_SECONDS", 0)
    site.load(site.publish("2024-01", JANUARY))
    site.load("bad.csv", "not,trips\n1,2\n")
    shutil.copy(site.data / "warehouse" / "ledger.sqlite", site.root / "backup.sqlite")
    site.load(site.publish("2024-02", FEBRUARY))
    return site


def assert_all_stop(site, words):
    def stored():
        paths = (
            path for area in ("warehouse", "bronze") for path in site.data.glob(f"{area}/**/*")
        )
        return {path: path.read_bytes() for path in paths if path.is_file()}

    before, trips_before = stored(), site.hashes()
    for command in (
        ["load", "2024-01"],
        ["load"],
        ["reprocess", 1],
        ["unload", 1],
        ["quarantine", "release", 2],
        ["clean"],
        ["verify"],
        ["verify", "--repair"],
    ):
        assert site.taxi(*command, status=1).stderr.count(words) == 1, command
    assert stored() == before
    assert site.hashes() == trips_before


def assert_whole(site):
    site.taxi("verify")
    assert site.hashes() == sorted(map(row_hash, JANUARY + FEBRUARY))


@pytest.mark.fault
def test_missing_ledger(loaded):
    ledger = loaded.data / "warehouse" / "ledger.sqlite"
    aside = ledger.rename(loaded.root / "aside.sqlite")

    assert_all_stop(loaded, "Put the ledger back from a backup")
    ledger.touch()
    assert "missing or empty" in loaded.taxi("clean", status=1).stderr

    aside.replace(ledger)
    assert_whole(loaded)


@pytest.mark.fault
def test_way_back_with_no_ledger_at_all(loaded):
    (loaded.data / "warehouse" / "ledger.sqlite").unlink()
    assert "move that folder aside and load" in loaded.taxi("verify", status=1).stderr

    (loaded.data / "warehouse").rename(loaded.root / "aside")
    loaded.taxi("load", *loaded.data.glob("bronze/**/trips.*"))

    assert_whole(loaded)


@pytest.mark.fault
def test_older_ledger(loaded):
    warehouse = loaded.data / "warehouse"
    shutil.copy(loaded.root / "backup.sqlite", warehouse / "ledger.sqlite")

    assert_all_stop(loaded, "move all else out of that folder, run `taxi verify --repair`")
    (warehouse / "ledger.mark").unlink()
    assert "older than its trips" in loaded.taxi("clean", status=1).stderr

    warehouse.rename(loaded.root / "aside").joinpath("ledger.sqlite").unlink()
    warehouse.mkdir()
    shutil.copy(loaded.root / "backup.sqlite", warehouse / "ledger.sqlite")
    loaded.taxi("verify", "--repair")
    loaded.taxi("load", "2024-02")
    assert_whole(loaded)


def test_ledger_from_before_an_unload_is_older(site):
    site.load("a.csv", JANUARY)
    ledger = site.data / "warehouse" / "ledger.sqlite"
    before = ledger.read_bytes()
    site.unload(1)

    ledger.write_bytes(before)

    assert "older than its trips" in site.taxi("verify", "--repair", status=1).stderr
