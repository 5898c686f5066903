import shutil
import sqlite3
from contextlib import closing

import duckdb
import pytest

from taxi_assets.warehouse import folder
from taxi_assets_tests.trips import trips

OFFICIAL = "yellow_tripdata_2024-01.parquet"


def attach(site):
    return duckdb.connect(site.data / "warehouse" / "taxi.duckdb", read_only=True)


def test_attached_reader_blocks_no_load_and_sees_each(site):
    site.load(OFFICIAL, trips(10))
    with attach(site) as reader:
        assert (
            site.spawn(
                "load", site.file(OFFICIAL, trips(20)), site.file("b.csv", trips(5, "2024-02"))
            ).wait()
            == 0
        )

        for table in ("core.Trip", "landing.YellowTripRaw", "staging.YellowTripClean"):
            assert reader.execute(f"SELECT count(*) FROM {table}").fetchall() == [(25,)]
        assert reader.execute("SELECT count(*) FROM duckdb_tables()").fetchall() == [(0,)]


def test_transaction_keeps_the_month_it_began_with(site):
    site.load(OFFICIAL, trips(10))
    with attach(site) as reader:
        reader.begin()
        assert reader.execute("SELECT count(*) FROM core.Trip").fetchall() == [(10,)]
        assert site.spawn("load", site.file(OFFICIAL, trips(20))).wait() == 0

        assert reader.execute("SELECT count(*) FROM core.Trip").fetchall() == [(10,)]


def test_counting_does_not_compute_hashes(site):
    site.load(OFFICIAL, trips(10))

    for table in ("core.Trip", "staging.YellowTripClean"):
        assert "fare_amount" not in str(site.sql(f"EXPLAIN SELECT count(*) FROM {table}"))


def test_replaced_files_go_after_their_grace(site, monkeypatch):
    site.load(OFFICIAL, trips(10))
    site.load(OFFICIAL, trips(20))
    assert len(list(site.data.glob("warehouse/yellow/trips/*"))) == 2

    monkeypatch.setattr(folder, "GRACE_SECONDS", 0)
    site.taxi("clean")

    assert [path.name for path in site.data.glob("warehouse/yellow/trips/*")] == ["2.parquet"]
    assert site.count() == 20


def test_data_folder_can_move(site):
    site.load(OFFICIAL, trips(10))
    site.data = shutil.move(site.data, site.root / "moved")
    site.set(DATA_DIR=site.data)

    assert site.count("landing.YellowTripRaw") == 10
    site.taxi("reprocess", 1)
    with attach(site) as reader:
        assert reader.execute("SELECT count(*) FROM core.Trip").fetchall() == [(10,)]


@pytest.mark.parametrize("command", [["status"], ["sql", "FROM core.Trip"], ["load", "2024-01"]])
def test_newer_format_is_refused(site, command):
    site.load(OFFICIAL, trips(10))
    with closing(sqlite3.connect(site.data / "warehouse" / "ledger.sqlite")) as ledger, ledger:
        ledger.execute("UPDATE LedgerVersion SET version_num = '9999'")

    assert "format version 9999" in site.taxi(*command, status=1).stderr
