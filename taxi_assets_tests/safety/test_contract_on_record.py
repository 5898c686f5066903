"""No month is rebuilt under other rules without a word."""

import pytest

from taxi_assets_tests.trips import trip, trips, write
from taxi_assets_tests.warehouse.test_marts import FERRY

OWN_RULE = {"name": "tip", "reject_when": "tip_amount > 99", "reason": "big tip", "tolerance": 0.5}


def load_with_own_rule(site):
    site.edit_contract(lambda fields: fields["rules"].update(R100=OWN_RULE))
    site.load(site.publish("2024-01", [*trips(10), trip(10, tip_amount=500.0)]))
    assert site.count() == 10


def test_override_that_has_gone_missing_stops_the_load(site, monkeypatch):
    load_with_own_rule(site)
    monkeypatch.delenv("TAXIPIPELINE_CONTRACTS_DIR")
    site.inbox.mkdir()
    waiting = site.file("b.csv", trips(5, "2024-02")).rename(site.inbox / "b.csv")

    for command in (["load", "2024-01"], ["load"], ["reprocess", 1]):
        assert "TAXIPIPELINE_CONTRACTS_DIR" in site.taxi(*command, status=1).stderr

    assert (site.count(), waiting.exists()) == (10, True)
    assert [batch.batch_id for batch in site.batches(is_current=True)] == [1]
    said = site.taxi("reprocess", "--stale", "--use-shipped-contract").stderr
    assert "R100 (`tip_amount > 99`) is gone" in said
    assert site.count() == 11


def test_commands_name_the_setting_when_a_fleets_contract_is_missing(site, monkeypatch):
    write(site.root / "contracts" / "ferry.yaml", FERRY)
    site.edit_contract({}, "ferry")
    site.load("ferry.csv", "route,departs,arrives\nA,2024-01-13 10:00,2024-01-13 10:30")
    monkeypatch.delenv("TAXIPIPELINE_CONTRACTS_DIR")

    for command in (["unload", 1], ["trace", 1_000_000_001], ["reprocess", 1]):
        assert "no contract for ferry. Set TAXIPIPELINE_" in site.taxi(*command, status=1).stderr


@pytest.mark.parametrize("fleet", ["yellow", "ferry"])
def test_months_do_not_move_to_sql_server_without_their_contract(
    server_site, database, monkeypatch, fleet
):
    server_site.set(CONNECTION_STRING="")
    if fleet == "yellow":
        load_with_own_rule(server_site)
    else:
        write(server_site.root / "contracts" / "ferry.yaml", FERRY)
        server_site.edit_contract({}, "ferry")
        server_site.load("ferry.csv", "route,departs,arrives\nA,2024-01-13 10:00,2024-01-13 10:30")
    monkeypatch.delenv("TAXIPIPELINE_CONTRACTS_DIR")
    server_site.set(CONNECTION_STRING=database.connection_string)

    said = server_site.taxi("db", "copy-embedded", status=1).stderr

    assert fleet in said
    assert "TAXIPIPELINE_CONTRACTS_DIR" in said
    assert server_site.batches() == []


def test_rebuild_says_which_rules_changed(site):
    load_with_own_rule(site)
    site.edit_contract(
        lambda fields: fields["rules"]["R100"].update(reject_when="tip_amount > 999")
    )

    said = site.taxi("load", "2024-01").stderr

    change = "R100 was `tip_amount > 99` and is `tip_amount > 999`"
    assert change in said
    assert change in site.imports(parent_batch_id=1)[0].reprocess_reason
    assert site.count() == 11
