"""What a Dagster user would write: the baseline `script` in a monthly asset, with 11 checks."""

import os
import runpy
from pathlib import Path

import dagster as dg
import duckdb

RULES = {
    "R001": "tpep_pickup_datetime IS NULL",
    "R002": "tpep_dropoff_datetime IS NULL",
    "R003": "tpep_dropoff_datetime <= tpep_pickup_datetime",
    "R004": "trip_distance < 0",
    "R005": "fare_amount < 0",
    "R006": "total_amount < 0",
    "R007": "passenger_count NOT BETWEEN 0 AND 9",
    "R008": "tpep_dropoff_datetime - tpep_pickup_datetime > INTERVAL 12 HOUR",
    "R009": "total_amount < fare_amount",
    "R010": "PULocationID NOT BETWEEN 1 AND 265",
    "R011": "DOLocationID NOT BETWEEN 1 AND 265",
}
TOLERANCE = 0.05


@dg.asset(
    partitions_def=dg.MonthlyPartitionsDefinition("2009-01", fmt="%Y-%m"),
    check_specs=[dg.AssetCheckSpec(code, asset="trips") for code in RULES],
)
def trips(context: dg.AssetExecutionContext):
    script = runpy.run_path(os.environ["TAXI_BENCH_BASELINES"])["METHODS"]["script"]
    name = f"yellow_tripdata_{context.partition_key}"
    source = Path(os.environ["TAXIPIPELINE_API_BASE_URL"], f"{name}.parquet")
    with duckdb.connect() as db:
        db.read_parquet(str(source)).create_view("source")
        db.execute(script.format(out=Path(os.environ["TAXIPIPELINE_DATA_DIR"], name)))
        (rows,) = db.execute("SELECT count(*) FROM typed").fetchone()
        counts = ", ".join(f"count(*) FILTER ({broken})" for broken in RULES.values())
        found = db.execute(f"SELECT {counts} FROM typed WHERE invalid").fetchone()
    return dg.MaterializeResult(
        metadata={"dagster/row_count": rows},
        check_results=[
            dg.AssetCheckResult(check_name=code, passed=n <= TOLERANCE * rows, metadata={"rows": n})
            for code, n in zip(RULES, found, strict=True)
        ],
    )


defs = dg.Definitions(
    assets=[trips],
    jobs=[dg.define_asset_job("load_yellow", [trips], executor_def=dg.in_process_executor)],
)
