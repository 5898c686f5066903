"""Flags, true durations, and the marts that leave out what flags spoil."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxi_assets import sql
from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.warehouse.stage_files import typed_columns
from taxi_assets_tests.site import checks
from taxi_assets_tests.trips import DROPOFF, PICKUP, reversal, trip, trips

NEW_YORK = ZoneInfo("America/New_York")


def between(pickup, dropoff, **changes):
    times = {PICKUP: datetime.fromisoformat(pickup), DROPOFF: datetime.fromisoformat(dropoff)}
    return trip(0, **times | changes)


FLAGGED = [
    (trip(0), None),
    (between("2024-01-02 08:00", "2024-01-02 12:00", trip_distance=200.0), None),
    (between("2024-01-03 08:00", "2024-01-03 12:00", trip_distance=200.01), "Q001"),
    (between("2024-01-04 08:00", "2024-01-04 08:06", trip_distance=10.0), None),
    (between("2024-01-05 08:00", "2024-01-05 08:06", trip_distance=10.01), "Q002"),
    (trip(5, trip_distance=120000.55, total_amount=623259.0), "Q001,Q002,Q003"),
    (trip(6, total_amount=2000.0), None),
    (trip(7, "2088-01"), "Q004"),
    (between("2023-12-01 00:00", "2023-12-01 00:10"), None),
    (between("2023-11-30 23:59", "2023-12-01 00:10"), "Q004"),
    (between("2024-02-29 23:59", "2024-03-01 00:10"), None),
    (between("2024-01-09 09:01:10", "2024-01-09 09:01:40", VendorID=6, trip_distance=3.0), "Q005"),
    (between("2024-01-09 09:01:10", "2024-01-09 09:21:40", VendorID=6), None),
]


def total(rows, column):
    return sum(Decimal(str(row[column])) for row in rows)


def without(*codes):
    return [row for row, flags in FLAGGED if not any(code in (flags or "") for code in codes)]


def test_flagged_trips_stay_and_the_marts_leave_out_only_what_is_spoiled(any_site):
    any_site.publish("2024-01", rows := [row for row, _ in FLAGGED])

    result = any_site.materialize("2024-01")

    flags = any_site.sql("SELECT quality_flags FROM core.Trip ORDER BY trip_id")
    assert flags == [(codes,) for _, codes in FLAGGED]
    assert any_site.sql(
        "SELECT SUM(trips), SUM(distance), SUM(revenue), SUM(tips) FROM mart.YellowTripDailyZone"
    ) == [
        (
            len(without("Q004")),
            total(without("Q004", "Q001", "Q002"), "trip_distance"),
            total(without("Q004", "Q003"), "total_amount"),
            total(without("Q004", "Q003"), "tip_amount"),
        )
    ]
    miles, dollars = (
        total(without("Q001", "Q002"), "trip_distance"),
        total(without("Q003"), "total_amount"),
    )
    assert any_site.sql(
        "SELECT COUNT(*), SUM(distance), SUM(revenue), COUNT(pickup_datetime), "
        "COUNT(trip_duration_minutes), MAX(fare) FROM mart.AllTrips"
    ) == [(13, miles, dollars, 11, 10, Decimal("12.50"))]
    assert any_site.sql(
        "SELECT trips, flagged_trips, undated_trips, distance, distance_left_out, revenue, "
        "revenue_left_out FROM mart.FleetMonth"
    ) == [(13, 6, 2, miles, total(rows, "trip_distance") - miles, dollars, 623259)]
    far = checks(result)["Q001_distance_within_200_miles"]
    assert (far.passed, far.metadata["rows_breaking"].value) == (False, 2)
    assert [row.data["row"] for row in far.metadata["sample_rows"].records] == [3, 6]
    assert any_site.sql("SELECT * FROM mart.RuleMonth") == []


def test_every_row_of_a_month_is_accounted_for(any_site):
    flex = trip(20, payment_type=0, fare_amount=-3.0, total_amount=4.5)
    rides = [flex, between("2024-01-05 08:00", "2024-01-05 08:00", VendorID=7)]
    rides += [between("2024-01-09 09:01:40", "2024-01-09 09:01:10", VendorID=6)]
    others = [reversal(trip(1)), flex | {"passenger_count": 12}, trip(22, tip_amount="x")]
    any_site.load("sample.csv", trips(range(8, 12)))
    any_site.load("yellow_tripdata_2024-01.csv", [*trips(10), trip(0), *rides, *others])

    (month,) = any_site.records("SELECT * FROM mart.FleetMonth")

    for count, prefix, rows in (
        ("trips", "", trips([0, *range(2, 12)])),
        ("reversed_trips", "reversed_", [trip(1)]),
        ("duplicates", "duplicate_", trips([0, 8, 9])),
        ("rejected_real_rides", "real_ride_", rides),
        ("other_rejects", "other_reject_", others),
    ):
        found = [month[count], month[f"{prefix}revenue"], month[f"{prefix}distance"]]
        assert found == [len(rows), total(rows, "total_amount"), total(rows, "trip_distance")]
    assert month["rows_read"] == 21
    any_site.taxi("unload", "2024-01")
    assert any_site.count("mart.FleetMonth") == 0


def test_a_rule_sees_the_month_of_each_batch_of_a_file(site):
    rule = {"name": "own_month", "reason": "it is a stray"}
    rule["reject_when"] = "date_trunc('month', pickup_datetime) <> batch_month"
    site.edit_contract(lambda fields: fields["rules"].update(R012=rule))

    site.load("a.csv", [*trips(600), *trips(500, "2024-02"), trip(0, "2002-12")])

    assert [(b.month, b.total_rows_rejected) for b in site.batches(is_current=True)] == [
        ("2024-01", 1),
        ("2024-02", 0),
    ]


def duration(pickup, dropoff):
    columns = sql.render(
        "duckdb/for_server/clean", contract=(yellow := load_contracts()["yellow"]), trips="trip"
    )
    empty = sql.scan([], typed_columns(yellow)).replace("WHERE false", "")
    with sql.connect() as db:
        db.execute(
            f"CREATE TABLE trip AS SELECT * REPLACE (?::TIMESTAMP AS pickup_datetime, "
            f"?::TIMESTAMP AS dropoff_datetime) FROM {empty}",
            [pickup, dropoff],
        )
        return sql.one_row(db, f"SELECT trip_duration_minutes FROM ({columns})")[0]


@settings(max_examples=60)
@given(
    st.integers(2009, 2030), st.sampled_from([3, 11]), st.integers(-200, 200), st.integers(1, 300)
)
def test_duration_is_true_around_the_clock_changes(year, month, start, minutes):
    noons = (datetime(year, month, day, 12, tzinfo=NEW_YORK) for day in range(1, 15))
    change = next(noon for noon in noons if noon.dst() != (noon - timedelta(1)).dst())
    pickup = change.astimezone(UTC) - timedelta(hours=10, minutes=start)
    ends = [(pickup + timedelta(minutes=n)).astimezone(NEW_YORK) for n in (0, minutes)]
    readings = [
        (ends[1].replace(fold=last).timestamp() - ends[0].replace(fold=first).timestamp()) / 60
        for first in (0, 1)
        for last in (0, 1)
    ]

    found = duration(*(end.replace(tzinfo=None) for end in ends))

    assert minutes in readings
    assert found == min(reading for reading in readings if reading >= 0)  # true, unless ambiguous


def test_duration_on_each_warehouse(any_site):
    any_site.load("a.csv", [between("2025-03-09 01:50", "2025-03-09 03:05:20")])
    fhv = {"dispatching_base_num": "B1", "pickup_datetime": "2015-01-01 00:30:00"}
    any_site.load("fhv_tripdata_2015-01.csv", [fhv | {"dropOff_datetime": "1989-01-01 00:00:00"}])

    assert any_site.one("SELECT trip_duration_minutes FROM core.Trip") == Decimal("15.33")
    assert any_site.one("SELECT trip_duration_minutes FROM core.FhvTrip") is None
    assert any_site.one("SELECT dropoff_datetime FROM mart.AllTrips WHERE fleet = 'fhv'") is None


@pytest.mark.parametrize(
    ("file", "query", "expected"),
    [
        (
            "samples/yellow_2025-02_random5k.parquet",
            "rejected_real_rides FROM mart.FleetMonth",
            181 + 7,  # flex fares, and vendor 7's
        ),
        (
            "whole_months/green_tripdata_2024-01.parquet",
            "round(SUM(distance), -3) FROM mart.GreenTripDailyZone",
            147000,
        ),
    ],
)
def test_figures_that_misled(site, real_files, file, query, expected):
    site.load(real_files / file)

    assert float(site.one(f"SELECT {query}")) == expected
