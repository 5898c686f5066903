"""SQL Server's two clients, timeouts and lost connections. Needs TAXI_TEST_CONNECTION_STRING."""

import re
import subprocess
import sys
from contextlib import closing

import pyarrow as pa
import pytest

from taxi_assets import sql
from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import TaxiError
from taxi_assets.warehouse.sqlserver import bulk
from taxi_assets.warehouse.sqlserver.connection_string import ConnectionString
from taxi_assets.warehouse.sqlserver.server import Server, ServerError
from taxi_assets_tests.proxy import is_bulk_copy, proxy_for
from taxi_assets_tests.trips import row_hash, trips
from taxi_assets_tests.warehouse.test_sqlserver import OFFICIAL, ROWS


def test_pyodbc_alone_gives_the_same_tables(server_site, monkeypatch):
    def contents():
        without_ids = {"batch_id": None, "duplicate_of": None}
        return [
            sorted(repr(row | without_ids) for row in server_site.records(f"SELECT * FROM {table}"))
            for table in (
                "landing.YellowTripRaw",
                "staging.YellowTripClean",
                "staging.YellowTripRejected",
            )
        ]

    rows = ROWS + trips(range(100, 4200))  # more than pyodbc is given at a time
    server_site.load("a.csv", server_site.file("x.csv", rows).read_text() + "a é line\n")
    by_bulk_copy = contents()
    monkeypatch.setattr(bulk, "has_bulk_copy", lambda: False)

    server_site.taxi("reprocess", 1)

    assert contents() == by_bulk_copy
    assert [len(rows) for rows in by_bulk_copy] == [4124, 4121, 3]


@pytest.mark.skipif(sys.platform == "win32", reason="names a data source in a file")
def test_rows_go_through_pyodbc_where_bulk_copy_cannot_log_in(server_site, database, monkeypatch):
    values = dict(database.server.address.values)
    place = "".join(f"{key}={values.pop(key)}\n" for key in ("Driver", "Server"))
    monkeypatch.setenv("ODBCINI", str(server_site.file("odbc.ini", f"[taxi]\n{place}")))
    server_site.set(CONNECTION_STRING=ConnectionString(values).odbc(DSN="taxi"))

    _, warned = server_site.spawn("load", server_site.file("a.csv", trips(1200))).communicate()
    diagnosis, _ = server_site.spawn("doctor").communicate()

    assert warned.count("Rows go through pyodbc") == 1
    assert re.search(r"ok +loading +through pyodbc", diagnosis)
    server_site.set(CONNECTION_STRING=database.connection_string)
    assert server_site.hashes() == sorted(map(row_hash, trips(1200)))


def test_rows_go_through_pyodbc_where_only_bulk_copy_cannot_connect(server_site, database):
    """As behind a gateway that drops a client which it does not know."""
    with proxy_for(server_site, cuts=lambda first, _: is_bulk_copy(first)) as proxy:
        server_site.set(CONNECTION_STRING=proxy.connection_string)
        said = server_site.spawn("load", server_site.file("a.csv", trips(1200))).communicate()[1]

    server_site.set(CONNECTION_STRING=database.connection_string)
    assert said.count("Rows go through pyodbc") == 1
    assert server_site.count() == 1200


def test_packet_size_reaches_both_clients(server_site, database):
    server_site.set(CONNECTION_STRING=f"{database.connection_string};Packet Size=12000")
    server, sessions = Server(server_site.settings), []

    def chunks():
        yield pa.record_batch({"batch_id": [1], "raw_id": [1]})
        sessions.extend(
            database.execute("SELECT 1 FROM sys.dm_exec_connections WHERE net_packet_size = 12000")
        )

    with closing(server.connect()):
        bulk.bulk_copy(server, "landing.YellowTripRaw", chunks())

    assert len(sessions) == 3  # pyodbc's, mssql-python's, and that of its bulk copy


