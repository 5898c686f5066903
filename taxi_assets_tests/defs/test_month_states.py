"""What Dagster, the ticks, `taxi status` and the report say of a month, against the tables."""

import json
import os
import random
import re
from dataclasses import dataclass

import dagster as dg
import pytest

from taxi_assets import build_defs, monthly_partitions
from taxi_assets.months import current_month, shift
from taxi_assets_tests.defs.test_assets import metadata
from taxi_assets_tests.site import checks, failure
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import trips, write

RAW, CORE = dg.AssetKey(["landing", "yellow_trip_raw"]), dg.AssetKey(["core", "trip"])
STAGING = ["staging/yellow_trip_clean", "staging/yellow_trip_rejected"]
MARTS = ["mart/yellow_trip_daily_zone", "mart/yellow_rule_month"]
STATE_CHECK = "month_needs_no_attention"


@pytest.fixture
def watchdog(site):
    with Ticker(site, "watchdog") as ticker:
        yield ticker


def status(site):
    return json.loads(site.taxi("status", "--json").stdout)


def states(site):
    found = status(site)
    return {m["month"]: m["state"] for m in found["months"] + found["months_without_trips"]}


def green(instance, months, key=CORE):
    shown = instance.get_status_by_partition(key, list(months), monthly_partitions()) or {}
    return {month for month, one in shown.items() if one == dg.AssetPartitionStatus.MATERIALIZED}


def results(instance, key, name):
    """Each month's latest result of a check, from the records that the UI reads."""
    history = instance.event_log_storage.get_asset_check_execution_history(
        dg.AssetCheckKey(key, name), 1000
    )
    return {one.partition: one.evaluation for one in reversed(history) if one.evaluation}


def set_rule(site, reject_when):
    rule = {"name": "fare_is_high", "reject_when": reject_when, "reason": "the fare is low"}
    site.edit_contract(lambda fields: fields["rules"].update(R012=rule | {"tolerance": 0.0}))


@dataclass
class Expected:
    """A month as its history should leave it."""

    official: int = 0  # trips
    sample: int = 0
    trial: int = 0
    kept_out: frozenset = frozenset()
    is_stale: bool = False
    had_trips: bool = False

    @property
    def trips(self):
        return self.official or max(self.sample, self.trial)

    @property
    def state(self):
        if self.kept_out:
            return max(self.kept_out)
        if self.trips:
            return "out of date" if self.is_stale else "loaded" if self.official else "partial"
        return "unloaded" if self.had_trips else "missing"

    @property
    def is_a_trial(self):
        return bool(self.trial and not self.official)

    @property
    def needs_attention(self):
        return bool(self.kept_out or self.is_stale or self.is_a_trial)


def act(site, chance, step, month, model):
    expected = model[month]
    action = chance.choice(
        ["official", "sample", "trial", "junk", "blocked", "unload", "edit", "rebuild"]
    )
    if action == "official":
        expected.official = 20 + step
        site.publish(month, trips(expected.official, month))
        site.taxi("load", month)
        expected.kept_out = frozenset()
    elif action == "sample":
        expected.sample = 5
        site.taxi("load", site.file(f"s{step}.csv", trips(5, month, tip_amount=step / 4)))
    elif action == "trial":
        expected.trial = 3
        file = site.file(f"t{step}.csv", trips(9, month, tip_amount=step / 4))
        site.taxi("load", file, "--max-rows", 3)
    elif action == "junk":
        expected.kept_out |= {"quarantined"}
        site.taxi("load", site.file(f"j{step}_{month}.csv", f"nonsense {step}"), status=1)
    elif action == "blocked":
        expected.kept_out |= {"blocked"}
        bad = trips([500 + step], month, trip_distance=-1.0)
        site.taxi("load", site.file(f"b{step}.csv", bad), status=1)
    elif action == "unload":
        site.taxi("unload", month, status=0 if expected.trips or expected.kept_out else 1)
        model[month] = Expected(had_trips=expected.had_trips or "blocked" in expected.kept_out)
    elif action == "edit":
        set_rule(site, f"fare_amount < -{step}")
        for one in model.values():
            one.is_stale = bool(one.trips)
    else:
        site.taxi("reprocess", "--stale")
        for one in model.values():
            one.is_stale = False
    if action in ("official", "sample", "trial"):
        expected.had_trips, expected.is_stale = True, False
    elif action == "blocked" and expected.is_stale:
        # Its run rebuilds the month's other batches, and they are reason enough to go on to core.
        expected.is_stale = False
    return action


