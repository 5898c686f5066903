import re

import pytest

from taxi_assets_tests.trips import trip, trips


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
