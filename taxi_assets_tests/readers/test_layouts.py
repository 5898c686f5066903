"""Every layout that the TLC has used, on files written here."""

import hashlib
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from taxi_assets.stages.intake.arrival import Arrival, Options
from taxi_assets.stages.landing import land_month
from taxi_assets_tests.trips import DROPOFF, PICKUP, trips

ROWS = trips(20)
TABLE = pa.Table.from_pylist(ROWS)


def changed(table=TABLE, **types):
    for name, kind in types.items():
        table = table.set_column(table.column_names.index(name), name, table[name].cast(kind))
    return table


def times(kind):
    return changed(**{PICKUP: kind, DROPOFF: kind})


def adding(**columns):
    table = TABLE
    for name, value in columns.items():
        table = table.append_column(name, pa.array([value] * len(ROWS)))
    return table


def in_new_york():
    table = TABLE
    for at in (1, 2):
        table = table.set_column(
            at, table.column_names[at], pc.assume_timezone(table[at], "America/New_York")
        )
    return table


ZONE_LAYOUTS = {
    "2011: today's names": TABLE,
    "2018-07: counts as doubles": changed(passenger_count=pa.float64(), RatecodeID=pa.float64()),
    "2019: fees of the Null type": adding(congestion_surcharge=None, airport_fee=None),
    "2023-02: int32 and Airport_fee": changed(
        adding(Airport_fee=1.75), VendorID=pa.int32(), PULocationID=pa.int32()
    ),
    "2025: cbd_congestion_fee": adding(cbd_congestion_fee=0.75),
    "2026-06: request_source": adding(request_source="app"),
    "pandas index": adding(__index_level_0__=3),
    "PUlocationID": TABLE.rename_columns({"PULocationID": "PUlocationID"}),
    "milliseconds": times(pa.timestamp("ms")),
    "nanoseconds": times(pa.timestamp("ns")),
    "labelled UTC": times(pa.timestamp("us", "UTC")),
    "labelled New York": in_new_york(),
    "all text": TABLE.cast(pa.schema(dict.fromkeys(TABLE.column_names, pa.large_string()))),
    "float32 and decimals": changed(trip_distance=pa.float32(), fare_amount=pa.decimal128(38, 9)),
}


@pytest.mark.parametrize("layout", ZONE_LAYOUTS)
def test_layout_with_zones(read, layout):
    read("yellow_tripdata_2024-01.parquet", ZONE_LAYOUTS[layout]).assert_are(ROWS)


def test_landing_shows_the_times_of_every_layout_as_written(site):
    with site.step() as step:
        for number, table in enumerate(ZONE_LAYOUTS.values()):
            path = site.file(f"{number}.parquet", table)
            step.intake.receive(Arrival(path, path.name, Options(times="local")))
        land_month(step.worker, step.warehouse, step.contracts["yellow"], "2024-01")
        step.warehouse.publish(step.contracts["yellow"])
    query = "SELECT left(min(pickup_datetime), 19) FROM landing.YellowTripRaw GROUP BY batch_id"
    assert site.sql(query) == [("2024-01-01 00:00:17",)] * len(ZONE_LAYOUTS)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_copied_column_may_be_spelt_otherwise_and_fills_the_gaps(read, suffix):
    rows = [
        row | {"pickup_datetime": f"{row[PICKUP]:%d %b %Y %H:%M:%S}", "Total Amount": None}
        for row in ROWS
    ]
    rows[3][PICKUP] = None

    read(f"a.{suffix}", rows).assert_are(ROWS)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_months_that_were_joined_keep_both_spellings_of_the_airport_fee(site, suffix):
    rows = trips([0], airport_fee=1.25, Airport_fee=None)

    site.load(f"a.{suffix}", rows + trips([1], airport_fee=None, Airport_fee=1.75))

    assert site.sql("SELECT airport_fee FROM core.Trip ORDER BY 1") == [(1.25,), (1.75,)]
    assert site.one("SELECT count(airport_fee) FROM landing.YellowTripRaw") == 2


