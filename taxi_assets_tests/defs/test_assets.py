import dagster as dg
import pytest

from taxi_assets.defs.build import build_defs
from taxi_assets_tests.site import checks, failure
from taxi_assets_tests.trips import trip, trips, write

RAW, CORE = ["landing/yellow_trip_raw"], ["core/trip"]
STAGING = ["staging/yellow_trip_clean", "staging/yellow_trip_rejected"]
MARTS = ["mart/yellow_trip_daily_zone", "mart/yellow_rule_month", "mart/yellow_fleet_month"]


def metadata(result):
    events = [event.materialization for event in result.get_asset_materialization_events()]
    return {
        m.asset_key.to_user_string(): {k: v.value for k, v in m.metadata.items()} for m in events
    }


def versions(result):
    events = [event.materialization for event in result.get_asset_materialization_events()]
    return {
        (m.asset_key.to_user_string(), m.partition): m.tags["dagster/data_version"] for m in events
    }


def test_month_gives_counts_and_checks(any_site):
    bad = trips(range(100, 110), fare_amount=-1.0) + trips(range(200, 202), trip_distance=-1.0)
    any_site.publish("2024-01", [*trips(87), trip(0), *bad])

    result = any_site.materialize("2024-01")

    shown = metadata(result)
    assert [shown[key]["dagster/partition_row_count"] for key in RAW + STAGING + CORE] == [
        100,
        88,
        12,
        87,
    ]
    assert (shown[STAGING[0]]["rows_R005"], shown[CORE[0]]["rows_duplicate"]) == (10, 1)
    found = checks(result)
    assert {check.partition for check in found.values()} == {"2024-01"}
    assert [name for name, check in found.items() if not check.passed and name[0] == "R"] == [
        "R004_distance_not_negative"
    ]
    fares = found["R005_fare_not_negative"].metadata  # exactly at its tolerance
    assert (fares["rows_breaking"].value, fares["share_percent"].value) == (10, 10)
    assert sorted(fares["by_vendor"].value.split("; ")) == ["vendor 1: 5", "vendor 2: 5"]
    assert fares["sample_rows"].records[0].data["line"] == "89"
    assert found["batches_reconcile"].passed
    assert any_site.batch(1).dagster_run_id == result.run_id


@pytest.mark.parametrize(
    ("valid", "invalid", "passes"),
    [(750, 250, True), (749, 251, False), (1, 998, True), (0, 3, False)],
)
def test_gate(site, valid, invalid, passes):
    site.publish("2024-01", trips(valid) + trips(invalid, fare_amount=-1.0))

    result = site.materialize("2024-01")

    assert result.success == checks(result)["enough_valid_rows"].passed == passes
    assert site.count() == valid * passes
    assert site.count("staging.YellowTripRejected") == invalid


def test_core_alone_respects_the_gate_and_force_overrides_it(any_site):
    any_site.publish("2024-01", trips(600) + trips(400, fare_amount=-1.0))
    any_site.materialize("2024-01")

    assert "The gate kept it out of core" in failure(any_site.materialize("2024-01", only=CORE))
    assert any_site.count() == 0
    any_site.taxi("load", "2024-01", "--force")
    assert (any_site.count(), any_site.count("staging.YellowTripRejected")) == (600, 400)
    assert any_site.batches(is_current=True)[0].options["force"]


def test_blocked_file_does_not_hold_up_a_good_one(site):
    write(site.inbox / "bad_2024-01.csv", trips(3, fare_amount=-1.0))
    site.publish("2024-01", trips(5))

    assert not checks(site.materialize("2024-01"))["enough_valid_rows"].passed
    assert site.count() == 5


def test_assets_can_be_materialized_in_runs_of_their_own(any_site):
    any_site.publish("2024-01", trips(5))
    assert "landing asset first" in failure(any_site.materialize("2024-01", only=STAGING))

    for step, table in (
        (RAW, "landing.YellowTripRaw"),
        (STAGING, "staging.YellowTripClean"),
        (CORE, "core.Trip"),
    ):
        assert any_site.count(table) == 0
        assert any_site.materialize("2024-01", only=step).success
        assert any_site.count(table) == 5


def test_each_asset_of_a_shared_step_can_be_selected_alone(site):
    site.load("a.csv", trips(5))

    # The marts' step also gives core's state check the month's verdict.
    for key, its_checks in zip(STAGING + MARTS, (19, 0, 2, 1, 2), strict=True):
        result = site.materialize("2024-01", only=[key])
        assert result.success
        assert (list(metadata(result)), len(checks(result))) == ([key], its_checks)


