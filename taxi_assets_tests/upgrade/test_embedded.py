"""A data folder of format 0001 opens whole, even if its upgrade is killed."""

import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from types import SimpleNamespace

import dagster as dg
import duckdb
import pytest
import yaml
from alembic.script import ScriptDirectory

import taxi_assets
from taxi_assets.ledger.sqlite import create_ledger
from taxi_assets.ledger.version import FORMAT_VERSION, VERSION_TABLE, ledger_path, sqlite_version
from taxi_assets.runs.history import open_instance
from taxi_assets.runtime.locks import exclusive
from taxi_assets.stages.staging import sorting
from taxi_assets.upgrades.schema import alembic_config
from taxi_assets_tests.faults.harness import run, said
from taxi_assets_tests.site import Site
from taxi_assets_tests.trips import (
    DROPOFF,
    PICKUP,
    reversal,
    row_hash,
    trip,
    trips,
    without_seconds,
    write,
)
from taxi_assets_tests.upgrade.released import Released

JANUARY = [*trips(60), trip(0), reversal(trip(1)), trip(61, trip_distance=-1.0), trip(0, "2002-12")]
FEBRUARY = [*trips(40, "2024-02"), trip(2), reversal(trip(3, "2024-02"))]
# Two of its trips are January's, and one of those is reversed there.
ADDED = [*trips(range(100, 120)), trip(1), trip(5)]
BLOCKED = trips(5, "2024-05", fare_amount=-1.0)
GREEN = [*trips(20), trip(20, tip_amount=500.0)]
GREEN_KEY = "primary_key: [pickup_datetime, dropoff_datetime]\n"
FHV = [
    {"dispatching_base_num": "B1", "pickup_datetime": row[PICKUP], "dropOff_datetime": row[DROPOFF]}
    for row in (*trips(10), trip(0))
]
OWN_RULE = {"name": "tip", "reject_when": "tip_amount > 99", "reason": "tip", "tolerance": 0.5}

TABLES = [
    *(f"core.{fleet}Trip" for fleet in ("", "Green", "Fhv")),
    *(
        table.format(fleet)
        for fleet in ("Yellow", "Green", "Fhv")
        for table in (
            "landing.{}TripRaw",
            "staging.{}TripClean",
            "staging.{}TripRejected",
            "mart.{}TripDailyZone",
        )
    ),
    "mart.RuleMonth",
    "reference.TaxiZone",
    "ops.BatchControl",
    "ops.ExecutionLog",
    "ops.ExecutionError",
    "ops.DataQualityIssue",
    "ops.control_ingestion_batches",
    "landing.ImportFile",
    "landing.ImportFileHistory",
]
INTERNAL = ("revision", "pickup_months")  # one has gone, and one now counts rejected rows too
LOAD_THAT_DIES_BEFORE_CORE = """
import os
from taxi_assets.cli.main import main
from taxi_assets.loading.month import MonthLoad
MonthLoad.publish = lambda load: os._exit(9)
main()
"""


def green(rows):
    return [{name.replace("tpep", "lpep"): value for name, value in row.items()} for row in rows]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """The folder, and the rows that the released command finds in each table."""
    released = Released(tmp_path_factory.mktemp("released"))
    commands = released.commands
    with pytest.MonkeyPatch.context() as patch:
        for name in [n for n in os.environ if n.startswith("TAXIPIPELINE_") or n == "DAGSTER_HOME"]:
            patch.delenv(name)
        patch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
        site = Site(tmp_path_factory.mktemp("old"), patch)
        own = yaml.safe_load((released.folder / "contracts" / "green.yaml").read_text())
        own |= {"rules": {"R100": OWN_RULE}, "landing_retention_days": 1}
        site.set(CONTRACTS_DIR=write(site.root / "own" / "green.yaml", yaml.dump(own)).parent)
        write(
            site.tlc.parent / "misc" / "taxi_zone_lookup.csv",
            "LocationID,Borough,Zone,service_zone\n1,EWR,Newark Airport,EWR\n2,Queens,Bay,Boro\n",
        )
        site.publish("2024-01", JANUARY)
        site.publish("2024-01", green(GREEN), "green")
        first_march = write(
            site.root / "first" / "yellow_tripdata_2024-03.csv", trips(9, "2024-03")
        )
        two_months = [*trips(10, "2024-06"), *trips(10, "2024-07")]
        statuses = commands(
            ["load", "2024-01"],  # batch 1
            ["load", site.file("yellow_tripdata_2024-02.csv", FEBRUARY)],
            ["load", "--add", site.file("added.csv", ADDED)],
            ["load", first_march],
            ["load", site.file("yellow_tripdata_2024-03.parquet", trips(12, "2024-03"))],  # 5
            ["load", site.file("april.parquet", trips(7, "2024-04"))],
            ["unload", "6"],
            ["load", site.file(f"{'a long name ' * 5}.csv", "not,trips\n1,2\n")],  # 7
            ["load", site.file("may.csv", BLOCKED)],
            ["load", "--fleet", "green", "2024-01"],
            ["load", site.file("fhv_tripdata_2024-01.csv", FHV)],  # 10
            ["load", site.file("summer.parquet", two_months)],  # 11 and 12
            ["load", "zones"],
            ["load", site.file("resaved.csv", without_seconds(trips(60)))],  # 13, a look-alike
        )
        assert [status for status, _ in statuses] == [0] * 7 + [1, 1] + [0] * 4 + [1]
        with closing(sqlite3.connect(site.data / "warehouse" / "ledger.sqlite")) as ledger, ledger:
            long_ago = str(datetime.now() - timedelta(days=5))
            ledger.execute(
                "UPDATE ImportFile SET imported_at = ? WHERE fleet = 'green'", [long_ago]
            )
        (_, cleaned), *printed = commands(
            ["clean"], *(["sql", "--format", "json", f"FROM {table}"] for table in TABLES)
        )
        assert "expired: 1" in cleaned
        shutil.copytree(site.data, site.root / "whole")
        waiting = site.file("yellow_tripdata_2024-02.parquet", trips(45, "2024-02"))
        released.python("-c", LOAD_THAT_DIES_BEFORE_CORE, "load", waiting, status=9)
    rows = {table: json.loads(text) for table, (_, text) in zip(TABLES, printed, strict=True)}
    return SimpleNamespace(root=site.root, rows=rows, released=released)


