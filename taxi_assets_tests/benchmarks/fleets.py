"""The largest fleet, and what reversals and marts cost."""

import shutil
import sys

import duckdb

from taxi_assets_tests.benchmarks.files import MONTH_ROWS

# A synthetic yellow month, recast into the 24 columns of a high-volume for-hire file.
AS_FHVHV = """
SELECT if(VendorID = 1, 'HV0005', 'HV0003') AS hvfhs_license_num,
    'B0' || (3400 + PULocationID % 7) AS dispatching_base_num,
    if(VendorID = 1, NULL, dispatching_base_num) AS originating_base_num,
    tpep_pickup_datetime - to_seconds(60 + hash(tpep_dropoff_datetime) % 400) AS request_datetime,
    if(VendorID = 1, NULL, tpep_pickup_datetime - to_seconds(hash(request_datetime) % 60)) AS on_scene_datetime,
    tpep_pickup_datetime AS pickup_datetime, tpep_dropoff_datetime AS dropoff_datetime,
    PULocationID, DOLocationID,
    round(trip_distance + if(VendorID = 1, DOLocationID % 10 / 1000, 0), 3) AS trip_miles,
    date_diff('second', tpep_pickup_datetime, tpep_dropoff_datetime) AS trip_time,
    round(abs(fare_amount) * if(fare_amount < 0 AND DOLocationID = 38, -1, 1) + hash(request_datetime) % 500 / 100, 2)
        AS base_passenger_fare,
    abs(tolls_amount) AS tolls, round(base_passenger_fare * 0.0275, 2) AS bcf,
    round(base_passenger_fare * 0.08875, 2) AS sales_tax, if(extra > 2, 2.75, 0)::DOUBLE AS congestion_surcharge,
    coalesce(Airport_fee, 0) AS airport_fee, if(payment_type = 2, abs(tip_amount), 0) AS tips,
    round(base_passenger_fare * 0.72, 2) AS driver_pay,
    if(RatecodeID = 99, 'Y', 'N') AS shared_request_flag, 'N' AS shared_match_flag,
    if(VendorID = 1, 'N', ' ') AS access_a_ride_flag, coalesce(store_and_fwd_flag, 'N') AS wav_request_flag,
    if(RatecodeID = 2, 'Y', 'N') AS wav_match_flag
FROM yellow
"""

# The same command, with the work on reversals and marts taken out.
WITHOUT_MARTS = """
from taxi_assets.cli.main import main
from taxi_assets import sql
from taxi_assets.stages.staging import prepared
nothing = "SELECT 0::BIGINT AS batch_id, 0::BIGINT AS raw_id, current_date AS pickup_date, 0 AS trips WHERE false"
prepared.write_reversed = lambda db, contract, trips, repeats, target: sql.write_parquet(db, nothing, target)
prepared.daily_totals = lambda *_: nothing.replace("0::BIGINT AS batch_id,", "")
from taxi_assets.cli import runner
start = runner._ReadAhead.__init__
def without_mart_assets(*arguments):
    start(*arguments)
    from taxi_assets.defs import names
    names.layers = lambda contract: ["raw", "clean", "rejected", "core"]
runner._ReadAhead.__init__ = without_mart_assets
main()
"""


def fhvhv(bench):
    source = bench.month("2024-01", 20_000_000)
    file = source.with_name("fhvhv_tripdata_2024-01.parquet")
    if not file.exists():
        with duckdb.connect() as db:
            db.read_parquet(str(source)).create_view("yellow")
            db.sql(AS_FHVHV).write_parquet(str(file), compression="zstd", row_group_size=1 << 20)
    bench.compare(
        "20 million HVFHV rows, against `copy`",
        2.2,
        lambda: bench.fresh_load(file),
        lambda: bench.baseline("copy", file),
    )


def marts(bench):
    files = [bench.month(f"2024-{number:02}", MONTH_ROWS) for number in range(1, 7)]
    for what, some in (("One month", files[:1]), ("6 months", files)):

        def without(some=some):
            shutil.rmtree(bench.data, ignore_errors=True)
            return bench.time([sys.executable, "-c", WITHOUT_MARTS, "load", *some])

        bench.compare(
            f"{what}, against no reversals or marts",
            1.15,
            lambda some=some: bench.fresh_load(*some),
            without,
        )
