"""A data folder of format 0002 opens whole, even if its upgrade is killed."""

import json
import os
import shutil
import signal
from types import SimpleNamespace

import deltalake
import duckdb
import polars as pl
import pytest

from taxi_assets.runtime.locks import exclusive
from taxi_assets.sources.synthetic import write_synthetic_reference
from taxi_assets_tests.faults.harness import run, said
from taxi_assets_tests.site import Site
from taxi_assets_tests.trips import reversal, trip, trips
from taxi_assets_tests.upgrade.released import Released

IN_THE_VIEWS = [
    *("core.Trip", "landing.YellowTripRaw", "staging.YellowTripClean"),
    *("staging.YellowTripRejected", "mart.YellowTripDailyZone", "mart.FleetMonth", "mart.AllTrips"),
    *("reference.TaxiZone", "reference.TlcMonthlyReport"),
]
TABLES = [*IN_THE_VIEWS, "ops.BatchControl", "ops.StageOutput", "landing.ImportFile"]


def query_of(table, columns="*"):
    return ["sql", "--format", "csv", f"SELECT {columns} FROM {table} ORDER BY ALL"]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    released = Released(tmp_path_factory.mktemp("released"), "0002")
    with pytest.MonkeyPatch.context() as patch:
        for name in [n for n in os.environ if n.startswith("TAXIPIPELINE_") or n == "DAGSTER_HOME"]:
            patch.delenv(name)
        patch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
        site = Site(tmp_path_factory.mktemp("old"), patch)
        write_synthetic_reference(site.tlc, {"2024-01": 31})
        site.publish("2024-01", [*trips(30), trip(0), reversal(trip(1))])
        results = released.commands(
            ["load", "2024-01"],
            ["load", site.file("yellow_tripdata_2024-02.csv", trips(9, "2024-02"))],
            [
                "load",
                site.file("yellow_tripdata_2024-02.parquet", [*trips(20, "2024-02"), trip(2)]),
            ],
            *map(query_of, TABLES),
        )
    assert {status for status, _ in results} == {0}
    rows = {table: printed for table, (_, printed) in zip(TABLES, results[3:], strict=True)}
    assert all(printed.count("\n") > 1 for printed in rows.values())
    return SimpleNamespace(data=site.data, rows=rows, released=released)


@pytest.fixture
def old(site, written):
    shutil.copytree(written.data, site.data, ignore=shutil.ignore_patterns("dagster"))
    return written


def assert_whole(site, old):
    for table, printed in old.rows.items():  # a table may have gained columns
        assert site.taxi(*query_of(table, printed.partition("\n")[0])).stdout == printed
    assert site.sql(
        "SELECT DISTINCT verdict FROM mart.FleetMonth WHERE tlc_reported_trips > 0"
    ) == [("whole",)]
    with duckdb.connect(site.data / "warehouse" / "taxi.duckdb", read_only=True) as db:
        for table in IN_THE_VIEWS:
            query = f"FROM {table} ORDER BY ALL"
            assert db.sql(query).fetchall() == site.sql(query)
    site.taxi("verify")
    assert [path.name for path in site.data.glob("warehouse/*.jsonl*")] == ["no_lines.jsonl"]


def test_tables_keep_their_rows_their_ids_and_their_history(site, old):
    core = site.data / "warehouse" / "core" / "Trip"
    before = deltalake.DeltaTable(core)

    assert_whole(site, old)

    after = deltalake.DeltaTable(core)
    assert (after.metadata().id, {*after.file_uris()}) == (
        before.metadata().id,
        {*before.file_uris()},
    )
    assert None not in after.get_add_actions(flatten=True)["max.pickup_datetime"].to_pylist()
    assert [len(pl.read_delta(core, version=number)) for number in (0, 1, 2)] == [30, 39, 50]
    site.load("march.csv", trips(5, "2024-03"))
    assert site.one("SELECT sum(trips) FROM mart.FleetMonth") == 54
    assert "Upgrade taxi-assets" in old.released.taxi("status", status=1).stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "moment",
    [
        "upgrades.schema:upgrade",
        "before warehouse.delta.table:DeltaFolder.set_properties",
        "warehouse.delta.table:link_or_copy 2",
        "before upgrades.embedded_0002:remove_old_files",
    ],
)
@pytest.mark.fault
def test_killed_upgrade_is_finished_by_the_next_command(site, old, moment):
    assert run("status", die_at=moment) == -signal.SIGKILL, said(site)

    assert_whole(site, old)


def test_upgrade_waits_for_no_load_of_the_earlier_release(site, old):
    with exclusive(site.data / "scratch" / ("a" * 32), "alive"):
        assert "still loading" in site.taxi("status", status=1).stderr

    assert_whole(site, old)


def test_damaged_zones_are_not_taken_over(site, old):
    zones = site.data / "warehouse" / "zones.jsonl"
    zones.write_text(json.dumps(json.loads(zones.read_text().splitlines()[0])))

    assert site.taxi("sql", "--format", "csv", "FROM reference.TaxiZone").stdout.count("\n") == 1
    assert site.count() == 50
