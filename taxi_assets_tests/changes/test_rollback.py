"""Going back to a month's earlier version, and staying there."""

import shutil

import pytest

from taxi_assets.errors import TaxiError
from taxi_assets.months import current_month, shift
from taxi_assets_tests.changes.versions import (
    MONTH,
    OFFICIAL,
    as_json,
    counts,
    dearer,
    hashes,
    history,
    offer,
    problems,
    reject_fares_under,
    run_month,
)
from taxi_assets_tests.sources.origin import with_ids
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import trips

FIRST, EXTRA = trips(40), trips(range(100, 130))


def assert_core_has(site, rows):
    assert (site.hashes(), problems(site)) == (hashes(rows), [])


def test_restatement_is_undone_once_and_can_be_made_again(any_site):
    site = any_site
    site.load(OFFICIAL, FIRST)
    site.load(OFFICIAL, second := dearer(FIRST) + EXTRA, force=True)

    assert "--to 2` undoes this" in site.taxi("rollback", MONTH).stdout
    assert "has the files of version 1 already" in site.taxi("rollback", MONTH).stdout

    assert_core_has(site, FIRST)
    first, _, last = history(site)
    assert (last.cause, last.restored_version, *counts(last)) == ("rollback", 1, 0, 30, 40)
    assert site.one("SELECT revenue FROM mart.FleetMonth") == first.revenue_after
    run_month(site, rollback=2)
    assert_core_has(site, second)
    site.assert_reconciled()


def test_any_version_can_follow_any_other(site):
    site.load(OFFICIAL, FIRST)
    extra = site.load("extra.csv", EXTRA + FIRST[:5]).batch_id
    site.load(OFFICIAL, FIRST[3:])
    site.unload(extra)
    site.unload(extra + 1)
    versions = [None, FIRST, FIRST + EXTRA, FIRST + EXTRA, FIRST[3:], []]

    site.taxi("rollback", MONTH, "--to", 2)
    assert_core_has(site, versions[2])
    for version in (5, 4):
        run_month(site, rollback=version)
        assert_core_has(site, versions[version])
        assert history(site)[-1].restored_version == version
    assert len(history(site)) == 8  # each took one swap


def test_default_undoes_an_added_file_or_an_unload_and_passes_over_a_rebuild(site):
    def default():
        said = site.taxi("rollback", MONTH, "--preview").stdout
        return said.partition("Rolled back to version ")[2][0]

    first = site.load(OFFICIAL, FIRST).batch_id
    site.load("extra.csv", EXTRA)
    site.reprocess(first)
    assert default() == "1"
    run_month(site, rollback=1)
    site.load("extra.csv", EXTRA)  # as a sender that repeats itself would
    assert_core_has(site, FIRST)

    site.unload(site.batches(is_current=True)[0].batch_id)
    assert default() == "4"


def test_rule_edit_is_undone_once_the_contract_is_back(site):
    reject_fares_under(site, 0)
    site.load(OFFICIAL, FIRST)
    reject_fares_under(site, 8)
    run_month(site)
    assert site.count() == 37

    said = site.taxi("rollback", MONTH, status=1).stderr
    assert "R005" in said
    assert "Put the contract back" in said

    reject_fares_under(site, 0)
    run_month(site, rollback=1)
    assert_core_has(site, FIRST)


def test_earlier_file_comes_back_under_todays_rules_and_is_no_leave_for_the_next_edit(site):
    site.load(OFFICIAL, trips(80))
    site.load(OFFICIAL, trips(90))
    reject_fares_under(site, 6)
    run_month(site, rollback=1)
    assert site.count() == 78
    assert "already" in site.taxi("rollback", MONTH).stdout

    reject_fares_under(site, 25)
    run_month(site)

    assert (site.count(), [one.kind for one in problems(site)]) == (78, ["quarantined"])


def test_nothing_moves_unless_bronze_has_every_file(site):
    site.load(OFFICIAL, FIRST)
    extra = site.load("extra.csv", EXTRA).batch_id
    site.load(OFFICIAL, FIRST[1:])
    site.unload(extra)
    shutil.rmtree(site.data / "landing")
    copy = site.settings.in_bronze(site.imports()[1].bronze_path)
    copy.unlink()
    with pytest.raises(TaxiError, match="Bronze no longer has"):
        run_month(site, rollback=2)
    copy.write_text("damaged")

    said = site.taxi("rollback", MONTH, "--to", 2, status=1).stderr

    assert "Version 2 needs extra.csv (batch 2)" in said
    assert_core_has(site, FIRST[1:])
    assert as_json(site, "diff", MONTH)["removed"] == 30


def test_wrong_calls_say_what_there_is(site):
    site.load(OFFICIAL, FIRST)
    for command, words in {
        ("rollback", MONTH): "only one version",
        ("rollback", MONTH, "--to", 2): "only one version",
        ("rollback", "2024-02"): "no change on record",
        ("diff", MONTH, "--fleet", "green"): "no change on record",
        ("diff", MONTH, "--to", 2): "latest version of 2024-01 is 1",
        ("diff", MONTH, "--from", 0, "--to", 0): "Neither version",
    }.items():
        assert words in site.taxi(*command, status=1).stderr
    assert as_json(site, "diff", MONTH, "--from", 1, "--to", 1)["added"] == 0


def test_tlc_does_not_undo_it_and_its_next_version_loads(site):
    month = shift(current_month(), -3)
    rows = trips(9, month)
    site.load(site.publish(month, rows[:7]))
    site.publish(month, rows[:8])
    site.taxi("load", month)
    run_month(site, month, rollback=1)

    with Ticker(site, "tlc_months") as sensor:
        assert sensor.tick() == []
        assert "was rolled back, and stays out" in site.taxi("load", month).stderr
        assert_core_has(site, rows[:7])
        site.publish(month, rows)
        assert sensor.tick(run=False) == [month]
    site.load(site.tlc / f"yellow_tripdata_{month}.parquet")

    assert_core_has(site, rows)


def test_full_source_does_not_undo_it_and_its_next_version_loads(site):
    def extract(count):
        offer(site, trips(count) + trips(count, "2024-02"), load_type="full")
        site.extract("mine")

    extract(5)
    extract(6)
    run_month(site, rollback=1)
    site.extract("mine")
    assert_core_has(site, trips(5) + trips(6, "2024-02"))

    extract(7)
    assert_core_has(site, trips(7) + trips(7, "2024-02"))


def test_change_that_another_month_made_is_undone_there(site):
    offer(site, with_ids(FIRST), primary_key=["id"])
    site.extract("mine")
    offer(site, with_ids(trips(3, "2024-02")), primary_key=["id"])
    site.extract("mine")
    assert counts(history(site)[-1]) == (0, 3, 0)

    said = site.taxi("rollback", MONTH, "--to", 1, status=1).stderr

    assert "Batch 2, of 2024-02" in said
    site.unload(2)
    assert "already" in site.taxi("rollback", MONTH, "--to", 1).stdout
    assert_core_has(site, FIRST)
