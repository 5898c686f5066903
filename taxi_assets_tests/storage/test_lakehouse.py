"""What is particular to the lakehouse in PostgreSQL and object storage."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import psycopg
import pytest
import sqlalchemy as sa

from taxi_assets.errors import TaxiError
from taxi_assets.storage.files import files_below, link_or_copy, name_below
from taxi_assets.storage.in_place import open_in_place
from taxi_assets.storage.objects import ObjectPath
from taxi_assets.warehouse.delta import setup
from taxi_assets.warehouse.delta.store import Lakehouse
from taxi_assets.warehouse.delta.table import DeltaFolder
from taxi_assets_tests.sources.postgres import PASSWORD
from taxi_assets_tests.storage.servers import free_port
from taxi_assets_tests.trips import reversal, row_hash, trip, trips

OFFICIAL = "yellow_tripdata_2024-01.parquet"
TABLES = [
    *("core.Trip", "landing.YellowTripRaw", "staging.YellowTripClean"),
    *("staging.YellowTripRejected", "mart.YellowTripDailyZone", "mart.FleetMonth"),
    *("mart.RuleMonth", "ops.BatchControl", "ops.ExecutionLog", "ops.DataQualityIssue"),
    *("ops.StageOutput", "landing.ImportFile", "landing.ImportFileHistory"),
]


def execute(url, *statements):
    with psycopg.connect(url, autocommit=True) as server:
        for statement in statements:
            server.execute(statement)


def end_other_sessions(url):
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    execute(url, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")


def test_data_folder_moves_with_its_ids(site, empty_database, bucket, monkeypatch):
    site.load(OFFICIAL, [*trips(10), trip(0), reversal(trip(1))])
    site.load("b.csv", [*trips(5, "2024-02"), trip(2)])
    site.load("bad.csv", "not,trips\n1,2\n")
    before = [site.sql(f"FROM {table} ORDER BY ALL") for table in TABLES]
    site.set(CONNECTION_STRING=empty_database, STORAGE_URL=bucket)
    site.taxi("db", "init")

    def fail(*_):
        raise TaxiError("It broke off.")

    with monkeypatch.context() as patch:
        patch.setattr(setup, "_copy_ledger", fail)
        site.taxi("db", "copy-embedded", status=1)
    march = site.file("c.csv", trips(5, "2024-03"))
    assert "finish `taxi db copy-embedded`" in site.taxi("load", march, status=1).stderr
    assert site.taxi("db", "copy-embedded").stdout.endswith(": 4.\n")

    assert [site.sql(f"FROM {table} ORDER BY ALL") for table in TABLES] == before
    site.taxi("load", march)
    assert site.taxi("db", "copy-embedded").stdout.endswith(": 0.\n")
    shutil.rmtree(site.data)
    assert [batch.batch_id for batch in site.batches(is_current=True)] == [1, 2, 3, 5]
    assert "bad.csv" in site.taxi("quarantine", "list").stdout
    site.reprocess(1)
    site.taxi("verify")


def test_data_folder_is_not_copied_over_other_batches(lake_site):
    site = lake_site
    site.load("a.csv", trips(5))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("TAXIPIPELINE_CONNECTION_STRING")
        patch.delenv("TAXIPIPELINE_STORAGE_URL")
        site.load("b.csv", trips(7))

    assert "the ids cannot be kept" in site.taxi("db", "copy-embedded", status=1).stderr
    assert site.count() == 5


def test_database_and_storage_go_together(lake_site, bucket, postgres_url):
    site, store = lake_site, lake_site.store
    site.load("a.csv", trips(5))
    site.set(STORAGE_URL=bucket / "moved")
    assert "does not go with" in site.taxi("load", site.file("b.csv", trips(9)), status=1).stderr
    assert "Copy all the files" in site.taxi("db", "init", "--take-over", status=1).stderr

    for file in files_below(store):
        link_or_copy(file, site.store / name_below(store, file))
    site.taxi("db", "init", "--take-over")
    site.taxi("verify")

    site.set(CONNECTION_STRING=postgres_url)
    assert "Run `taxi db init`" in site.taxi("status", status=1).stderr
    assert "is another warehouse's" in site.taxi("db", "init", status=1).stderr


def test_the_scripts_grants_serve_a_loader_and_a_reader(site, empty_database, bucket, monkeypatch):
    site.set(CONNECTION_STRING=empty_database, STORAGE_URL=bucket)
    execute(empty_database, site.taxi("db", "script").stdout)
    for login, role in (("loader", "taxi_loader"), ("reader", "taxi_reader")):
        execute(empty_database, f"CREATE USER {login} PASSWORD '{PASSWORD}' IN ROLE {role}")

    site.set(CONNECTION_STRING=empty_database.replace("//taxi:", "//loader:"))
    site.taxi("db", "init")
    site.taxi("load", site.file("a.csv", trips(5)))
    site.taxi("clean")

    site.set(CONNECTION_STRING=empty_database.replace("//taxi:", "//reader:"))
    assert "grants" in site.taxi("load", site.file("b.csv", trips(9)), status=1).stderr
    for method in ("put", "write_bytes", "unlink"):
        monkeypatch.delattr(ObjectPath, method)
    monkeypatch.delattr(DeltaFolder, "committing")
    assert [site.count(table) for table in TABLES[:3]] == [5, 5, 5]
    for command in (["status", "--check"], ["trace", 1_000_000_001], ["report"]):
        site.taxi(*command)


def test_query_reads_only_its_month_and_its_columns(lake_site, monkeypatch):
    for month in ("2024-01", "2024-02", "2024-03"):
        lake_site.load(f"{month}.parquet", trips(3000, month))
    read, read_range = [], ObjectPath.read_range

    def counting(place, start, end):
        read.append((place, end - start))
        return read_range(place, start, end)

    monkeypatch.setattr(ObjectPath, "read_range", counting)
    monkeypatch.setattr("taxi_assets.storage.in_place._TAIL_BYTES", 8)
    monkeypatch.delattr(ObjectPath, "download")

    for table in (*TABLES[:3], "mart.AllTrips"):
        used = []
        for values in ("max(passenger_count)", "max(hash(COLUMNS(*)))"):
            read.clear()
            lake_site.sql(f"SELECT {values} FROM {table} WHERE source_month = '2024-03'")
            used.append(sum(size for _, size in read))
            # Bronze's files have no fixed types, so DuckDB looks at the first one's.
            assert len({place for place, _ in read}) == (2 if table.startswith("landing") else 1)
        assert used[0] < used[1]


def test_threads_that_share_a_file_get_their_own_bytes(bucket):
    (file := bucket / "file").write_bytes(content := bytes(range(256)) * 1000)
    stream, all_have_sought = open_in_place(file), Barrier(3)

    def read(start):
        stream.seek(start)
        all_have_sought.wait()
        return stream.read(50)

    starts = (7, 100_001, 255_990)
    with ThreadPoolExecutor(3) as threads:
        assert [*threads.map(read, starts)] == [content[start : start + 50] for start in starts]


@pytest.mark.parametrize(
    ("owner", "moment"),
    [(Lakehouse, "swap"), (DeltaFolder, "_changes"), (DeltaFolder, "_commit")],
    ids=["before the ledger's commit", "before Delta's", "in the last moment before Delta's"],
)
def test_worker_that_lost_its_locks_commits_nothing_over_its_successor(
    lake_site, empty_database, monkeypatch, owner, moment
):
    """Its successor takes the month out again, which leaves the table's files as they were."""
    site, original, after = lake_site, getattr(owner, moment), []
    site.load("february.csv", trips(5, "2024-02"))

    def state():
        log = files_below(site.store / "warehouse" / "core" / "Trip" / "_delta_log")
        return site.batches(), sorted(file.name for file in log)

    def overtaken(*arguments, **options):
        monkeypatch.setattr(owner, moment, original)
        end_other_sessions(empty_database)
        site.unload(2)
        after.append(state())
        return original(*arguments, **options)

    monkeypatch.setattr(owner, moment, overtaken)
    with pytest.raises(TaxiError, match=r"PostgreSQL at|was lost"):
        site.load(OFFICIAL, trips(10))

    assert after == [state()]
    assert site.hashes() == sorted(map(row_hash, trips(5, "2024-02")))
    site.taxi("verify")


