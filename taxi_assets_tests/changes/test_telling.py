"""Who hears of a restated month: the summary, the core asset, the alert and the report."""

import pyarrow.parquet as pq

from taxi_assets_tests.changes.versions import MONTH, OFFICIAL, as_json, dearer
from taxi_assets_tests.defs.test_alerts import hook  # noqa: F401
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import reversal, trips

FIRST = trips(40)
SECOND = dearer(FIRST[:2], 2) + FIRST[3:] + trips([50, 51, 52])
FIGURES = "Trips added: 3. Removed: 1. Changed: 2 (fare_amount in 2, total_amount in 2)."


def test_restated_month_sends_one_alert_with_its_figures(site, hook):  # noqa: F811
    site.load(OFFICIAL, FIRST)
    site.load(OFFICIAL, FIRST[::-1])  # other bytes with the same trips restate nothing

    said = site.taxi("load", site.publish(MONTH, SECOND)).stdout
    with Ticker(site, "watchdog") as watchdog:
        watchdog.tick()

    (alert,) = hook.received
    assert f"yellow {MONTH}: the TLC has restated it" in alert
    assert FIGURES in alert
    assert FIGURES in said


def test_month_that_was_held_and_then_forced_sends_one_alert(site, hook):  # noqa: F811
    site.load(OFFICIAL, FIRST)
    with Ticker(site, "watchdog") as watchdog:
        for force in (False, True):
            site.load(OFFICIAL, dearer(FIRST), force=force)
            watchdog.tick()

    (alert,) = hook.received
    assert "revenue from $1,190.00 to $11,900.00 (+900.0%)" in alert
    assert site.one("SELECT revenue FROM mart.FleetMonth") == 11_900


def test_file_that_adds_trips_and_reverses_an_earlier_one_tells_of_both(site):
    site.load("first.parquet", FIRST)
    site.load("more.parquet", [*FIRST[:5], reversal(FIRST[9]), *trips([50, 51])])

    said = as_json(site, "diff", MONTH)
    site.taxi("diff", MONTH, "--export", site.root / "changes.parquet")

    assert (said["added"], said["removed"], said["changed"]) == (2, 0, 1)
    assert said["changed_columns"] == {"is_reversed": 1}
    assert {kind: len(some) for kind, some in said["samples"].items()} == {"added": 2, "changed": 1}
    exported = pq.read_table(site.root / "changes.parquet")["change"].to_pylist()
    assert sorted(exported) == ["added", "added", "changed"]


def test_core_asset_has_the_latest_change(site):
    site.load(OFFICIAL, FIRST)
    site.publish(MONTH, SECOND)

    (event,) = [
        one.materialization
        for one in site.materialize(MONTH).get_asset_materialization_events()
        if one.asset_key.path == ["core", "trip"]
    ]

    found = {name: value.value for name, value in event.metadata.items()}
    names = ("cause", "added", "removed", "changed")
    assert [found[f"last_change_{name}"] for name in names] == ["restated", 3, 1, 2]
    assert (found["version"], found["trips_entered"], found["trips_left"]) == (2, 3, 1)
    assert "| fare\\_amount | 5.50 | 11.00 |" in found["last_change"]