@pytest.mark.parametrize("seed", range(int(os.environ.get("TAXI_TEST_HISTORIES", "1"))))
def test_every_view_agrees_with_the_tables_through_random_states(site, watchdog, seed):
    chance, instance = random.Random(seed), watchdog.instance
    model = {shift(current_month(), -back): Expected() for back in (8, 7)}
    story = []
    with Ticker(site, "tlc_months") as sensor:
        for step in range(1, 13):
            month = chance.choice(list(model))
            story.append((act(site, chance, step, month, model), month))
            if story[-1][0] == "edit":  # no command ran
                watchdog.tick()
            sensor.tick(run=False)
            report = (site.root / site.taxi("report").stdout.strip()).read_text("utf-8")
            in_tables = dict(
                site.sql("SELECT source_month, count(*) FROM core.Trip GROUP BY source_month")
            )
            in_status = {one["month"]: one["rows_loaded"] for one in status(site)["months"]}
            assert in_tables == in_status == {m: e.trips for m, e in model.items() if e.trips}, (
                story
            )
            site.taxi("status", "--check", status=any(e.needs_attention for e in model.values()))
            assert green(instance, model) <= {m for m, e in model.items() if e.had_trips}, story
            assert green(instance, model) >= {m for m, e in model.items() if e.trips}, story
            by_month = results(instance, CORE, STATE_CHECK)
            accepted = results(instance, RAW, "files_accepted")
            for month, expected in model.items():
                state = expected.state
                assert states(site).get(month, "missing") == state, story
                if state == "missing":
                    assert month not in by_month or not by_month[month].passed
                    continue
                assert f'title="{month}: {state}"' in report, story
                assert by_month[month].metadata["state"].value == state, story
                is_well = bool(expected.trips) and not expected.needs_attention
                assert by_month[month].passed == is_well, story
                assert accepted[month].passed == ("quarantined" not in expected.kept_out), story
                named = re.search(rf"{state}: [-\d., ]*{month}", sensor.said)
                assert bool(named) == (not is_well), (story, sensor.said)
                if month in green(instance, model):
                    shown = instance.fetch_materializations(
                        dg.AssetRecordsFilter(CORE, [month]), 1
                    ).records[0]
                    rows = shown.asset_materialization.metadata["dagster/partition_row_count"]
                    assert rows.value == expected.trips, story
                    target = by_month[month].target_materialization_data
                    assert target.storage_id == shown.storage_id, story  # or the UI hides it


def test_staging_alone_runs_a_new_or_edited_rule(site):
    site.load("a.csv", trips(10))  # fares from 5.50 to 14.50

    for below, rows in ((7, 2), (9, 4)):
        set_rule(site, f"fare_amount < {below}")
        check = checks(site.materialize("2024-01", only=STAGING))["R012_fare_is_high"]
        assert (check.passed, check.metadata["rows_breaking"].value) == (False, rows)
    assert "an earlier contract" in failure(site.materialize("2024-01", only=MARTS))


def test_rebuild_that_the_gate_blocks_never_passes_for_fresh(site):
    site.load("a.csv", trips(10))
    set_rule(site, "fare_amount < 99")

    for _ in range(2):
        result = site.materialize("2024-01", fetch=False)
        assert checks(result)["R012_fare_is_high"].metadata["rows_breaking"].value == 10
        assert "The gate kept it out" in failure(result)
    assert (states(site), site.count()) == ({"2024-01": "blocked"}, 10)


def test_rules_get_no_result_from_a_batch_that_cannot_be_rebuilt(site):
    site.load("a.csv", trips(10))
    for copy in [*site.data.glob("bronze/**/trips.csv"), *site.data.glob("landing/**/a.csv")]:
        copy.unlink()
    set_rule(site, "fare_amount < 7")

    result = site.materialize("2024-01", fetch=False)

    assert not result.success
    assert not [name for name in checks(result) if name.startswith("R0")]
    assert states(site) == {"2024-01": "out of date"}


def test_one_sensor_rebuilds_just_the_months_that_are_out_of_date(any_site):
    site = any_site
    site.load("a.csv", trips(10) + trips(10, "2024-02"))
    set_rule(site, "fare_amount < 7")
    site.load("b.csv", trips(10, "2024-04"))
    assert "yellow 2024-01..2024-02: Built with an earlier" in site.taxi("status").stdout

    with Ticker(site, "out_of_date_months") as sensor:
        assert [sensor.tick(), sensor.tick()] == [["2024-01", "2024-02"], []]

    assert (sensor.why_not, site.count()) == ("No month is out of date.", 24)
    assert list(states(site).values()) == ["partial", "partial", "partial", "missing"]


