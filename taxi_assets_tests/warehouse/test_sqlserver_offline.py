"""What can be checked of the SQL Server code without a server."""

import itertools
import shutil
import subprocess
import sys
import sysconfig

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxi_assets import sql
from taxi_assets.contracts.files import load_contracts
from taxi_assets.ledger.schema import upgrades_as_t_sql
from taxi_assets.settings import Settings
from taxi_assets.warehouse.sqlserver import ddl
from taxi_assets.warehouse.sqlserver.sender import full_chunks
from taxi_assets.warehouse.sqlserver.server import Server
from taxi_assets_tests.trips import trips


def test_all_t_sql_parses_with_microsofts_grammar(site):
    parser = shutil.which("maxdop", path=sysconfig.get_path("scripts"))
    assert parser, "maxdop is missing: install the `test` extra"
    yellow = load_contracts()["yellow"]
    others = [
        sql.render("sqlserver/retention", tables=yellow.tables, batch_id=1),
        sql.render("sqlserver/lock_core", contract=yellow),
        sql.render("sqlserver/unknown_batch", tables=[yellow.tables["raw"], "core.Trip"]),
        *(
            sql.render(
                "sqlserver/total_by_day",
                contract=contract,
                month="2024-01",
                totals=ddl.totals_table(contract),
                batch_ids=[1, 2],
                quoted=sql.bracketed,
            )
            for contract in load_contracts().values()
        ),
        # The script has these inside strings, which the grammar does not look into.
        *(statement for *_, statements in upgrades_as_t_sql() for statement in statements),
    ]
    script = "\nGO\n".join([site.taxi("db", "script", "--database", "a]b'c").stdout, *others])

    def parse(text):
        return subprocess.run(
            [parser, "--parser-version", "2019"],
            input=text,
            text=True,
            capture_output=True,
            check=False,
        )

    assert parse(script).stderr == ""
    assert parse(script.replace("SET NOCOUNT ON;", "SET NOCOUNT;", 1)).returncode
    for name in (
        "ops.usp_start_batch", "ops.usp_finish_batch", "ops.usp_log_error",
        "landing.usp_insert_yellow_trip_raw", "staging.usp_clean_yellow_trip_data",
        "staging.usp_reject_invalid_yellow_trip_data", "staging.usp_deduplicate_yellow_trip_data",
        "core.usp_load_trip",
    ):  # fmt: skip
        assert f"CREATE PROCEDURE {name}\n" in script


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM core.Trip",
        "SELECT 1 DELETE core.Trip",
        "SELECT 1DELETE core.Trip",
        "SELECT * INTO x FROM core.Trip",
        "WITH t AS (SELECT * FROM core.Trip) DELETE t",
        "SELECT 1 /* /* */ ' */ DROP TABLE x --'",
        "sp_who",
    ],
)
def test_sql_is_read_only_before_it_connects(site, query):
    site.set(CONNECTION_STRING="Server=127.0.0.1,1;Database=x")

    assert "read-only" in site.taxi("sql", query, status=1).stderr


@pytest.mark.parametrize(
    ("text", "may_pass", "number"),
    [
        ("40001 [40001] [SQL Server]… deadlock victim. (1205) (SQLExecDirectW)", True, 1205),
        ("Sql Error: 1205: Class 13: State 51: … deadlock victim. on DB in  at line 1", True, 1205),
        ("Sql Error: 40501: Class 20: State 1: The service is currently busy.", True, 40501),
        ("… was forcibly closed by the remote host. (os error 10054)", True, None),
        ("Sql Error: 9002: Class 17: State 2: The transaction log is full.", False, 9002),
    ],
)  # fmt: skip
def test_errors_of_both_drivers_are_understood(text, may_pass, number):
    error = Server(Settings(connection_string="Server=db;Database=x")).explained(RuntimeError(text))

    assert (error.may_pass, error.number) == (may_pass, number)
    assert error.kind != "other"


@given(st.lists(st.integers(0, 30), max_size=8), st.integers(1, 20))
def test_chunks_are_full_and_keep_every_row_in_order(lengths, size):
    numbers = itertools.count()
    pieces = [
        pa.record_batch({"n": pa.array(itertools.islice(numbers, n), pa.int64())}) for n in lengths
    ]

    chunks = [chunk["n"].to_pylist() for chunk in full_chunks(pieces, size)]

    rows = list(range(sum(lengths)))
    assert chunks == [rows[at : at + size] for at in rows[::size]]


def test_script_changes_nothing_before_its_guard(site):
    script = site.taxi("db", "script").stdout

    assert script.index("SET NOEXEC ON") < min(map(script.index, ("ALTER ", "CREATE SCHEMA")))


def test_embedded_warehouse_needs_no_odbc(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyodbc", None)
    site.taxi("load", site.file("a.csv", trips(3)))
    assert "embedded, with 1 batches" in site.taxi("doctor", status=1).stdout

    site.set(CONNECTION_STRING="Server=127.0.0.1,1;Database=x")

    assert "ODBC Driver 18" in site.taxi("status", status=1).stderr
