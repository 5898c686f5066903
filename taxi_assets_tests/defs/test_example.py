"""examples/team, with its history in a real PostgreSQL."""

import runpy
import shutil
from pathlib import Path

import dagster as dg
import pyarrow.parquet as pq
import pytest

from taxi_assets_tests.sources.postgres import postgres
from taxi_assets_tests.trips import trips

EXAMPLE = Path(__file__).parents[2] / "examples" / "team"
REPORT = dg.AssetKey("tips_by_payment_type")


@pytest.mark.server
def test_report_is_refreshed_exactly_when_its_months_trips_change(site, monkeypatch):
    shutil.copy(EXAMPLE / "dagster.yaml", site.root)
    monkeypatch.setenv("DAGSTER_HOME", str(site.root))
    defs = runpy.run_path(str(EXAMPLE / "definitions.py"))["defs"]
    job, cursor = defs.resolve_implicit_global_asset_job_def(), None

    def refreshed():
        """Does what the daemon would."""
        nonlocal cursor
        result = dg.evaluate_automation_conditions(defs, instance, cursor=cursor)
        cursor, months = result.cursor, sorted(result.get_requested_partitions(REPORT))
        for month in months:
            job.execute_in_process(instance=instance, partition_key=month, asset_selection=[REPORT])
        return months

    def trips_reported(month):
        return sum(pq.read_table(f"reports/tips_{month}.parquet")["trips"].to_pylist())

    with postgres() as url:
        monkeypatch.setenv("DAGSTER_POSTGRES_URL", url.replace("+psycopg", "+psycopg2"))
        with dg.DagsterInstance.get() as instance:
            assert refreshed() == []

            site.publish("2019-01", trips(200, "2019-01") + trips(1, "2019-02"))
            site.taxi("load", "2019-01")
            assert (refreshed(), refreshed(), trips_reported("2019-01")) == (["2019-01"], [], 201)

            site.taxi("load", "2019-01")
            site.taxi("reprocess", "1")
            assert refreshed() == []

            site.publish("2019-02", trips(5, "2019-02"))  # which takes January's stray
            site.taxi("load", "2019-02")
            assert refreshed() == ["2019-01", "2019-02"]
            assert (trips_reported("2019-01"), trips_reported("2019-02")) == (200, 5)

            site.taxi("unload", site.batches(source_month="2019-02")[0].batch_id)
            assert refreshed() == ["2019-01", "2019-02"]
            assert (trips_reported("2019-01"), trips_reported("2019-02")) == (201, 0)

    assert not list(site.root.rglob("runs.db"))
