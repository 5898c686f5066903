"""The Delta tables as other engines expect them, on a disk and in object storage."""

import json
import time

import deltalake
import polars as pl
import pytest

from taxi_assets.storage.delta_lake import storage_options
from taxi_assets.storage.files import files_below, remove, write_whole
from taxi_assets.warehouse.delta.table import DeltaFolder
from taxi_assets_tests.trips import PICKUP, trips

OFFICIAL = "yellow_tripdata_2024-01.parquet"


def folder_of(site, table="core.Trip"):
    return site.store / "warehouse" / table.replace(".", "/")


def delta(site, table="core.Trip", version=None):
    folder = folder_of(site, table)
    return deltalake.DeltaTable(str(folder), version, storage_options(folder))


def trips_in(table):
    rows = deltalake.QueryBuilder().register("t", table).execute("SELECT trip_id FROM t").read_all()
    return rows.num_rows


def commit(site, version, table="core.Trip"):
    return folder_of(site, table) / "_delta_log" / f"{version:020}.json"


def load_months(site, count):
    for number in range(1, count + 1):
        site.load(f"{number}.csv", trips(5, f"2024-{number:02}"))


def test_files_have_bounds_and_the_marts_are_tables_too(delta_site):
    rows = trips(10)
    delta_site.load(OFFICIAL, rows)

    (file,) = pl.DataFrame(delta(delta_site).get_add_actions(flatten=True)).to_dicts()

    pickups = [row[PICKUP] for row in rows]
    assert (file["min.pickup_datetime"], file["max.pickup_datetime"]) == (
        min(pickups),
        max(pickups),
    )
    assert (float(file["min.fare_amount"]), float(file["max.fare_amount"])) == (5.5, 14.5)
    for table in ("mart.FleetMonth", "mart.YellowTripDailyZone"):
        query = deltalake.QueryBuilder().register("t", delta(delta_site, table))
        assert query.execute("SELECT sum(trips) AS n FROM t").read_all()["n"].to_pylist() == [10]


def test_checkpoints_are_written_and_stand_in_for_the_commits_before_them(site):
    load_months(site, 11)
    for version in range(9):
        commit(site, version).unlink()  # as another engine's cleaning of the log does

    site.load("more.csv", trips(5, "2024-12"))

    assert (site.count(), delta(site).version()) == (60, 11)
    site.taxi("verify")


def test_another_engine_may_checkpoint_compact_and_vacuum(site):
    site.load("a.csv", trips(5))
    site.load("b.csv", trips(range(5, 10)))
    before, table = site.sql("FROM core.Trip ORDER BY trip_id"), delta(site)
    table.optimize.compact()
    table.vacuum(0, dry_run=False, enforce_retention_duration=False)
    table.create_checkpoint()
    assert site.sql("FROM core.Trip ORDER BY trip_id") == before

    site.load("c.csv", trips(5, "2024-02"))

    assert (trips_in(delta(site)), delta(site).metadata().id) == (15, table.metadata().id)
    site.taxi("verify")


def test_new_column_keeps_the_table_and_its_files(delta_site):
    site = delta_site
    site.load("a.csv", trips(5))
    before = delta(site)

    site.edit_contract(lambda fields: fields["columns"].update(tag={"type": "INT"}))
    site.load("b.csv", trips(5, "2024-02", tag=7))

    after = delta(site)
    assert after.metadata().id == before.metadata().id
    assert {*before.file_uris()} < {*after.file_uris()}
    assert site.sql("SELECT count(*), sum(tag) FROM core.Trip") == [(10, 35)]


def test_replaced_files_stay_for_seven_days(delta_site, monkeypatch):
    site, now = delta_site, time.time
    site.load(OFFICIAL, trips(10))
    for days_ago, count in ((8, 20), (6, 30)):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda ago=days_ago: now() - ago * 86_400)
            site.load(OFFICIAL, trips(count))
    before = json.loads(site.taxi("status", "--json").stdout)["replaced_bytes"]

    site.taxi("clean")

    assert [trips_in(delta(site, version=version)) for version in (1, 2)] == [20, 30]
    assert len(files_below(folder_of(site) / "source_month=2024-01")) == 2
    assert 0 < json.loads(site.taxi("status", "--json").stdout)["replaced_bytes"] < before
    assert "Replaced files have" in site.taxi("status").stdout


def lose(file):
    file.unlink()


def empty(file):
    write_whole(file, b"")


def keep_first_line(file):
    write_whole(file, file.read_bytes().splitlines(keepends=True)[0])


def garble(file):
    write_whole(file, file.read_bytes()[:-20])


@pytest.mark.parametrize(
    ("delta_site", "harm", "version"),
    [
        *[("embedded", *one) for one in ((lose, 0), (empty, 2), (keep_first_line, 1), (garble, 2))],
        ("embedded", lose, 1),
        pytest.param("lakehouse", lose, 1, marks=pytest.mark.server),
    ],
    indirect=["delta_site"],
)
@pytest.mark.fault
def test_damaged_log_is_never_discarded(delta_site, harm, version):
    site = delta_site
    load_months(site, 3)
    table_id = delta(site).metadata().id
    harm(commit(site, version))
    log = {file.name: file.read_bytes() for file in files_below(commit(site, 0).parent)}

    assert "verify --repair" in site.taxi("sql", "FROM core.Trip", status=1).stderr
    more = site.file("more.csv", trips(5, "2024-04"))
    assert "verify --repair" in site.taxi("load", more, status=1).stderr
    assert {file.name: file.read_bytes() for file in files_below(commit(site, 0).parent)} == log
    repair = site.taxi("verify", "--repair")

    assert "history of" in repair.stderr
    assert f"was lost from version {version} to 2" in repair.stderr
    assert (site.count(), trips_in(delta(site))) == (20, 20)
    assert (delta(site).metadata().id == table_id) == (version > 0)
    assert log.items() <= {(f.name, f.read_bytes()) for f in files_below(folder_of(site))}


@pytest.mark.fault
def test_damaged_checkpoint_costs_no_history(site):
    load_months(site, 2)
    delta(site).create_checkpoint()
    garble(next(commit(site, 0).parent.glob("*.checkpoint.parquet")))

    assert "history" not in site.taxi("verify", "--repair").stderr

    assert [trips_in(delta(site, version=version)) for version in (0, 1)] == [5, 10]


@pytest.mark.fault
def test_lost_log_is_said_to_be_lost(site):
    load_months(site, 2)
    remove(commit(site, 0).parent)

    assert "verify --repair" in site.taxi("sql", "FROM core.Trip", status=1).stderr
    assert "was lost with its log" in site.taxi("verify", "--repair").stderr
    assert site.count() == 10


def test_commit_that_comes_while_the_table_is_read_is_no_damage(site, monkeypatch):
    site.load("a.csv", trips(5))
    read = DeltaFolder._read

    def overtaken(folder, table):
        monkeypatch.setattr(DeltaFolder, "_read", read)
        site.load("b.csv", trips(5, "2024-02"))
        return read(folder, table)

    monkeypatch.setattr(DeltaFolder, "_read", overtaken)

    assert [site.count(), site.count()] == [5, 10]
