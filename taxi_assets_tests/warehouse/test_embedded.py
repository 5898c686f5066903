import os
import shutil
import sqlite3
import time
from contextlib import closing

import deltalake
import duckdb
import polars as pl
import pyarrow as pa
import pytest

from taxi_assets.warehouse import stage_files
from taxi_assets_tests.trips import reversal, trip, trips

NEW_COLUMN = {"type": "INT", "description": "New"}
OFFICIAL = "yellow_tripdata_2024-01.parquet"


def attach(site):
    return duckdb.connect(site.data / "warehouse" / "taxi.duckdb", read_only=True)


def test_attached_reader_blocks_no_load_and_sees_each(site):
    site.load(OFFICIAL, trips(10))
    with attach(site) as reader:
        reader.begin()
        assert reader.execute("SELECT count(*) FROM core.Trip").fetchall() == [(10,)]

        load = site.spawn("load", site.file(OFFICIAL, trips(20)))
        _, said = load.communicate()
        assert load.returncode == 0, said
        site.load("b.csv", trips(5, "2024-02"))

        for table in ("core.Trip", "landing.YellowTripRaw", "staging.YellowTripClean"):
            assert reader.execute(f"SELECT count(*) FROM {table}").fetchall() == [(25,)]
        assert reader.execute("SELECT count(*) FROM duckdb_tables()").fetchall() == [(0,)]


def test_reader_whose_clock_is_behind_sees_the_trips(site, monkeypatch):
    """No clock can be set here, so the load's runs ahead, and so do the times on its files."""
    now = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now() + 7200)
        site.load(OFFICIAL, trips(10))
        site.load(OFFICIAL, trips(20))
    for path in site.data.rglob("*"):
        os.utime(path, (now() + 7200, now() + 7200))

    with attach(site) as reader:
        for table in ("core.Trip", "landing.YellowTripRaw", "staging.YellowTripClean"):
            assert site.count(table) == len(reader.table(table)) == 20
    assert len(pl.read_delta(site.data / "warehouse" / "core" / "Trip")) == 20


def assert_other_engines_agree(site, table="core.Trip", folder=None):
    folder = folder or site.data.joinpath("warehouse", *table.split("."))
    delta = deltalake.DeltaTable(folder)
    names = ", ".join(field.name for field in delta.schema().fields)
    by_deltalake = deltalake.QueryBuilder().register("t", delta).execute("SELECT * FROM t")
    found = [pl.read_delta(folder).to_dicts(), pa.table(by_deltalake.read_all()).to_pylist()]
    expected = sorted(site.records(f"SELECT {names} FROM {table}"), key=lambda row: row["trip_id"])
    for rows in found:
        assert sorted(rows, key=lambda row: row["trip_id"]) == expected
    return expected


def test_other_engines_read_core_in_place_and_copied(site):
    site.load(OFFICIAL, trips(10))
    site.load(OFFICIAL, [*trips(20), trip(0), reversal(trip(1))])
    site.load("b.csv", [*trips(5, "2024-02", airport_fee=1.25), trip(2)])
    site.load("c.csv", trips(5, "2024-03"))
    site.unload(4)
    copy = shutil.copytree(site.data / "warehouse" / "core" / "Trip", site.root / "elsewhere")

    rows = assert_other_engines_agree(site)

    assert (len(rows), sum(row["is_reversed"] for row in rows)) == (25, 1)
    assert set(site.records("FROM core.Trip")[0]) - set(rows[0]) == {
        "row_hash",
        "trip_duration_minutes",
    }
    daily = pl.read_delta(site.data / "warehouse" / "mart" / "YellowTripDailyZone")
    assert daily["trips"].sum() == 24
    site.set(DATA_DIR=site.data.rename(site.root / "moved"))
    assert_other_engines_agree(site, folder=copy)


def retype(name, kind):
    return lambda fields: fields["columns"][name].update(type=kind)