def test_header_with_a_nul_is_put_on_record(lake_site):
    lake_site.load("a.parquet", trips(5, **{"odd\x01\x00name": 1}))

    assert lake_site.count() == 5
    assert lake_site.count("ops.DataQualityIssue WHERE rule_name = 'unknown_column'") == 1


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("postgresql://taxi:hunter2@127.0.0.1:{closed}/taxi", "Check the server"),
        ("postgresql://taxi:hunter2x@127.0.0.1:{port}/postgres", "authentication failed"),
        ("postgresql://taxi:hunter2@x@127.0.0.1:{port}/postgres", "write @ as %40"),
        ("postgresql://taxi:hunter2/127.0.0.1", "must be like"),
    ],
)
def test_wrong_connection_names_its_cause_and_no_secret(site, bucket, postgres_url, url, said):
    url = url.format(closed=free_port(), port=sa.make_url(postgres_url).port)
    site.set(CONNECTION_STRING=url, STORAGE_URL=bucket)

    for command in (["db", "init"], ["status"], ["load", "2024-01"], ["doctor"]):
        output = site.taxi(*command, status=1).output
        assert said in output
        assert "hunter2" not in output


def test_postgresql_needs_a_storage_url(site):
    site.set(CONNECTION_STRING="postgresql://taxi@127.0.0.1/taxi")

    assert "STORAGE_URL: is needed with PostgreSQL" in site.taxi("status", status=1).stderr


def test_outage_of_the_store_is_no_empty_table(lake_site, monkeypatch):
    lake_site.load("a.csv", trips(5))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")

    said = lake_site.taxi("sql", "SELECT count(*) FROM core.Trip", status=1).stderr

    assert "cannot be" in said
    assert "repair" not in said
