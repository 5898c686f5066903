"""What can be checked of the SQL Server code without a server."""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from taxi_assets import sql
from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.settings import Settings
from taxi_assets.upgrades.schema import upgrades_as_t_sql
from taxi_assets.warehouse.sqlserver import ddl
from taxi_assets.warehouse.sqlserver.server import Server, ServerError
from taxi_assets_tests.trips import trips
from taxi_assets_tests.warehouse.test_sqlserver_rules import CONDITIONS, as_t_sql


def test_all_t_sql_parses_with_microsofts_grammar(site):
    parser = shutil.which("maxdop", path=sysconfig.get_path("scripts"))
    assert parser, "maxdop is missing: install the `test` extra"
    yellow = load_contracts()["yellow"]
    of_a_batch = {"batch_id": 1, "quoted": sql.bracketed, "is_t_sql": True}
    others = [
        sql.render("sqlserver/retention", tables=yellow.tables, batch_id=1, first=1, last=9),
        sql.render("sqlserver/lock_core", contract=yellow),
        sql.render("sqlserver/take_lock", name="it's", mode="Shared", wait_ms=0, keep=False),
        sql.render("sqlserver/release_lock", name="it's"),
        site.taxi("db", "script", "--azure", "--columnstore").stdout,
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
        *(
            text
            for contract in load_contracts().values()
            for text in (
                sql.render("sqlserver/batch_totals", contract=contract, totals="t", **of_a_batch),
                sql.render("column_sums", columns=contract.core_columns, rows="t", **of_a_batch),
            )
        ),
        *(f"SELECT 1 WHERE {as_t_sql(condition)}" for condition in CONDITIONS),
        # The script has these inside strings, which the grammar does not look into.
        *(one.text for one in ddl.definitions(load_contracts().values())),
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
    assert parse(script.replace("SET NOCOUNT ON;", "SET NOCOUNT;")).returncode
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
        ("HYT00 [HYT00] [Microsoft]Query timeout expired (0) (SQLExecDirectW)", False, None),
        ("42000 … because of excessive transaction log space usage. (40552)", False, 40552),
        ("42000 The database 'x' has reached its size quota. (40544) (SQLExecute)", False, 40544),
    ],
)  # fmt: skip
def test_errors_of_both_drivers_are_understood(text, may_pass, number):
    error = Server(Settings(connection_string="Server=db;Database=x")).explained(RuntimeError(text))

    assert (error.may_pass, error.number) == (may_pass, number)
    assert error.kind != "other"


@pytest.mark.parametrize("server", ["tcp:taxi.database.windows.net,1433", None])
def test_script_for_azure_neither_creates_nor_changes_database(site, server):
    site.set(CONNECTION_STRING=f"Server={server or 'db'};Database=Trips")

    script = site.taxi("db", "script", *[] if server else ["--azure"]).stdout

    assert not re.search(r"(?m)^\s*(USE|CREATE DATABASE) ", script)
    assert "IF DB_NAME() <> N'Trips'" in script


def test_every_table_and_index_of_trips_is_compressed(site):
    created = re.findall(
        r"CREATE (?:TABLE|(?:UNIQUE )?INDEX \w+ ON) \w+\.\w*Trip[^;]*",
        site.taxi("db", "script").stdout,
    )

    assert len(created) > 40
    assert [one for one in created if "DATA_COMPRESSION = PAGE" not in one] == []


@pytest.mark.skipif(sys.platform != "linux", reason="stands in for the Azure CLI with a script")
def test_entra_default_logs_in_with_a_token_from_the_usual_sources(site, monkeypatch):
    import mssql_python_odbc

    pytest.importorskip("pyodbc", reason="unixODBC is not installed", exc_type=ImportError)
    machine = platform.machine().replace("aarch64", "arm64")
    bundled = Path(mssql_python_odbc.__file__).parent / "libs/linux/debian_ubuntu" / machine / "lib"
    drivers = [*bundled.glob("libmsodbcsql*")]
    az = site.file("az", "#!/bin/sh\necho 'Please run az login' >&2; exit 1\n")
    az.chmod(0o755)
    monkeypatch.setenv("PATH", f"{az.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")  # so nothing else is asked
    site.set(
        CONNECTION_STRING=f"Driver={{{drivers[-1]}}};Server=127.0.0.1,1;Database=x;"
        "Packet Size=8192;Connect Timeout=1;Authentication=Active Directory Default"
    )

    assert "Entra gave no token" in (said := site.taxi("status", status=1).stderr)
    assert "port" not in said
    az.write_text("""#!/bin/sh\necho '{"accessToken": "synthetic", "expires_on": 4102444800}'\n""")

    # The driver takes the token and the settings, and gets as far as the closed port.
    assert "Check the server's name and port" in site.taxi("status", status=1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="stands in for the Azure CLI with a script")
@pytest.mark.parametrize(
    ("host", "authority", "scope", "timeout"),
    [
        ("tcp:x.database.windows.net,1433", "", "database.windows.net", 60),
        ("X.Database.UsGovCloudApi.net", "", "database.usgovcloudapi.net", 60),
        ("x.database.chinacloudapi.cn", "", "database.chinacloudapi.cn", 60),
        ("private", "https://login.microsoftonline.us", "database.usgovcloudapi.net", 30),
    ],
)
def test_token_is_for_the_servers_own_cloud(site, monkeypatch, host, authority, scope, timeout):
    """Nothing connects: the stand-in answers with its own arguments."""
    answer = """echo "{\\"accessToken\\": \\"$*\\", \\"expires_on\\": 4102444800}\""""
    (az := site.file("az", f"#!/bin/sh\n{answer}\n")).chmod(0o755)
    monkeypatch.setenv("PATH", f"{az.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    monkeypatch.setenv("AZURE_AUTHORITY_HOST", authority)
    server = Server(Settings(connection_string=f"Server={host};Database=x"))

    token = server.get_token("https://database.windows.net/.default").token

    assert (token.split()[-1], server.address.login_timeout) == (f"https://{scope}", timeout)


def test_login_waits_for_a_serverless_database_to_resume(monkeypatch):
    pyodbc = pytest.importorskip("pyodbc", reason="unixODBC is not installed", exc_type=ImportError)
    paused = pyodbc.Error("HY000", "Database 'x' is not currently available. (40613)")
    answers = [paused, paused, pyodbc.Error("28000", "Login failed. (18456)"), paused]

    def connect(*_, **__):
        raise answers.pop(0) if len(answers) > 1 else answers[0]

    monkeypatch.setattr(pyodbc, "connect", connect)
    text = "Driver=d;Server=127.0.0.1,1;Database=x;Timeout=1"
    server = Server(Settings(connection_string=text, http_backoff_seconds=0.01))

    for said in ("Login failed", "not currently available"):
        with pytest.raises(ServerError, match=said):
            server.connect()


def test_script_changes_nothing_before_its_guard(site):
    script = site.taxi("db", "script").stdout

    assert script.index("SET NOEXEC ON") < min(map(script.index, ("ALTER ", "CREATE SCHEMA")))


def test_embedded_warehouse_needs_no_odbc(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyodbc", None)
    site.taxi("load", site.file("a.csv", trips(3)))
    assert "embedded, with 1 batches" in site.taxi("doctor", status=1).stdout

    site.set(CONNECTION_STRING="Server=127.0.0.1,1;Database=x")

    assert "ODBC Driver 18" in site.taxi("status", status=1).stderr
