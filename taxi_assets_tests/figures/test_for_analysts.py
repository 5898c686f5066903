"""The columns, names and totals that analysts ask for."""

import json
from datetime import datetime, timedelta
from decimal import Decimal

import deltalake
import duckdb

from taxi_assets.warehouse.shared_views import COMPANY_OF_BASE, LICENSES
from taxi_assets_tests.trips import reversal, trips

MARCH, NOVEMBER = datetime(2024, 3, 10), datetime(2024, 11, 3)  # the clocks change at 2:00
WAITS = [
    (MARCH + timedelta(hours=12), MARCH + timedelta(hours=12, seconds=250), "4.17"),
    (MARCH + timedelta(hours=13), MARCH + timedelta(hours=12, minutes=50), None),
    (MARCH + timedelta(minutes=118), MARCH + timedelta(minutes=183), "5.00"),
    (NOVEMBER + timedelta(minutes=118), NOVEMBER + timedelta(minutes=63), "5.00"),
]


def high_volume(number, request, pickup):
    return {
        "hvfhs_license_num": "HV0003",
        "request_datetime": request,
        "pickup_datetime": pickup,
        "dropoff_datetime": pickup + timedelta(minutes=30),
        "PULocationID": [132, 7, 138, 7][number],
        "DOLocationID": [138, 1, 7, 7][number],
        "trip_miles": 10.5,
        "base_passenger_fare": 40.0,
        "tolls": 6.94,
        "sales_tax": 3.0,
        "driver_pay": 28.5,
        "shared_match_flag": "YN"[number % 2],
    }


def for_hire(month, *rides):
    pickup = datetime.fromisoformat(f"{month}-05 08:00")
    return [
        {"Pickup_DateTime": pickup + timedelta(hours=hour), "SR_Flag": shared}
        | {"Dispatching_base_number": base, "Dispatching_base_num": None}
        for hour, (base, shared) in enumerate(rides)
    ]


def test_all_trips_and_the_mart_by_zone(any_site):
    rides = [high_volume(number, *wait[:2]) for number, wait in enumerate(WAITS)]
    any_site.load("fhvhv_tripdata_2024-03.csv", rides[:3])
    any_site.load("fhvhv_tripdata_2024-11.csv", rides[3:])
    yellow = trips(6, tolls_amount=1.0)
    any_site.load("yellow_tripdata_2024-01.csv", [*yellow, reversal(yellow[0])])

    found = any_site.sql(
        "SELECT wait_minutes, is_shared, airport, tolls, driver_pay FROM mart.AllTrips "
        "WHERE fleet = 'fhvhv' ORDER BY trip_id"
    )
    by_zone = any_site.sql(
        "SELECT fleet, source_month, SUM(trips), SUM(revenue), SUM(other_charges), SUM(tolls) "
        "FROM mart.ZoneMonth GROUP BY fleet, source_month ORDER BY fleet, source_month"
    )

    assert [row[0] for row in found] == [wait and Decimal(wait) for _, _, wait in WAITS]
    assert [row[1:3] for row in found] == [(1, "JFK"), (0, "Newark"), (1, "LaGuardia"), (0, None)]
    assert {row[3:] for row in found} == {(Decimal("6.94"), Decimal("28.50"))}
    assert [row[:4] for row in by_zone] == any_site.sql(
        "SELECT fleet, source_month, trips, revenue FROM mart.FleetMonth ORDER BY 1, 2"
    )
    assert [row[4:] for row in by_zone] == [(9, Decimal("20.82")), (3, Decimal("6.94")), (7.5, 5)]
    assert any_site.count("core.YellowTrip") == any_site.count("core.Trip") == 6
    assert any_site.count("core.FhvhvTrip WHERE is_reversed = 0") == 4


def test_companies_are_named_among_the_early_for_hire_trips(any_site):
    bases = [("B02764", 1), ("b02510 ", None), ("B02800", 2), ("B02914", None), ("B00013", None)]
    any_site.load("fhv_tripdata_2018-01.csv", for_hire("2018-01", *bases))
    any_site.load("fhv_tripdata_2016-01.csv", for_hire("2016-01", ("B02512", None)))
    any_site.load("fhv_tripdata_2019-02.csv", for_hire("2019-02", ("B02764", None)))

    found = any_site.sql("SELECT operator, is_shared FROM mart.AllTrips ORDER BY trip_id")

    others = ("For-hire vehicle", 0)
    assert found[:5] == [("Uber", 1), ("Lyft", 0), ("Via", 1), ("Juno", 0), others]
    assert found[5:] == [("Uber", None), others]
    core = any_site.records("SELECT * FROM core.FhvTrip ORDER BY trip_id")[0]
    assert {n: v for n, v in core.items() if "dispatching" in n} == {
        "dispatching_base_num": "B02764"
    }


def test_list_of_bases_agrees_with_real_trips(real_files):
    sample = real_files / "samples" / "fhvhv_2020-04_random1k.csv"
    pairs = duckdb.sql(f"SELECT DISTINCT dispatching_base_num, hvfhs_license_num FROM '{sample}'")

    named = {base: LICENSES[license] for base, license in pairs.fetchall()}

    assert len(named) == 30
    assert named.items() <= COMPANY_OF_BASE.items()


def test_columns_have_comments(site):
    site.load("sample.csv", trips(2))
    query = (
        "SELECT comment FROM duckdb_columns() WHERE table_name = 'Trip' AND column_name = 'extra'"
    )
    expected = "Rush-hour, overnight and other extras"

    with duckdb.connect(site.data / "warehouse" / "taxi.duckdb", read_only=True) as db:
        assert db.sql(query).fetchall() == site.sql(query) == [(expected,)]
    schema = deltalake.DeltaTable(site.data / "warehouse" / "core" / "Trip").schema()
    assert {one.name: one.metadata for one in schema.fields}["extra"] == {"comment": expected}
    (month,) = json.loads(site.taxi("status", "--json").stdout)["months"]
    assert (month["state"], month["partial"], month["trial"]) == ("partial", True, False)


def test_columns_have_descriptions_on_the_server(server_site, database):
    def descriptions(table):
        return database.execute(
            "SELECT CAST(value AS NVARCHAR(200)) FROM sys.extended_properties "
            f"WHERE major_id = OBJECT_ID('{table}')"
        )

    server_site.taxi("db", "init")
    server_site.edit_contract(lambda fields: fields["columns"]["extra"].update(description="It's"))

    of_core = descriptions("core.Trip")
    assert (len(of_core), ("Miles",) in of_core, ("It's",) in of_core) == (36, True, True)
    if "Babelfish" not in server_site.one("SELECT @@VERSION"):  # which shows none of a view's
        of_view = descriptions("mart.AllTrips")
        assert (len(of_view), ("Miles",) in of_view) == (30, True)
