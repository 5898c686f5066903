import dagster as dg
import pytest

from taxi_assets.defs.build import build_defs
from taxi_assets.ledger import tables
from taxi_assets.months import current_month
from taxi_assets_tests.site import checks, failure
from taxi_assets_tests.trips import trip, trips, write

RAW, CORE = ["landing/yellow_trip_raw"], ["core/trip"]
STAGING = ["staging/yellow_trip_clean", "staging/yellow_trip_rejected"]


def metadata(result):
    events = [event.materialization for event in result.get_asset_materialization_events()]
    return {
        m.asset_key.to_user_string(): {k: v.value for k, v in m.metadata.items()} for m in events
    }


def test_definitions_have_the_documented_names(site):
    defs = build_defs()
    dg.Definitions.validate_loadable(defs)
    graph = defs.resolve_asset_graph()

    for name in RAW + STAGING + CORE:
        asset = graph.get(dg.AssetKey.from_user_string(name))
        months = asset.partitions_def.get_partition_keys()
        assert (months[0], months[-1]) == ("2009-01", current_month())
        assert asset.description
        assert asset.metadata["dagster/column_schema"].columns
    assert sorted(
        key.name for key in graph.asset_check_keys if key.asset_key.path[-1] == "yellow_trip_clean"
    ) == [
        "R001_pickup_present",
        "R002_dropoff_present",
        "R003_dropoff_after_pickup",
        "R004_distance_not_negative",
        "R005_fare_not_negative",
        "R006_total_not_negative",
        "R007_passenger_count_in_range",
        "R008_duration_within_12_hours",
        "R009_total_covers_fare",
        "R010_pickup_zone_in_range",
        "R011_dropoff_zone_in_range",
        "enough_valid_rows",
        "rows_readable",
    ]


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


def test_month_takes_its_inbox_files_and_leaves_the_others(site, cdn):
    site.publish("2024-01", trips(50))
    write(site.inbox / "yellow_tripdata_2024-01.csv", trips(5))
    write(site.inbox / "x_2024-02.csv", trips(6, "2024-02"))
    write(site.inbox / "nameless.csv", trips(7, "2024-03"))

    site.materialize("2024-01")

    assert (site.count(), cdn.requests) == (5, [])
    assert [path.name for path in site.inbox.iterdir()] == ["x_2024-02.csv"]
    site.materialize("2024-03")
    assert site.count() == 12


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


def test_unpublished_month_is_not_materialized(site, cdn):
    result = site.materialize(current_month())

    assert metadata(result) == {}
    assert "has not published" in failure(result)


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
        ledger.update(tables.batches, tables.batches.c.batch_id == 1, total_rows_loaded=4)

    check = checks(any_site.materialize("2024-01", only=CORE))["batches_reconcile"]

    assert not check.passed
    assert "the ledger has 4 rows loaded, and the tables 5" in check.metadata["problems"].value


def test_daily_cleaning_expires_landing_copies(site):
    site.edit_contract({"landing_retention_days": 0})
    site.load("a.csv", trips(5))

    build_defs().resolve_job_def("clean_landing").execute_in_process()

    assert site.imports()[0].landing_status == "EXPIRED"