@pytest.mark.parametrize(("differing", "is_refused"), [(1, False), (5, True)])
def test_copied_column_may_not_contradict_the_first(read, differing, is_refused):
    rows = [
        row | {"Total_Amt": row["total_amount"] + (n < differing)} for n, row in enumerate(ROWS)
    ]

    found = read("a.csv", rows)

    if is_refused:
        assert "differ in 5 of its rows, the first on line 2" in found.refusal.problem
    else:
        found.assert_are(ROWS)
        assert found.decisions[-1].endswith("Total_Amt agrees in all rows but 1")


def test_later_columns_are_loaded(any_site):
    any_site.load(
        "a.parquet", adding(Airport_fee=1.75, cbd_congestion_fee=0.75, request_source="é'; --")
    )

    assert any_site.sql(
        "SELECT DISTINCT airport_fee, cbd_congestion_fee, request_source FROM core.Trip"
    ) == [(Decimal("1.75"), Decimal("0.75"), "é'; --")]


def test_one_row_group_without_statistics(site):
    path = site.root / "a.parquet"
    pq.write_table(
        pa.Table.from_pylist(trips(5000)), path, write_statistics=False, row_group_size=10**6
    )

    site.load(path)

    assert site.count() == 5000


VALUES = [
    "VTS",
    "2009-01-04 02:52:00",
    "2009-01-04 03:02:00",
    1,
    2.6299999999999999,
    -73.9919565,
    40.721567,
]
VALUES += [1.0, 0.0, -73.993803, 40.695922000000003, "CASH", 8.9, 0.5, None, 0.0, 0.0, 9.4]
NAMES_2009 = (
    "vendor_name Trip_Pickup_DateTime Trip_Dropoff_DateTime Passenger_Count Trip_Distance "
    "Start_Lon Start_Lat "
    "Rate_Code store_and_forward End_Lon End_Lat Payment_Type Fare_Amt surcharge mta_tax "
    "Tip_Amt Tolls_Amt Total_Amt"
)
NAMES_2010 = (
    "vendor_id pickup_datetime dropoff_datetime passenger_count trip_distance "
    "pickup_longitude pickup_latitude rate_code "
    "store_and_fwd_flag dropoff_longitude dropoff_latitude payment_type fare_amount "
    "surcharge mta_tax tip_amount "
    "tolls_amount total_amount"
)
NAMES_2015 = NAMES_2010.replace(
    "pickup_datetime dropoff", "tpep_pickup_datetime tpep_dropoff"
).replace("rate_code", "RateCodeID")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "names", [NAMES_2009, NAMES_2010, NAMES_2015], ids=["2009", "2010", "2015"]
)
def test_layout_with_coordinates(any_site, names, suffix):
    row = dict(zip(names.split(), VALUES, strict=True))
    elsewhere = row | {names.split()[5]: -73.5}

    any_site.load(f"yellow_tripdata_2009-01.{suffix}", [row, elsewhere, row])

    key = (
        "2|2009-01-04 02:52:00.000|2009-01-04 03:02:00.000|1|2.63|||8.90|9.40|-73.991957|"
        "40.721567|-73.993803|40.695922"
    )
    assert len(any_site.hashes()) == 2
    assert hashlib.sha256(key.encode()).digest() in any_site.hashes()
    assert any_site.sql(
        "SELECT DISTINCT payment_type, rate_code, store_and_fwd_flag, extra FROM core.Trip"
    ) == [(2, 1, "N", Decimal("0.50"))]


def test_landing_shows_files_of_several_layouts_together(site):
    site.load("a.parquet", TABLE)
    site.load("b.parquet", [dict(zip(NAMES_2009.split(), VALUES, strict=True))])
    site.load("c.csv", trips(2, "2024-03"))

    assert site.sql(
        "SELECT batch_id, count(*), min(vendor_id) FROM landing.YellowTripRaw GROUP BY 1 ORDER BY 1"
    ) == [
        (1, 20, "1"),
        (2, 1, "VTS"),
        (3, 2, "1"),
    ]
