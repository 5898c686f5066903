"""A preview gives the account of a change, and changes nothing."""

import dagster as dg

from taxi_assets.ledger import tables
from taxi_assets_tests.changes.versions import (
    MONTH,
    OFFICIAL,
    as_json,
    counts,
    dearer,
    history,
    offer,
    reject_fares_under,
)
from taxi_assets_tests.sources.origin import with_ids
from taxi_assets_tests.trips import trips, write

FIRST = trips(80)


def everything(site):
    """The ledger and every file's bytes, but for locks, SQLite's logs and the folder's id."""
    with site.ledger() as ledger:
        rows = {t.name: ledger.select(t.select()) for t in tables.metadata.tables.values()}
    files = [path for path in site.root.rglob("*") if path.is_file()]
    return rows | {
        str(path): path.read_bytes()
        for path in files
        if path.parent.name != "locks" and not path.name.endswith(("-wal", "-shm", "folder.id"))
    }


def test_previews_change_nothing(any_site):
    site = any_site
    site.load(OFFICIAL, FIRST)
    offer(site, with_ids(trips(range(100, 105))), primary_key=["id"])
    site.extract("mine")
    offer(site, with_ids(trips(range(100, 108), tip_amount=0.0)), primary_key=["id"])
    site.load(OFFICIAL, FIRST[1:])
    large = site.load(OFFICIAL, dearer(FIRST[1:])).batch_id
    misnamed = site.load("b_2024-05.csv", trips(range(200, 203)))
    assert misnamed.quarantined
    site.publish(MONTH, FIRST[:50])
    write(site.inbox / "c.csv", trips(range(300, 304)))
    file = site.file("d.csv", trips(range(78, 85)))
    before = everything(site)

    for command, expected in {
        ("load", file): (5, 0, 0, True),
        ("load",): (4, 0, 0, True),
        ("load", MONTH): (5, 30, 0, False),  # with the inbox's 4, which would load
        ("load", "--source", "mine"): (3, 0, 5, True),
        ("reprocess", large): (0, 0, 79, False),
        ("unload", MONTH): (0, 84, 0, True),
    }.items():
        said = as_json(site, *command, "--preview")
        assert (said["added"], said["removed"], said["changed"], said["ok"]) == expected, command
    for command, words in {
        ("quarantine", "release", large): "would go ahead as asked",
        ("quarantine", "release", misnamed.batch_id): "Trips added: 3.",
        ("rollback", MONTH): "Trips added: 1.",
    }.items():
        assert words in site.taxi(*command, "--preview").stdout

    assert everything(site) == before
    site.extract("mine")  # whose position has not moved
    assert counts(history(site)[-1]) == (3, 0, 5)


def test_preview_of_a_first_load_creates_no_data_folder(site):
    said = site.taxi("load", site.file("a.csv", FIRST), "--preview").stdout

    assert "Trips added: 80." in said
    assert "No month would change" in site.taxi("load", "--preview").stdout
    assert not site.data.exists()


def test_launchpad_preview_is_an_observation_and_materializes_nothing(site):
    site.load(OFFICIAL, FIRST)
    site.publish(MONTH, dearer(FIRST))
    before = everything(site)

    result = site.materialize(MONTH, preview=True)

    assert result.success
    assert result.get_asset_materialization_events() == []
    (event,) = result.get_asset_observation_events()
    seen = event.event_specific_data.asset_observation
    assert (seen.asset_key, seen.partition) == (dg.AssetKey(["core", "trip"]), MONTH)
    assert "would be held" in seen.description
    assert "| fare\\_amount | 5.50 | 55.00 |" in seen.metadata["preview"].value
    assert everything(site) == before


def test_rule_edit_gives_each_rules_count_with_the_rows_that_turn(site):
    site.load("a.csv", FIRST + trips([100], fare_amount=-1.0) + trips([101], trip_distance=-1.0))

    def edit(contract):
        contract["rules"]["R005"]["reject_when"] = "fare_amount BETWEEN 0 AND 15"
        contract["flags"]["Q003"]["flag_when"] = "total_amount > 49"
        contract["rules"]["R007"]["reject_when"] = "passenger_count > 8"

    site.edit_contract(edit)
    before = everything(site)

    said = as_json(site, "reprocess", "--stale", "--preview")
    text = site.taxi("reprocess", "--stale", "--preview").stdout

    rules = {rule["rule"]: rule for rule in said["rules"]}
    assert {
        code: (rule["rows_before"], rule["rows_after"])
        for code, rule in rules.items()
        if rule["rows_before"] or rule["rows_after"]
    } == {"R004": (1, 1), "R005": (1, 20), "Q003": (0, 2)}
    assert {
        kind: [row["fare_amount"] for row in rows]
        for kind, rows in rules["R005"]["samples"].items()
    } == {"now_breaking": ["5.50", "6.50", "7.50"], "no_longer_breaking": ["-1.00"]}
    assert [row["raw_id"] for row in rules["Q003"]["samples"]["now_breaking"]] == [40, 80]
    assert rules["R004"]["samples"] == rules["R007"]["samples"] == {}
    (change,) = said["changes"]
    assert (change["cause"], change["held"]) == ("contract", True)
    assert (said["added"], said["removed"], change["changed_columns"]) == (
        1,
        20,
        {"quality_flags": 2},
    )
    assert "now break R005 (fare_amount BETWEEN 0 AND 15)" in text
    assert everything(site) == before


def test_rule_edit_that_the_gate_would_block_still_gives_its_counts(site):
    site.load("a.csv", FIRST)
    reject_fares_under(site, 100)

    said = as_json(site, "reprocess", "--stale", "--preview", status=1)

    assert [rule["rows_after"] for rule in said["rules"] if rule["rule"] == "R005"] == [80]
    assert "a.csv would not be loaded" in said["errors"][0]


def test_bad_file_gets_its_reason_without_commands_for_a_batch_that_does_not_exist(site):
    site.load(OFFICIAL, FIRST)
    bad = [site.file("junk.csv", "nonsense"), site.file("b_2024-05.csv", FIRST), "absent.csv"]
    good = site.file("c.csv", trips([99]))
    before = everything(site)

    said = as_json(site, "load", *bad, good, "--preview", status=1)

    assert (said["ok"], said["added"]) == (False, 1)
    for error, words in zip(said["errors"], ("header", "Its name says", "no file"), strict=True):
        assert "would not be loaded" in error
        assert words in error
        assert "`" not in error
    assert everything(site) == before
