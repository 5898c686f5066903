"""Reversals, the marts, zones, and fleets that are only a contract."""

from datetime import date, datetime, timedelta
from decimal import Decimal

from taxi_assets_tests.site import checks
from taxi_assets_tests.trips import DROPOFF, PICKUP, reversal, trip, trips, write

LOOKUP = (
    '"LocationID","Borough","Zone","service_zone"\n1,"EWR","Newark '
    'Airport","EWR"\n264,"Unknown","N/A","N/A"\n'
)


def test_one_negative_row_reverses_one_trip_of_any_batch(any_site, either_path):
    twins = [trip(0), trip(0), trip(0, passenger_count=2), trip(0, passenger_count=3)]
    near_misses = [
        reversal(trip(1)) | change
        for change in ({"VendorID": 7}, {"total_amount": -1.0}, {"DOLocationID": 99})
    ]
    any_site.load("other_batch.csv", [trip(50), reversal(trip(2))])

    any_site.load(
        "a.csv",
        [reversal(trip(0)), *twins, reversal(trip(0)), trip(1), trip(2), *near_misses],
        add=True,
    )

    assert sorted(
        any_site.sql("SELECT batch_id, source_raw_id FROM core.Trip WHERE is_reversed = 1")
    ) == [(2, 2), (2, 4), (2, 8)]
    assert (any_site.count(), any_site.one("SELECT sum(trips) FROM mart.YellowTripDailyZone")) == (
        6,
        3,
    )


def test_mart_counts_a_trip_on_its_day_whichever_file_has_it(any_site):
    query = (
        "SELECT pickup_location_id, trips, revenue, distance, tips FROM "
        "mart.YellowTripDailyZone WHERE pickup_date = '2024-01-01'"
    )
    any_site.load("yellow_tripdata_2024-01.csv", [trip(0), *trips(range(10, 20))])
    any_site.load(
        "yellow_tripdata_2024-02.csv", [trip(0), trip(0, passenger_count=2), *trips(9, "2024-02")]
    )
    both = [(1, 2, Decimal("20.50"), Decimal("0.5"), Decimal("4.50"))]
    assert any_site.sql(query) == both

    any_site.load("yellow_tripdata_2024-01.csv", trips(range(10, 21)))

    assert any_site.sql(query) == both


def test_rule_counts_follow_a_replacement(any_site):
    any_site.load("yellow_tripdata_2024-01.csv", trips(9) + trips(1, trip_distance=-1.0))
    any_site.load("extra.csv", trips(range(50, 55)))
    any_site.load("yellow_tripdata_2024-01.csv", trips(9) + trips(2, fare_amount=-1.0))

    assert any_site.sql("SELECT * FROM mart.RuleMonth") == [("yellow", "2024-01", "R005", 2, 16)]


def test_zones_name_the_mart_and_stay_text(any_site, cdn):
    any_site.load("a.csv", [trip(0), trip(1, PULocationID=264)])
    assert any_site.sql('SELECT DISTINCT "zone" FROM mart.YellowTripDailyZone') == [(None,)]
    write(any_site.tlc.parent / "misc" / "taxi_zone_lookup.csv", LOOKUP)
    any_site.taxi("load", "zones")
    write(any_site.tlc.parent / "misc" / "taxi_zone_lookup.csv", "<html>")

    assert "not a zone lookup" in any_site.taxi("load", "zones", status=1).stderr
    assert sorted(any_site.sql('SELECT "zone" FROM mart.YellowTripDailyZone')) == [
        ("N/A",),
        ("Newark Airport",),
    ]


def test_hole_in_a_month_warns(any_site):
    def day(number, count):
        start = datetime(2023, 9, number, 8)
        return [
            trip(n, **{PICKUP: start + timedelta(minutes=n), DROPOFF: start + timedelta(hours=4)})
            for n in range(count)
        ]

    sizes = {22: 6, 23: 0, 24: 45}
    any_site.publish(
        "2023-09", [row for number in range(1, 31) for row in day(number, sizes.get(number, 120))]
    )

    check = checks(any_site.materialize("2023-09"))["no_holes_in_daily_volume"]

    assert check.metadata["problems"].value.splitlines() == [
        "2023-09-22 has 6 trips, 5% of the usual 120.",
        "2023-09-23 has 0 trips, 0% of the usual 120.",
    ]


def test_fhv_rows_that_look_alike_are_all_kept(any_site):
    row = {
        "Dispatching_base_num": "B00013",
        "Pickup_date": "2015-01-01 00:30:00",
        "locationID": None,
    }
    any_site.load("fhv_tripdata_2015-01.csv", [row] * 3)

    assert (
        any_site.sql("SELECT dispatching_base_num, row_hash FROM core.FhvTrip")
        == [("B00013", None)] * 3
    )
    assert any_site.sql("SELECT pickup_date, trips, revenue FROM mart.FhvTripDailyZone") == [
        (date(2015, 1, 1), 3, None)
    ]
    any_site.load("fhv_again.parquet", [row] * 3)
    assert (any_site.imports()[1].cause, any_site.count("core.FhvTrip")) == ("look_alike", 3)


def test_green_month_comes_from_the_tlc(any_site):
    rows = [
        {name.replace("tpep", "lpep"): value for name, value in row.items()} for row in trips(4)
    ]
    any_site.publish("2024-01", rows, "green")

    any_site.taxi("load", "--fleet", "green", "2024-01")

    assert (any_site.count("core.GreenTrip"), any_site.count()) == (4, 0)


def test_new_dataset_is_a_contract_alone(any_site):
    write(any_site.root / "contracts" / "ferry.yaml", FERRY)
    any_site.edit_contract({}, "ferry")
    rows = [
        {"Route": route, "Departs": "2024-01-02 08:00", "Arrives": "2024-01-02 08:30", "Riders": n}
        for route, n in (("ER", 40), ("ER", 40), ("SB", -1))
    ]

    any_site.load("crossings.csv", rows)

    assert any_site.sql("SELECT route, riders FROM core.FerryTrip") == [("ER", 40)]
    assert any_site.one("SELECT rejection_rule FROM staging.FerryTripRejected") == "F001"


FERRY = """
title: Ferry
first_month: "2017-05"
entity: ferry_trips
bronze_target: bronze.mobility.ferry_trips
borrow: {from: yellow, columns: [pickup_datetime, dropoff_datetime], rules: [R001, R002, R003]}
columns:
  pickup_datetime: {aliases: [departs]}
  dropoff_datetime: {aliases: [arrives]}
  route: {type: TEXT}
  riders: {type: INT}
required_columns: [route, pickup_datetime, dropoff_datetime]
required_any_of: []
primary_key: [route, pickup_datetime]
primary_key_when_present: []
reversals: null
roles: {pickup: pickup_datetime, dropoff: dropoff_datetime, vendor: route}
rules:
  F001: {name: riders_not_negative, reject_when: riders < 0, reason: riders is negative}
"""
