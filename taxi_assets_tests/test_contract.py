import pytest

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import TaxiError
from taxi_assets.storage.files import shipped
from taxi_assets_tests.site import checks
from taxi_assets_tests.trips import trip, trips

YELLOW = (shipped("contracts") / "yellow.yaml").read_text()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "reject_when: fare_amount < 0",
            "reject_when: fare_amont < 0",
            "rules.R005.reject_when: .*fare_amont",
        ),
        ("reject_when: fare_amount < 0", "reject_when: fare_amount + 1", "must be a condition"),
        ("reject_when: fare_amount < 0", "reject_when: fare_amount <", "rules.R005.reject_when"),
        (
            "reject_when: fare_amount < 0",
            "reject_when: sum(fare_amount) < 0",
            "rules.R005.reject_when",
        ),
        ("tolerance: 0.03", "tolerance: 3", "rules.R003.tolerance"),
        ("tolerance: 0.03", "tolerence: 0.03", "tolerence: unknown field"),
        ("type: CHAR(1)", "type: FLOAT", "columns.store_and_fwd_flag.type"),
        ("  R011:", "  R010:", "R010: given twice"),
        (
            "required_columns: [pickup_datetime,",
            "required_columns: [pikup,",
            "pikup is not one of the columns",
        ),
        ("title: Yellow taxi", "title: Yellow: taxi", "not valid YAML"),
        ("{CMT: 1,", "{CMT: one,", "does not fit a INT column"),
    ],
)
def test_mistake_is_reported_with_its_place(tmp_path, right, wrong, message):
    line = YELLOW[: YELLOW.index(right)].count("\n") + 1
    (tmp_path / "yellow.yaml").write_text(YELLOW.replace(right, wrong))

    with pytest.raises(TaxiError, match=rf"yellow\.yaml:{line}: .*{message}"):
        load_contracts(tmp_path)


def test_new_rule_needs_only_the_contract(any_site):
    rule = {"name": "tip_plausible", "reject_when": "tip_amount > 100", "reason": "tip's over 100"}
    any_site.edit_contract(lambda fields: fields["rules"].update(R012=rule))
    any_site.publish("2024-01", [*trips(9), trip(9, tip_amount=100.01)])

    result = any_site.materialize("2024-01")

    assert not checks(result)["R012_tip_plausible"].passed
    assert (
        any_site.one("SELECT rejection_reason FROM staging.YellowTripRejected")
        == "R012: tip's over 100"
    )


def test_new_column_is_null_in_older_batches_until_they_are_rebuilt(any_site):
    any_site.load("a_2024-01.parquet", trips(5, driver=7))
    any_site.edit_contract(lambda fields: fields["columns"].update(driver={"type": "INT"}))
    any_site.load("b_2024-02.csv", trips(3, "2024-02", driver=8))
    assert any_site.one("SELECT sum(driver) FROM core.Trip") == 24

    any_site.taxi("reprocess", "--stale")

    assert any_site.one("SELECT sum(driver) FROM core.Trip") == 24 + 35


def test_new_tolerance_changes_the_check_without_a_rebuild(site):
    site.publish("2024-01", [*trips(19), trip(19, trip_distance=-1.0)])
    assert not checks(site.materialize("2024-01"))["R004_distance_not_negative"].passed

    site.edit_contract(lambda fields: fields["rules"]["R004"].update(tolerance=0.05))

    assert checks(site.materialize("2024-01"))["R004_distance_not_negative"].passed
    assert len(site.batches()) == 1


def test_ingestion_fields_name_the_folders(site):
    site.edit_contract(
        {
            "source_system": "partner",
            "domain": "cabs",
            "entity": "rides",
            "bronze_target": "bronze.x.y",
        }
    )
    site.load("a.csv", trips(3))

    assert list(
        site.data.glob(
            "landing/source_system=partner/domain=cabs/entity=rides/*/batch_id=1/data/a.csv"
        )
    )
    assert list(site.data.glob("bronze/x/y/*/*/trips.csv"))


def test_full_load_type_replaces_the_whole_month(site):
    site.edit_contract({"load_type": "full"})
    site.load("a.csv", trips(10))
    site.load("b.csv", trips(range(100, 111)))

    assert site.count() == 11


def test_only_expected_formats_are_taken(site):
    site.edit_contract({"expected_formats": ["parquet"]})

    assert site.load("yellow.csv", trips(3)).refusal.cause == "type"


@pytest.mark.parametrize(
    "change", [{"on_schema_drift": "quarantine"}, {"allow_schema_evolution": False}]
)
def test_unknown_column_can_quarantine(site, change):
    site.edit_contract(change)

    assert site.load("a.csv", trips(3, colour="red")).refusal.cause == "schema_drift"
    site.reprocess(1, release=True)
    assert site.count() == 3


def test_without_evolution_known_columns_may_not_come_or_go(site):
    site.edit_contract({"allow_schema_evolution": False})
    site.load("a.csv", trips(3))

    assert "airport_fee" in site.load("b.csv", trips(3, "2024-02", airport_fee=1.75)).problem
