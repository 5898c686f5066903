"""Every command with a database server and object storage, each from an empty data folder."""

import json
import shutil
import sqlite3
from contextlib import closing

import yaml

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.operations.alerts import Alert, send
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.runtime.worker import working
from taxi_assets.sources.synthetic import write_synthetic_reference
from taxi_assets.storage.files import files_below, link_or_copy, remove
from taxi_assets.warehouse import stage_files
from taxi_assets.warehouse.connect import is_anyone_working, open_warehouse
from taxi_assets_tests.figures.test_zones import ENDS, ZONES, with_points
from taxi_assets_tests.loopback import serving
from taxi_assets_tests.trips import as_csv, reversal, row_hash, trip, trips

JANUARY = "yellow_tripdata_2024-01.csv"


def test_files_are_compared_replaced_and_unloaded(storage_site, monkeypatch):
    site = storage_site
    site.publish("2024-02", [*trips(5, "2024-02"), trip(0)])
    (site.store / "input" / JANUARY).write_bytes(as_csv([*trips(10), reversal(trip(1))]).encode())
    site.taxi("load")
    site.taxi("load", "2024-02")
    site.taxi("load", site.file(JANUARY, trips(range(1, 15))))

    assert site.hashes() == sorted(map(row_hash, trips(15) + trips(5, "2024-02")))
    assert {path.name for path in site.data.iterdir()} <= {"dagster", "locks", "scratch"}
    assert files_below(site.data / "scratch") == []
    assert f"{site.store}/bronze/" in site.taxi("trace", 3_000_000_001).stdout
    manifests = [file for file in site.store.files_below() if file.name == "manifest.json"]
    assert [json.loads(one.read_bytes())["reprocessable"] for one in manifests] == [True] * 3

    site.taxi("unload", 2)
    monkeypatch.setattr(stage_files, "GRACE_SECONDS", 0)
    site.set(KEEP_REPLACED_DAYS=0)
    site.taxi("clean", "--purge-unloaded", "--yes")

    assert site.hashes() == sorted(map(row_hash, trips(range(1, 15))))
    assert len((site.store / "bronze").files_below()) == 2
    assert {file.name[:2] for file in site.stages.files_below() if "daily" not in str(file)} == {
        "3-"
    }
    for command in ("verify",), ("doctor",), ("status", "--check"):
        site.taxi(*command)


def test_zones_are_found_on_a_machine_that_never_fetched_their_shapes(storage_site):
    write_synthetic_reference(storage_site.tlc, {"2015-01": 31})
    storage_site.taxi("load", "zones")

    storage_site.load("a.csv", with_points())

    assert storage_site.sql(ZONES) == ENDS


def test_quarantined_file_is_mended_and_released(storage_site):
    site = storage_site
    site.taxi("load", site.file("a.csv", "no,such\ncolumns,here\n"), status=1)
    assert f"{site.store}/quarantine/" in site.taxi("quarantine", "show", 1).stdout
    (held,) = (file for file in site.store.files_below() if file.name == "a.csv")

    held.write_bytes(as_csv(trips(4)).encode())
    site.taxi("quarantine", "release", 1)

    assert (site.count(), (site.store / "quarantine").files_below()) == (4, [])


def test_damage_is_repaired_and_landing_expires(storage_site):
    site = storage_site
    site.edit_contract({"landing_retention_days": 0})
    site.load("a.csv", trips(10))
    (kept,) = (site.store / "bronze").files_below()
    for file in (kept, *(one for one in site.stages.files_below() if one.parent.name == "clean")):
        file.write_bytes(b"damaged")

    assert "Problems: 2" in site.taxi("verify", status=1).stdout
    assert "Problems: 0" in site.taxi("verify", "--repair").stdout
    site.taxi("clean")
    assert (site.store / "landing").files_below() == []

    remove(site.stages)
    site.load("b.csv", trips(range(5, 15)))
    assert site.hashes() == sorted(map(row_hash, trips(15)))


def test_database_source_finds_its_place_in_bronze(storage_site, monkeypatch):
    site, columns = storage_site, list(trip())
    source = {"name": "upstream", "source_type": "database", "fleet": "yellow"}
    source |= {"source_system": "upstream", "url_env": "UPSTREAM", "table": "trips"}
    source |= {"load_type": "incremental", "watermark_column": "day"}
    site.set(CONTRACTS_DIR=site.file("contracts/upstream.yaml", yaml.safe_dump(source)).parent)
    monkeypatch.setenv("UPSTREAM", f"sqlite:///{site.root / 'upstream.db'}")
    with closing(sqlite3.connect(site.root / "upstream.db", isolation_level=None)) as upstream:
        upstream.execute(f"CREATE TABLE trips ({' TEXT, '.join(columns)} TEXT, day INTEGER)")
        for numbers in (range(4), range(4, 7)):  # both with the same watermark
            rows = [[*map(str, row.values()), 1] for row in trips(numbers)]
            upstream.executemany(f"INSERT INTO trips VALUES ({'?, ' * len(columns)}?)", rows)
            site.taxi("load", "--source", "upstream")

    assert [batch.rows for batch in site.batches()] == [4, 3]


def test_alert_is_sent_once_from_whichever_disk(storage_site):
    received = []

    def hook(request):
        received.append(request.rfile.read(int(request.headers["Content-Length"])))
        request.reply(200)

    with serving(hook) as url:
        storage_site.set(ALERT_URLS=url.replace("http", "json"))
        for disk in ("one", "two"):
            storage_site.set(DATA_DIR=storage_site.root / disk)
            send(storage_site.settings, [Alert("key", "title", "body")], Reporter())

    assert len(received) == 1


def test_data_folder_moves_to_storage_and_cannot_load_afterwards(server_site, bucket):
    site = server_site
    site.load("a.csv", trips(5))
    for file in files_below(site.data):
        name = file.relative_to(site.data).as_posix()
        if name.startswith(("bronze/", "landing/", "quarantine/")):
            link_or_copy(file, bucket / name)
    site.set(STORAGE_URL=bucket)

    assert "another data folder" in site.taxi("verify", status=1).stderr
    site.taxi("db", "init", "--take-over")
    shutil.rmtree(site.data)
    site.load("b.csv", trips(range(3, 8)))

    assert site.count() == 8
    site.taxi("verify")
    site.set(STORAGE_URL="")
    assert "Set TAXIPIPELINE_STORAGE_URL" in site.taxi("load", "2024-01", status=1).stderr


def test_database_tells_which_workers_live(storage_site):
    contracts, settings = load_contracts(), storage_site.settings
    elsewhere = settings.model_copy(update={"data_dir": storage_site.root / "elsewhere"})
    with storage_site.step() as one:
        with working(elsewhere) as other, closing(open_warehouse(other, contracts)):
            ids = {one.worker.id, other.id}
            assert one.worker.locks.living(ids) == ids
            assert is_anyone_working(settings)
        assert one.worker.locks.living(ids) == {one.worker.id}
    assert not is_anyone_working(settings)
