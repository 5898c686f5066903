"""Every command that writes finishes when it is repeated after a kill."""

import os
import signal

import pytest

from taxi_assets_tests.faults.harness import FEBRUARY, NEW, OLD, assert_sound, keys, run, said
from taxi_assets_tests.trips import trips

pytestmark = [
    pytest.mark.fault,
    pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals"),
]

ACCEPTED = "before stages.intake.reprocess:_close_request"
LEDGER_COMMITTED = "before warehouse.delta.store:Lakehouse.publish_core"
CORE_COMMITTED = "before defs.marts:refresh_marts"
MARCH = trips(20, "2024-03")


@pytest.fixture
def site(site):
    site.load("jan.csv", OLD)
    site.load("feb.csv", FEBRUARY)
    return site


def kill_and_repeat(site, moment, *call, status=0):
    assert run(*call, die_at=moment) == -signal.SIGKILL, said(site)
    return site.taxi(*call, status=status)


@pytest.mark.parametrize(
    ("call", "moment"),
    [
        ("1", "stages.requests:request_unload"),
        ("1", LEDGER_COMMITTED),
        ("2024-01", LEDGER_COMMITTED),
        ("2024-01", CORE_COMMITTED),
        ("1 3", "before stages.requests:request_unload 2"),
    ],
)
def test_unload(site, monkeypatch, call, moment):
    if "3" in call:
        site.load("march.csv", MARCH)

    kill_and_repeat(site, moment, "unload", *call.split())

    assert_sound(site, keys(FEBRUARY), monkeypatch)


@pytest.mark.parametrize("moment", [ACCEPTED, LEDGER_COMMITTED, CORE_COMMITTED])
def test_reprocess_of_what_is_no_longer_selected(site, monkeypatch, moment):
    site.unload(2)
    site.edit_contract(lambda fields: fields["rules"]["R005"].update(reject_when="fare_amount < 6"))

    kill_and_repeat(site, moment, "reprocess", "--stale")

    assert_sound(site, keys([row for row in OLD if row["fare_amount"] >= 6]), monkeypatch)


@pytest.mark.parametrize("moment", ["ReadFile", LEDGER_COMMITTED])
def test_load_that_replaces(site, monkeypatch, moment):
    kill_and_repeat(site, moment, "load", site.file("new.csv", NEW[100:]), "--replace", 1)

    assert_sound(site, keys(NEW[100:], FEBRUARY), monkeypatch)


def test_load_whose_bad_file_fails_again_still_publishes_the_good_one(site):
    paths = [site.file("more.csv", trips([400])), site.file("bad.csv", trips(3, fare_amount=-1.0))]

    kill_and_repeat(site, LEDGER_COMMITTED, "load", *paths, status=1)

    assert site.hashes() == keys(OLD, FEBRUARY, trips([400]))


@pytest.mark.parametrize(
    "moment",
    ["stages.intake.landing_folders:LandingFolders.remove_folder", "operations.retention:remove"],
)
def test_purge(site, monkeypatch, moment):
    site.unload(1)

    kill_and_repeat(site, moment, "clean", "--purge-unloaded", "--yes")

    assert len(list(site.data.glob("bronze/**/trips.*"))) == 1
    assert_sound(site, keys(FEBRUARY), monkeypatch)


def test_clean(site, monkeypatch):
    site.edit_contract({"landing_retention_days": 0})

    kill_and_repeat(site, "stages.intake.landing_folders:LandingFolders.remove_folder", "clean")

    assert [file.landing_status for file in site.imports()] == ["EXPIRED"] * 2
    assert_sound(site, keys(OLD, FEBRUARY), monkeypatch)


def test_copy_to_a_server(site, database):
    site.set(CONNECTION_STRING=database.connection_string)
    database.reset(site)

    kill_and_repeat(site, CORE_COMMITTED, "db", "copy-embedded")

    assert site.hashes() == keys(OLD, FEBRUARY)
    site.taxi("verify")


@pytest.mark.parametrize("moment", ["operations.verify:discard", LEDGER_COMMITTED])
def test_repair(site, monkeypatch, moment):
    (damaged, *_) = site.data.glob("warehouse/stages/yellow/clean/1-*")
    damaged.chmod(0o644)
    damaged.write_bytes(b"damaged")

    kill_and_repeat(site, moment, "verify", "--repair")

    assert_sound(site, keys(OLD, FEBRUARY), monkeypatch)


@pytest.mark.parametrize(
    "moment",
    [
        "StartBatch",
        ACCEPTED,
        "before stages.intake.landing_folders:LandingFolders.leave_quarantine",
        LEDGER_COMMITTED,
    ],
)
def test_release_from_quarantine(site, monkeypatch, moment):
    site.load("misnamed_2024-05.csv", NEW[100:])

    kill_and_repeat(site, moment, "quarantine", "release", 3, "--replace", 1)

    assert_sound(site, keys(NEW[100:], FEBRUARY), monkeypatch)
