"""Uses examples/team, in a process that can import dbt. test_example.py judges what it saw."""

import json
import os
from pathlib import Path

import dagster as dg
import duckdb
from click.testing import CliRunner

from taxi_assets.cli.main import taxi
from taxi_assets_tests.trips import DROPOFF, PICKUP, trips, write

MODEL, REPORT = dg.AssetKey("trips_by_borough"), dg.AssetKey("tips_by_payment_type")
TLC = Path(os.environ["TAXIPIPELINE_API_BASE_URL"])


def command(*arguments):
    result = CliRunner().invoke(taxi, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def tell(what):
    """Does what the daemon would, and notes the months that each report was refreshed for."""
    global cursor
    result = dg.evaluate_automation_conditions(defs, instance, cursor=cursor)
    cursor = result.cursor
    story[what] = [sorted(result.get_requested_partitions(key)) for key in (MODEL, REPORT)]
    for key, months in zip((MODEL, REPORT), story[what], strict=True):
        for month in months:
            job.execute_in_process(instance=instance, partition_key=month, asset_selection=[key])
    query = "SELECT source_month, sum(trips)::INT FROM trips_by_borough GROUP BY ALL"
    if Path("analytics.duckdb").exists():
        with duckdb.connect("analytics.duckdb", read_only=True) as db:
            story[what].append(dict(db.sql(query).fetchall()))
    else:
        story[what].append({})


write(Path("analytics/models/sources.yml"), command("dbt-sources"))
os.environ["DAGSTER_IS_DEV_CLI"] = "1"  # so that dbt's project is prepared, as under `dg dev`
defs = dg.load_from_defs_folder(path_within_project=Path("src/team").absolute())
job, cursor = defs.resolve_implicit_global_asset_job_def(), None
above = defs.resolve_asset_graph().get(MODEL).parent_keys
story = {"the model reads": [key.to_user_string() for key in above]}

with dg.DagsterInstance.get() as instance:
    tell("at first")
    write(TLC / "yellow_tripdata_2019-01.parquet", trips(200, "2019-01") + trips(1, "2019-02"))
    command("load", "2019-01")
    tell("a month is loaded")
    command("load", "2019-01")
    command("reprocess", "1")
    preview = {"ops": {"yellow_landing": {"config": {"unload": [2], "preview": True}}}}
    load = defs.resolve_job_def("load_yellow")
    load.execute_in_process(preview, instance=instance, partition_key="2019-01")
    tell("it is loaded again, rebuilt and previewed")
    write(TLC / "yellow_tripdata_2019-02.parquet", trips(5, "2019-02"))
    command("load", "2019-02")
    tell("the next takes its stray")
    names = {PICKUP: "lpep_pickup_datetime", DROPOFF: "lpep_dropoff_datetime"}
    green = [
        {names.get(name, name): value for name, value in row.items()} for row in trips(3, "2019-02")
    ]
    command("load", str(write(Path("green_tripdata_2019-02.csv"), green)))
    tell("green is loaded")
    command("unload", "2019-02", "--fleet", "green")
    command("unload", "2019-02")
    tell("green is unloaded, and yellow")

Path("story.json").write_text(json.dumps(story))