@pytest.fixture
def site(site, old):
    """The TLC's folder is empty, so nothing can be downloaded."""
    shutil.copytree(old.root / "whole", site.data)
    site.set(CONTRACTS_DIR=old.root / "own")
    return site


def value_of(row, name):
    """Format 0001 gave loaded_at more digits than its type has."""
    if name == "loaded_at":
        return datetime.fromisoformat(row[name]).isoformat(timespec="milliseconds")
    return row[name]


def assert_same_rows(site, old, tables=TABLES):
    for table in tables:
        now = json.loads(site.taxi("sql", "--format", "json", f"FROM {table}").stdout)
        names = [name for row in old.rows[table][:1] for name in row if name not in INTERNAL]
        if table == "core.FhvTrip":  # which has the base in dispatching_base_num alone
            names.remove("dispatching_base_number")
        found, expected = (
            sorted(json.dumps({name: value_of(row, name) for name in names}) for row in rows)
            for rows in (now, old.rows[table])
        )
        assert found == expected, table


def leftovers(site):
    patterns = ("warehouse/*/trips", "warehouse/*/catalog.jsonl", "work/*", "scratch/*")
    return [path for pattern in patterns for path in site.data.glob(pattern)]


def test_every_table_has_the_same_rows_and_ids(site, old):
    assert "Upgrading" in site.spawn("status").communicate()[1]

    assert_same_rows(site, old)
    assert [table for table in TABLES if not old.rows[table]] == ["staging.FhvTripRejected"]
    assert "Problems: 0" in site.taxi("verify").stdout
    assert leftovers(site) == []
    with duckdb.connect(site.data / "warehouse" / "taxi.duckdb", read_only=True) as db:
        for table in TABLES[:15]:
            assert db.sql(f"SELECT count(*) FROM {table}").fetchall() == [(len(old.rows[table]),)]
    assert "added.csv" in site.taxi("trace", 3_000_000_001).stdout


@pytest.mark.parametrize(
    "first_call",
    [
        lambda: taxi_assets.connect().query("FROM core.Trip"),
        lambda: taxi_assets.TaxiWarehouse().query("FROM core.Trip"),
        lambda: taxi_assets.load(),
    ],
)
def test_python_and_dagster_upgrade_it_too(site, old, first_call):
    first_call()

    assert site.count() == len(old.rows["core.Trip"])


def test_migrations_give_the_tables_of_a_new_ledger(site, tmp_path):
    """Fails when the tables change without a migration, which would strand existing ledgers."""

    def definitions(path):
        """Without spaces, which SQLite lays out otherwise for a column that is added later."""
        query = "SELECT sql FROM sqlite_master WHERE tbl_name <> ? AND sql IS NOT NULL"
        with closing(sqlite3.connect(path)) as ledger:
            return sorted(
                "".join(text.split()) for (text,) in ledger.execute(query, [VERSION_TABLE])
            )

    create_ledger(new := tmp_path / "new.sqlite")
    site.taxi("status")

    assert definitions(migrated := ledger_path(site.data)) == definitions(new)
    assert sqlite_version(migrated) == sqlite_version(new) == FORMAT_VERSION
    assert ScriptDirectory.from_config(alembic_config()).get_current_head() == FORMAT_VERSION


def test_large_batches_have_the_same_rows_too(site, old, monkeypatch):
    monkeypatch.setattr(sorting, "LARGE_BATCH_ROWS", 1)

    assert_same_rows(site, old, TABLES[:15])