def test_readers_error_is_not_blamed_on_the_server(server_site, database):
    def chunks():
        yield pa.record_batch({"batch_id": [1] * 9000, "raw_id": range(9000)})
        raise TaxiError("The reader failed.")

    with pytest.raises(TaxiError, match=r"^The reader failed"):
        bulk.bulk_copy(database.server, "landing.YellowTripRaw", chunks())


def test_bulk_copy_passes_on_the_servers_error_number(server_site, database):
    twice = pa.record_batch({"batch_id": [1, 1], "raw_id": [1, 1]})

    with pytest.raises(ServerError) as refused:
        bulk.bulk_copy(database.server, "landing.YellowTripRaw", [twice])

    assert refused.value.number == 2627


def test_timeout_fails_cleanly_and_names_its_setting(server_site, database):
    server_site.load(OFFICIAL, trips(10))
    path = server_site.file(OFFICIAL, trips(15))
    lock = sql.render("sqlserver/lock_core", contract=load_contracts()["yellow"])
    server_site.set(BULK_COPY_TIMEOUT_SECONDS=5)

    with closing(database.server.connect(autocommit=True)) as other:
        other.execute(f"BEGIN TRANSACTION;\n{lock}")
        said = server_site.taxi("load", path, status=1).stderr
        other.execute("ROLLBACK")

    assert "TAXIPIPELINE_BULK_COPY_TIMEOUT_SECONDS" in said
    assert server_site.count() == 10
    server_site.taxi("load", path)
    assert server_site.count() == 15
    server_site.assert_reconciled()


def test_timeout_is_not_tried_again(server_site, database):
    server_site.set(BULK_COPY_TIMEOUT_SECONDS=3)
    server_site.load("a.csv", trips(2))

    with closing(database.server.connect()) as other:
        other.execute("INSERT landing.YellowTripRaw (batch_id, raw_id) VALUES (2, 1)")
        said = server_site.taxi("load", server_site.file("b.csv", trips(2, "2024-02")), status=1)

    assert "TAXIPIPELINE_BULK_COPY_TIMEOUT_SECONDS" in said.stderr
    assert "Trying again" not in said.stderr


IDLE_WORKER = """
import sys, time
from taxi_assets.ledger import session
from taxi_assets.settings import load_settings
from taxi_assets.warehouse.connect import open_ledger
session.KEEP_ALIVE_SECONDS = float(sys.argv[1])
ledger = open_ledger(load_settings())
with session.SessionLocks(ledger).working("w"):
    time.sleep(3)
    print(ledger.batches())
"""


@pytest.mark.parametrize(("keep_alive", "status"), [(0.2, 0), (60, 1)])
def test_session_with_the_locks_outlives_a_gateway_that_ends_idle_ones(
    server_site, keep_alive, status
):
    with proxy_for(server_site) as proxy:
        proxy.idle_seconds = 2
        server_site.set(CONNECTION_STRING=f"{proxy.connection_string};ConnectRetryCount=0")
        command = [sys.executable, "-c", IDLE_WORKER, str(keep_alive)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == status, done.stderr


@pytest.mark.parametrize("after_bytes", [9_000, 25_000, 45_000, 200_000])
def test_dropped_connection_is_retried_or_fails_cleanly(server_site, database, after_bytes):
    server_site.load(OFFICIAL, trips(2000))
    path, cuts = server_site.file(OFFICIAL, trips(2100)), [1, 1]

    with proxy_for(
        server_site, cuts=lambda _, sent: sent > after_bytes and cuts and cuts.pop()
    ) as proxy:
        server_site.set(CONNECTION_STRING=proxy.connection_string)
        process = server_site.spawn("load", path)
        _, said = process.communicate()

    server_site.set(CONNECTION_STRING=database.connection_string)
    assert len(cuts) < 2
    assert "Traceback" not in said
    assert server_site.count() in ((2100,) if process.returncode == 0 else (2000, 2100))
    assert process.returncode == 0 or after_bytes < 200_000, said  # a cut in a bulk copy is retried
    server_site.taxi("load", path)
    assert server_site.count() == server_site.count("landing.YellowTripRaw") == 2100
    server_site.assert_reconciled()
