"""Each step does its stage once, fails only for what it kept out, and reports all that it did."""

from collections import Counter

import dagster as dg
import pytest

from taxi_assets import build_defs
from taxi_assets.defs import core, landing, staging
from taxi_assets.defs.runs import cause_of_failure
from taxi_assets.runtime.locks import Locks
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.warehouse.delta.store import Lakehouse
from taxi_assets_tests.defs.test_assets import CORE, MARTS, RAW, STAGING, metadata
from taxi_assets_tests.defs.test_month_states import STATE_CHECK, green, results, set_rule, status
from taxi_assets_tests.site import checks, failure
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import as_csv, trips, write

CLEAN, CORE_KEY = (dg.AssetKey.from_user_string(keys[0]) for keys in (STAGING, CORE))
ROWS = "dagster/partition_row_count"
JANUARY = {"dagster/partition": "2024-01"}
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@pytest.fixture
def watchdog(site):
    with Ticker(site, "watchdog") as ticker:
        yield ticker


def load_yellow():
    return build_defs().resolve_job_def("load_yellow")


def shown(instance, key, name, month="2024-01"):
    """A check's latest record, as the UI words it."""
    history = instance.event_log_storage.get_asset_check_execution_history(
        dg.AssetCheckKey(key, name), 100
    )
    record = next(one for one in history if one.partition == month)
    if record.status.value != "PLANNED":
        return record.status.value
    return "SKIPPED" if instance.get_run_by_id(record.run_id).is_success else "EXECUTION_FAILED"


def test_plain_run_lands_stages_and_publishes_once(site, monkeypatch):
    calls = Counter()

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*arguments, **options):
            calls[name] += 1
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    for place in ((landing, "land_month"), (staging, "stage_month"), (core, "load_core")):
        count(*place)
    count(Lakehouse, "publish")
    site.publish("2024-01", trips(5))

    result = site.materialize("2024-01")

    assert calls == {"land_month": 1, "stage_month": 1, "load_core": 1, "publish": 1}
    state = checks(result)[STATE_CHECK]
    assert (state.passed, state.metadata["verdict"].value) == (True, "unconfirmed")


@pytest.mark.parametrize("with_a_good_file", [False, True])
@pytest.mark.parametrize(
    ("bad", "step"),
    [
        pytest.param(as_csv(trips(9))[:-30], "yellow_landing", id="cut short"),
        pytest.param(trips(9, fare_amount=-1.0), "yellow_staging", id="blocked"),
        pytest.param(trips(range(50, 59), trip_distance=9.99), "yellow_core", id="held"),
    ],
)
def test_mended_file_loads_when_the_run_is_executed_again_from_its_failure(
    site, watchdog, bad, step, with_a_good_file
):
    site.load("earlier.csv", trips(range(50, 59)))
    write(site.inbox / "a_2024-01.csv", bad)
    if with_a_good_file:
        write(site.inbox / "b_2024-01.csv", trips([20]))
    job, instance = dg.reconstructable(load_yellow), watchdog.instance
    config = QUIET | {"ops": {"yellow_landing": {"config": {"fetch": False}}}}

    with dg.execute_job(job, instance, config, JANUARY) as first:
        assert first.get_failed_step_keys() == {step}
    assert site.count() == 9 + with_a_good_file
    write(site.inbox / "a_2024-01.csv", trips(9))

    options = dg.ReexecutionOptions.from_failure(first.run_id, instance)
    with dg.execute_job(job, instance, config, JANUARY, reexecution_options=options) as again:
        assert again.success, cause_of_failure(instance, again.run_id)
    assert site.count() == 18 + with_a_good_file
    assert status(site)["problems"] == []


def test_quarantined_copy_that_was_mended_loads_when_the_run_is_executed_again(site, watchdog):
    write(site.inbox / "a_2024-01.csv", "nonsense")
    job, instance = dg.reconstructable(load_yellow), watchdog.instance
    config = QUIET | {"ops": {"yellow_landing": {"config": {"fetch": False}}}}
    first = dg.execute_job(job, instance, config, JANUARY)
    write(next(site.data.glob("quarantine/**/a_2024-01.csv")), trips(9))

    options = dg.ReexecutionOptions.from_failure(first.run_id, instance)

    assert dg.execute_job(job, instance, config, JANUARY, reexecution_options=options).success
    assert site.count() == 9


def test_core_alone_reports_what_it_rebuilds_and_leaves_nothing_behind(any_site):
    any_site.load("a.csv", trips(10))
    set_rule(any_site, "fare_amount < 7")

    result = any_site.materialize("2024-01", only=CORE)

    assert list(metadata(result)) == RAW + STAGING + CORE + MARTS
    assert checks(result)["R012_fare_is_high"].metadata["rows_breaking"].value == 2
    assert any_site.one("SELECT trips FROM mart.FleetMonth") == any_site.count() == 8
    assert status(any_site)["problems"] == []
    assert list(metadata(any_site.materialize("2024-01", only=CORE))) == CORE


def test_checks_follow_a_correction_that_only_core_can_tell(site):
    site.load("a_2024-01.csv", trips(20) + trips([30], fare_amount=-1.0))
    write(site.inbox / "a_2024-01.csv", trips(21))

    fares = checks(site.materialize("2024-01", fetch=False))["R005_fare_not_negative"].metadata

    assert (fares["rows_breaking"].value, fares["rows_read"].value) == (0, 21)


def test_republished_month_is_reported_without_the_file_that_it_replaces(site):
    for count in (10, 12):
        site.publish("2024-01", trips(count))
        found = metadata(site.materialize("2024-01"))

    assert [found[key][ROWS] for key in RAW + STAGING[:1] + CORE] == [12, 12, 12]