def test_reader_without_the_sites_contract_sees_no_month_out_of_date(site):
    set_rule(site, "fare_amount < 7")
    site.load("yellow_tripdata_2024-01.csv", trips(10))
    site.set(CONTRACTS_DIR=site.tlc)

    assert states(site) == {"2024-01": "loaded"}


@pytest.mark.parametrize("config", [{"max_rows": 2}, {"unload": [1]}])
def test_trial_or_unloaded_month_fails_its_state_check_and_no_run(site, watchdog, config):
    site.publish("2024-01", trips(5))
    instance = watchdog.instance
    if "unload" in config:
        site.materialize("2024-01", instance=instance)

    result = site.materialize("2024-01", instance=instance, **config)

    assert metadata(result)["core/trip"]["dagster/partition_row_count"] == config.get("max_rows", 0)
    assert [watchdog.tick(), watchdog.tick()] == [["taxi_month_states"], []]
    assert not results(instance, CORE, STATE_CHECK)["2024-01"].passed
    assert all(record.dagster_run.is_success for record in instance.get_run_records())

    site.materialize("2024-01", instance=instance)
    watchdog.tick()
    assert (results(instance, CORE, STATE_CHECK)["2024-01"].passed, site.count()) == (True, 5)


def test_unpublished_month_says_so_and_leaves_the_rules_alone(site, cdn, watchdog):
    month = current_month()

    result = site.materialize(month, instance=watchdog.instance)

    assert result.success  # or Dagster would show each of its checks as failed
    assert (list(checks(result)), green(watchdog.instance, [month], RAW)) == (
        ["files_accepted"],
        set(),
    )
    assert "has not published" in checks(result)["files_accepted"].metadata["problems"].value
    assert states(site) == {month: "not published"}
    site.taxi("status", "--check")
    assert "has not published" in site.taxi("load", month, status=1).stderr


@pytest.mark.parametrize("config", [{}, {"reprocess": True}, {"batches": [1]}, {"fetch": False}])
def test_launchpad_forces_a_blocked_inbox_month(site, config):
    write(site.inbox / "a_2024-01.csv", trips(600) + trips(400, fare_amount=-1.0))
    said = failure(site.materialize("2024-01"))
    assert all(words in said for words in ("40", "R005", "`force: true`", "yellow_landing"))

    assert site.materialize("2024-01", force=True, **config).success
    assert (site.count(), states(site)) == (600, {"2024-01": "partial"})


def test_run_of_checks_alone_changes_nothing(site):
    site.load("a.csv", trips(5))
    site.publish("2024-01", trips(9))
    site.materialize("2024-01", only=[*STAGING, "landing/yellow_trip_raw"])
    waiting = write(site.inbox / "b_2024-01.csv", trips([70]))
    selection = dg.AssetSelection.checks_for_assets(RAW, CORE)
    theirs = dg.Definitions(jobs=[dg.define_asset_job("checks", selection)])
    job = dg.Definitions.merge(build_defs(), theirs).resolve_job_def("checks")

    result = job.execute_in_process(tags={"dagster/partition": "2024-01"})

    assert {"files_accepted", "batches_reconcile"} <= checks(result).keys()
    assert (site.count(), waiting.exists()) == (5, True)


def test_launchpad_refuses_what_it_cannot_do(site):
    assert "has no batch to reprocess" in failure(site.materialize("2024-01", reprocess=True))
    site.load("a.csv", trips(5))

    assert "There is no batch 999" in failure(site.materialize("2024-01", batches=[999]))


def test_blocked_file_fails_the_run_once_the_good_one_is_in(site):
    write(site.inbox / "bad_2024-01.csv", trips(3, fare_amount=-1.0))
    write(site.inbox / "good_2024-01.csv", trips(5))

    assert "bad_2024-01.csv was not loaded" in failure(site.materialize("2024-01", fetch=False))
    assert site.count() == 5


@pytest.mark.parametrize(
    ("earlier", "later", "is_made_good"),
    [
        (None, "BAD_2024-01.csv", True),
        (None, "yellow_tripdata_2024-01.csv", True),
        (None, "other_2024-01.csv", False),
        ("bad_2024-01.csv", "bad_2024-01.csv", False),  # files of that name add up
    ],
)
def test_which_later_file_makes_a_quarantined_one_good(site, earlier, later, is_made_good):
    if earlier:
        site.load(earlier, trips([1]))
    site.load("bad_2024-01.csv", "nonsense")
    site.load(later, trips([50]))

    assert (status(site)["problems"] == []) == is_made_good
    report = (site.root / site.taxi("report").stdout.strip()).read_text("utf-8")
    assert ("quarantined:\n" in report) != is_made_good
    assert site.taxi("quarantine", "list").stdout.split()[-1] == ("no" if is_made_good else "yes")