def test_quarantine_and_dagster_history_are_kept(site, old):
    with closing(sqlite3.connect(site.data / "dagster" / "history" / "runs.db")) as history:
        runs = {run_id for (run_id,) in history.execute("SELECT run_id FROM runs")}
    (copy,) = site.data.glob("quarantine/**/batch_id=7/data/*")

    assert "a long name" in site.taxi("quarantine", "show", 7).stdout
    write(copy, trips(3, "2024-09"))
    assert site.imports(batch_id=13)[0].cause == "look_alike"
    site.taxi("quarantine", "release", 7, 13)

    assert site.count() == len(old.rows["core.Trip"]) + 3
    assert site.count("core.Trip WHERE source_month = '2024-09'") == 3
    with open_instance(site.settings) as instance:
        assert runs < {run.run_id for run in instance.get_runs()}
        assert instance.all_logs(site.batch(1).dagster_run_id)
        months = instance.get_materialized_partitions(dg.AssetKey(["core", "trip"]))
    assert {"2024-01", "2024-02", "2024-03", "2024-09"} <= months


def test_further_loads_work(site, old):
    def trips_in_core():
        return {row_hash(row) for row in rows if row["fare_amount"] > 0 < row["trip_distance"]}

    rows = [*JANUARY, *FEBRUARY, *ADDED, *trips(12, "2024-03")]
    rows += [*trips(10, "2024-06"), *trips(10, "2024-07")]
    site.taxi("status")
    august = [*trips(10, "2024-08"), trip(7), trip(0, "2024-06")]
    site.load("yellow_tripdata_2024-08.csv", august)
    rows += august
    assert site.hashes() == sorted(trips_in_core())
    assert site.one("SELECT count(*) FROM core.Trip WHERE batch_id = 1") == 61

    site.unload(1)
    site.reprocess(6)
    rows = [*rows[len(JANUARY) :], *trips(7, "2024-04")]
    assert site.hashes() == sorted(trips_in_core())
    site.taxi("reprocess", "--fleet", "green")
    assert site.count("core.GreenTrip") == 20
    site.taxi("verify")


def test_key_that_is_edited_after_the_upgrade_leaves_no_repeated_hashes(site, old):
    site.taxi("status")
    own = shutil.copytree(old.root / "own", site.root / "contracts")
    write(own / "green.yaml", (own / "green.yaml").read_text() + GREEN_KEY)
    site.set(CONTRACTS_DIR=own)

    site.load("green_tripdata_2024-02.csv", green(trips(4, "2024-02")))

    assert site.sql("SELECT count(*), count(DISTINCT row_hash) FROM core.GreenTrip") == [(24, 24)]
    assert not site.batch(9).is_current


@pytest.mark.fault
def test_load_that_the_released_command_left_unfinished_is_finished(site, old):
    shutil.rmtree(site.data)
    shutil.copytree(old.root / "data", site.data)

    site.taxi("load")

    assert site.count("core.Trip WHERE source_month = '2024-02'") == 45
    site.taxi("verify")
    assert leftovers(site) == []


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "moment",
    [
        "upgrades.schema:upgrade",
        "upgrades.embedded_0001:apply_marks 3",
        "upgrades.embedded_0001:convert",
        "before warehouse.delta.table:DeltaFolder.publish",
        "warehouse.delta.table:link_or_copy 2",
        "upgrades.embedded_0001:refresh_marts 2",
        "upgrades.embedded_0001:remove 2",
        "upgrades.embedded_0001:remove 14",
    ],
)
@pytest.mark.fault
def test_killed_upgrade_is_finished_by_the_next_command(site, old, moment):
    assert run("status", die_at=moment) == -signal.SIGKILL, said(site)

    assert_same_rows(site, old, [*TABLES[:7], "ops.BatchControl"])
    site.taxi("verify")
    assert leftovers(site) == []


def test_upgrade_stops_for_a_contract_that_is_missing(site, old, monkeypatch):
    monkeypatch.delenv("TAXIPIPELINE_CONTRACTS_DIR")

    assert "TAXIPIPELINE_CONTRACTS_DIR" in site.taxi("status", status=1).stderr

    site.set(CONTRACTS_DIR=old.root / "own")
    assert "Problems: 0" in old.released.taxi("verify").stdout
    assert_same_rows(site, old, ["core.GreenTrip"])
    assert "Upgrade taxi-assets" in old.released.taxi("load", "2024-01", status=1).stderr


def test_upgrade_does_not_begin_during_a_load_of_the_released_command(site):
    with exclusive(site.root, "alive"):
        (worker := site.data / "scratch" / ("0" * 32)).mkdir(parents=True)
        os.link(site.root / "locks" / "alive.lock", worker / "alive.lock")

        assert "still loading" in site.taxi("status", status=1).stderr


@pytest.mark.parametrize("lost", ["trips/1", "text/2", "duplicates/3-1"])
@pytest.mark.fault
def test_what_was_damaged_before_the_upgrade_is_repaired(site, old, lost):
    path = site.data / "warehouse" / "yellow" / f"{lost}.parquet"
    path.write_bytes(bytes(path.stat().st_size - 4) + b"PAR1")

    site.taxi("verify", status=1)
    site.taxi("verify", "--repair")

    assert [key.hex() for key in site.hashes()] == sorted(
        row["row_hash"] for row in old.rows["core.Trip"]
    )
    assert site.count("landing.YellowTripRaw") == len(old.rows["landing.YellowTripRaw"])