def test_core_alone_builds_what_staging_has_not(site):
    site.publish("2024-01", trips(5))
    assert "Materialize the assets above" in failure(site.materialize("2024-01", only=MARTS))
    site.materialize("2024-01", only=RAW)

    assert site.materialize("2024-01", only=CORE).success
    assert site.count() == 5


def test_quarantined_file_fails_the_run_with_its_cause_once_the_good_file_is_in(site):
    write(site.inbox / "bad_2024-01.csv", "nonsense")
    site.publish("2024-01", trips(5))

    result = site.materialize("2024-01")

    assert "bad_2024-01.csv is quarantined" in failure(result)
    assert "header" in failure(result)
    assert not checks(result)["files_accepted"].passed
    assert list(metadata(result)) == RAW + STAGING + CORE + MARTS
    assert site.count() == 5


def test_quarantined_file_fails_a_teams_job_that_ends_before_the_marts(site):
    write(site.inbox / "bad_2024-01.csv", "nonsense")
    site.publish("2024-01", trips(5))
    theirs = dg.Definitions(jobs=[dg.define_asset_job("to_core", "*core/trip")])
    job = dg.Definitions.merge(build_defs(), theirs).resolve_job_def("to_core")

    result = job.execute_in_process(partition_key="2024-01", raise_on_error=False)

    assert "bad_2024-01.csv is quarantined" in failure(result)
    assert site.count() == 5


def test_data_versions_change_only_with_the_content(site):
    site.publish("2024-01", trips(5))
    first = versions(site.materialize("2024-01"))

    assert len(first) == 7
    assert versions(site.materialize("2024-01")) == first
    assert versions(site.materialize("2024-01", reprocess=True)) == first
    site.publish("2024-01", trips(5, tip_amount=3.0))
    assert not versions(site.materialize("2024-01")).items() & first.items()


def test_neighbour_that_changes_gets_its_materialization_and_marts(any_site):
    site, shared = any_site, trips(1, "2024-02")
    site.publish("2024-01", trips(200) + shared)
    site.publish("2024-02", trips(5, "2024-02"))
    january = [(CORE[0], "2024-01"), (MARTS[0], "2024-01")]
    with_stray = versions(site.materialize("2024-01"))

    without = versions(site.materialize("2024-02"))
    assert all(without[key] != with_stray[key] for key in january)
    assert site.one("SELECT sum(trips) FROM mart.YellowTripDailyZone") == site.count() == 205
    assert not versions(site.materialize("2024-02")).keys() & january

    given_back = versions(site.materialize("2024-02", unload=[2]))
    assert all(given_back[key] == with_stray[key] for key in january)
    assert site.one("SELECT sum(trips) FROM mart.YellowTripDailyZone") == site.count() == 201


def test_month_takes_its_inbox_files_and_leaves_those_named_for_another(site, cdn):
    site.publish("2024-01", trips(50))
    write(site.inbox / "yellow_tripdata_2024-01.csv", trips(5))
    write(site.inbox / "x_2024-02.csv", trips(6, "2024-02"))
    write(site.inbox / "nameless.csv", trips(7, "2024-03"))

    site.materialize("2024-01")

    assert (site.count(), cdn.requests) == (5 + 7, [])
    assert [path.name for path in site.inbox.iterdir()] == ["x_2024-02.csv"]


def test_month_is_reused_when_the_tlc_is_out_of_reach_and_rebuilt_when_the_contract_changed(
    site, cdn
):
    site.publish("2024-01", trips(10))
    site.materialize("2024-01")
    cdn.blocked = True
    site.edit_contract(lambda fields: fields["rules"]["R005"].update(reject_when="fare_amount < 7"))

    result = site.materialize("2024-01")

    assert result.success
    assert not checks(result)["files_accepted"].passed
    assert site.count() == 8


def test_launchpad_reprocesses_a_month(site):
    site.load("a.csv", trips(5))

    assert site.materialize("2024-01", reprocess=True, reason="audit").success
    assert (site.batch(2).parent_batch_id, site.imports()[1].reprocess_reason, site.count()) == (
        1,
        "audit",
        5,
    )


def test_reconciliation_can_fail(any_site):
    any_site.load("a.csv", trips(5))
    with any_site.ledger() as ledger:
        ledger.update_batch(1, total_rows_loaded=4)

    check = checks(any_site.materialize("2024-01", only=CORE))["batches_reconcile"]

    assert not check.passed
    assert "the ledger has 4 rows loaded, and the tables 5" in check.metadata["problems"].value


def test_daily_cleaning_expires_landing_copies(site):
    site.edit_contract({"landing_retention_days": 0})
    site.load("a.csv", trips(5))

    build_defs().resolve_job_def("clean_landing").execute_in_process()

    assert site.imports()[0].landing_status == "EXPIRED"
