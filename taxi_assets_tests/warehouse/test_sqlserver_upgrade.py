"""A database and data folder that the released command wrote open whole after `taxi db init`."""

import os
import re
import signal
from contextlib import closing

import pytest
from filelock import FileLock

from taxi_assets.ledger import tables
from taxi_assets_tests.database import Database
from taxi_assets_tests.faults.harness import run, said
from taxi_assets_tests.trips import DROPOFF, PICKUP, reversal, row_hash, trip, trips, write
from taxi_assets_tests.upgrade.released import Released

JANUARY = [*trips(60), trip(0), reversal(trip(1)), trip(61, trip_distance=-1.0)]
FEBRUARY = [*trips(40, "2024-02"), trip(2)]
ADDED = [*trips(range(100, 120)), trip(1), trip(5)]
MARCH = trips(12, "2024-03")
HIGH_VOLUME = [
    {
        "hvfhs_license_num": "HV0003",
        "dispatching_base_num": "B03404",
        "request_datetime": row[PICKUP],
        "pickup_datetime": row[PICKUP],
        "dropoff_datetime": row[DROPOFF],
        "PULocationID": 4,
        "DOLocationID": 7,
        "trip_miles": 2.5,
        "base_passenger_fare": 9.5,
    }
    for row in trips(5)
]
TABLES = [
    "core.Trip",
    "core.FhvhvTrip",
    "landing.YellowTripRaw",
    "staging.YellowTripClean",
    "staging.YellowTripRejected",
    "mart.YellowTripDailyZone",
    "mart.RuleMonth",
    "ops.BatchControl",
    "ops.ExecutionLog",
    "ops.ExecutionError",
    "ops.DataQualityIssue",
    "ops.control_ingestion_batches",
    "landing.ImportFile",
    "landing.ImportFileHistory",
]
ONLY_IN_ONE_FORMAT = {"revision", "state", "arrival_id", "duplicate_of", "quality_flags"}
ONLY_IN_ONE_FORMAT |= {"pickup_zone_id", "dropoff_zone_id"}
LOAD_THAT_DIES_BEFORE_CORE = """
import os
from taxi_assets.cli.main import main
from taxi_assets.loading.month import MonthLoad
MonthLoad.publish = lambda load: os._exit(9)
main()
"""


@pytest.fixture
def old(site, database):
    """A database of its own, for the released command to set up."""
    with closing(Database(database.connection_string)) as own:
        own.create()
        site.set(CONNECTION_STRING=own.connection_string)
        yield own


@pytest.fixture
def released(site, old):
    release = Released(site.root / "released")
    release.taxi("db", "init")
    return release


def run_all(released, *commands):
    return [status for status, _ in released.commands(*commands)]


def contents(database):
    """Without the columns that only one of the formats has."""
    found = {}
    with closing(database.server.connect()) as connection:
        for table in TABLES:
            cursor = connection.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in cursor.description]
            new = {"is_reversed"} if table == "core.FhvhvTrip" else set()
            kept = sorted(set(names) - ONLY_IN_ONE_FORMAT - new)
            found[table] = sorted(repr([row[names.index(n)] for n in kept]) for row in cursor)
    return found


def assert_ledger_has_todays_columns(database):
    for name, table in tables.metadata.tables.items():
        found = database.execute(
            f"SELECT name, is_nullable FROM sys.columns WHERE object_id = OBJECT_ID('{name}')"
        )
        assert set(found) == {(column.name, column.nullable) for column in table.c}, name