def test_new_tolerance_judges_loaded_months_again_with_no_rebuild(site, watchdog):
    for month, negative in (("2024-01", 1), ("2024-02", 0)):
        site.publish(
            month, trips(19, month) + trips(range(50, 50 + negative), month, fare_amount=-1.0)
        )
        site.materialize(month, instance=watchdog.instance)
    assert watchdog.tick() == []

    site.edit_contract(lambda fields: fields["rules"]["R005"].update(tolerance=0.01))

    assert [watchdog.tick(), watchdog.tick()] == [["taxi_month_states"], []]
    found = results(watchdog.instance, CLEAN, "R005_fare_not_negative")
    assert {month: one.passed for month, one in found.items()} == {
        "2024-01": False,
        "2024-02": True,
    }
    assert len(site.batches()) == 2


@pytest.mark.parametrize("has_its_own", [False, True])
def test_file_of_another_month_that_a_run_takes_in_is_loaded(site, watchdog, has_its_own):
    write(site.inbox / "export.csv", trips(7, "2024-03") + trips(5 * has_its_own))

    result = site.materialize("2024-01", instance=watchdog.instance, fetch=False)

    assert (result.success, site.count()) == (has_its_own, 7 + 5 * has_its_own)
    assert green(watchdog.instance, ["2024-03"]) == {"2024-03"}
    assert shown(watchdog.instance, CLEAN, "R005_fare_not_negative", "2024-03") == "SUCCEEDED"
    assert status(site)["problems"] == []


@pytest.mark.parametrize("config", [{"batches": [999]}, {}], ids=["mistyped", "quarantined"])
def test_failed_run_leaves_a_loaded_month_its_rule_checks(site, watchdog, config):
    site.publish("2024-01", trips(5))
    site.materialize("2024-01", instance=watchdog.instance)
    write(site.inbox / "a_2024-01.csv", "nonsense")

    assert failure(site.materialize("2024-01", instance=watchdog.instance, **config))

    assert shown(watchdog.instance, CLEAN, "R005_fare_not_negative") == "SUCCEEDED"
    assert shown(watchdog.instance, CORE_KEY, STATE_CHECK) == ("SUCCEEDED" if config else "FAILED")


def test_rule_checks_of_a_month_with_only_a_quarantined_file_show_as_skipped(site, watchdog):
    site.publish("2024-01", "nonsense")
    site.materialize("2024-01", instance=watchdog.instance)

    assert len(watchdog.tick()) == 2

    assert shown(watchdog.instance, CLEAN, "R005_fare_not_negative") == "SKIPPED"
    assert shown(watchdog.instance, CORE_KEY, STATE_CHECK) == "FAILED"
    assert watchdog.tick() == []


def test_checks_of_a_blocked_month_fail_no_further_run(site, watchdog):
    site.publish("2024-01", trips(3, fare_amount=-1.0))
    site.materialize("2024-01", instance=watchdog.instance)

    assert "check_yellow" in watchdog.tick()

    assert [one.dagster_run.is_success for one in watchdog.instance.get_run_records()] == [
        True,
        True,
        False,
    ]
    assert shown(watchdog.instance, CLEAN, "enough_valid_rows") == "FAILED"


def test_checks_with_no_month_are_those_of_the_latest_loaded(site):
    site.load("a.csv", trips(5))
    site.load("b.csv", trips(8, "2024-02"))

    result = build_defs().resolve_job_def("check_yellow").execute_in_process(QUIET)

    assert checks(result)["R005_fare_not_negative"].description.startswith("2024-02: 0 of 8 rows")


def test_neighbour_whose_strays_changed_gets_its_figures_chart_and_checks(site, watchdog):
    site.publish("2024-01", trips(200) + trips(1, "2024-02"))
    site.publish("2024-02", trips(5, "2024-02"))
    for month in ("2024-01", "2024-02"):
        site.materialize(month, instance=watchdog.instance)

    def latest(key):
        january = dg.AssetRecordsFilter(dg.AssetKey.from_user_string(key), ["2024-01"])
        return watchdog.instance.fetch_materializations(january, 1).records[0]

    assert latest(CORE[0]).asset_materialization.metadata["rows_duplicate"].value == 1
    assert "chart" in latest(MARTS[0]).asset_materialization.metadata
    assert latest(MARTS[2]).asset_materialization.metadata["trips"].value == 200
    state = results(watchdog.instance, CORE_KEY, STATE_CHECK)["2024-01"]
    assert state.target_materialization_data.storage_id == latest(CORE[0]).storage_id


CARRY_ON = "To carry it on, materialize its month or run `taxi load`."


@pytest.mark.parametrize(
    ("place", "next_step"),
    [
        pytest.param((Intake, "_admit"), "Load it again.", id="intake"),
        pytest.param((Lakehouse, "stage"), CARRY_ON, id="staging"),
        pytest.param((Locks, "core"), CARRY_ON, id="waiting for core"),
    ],
)
def test_cancelled_run_leaves_a_plain_message(site, watchdog, monkeypatch, place, next_step):
    def cancelled(*_):
        raise dg.DagsterExecutionInterruptedError

    site.publish("2024-01", trips(5))
    with monkeypatch.context() as patch:
        patch.setattr(*place, cancelled)
        site.materialize("2024-01", instance=watchdog.instance)
    watchdog.tick()

    state = results(watchdog.instance, CORE_KEY, STATE_CHECK)["2024-01"]
    said = "yellow_tripdata_2024-01.parquet was not loaded (batch 1). Its run was cancelled."
    assert state.metadata["problems"].value == f"{said} {next_step}"
    assert site.materialize("2024-01").success
    assert (site.count(), status(site)["problems"]) == (5, [])
