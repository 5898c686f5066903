"""Unloading, purging, and the forms of `load` and `status` that scripts use."""

import json

import pytest

from taxi_assets.stages.core.month import load_core
from taxi_assets.storage.files import files_below
from taxi_assets.warehouse import stage_files
from taxi_assets_tests.trips import trips


@pytest.fixture
def three_months(any_site):
    for number, month in enumerate(("2024-01", "2024-02", "2024-03"), 1):
        any_site.load(f"{number}.csv", trips(number, month))
    return any_site


@pytest.mark.parametrize("targets", [["2024-01..2024-02"], ["2024-02", 1], [1, 2, 1]])
def test_unload_takes_months_ranges_and_batches(three_months, targets):
    site = three_months

    said = site.taxi("unload", *targets, "--dry-run").stdout
    assert (said.count(".csv"), site.count()) == (2, 6)

    assert "Trips that left core: 3." in site.taxi("unload", *targets).stdout
    assert site.sql("SELECT DISTINCT source_month FROM core.Trip") == [("2024-03",)]
    assert "yellow, unloaded: 2024-01..2024-02" in site.taxi("status", "--check").stdout


def test_one_wrong_target_unloads_nothing(site):
    site.load("a.csv", trips(3))

    assert "no batch 9" in site.taxi("unload", 1, 9, status=1).stderr
    assert (
        "nothing in 2024-01" in site.taxi("unload", "2024-01", "--fleet", "green", status=1).stderr
    )
    site.taxi("unload", 1, "2024-13", status=2)
    assert site.count() == 3


def test_file_can_be_given_up_and_taken_up_again(any_site):
    site = any_site
    site.load("a_2024-02.csv", trips(3))
    assert "`taxi unload 1`" in site.taxi("status", "--check", status=1).stdout

    site.taxi("unload", 1)
    site.taxi("status", "--check")

    site.taxi("quarantine", "release", 1)
    assert site.count() == 3


def test_purge_says_what_is_lost_and_then_frees_only_that(any_site, monkeypatch):
    site = any_site
    site.load("two_months.csv", trips(4) + trips(4, "2024-02"))
    site.load("gone.csv", trips(500, "2024-03"))
    site.taxi("reprocess", 3)
    site.load("junk.csv", "nonsense")
    site.taxi("unload", "2024-02..2024-03", 5)
    kept = len(files_below(site.store / "bronze"))

    def disk():
        return json.loads(site.taxi("status", "--json").stdout)["disk_bytes"]

    before = disk()
    for options, status in ((["--dry-run"], 0), ([], 1)):
        said = site.taxi("clean", "--purge-unloaded", *options, status=status).stdout
        assert all(words in said for words in ("gone.csv", "junk.csv", "can no longer rebuild"))
        assert "two_months.csv" not in said
        assert disk()["bronze"] == before["bronze"]

    monkeypatch.setattr(stage_files, "GRACE_SECONDS", 0)
    site.set(KEEP_REPLACED_DAYS=0)
    site.taxi("clean", "--purge-unloaded", "--yes")

    assert len(files_below(site.store / "bronze")) == kept - 1
    left = [file.name.rpartition("_")[2] for file in files_below(site.store / "warehouse")]
    assert not [name for name in left if name.startswith(("3-", "4-"))]
    assert disk()["bronze"] == before["bronze"] - (site.root / "files/gone.csv").stat().st_size
    assert disk()["quarantine"] == 0
    assert "No unloaded file" in site.taxi("clean", "--purge-unloaded").stdout
    site.taxi("verify")
    assert "Load the original file again" in site.taxi("reprocess", 4, status=1).stderr
    site.taxi("reprocess", 2)
    site.taxi("load", site.root / "files/gone.csv")
    assert site.count() == 508


def test_purge_spares_a_file_that_was_loaded_again_or_that_a_server_may_need(site):
    site.load("a.csv", trips(3))
    site.taxi("unload", 1)
    site.load("b.csv", trips(3))
    assert "No unloaded file" in site.taxi("clean", "--purge-unloaded", "--yes").stdout

    site.taxi("unload", 2)
    (site.data / "warehouse" / "data-folder.id").write_text("id")
    assert "Nothing was deleted" in site.taxi("clean", "--purge-unloaded", "--yes", status=1).stderr
    assert list(site.data.glob("bronze/**/trips.*"))


def test_disk_use_counts_linked_files_once(site):
    site.load("a.csv", trips(500))

    disk = json.loads(site.taxi("status", "--json").stdout)["disk_bytes"]

    assert disk["bronze"] == (site.root / "files/a.csv").stat().st_size > disk["landing"] > 0
    assert "Disk: " in site.taxi("status").stdout


def test_load_json_is_one_document_whatever_happens(site):
    good = site.file("good.csv", trips(3) + trips([9], trip_distance=-1.0))

    def loaded(*arguments, status=0):
        return json.loads(site.taxi("load", *arguments, "--json", status=status).stdout)

    assert (loaded()["ok"], loaded()["files"]) == (True, [])
    found = loaded(good, site.file("bad.csv", "nonsense"), status=1)
    assert [(f["file"], f["result"], f["rows_loaded"]) for f in found["files"]] == [
        ("bad.csv", "quarantined", None),
        ("good.csv", "loaded", 3),
    ]
    assert (found["ok"], found["trips_entered"], len(found["errors"])) == (False, 3, 1)
    assert found["rejections"] == [{"rule": "R004", "reason": "distance is negative", "rows": 1}]
    assert "does not exist" in loaded("latest", status=1)["errors"][0]


def test_check_tells_a_load_that_is_under_way_from_one_that_died(site):
    assert "no data folder" in site.taxi("status", "--check", status=1).stderr
    site.publish("2024-01", trips(3))
    site.materialize("2024-01", only=["landing/yellow_trip_raw"])

    with site.step():
        assert "Under way" in site.taxi("status", "--check").stdout
    assert "waiting for `taxi load`" in site.taxi("status", "--check", status=1).stdout
    site.materialize("2024-01", only=["staging/yellow_trip_clean", "staging/yellow_trip_rejected"])
    with site.step() as step:
        load_core(step.worker, step.warehouse, step.contracts["yellow"], "2024-01")
    site.taxi("status", "--check", status=1)  # the marts are behind
    site.taxi("load")
    site.taxi("status", "--check")
    site.taxi("status", "--check", "--fleet", "yelow", status=2)
