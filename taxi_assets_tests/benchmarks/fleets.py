"""The largest fleet."""

import duckdb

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