@pytest.mark.parametrize(
    ("edit", "twin", "trips_after"),
    [
        (
            lambda fields: fields["primary_key"].remove("passenger_count"),
            {"passenger_count": 2},
            20,
        ),
        (retype("trip_distance", "DECIMAL(10,1)"), {"trip_distance": 0.26}, 20),
        (retype("extra", "TEXT"), {"VendorID": 2}, 22),
        (lambda fields: fields["columns"].update(tag=NEW_COLUMN), {"VendorID": 2}, 22),
    ],
    ids=["key", "type in the key", "type", "column added, retyped and dropped"],
)
def test_edited_contract_never_leaves_core_unreadable_or_with_repeated_hashes(
    site, edit, twin, trips_after
):
    def assert_sound(count):
        with attach(site) as reader:
            for keys in (site.hashes(), reader.sql("SELECT row_hash FROM core.Trip").fetchall()):
                assert len(set(keys)) == len(keys) == count
        for table in ("core.Trip", "staging.YellowTripClean", "landing.YellowTripRaw"):
            assert site.sql(f"FROM {table}")
        assert len(pl.read_delta(site.data / "warehouse" / "core" / "Trip")) == count

    for month in ("2024-01", "2024-02"):
        site.load(f"{month}.csv", [*trips(10, month), trip(0, month, **twin)])

    site.edit_contract(edit)
    assert_sound(22)
    site.load("2024-03.csv", trips(5, "2024-03"))

    assert_sound(trips_after + 5)
    assert_other_engines_agree(site)
    site.taxi("verify")
    if "tag" in site.records("FROM core.Trip")[0]:
        # The first months lack it, so they stay as they are while the table's type changes.
        site.edit_contract(retype("tag", "TEXT"))
        site.load("2024-04.csv", trips(5, "2024-04", tag="x"))
        assert {row["tag"] for row in assert_other_engines_agree(site)} == {None, "x"}
        site.edit_contract(lambda fields: fields["columns"].pop("tag"))
        site.load("2024-05.csv", trips(5, "2024-05"))
        assert "tag" not in assert_other_engines_agree(site)[0]
        assert_sound(trips_after + 15)


def test_type_that_the_trips_do_not_fit_leaves_core_as_it_is(site):
    site.load("a.csv", trips(10, extra=250.0))
    before = site.sql("FROM core.Trip ORDER BY trip_id")
    site.edit_contract(retype("extra", "DECIMAL(3,2)"))

    said = site.taxi("load", site.file("b.csv", trips(5, "2024-02")), status=1).stderr

    assert "could not be rebuilt" in said
    assert site.sql("FROM core.Trip ORDER BY trip_id") == before
    assert len(assert_other_engines_agree(site)) == 10
    site.edit_contract(retype("extra", "DECIMAL(10,2)"))
    site.taxi("load")
    assert site.count() == 15


@pytest.mark.parametrize("table", ["staging.YellowTripClean", "landing.YellowTripRaw"])
@pytest.mark.fault
def test_damaged_listing_gives_a_message_and_the_next_load_mends_it(site, table):
    site.load(OFFICIAL, trips(10))
    path = site.data / "warehouse" / "stages" / "yellow.jsonl"
    whole = path.read_bytes()

    for content in (whole[:-9], whole[:30] + bytes(9) + whole[39:], b"[1]\n", b"", None):
        path.unlink() if content is None else path.write_bytes(content)
        assert "taxi verify --repair" in site.taxi("sql", f"FROM {table}", status=1).stderr

    path.write_bytes(whole[:-9])
    site.load("b.csv", trips(5, "2024-02"))
    assert site.count(table) == 15


def test_counting_does_not_compute_hashes(site):
    site.load(OFFICIAL, trips(10))

    for table in ("core.Trip", "staging.YellowTripClean"):
        assert "fare_amount" not in str(site.sql(f"EXPLAIN SELECT count(*) FROM {table}"))


def batches_with_files(site):
    paths = (
        *site.data.glob("warehouse/stages/*/clean/*"),
        *site.data.glob("warehouse/core/*/s*/*"),
    )
    return sorted(path.name.split("_")[-1].split("-")[0] for path in paths)


def test_replaced_files_go_after_their_grace(site, monkeypatch):
    site.load(OFFICIAL, trips(10))
    site.load(OFFICIAL, trips(20))
    site.taxi("clean")
    assert batches_with_files(site) == ["1", "1", "2", "2"]

    monkeypatch.setattr(stage_files, "GRACE_SECONDS", 0)
    site.taxi("clean")
    assert batches_with_files(site) == ["1", "2", "2"]  # core's earlier version has it still

    site.set(KEEP_REPLACED_DAYS=0)
    site.taxi("clean")

    assert batches_with_files(site) == ["2", "2"]
    assert site.count() == 20


def test_data_folder_can_move(site):
    site.load(OFFICIAL, trips(10))
    site.data = shutil.move(site.data, site.root / "moved")
    site.set(DATA_DIR=site.data)

    assert site.count("landing.YellowTripRaw") == 10
    site.reprocess(1)
    with attach(site) as reader:
        assert reader.execute("SELECT count(*) FROM core.Trip").fetchall() == [(10,)]


@pytest.mark.parametrize("command", [["status"], ["sql", "FROM core.Trip"], ["load", "2024-01"]])
def test_newer_format_is_refused(site, command):
    site.load(OFFICIAL, trips(10))
    with closing(sqlite3.connect(site.data / "warehouse" / "ledger.sqlite")) as ledger, ledger:
        ledger.execute("UPDATE LedgerVersion SET version_num = '9999'")

    assert "format version 9999" in site.taxi(*command, status=1).stderr