def valid_hashes(*files):
    rows = [row for rows in files for row in rows if row["fare_amount"] > 0 < row["trip_distance"]]
    return sorted(set(map(row_hash, rows)))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_all_is_kept_through_killed_upgrades_and_loads_go_on(site, old, released):
    official = site.publish("2024-01", JANUARY)
    assert run_all(
        released,
        ["load", "2024-01"],  # batch 1
        ["load", site.file("yellow_tripdata_2024-02.csv", FEBRUARY)],
        ["load", "--add", site.file("added.csv", ADDED)],
        ["load", site.file("yellow_tripdata_2024-03.csv", trips(9, "2024-03"))],
        ["load", site.file("yellow_tripdata_2024-03.parquet", MARCH)],  # 5 replaces 4
        ["load", site.file("broken.csv", "no,such\ncolumns,here\n")],
        ["load", site.file("fhvhv_tripdata_2024-01.csv", HIGH_VOLUME)],
    ) == [0, 0, 0, 0, 0, 1, 0]
    official.unlink()  # so nothing can be downloaded
    before = contents(old)

    for moment in (
        "warehouse.sqlserver.setup:sa.Connection.exec_driver_sql 40",  # well into the DDL
        "warehouse.sqlserver.setup:sa.Connection.exec_driver_sql 90",
    ):
        assert run("db", "init", die_at=moment) == -signal.SIGKILL, said(site)
        assert "must be upgraded. Run `taxi db init`" in site.taxi("status", status=1).stderr
    assert "Problems: 0" in released.taxi("verify").stdout
    assert "upgraded from format 0001" in site.taxi("db", "init").stdout

    assert contents(old) == before
    assert [table for table in TABLES if not before[table]] == []
    assert_ledger_has_todays_columns(old)
    assert "Problems: 0" in site.taxi("verify").stdout
    assert "broken.csv" in site.taxi("quarantine", "list").stdout
    assert "added.csv" in site.taxi("trace", 3_000_000_001).stdout
    assert "Upgrade taxi-assets" in released.taxi("status", status=1).stderr

    # A new month that shares a trip with an old one leaves the old trips and their ids alone.
    query = "SELECT trip_id, is_reversed FROM core.Trip WHERE batch_id < 8 ORDER BY trip_id"
    old_trips, april = site.sql(query), [*trips(10, "2024-04"), trip(7)]
    site.taxi("load", site.file("yellow_tripdata_2024-04.csv", april))
    assert site.sql(query) == old_trips
    assert site.hashes() == valid_hashes(JANUARY, FEBRUARY, ADDED, MARCH, april)

    # The copies that the released command marked as duplicates come back.
    site.taxi("unload", 1)
    (copy,) = site.data.glob("quarantine/**/data/*")
    write(copy, trips(3, "2024-09"))
    site.taxi("quarantine", "release", 6)
    expected = valid_hashes(FEBRUARY, ADDED, MARCH, april, trips(3, "2024-09"))
    assert site.hashes() == expected
    # April's copy of a January trip is now in core, and its date is flagged, so no day counts it.
    flagged = "SELECT source_month, quality_flags FROM core.Trip WHERE quality_flags IS NOT NULL"
    assert site.sql(flagged) == [("2024-04", "Q004")]
    assert site.one("SELECT SUM(trips) FROM mart.YellowTripDailyZone") == len(expected) - 1

    # Rows without a key have no hash, which the released index would have refused.
    keyless = {"request_datetime", "trip_miles", "base_passenger_fare"}
    row = {name: value for name, value in HIGH_VOLUME[0].items() if name not in keyless}
    site.taxi("load", "--add", site.file("fhvhv_old.csv", [row, row]))
    assert site.count("core.FhvhvTrip") == 7
    site.taxi("verify")


def test_script_upgrades_and_an_unfinished_load_is_finished(site, old, released):
    released.taxi("load", site.file("yellow_tripdata_2024-01.csv", trips(20)))
    waiting = site.file("yellow_tripdata_2024-01.parquet", trips(25))
    released.python("-c", LOAD_THAT_DIES_BEFORE_CORE, "load", waiting, status=9)
    of_the_dead_load = next(site.data.glob("scratch/*/alive.lock"))
    with FileLock(of_the_dead_load):
        assert "still loading" in site.taxi("db", "init", status=1).stderr

    old.execute(  # as the released script did
        "CREATE ROLE taxi_loader",
        "GRANT SELECT, INSERT, UPDATE, DELETE ON SCHEMA::ops TO taxi_loader",
    )
    _creation, *batches, _ = re.split(r"(?m)^GO$", site.taxi("db", "script").stdout)
    old.execute(*batches)
    rights = old.execute("EXEC sp_table_privileges 'ExecutionLog', 'ops'")
    assert {row[5] for row in rights if row[4] == "taxi_loader"} - {"SELECT"} == {"INSERT"}
    assert site.count() == 20
    site.taxi("load")

    assert site.hashes() == valid_hashes(trips(25))
    assert site.count("landing.YellowTripRaw") == 25
    site.taxi("verify")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_format_0002_is_kept_through_a_killed_upgrade(site, old):
    released = Released(site.root / "released", "0002")
    site.publish("2024-01", JANUARY)
    loads = ["load", "2024-01"], ["load", site.file("yellow_tripdata_2024-02.csv", FEBRUARY)]
    assert run_all(released, ["db", "init"], *loads) == [0, 0, 0]
    before = contents(old)
    old.execute("CREATE VIEW mart.ZoneMonth AS SELECT 1 AS mine")
    assert "mart.ZoneMonth. Nothing was changed" in site.taxi("db", "init", status=1).stderr
    old.execute("DROP VIEW mart.ZoneMonth")

    moment = "warehouse.sqlserver.setup:sa.Connection.exec_driver_sql 90"
    assert run("db", "init", die_at=moment) == -signal.SIGKILL, said(site)
    assert "must be upgraded. Run `taxi db init`" in site.taxi("status", status=1).stderr
    assert "upgraded from format 0002" in site.taxi("db", "init").stdout

    assert contents(old) == before
    judged = "SELECT source_month, state, verdict FROM mart.FleetMonth ORDER BY 1"
    assert site.sql(judged) == [(f"2024-0{n}", "out of date", "unconfirmed") for n in (1, 2)]
    with pytest.raises(Exception, match=r"(?i)CK_Trip_trip_id"):
        old.execute("UPDATE core.Trip SET trip_id = NULL WHERE source_raw_id = 1 AND batch_id = 1")
    assert_ledger_has_todays_columns(old)
    site.taxi("verify")
    site.taxi("reprocess", "--stale")
    site.taxi("load", site.file("added.csv", ADDED), "--add")
    assert site.hashes() == valid_hashes(JANUARY, FEBRUARY, ADDED)
    assert site.sql("SELECT cause, trips_added FROM ops.CoreChange WHERE trips_added > 0") == [
        ("added", 20)
    ]
    site.taxi("verify")
