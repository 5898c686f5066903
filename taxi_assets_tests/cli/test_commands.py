import csv
import io
import json
import re
import subprocess
import sys

import dagster as dg
import pytest

from taxi_assets_tests.trips import reversal, row_hash, trip, trips

# The verification queries of the C# tool, unchanged.
BATCHES = """-- Status dos batches
SELECT batch_id, source_file_name, batch_status,
total_rows_read, total_rows_landed, total_rows_cleaned,
total_rows_rejected, total_rows_loaded,
started_at, finished_at
FROM ops.BatchControl
ORDER BY batch_id DESC;"""
STEPS = """SELECT step_name, step_status, rows_affected, message,
started_at, finished_at
FROM ops.ExecutionLog
WHERE batch_id = (SELECT MAX(batch_id) FROM ops.BatchControl)
ORDER BY log_id;"""
TOTAL = "SELECT COUNT(*) AS total_trips FROM core.Trip;"


def test_load_ends_with_a_summary_and_is_a_dagster_run(site):
    result = site.taxi("load", site.file("a.csv", [*trips(8), trip(0), reversal(trip(1))]))

    assert result.stdout.splitlines()[2].split() == [
        "2024-01",
        "a.csv",
        "1",
        "loaded",
        "10",
        "1",
        "1",
        "8",
        "yellow",
    ]
    assert "fare is negative" in result.stdout
    with dg.DagsterInstance.from_config(str(site.data / "dagster")) as instance:
        run, intake = instance.get_runs()
        assert (intake.is_success, intake.job_name) == (True, "taxi_intake")
        assert (run.is_success, run.job_name, run.run_id) == (
            True,
            "load_yellow",
            site.batch(1).dagster_run_id,
        )
        assert instance.get_materialized_partitions(dg.AssetKey(["core", "trip"])) == {"2024-01"}


def test_many_files_for_a_month_are_one_run_and_one_commit(site):
    files = [site.file(f"part{n}.csv", trips(range(n * 5, n * 5 + 8))) for n in range(4)]

    site.taxi("load", *files)

    assert site.count() == 23
    assert len(list(site.data.glob("warehouse/core/Trip/_delta_log/*.json"))) == 1
    with dg.DagsterInstance.from_config(str(site.data / "dagster")) as instance:
        assert [run.job_name for run in instance.get_runs()] == ["load_yellow", "taxi_intake"]


def test_range_goes_on_past_a_bad_month(site):
    for month in ("2024-01", "2024-03"):
        site.publish(month, trips(5, month))

    result = site.taxi("load", "2024-01..2024-03", status=1)

    assert [line.split()[3] for line in result.stdout.splitlines()[2:5]] == [
        "loaded",
        "failed",
        "loaded",
    ]
    assert site.count() == 10
    assert re.search(r"\[2/3] yellow 2024-0\d, about 0:00:", result.stderr)


def test_dry_run_gives_the_download_size(site, cdn):
    site.publish("2024-01", trips(5))
    site.taxi("load", "2024-01")
    size = site.publish("2024-02", trips(5, "2024-02")).stat().st_size

    lines = site.taxi("load", "2024-01..2024-03", "--dry-run").stdout.splitlines()

    assert [line.split()[1:] for line in lines[2:5]] == [
        ["already", "loaded"],
        ["download", f"{size:,}"],
        ["not", "on", "offer"],
    ]
    assert len(site.batches()) == 1


@pytest.mark.parametrize("content", [None, b"", b"PAR1 corrupt"])
def test_bad_file_gets_one_message_a_record_and_no_change(any_site, content):
    any_site.load("good.csv", trips(3))
    name = "yellow_tripdata_2024-01.parquet"

    result = any_site.taxi(
        "load", name if content is None else any_site.file(name, content), status=1
    )

    assert len(result.output.splitlines()) == 1
    assert (any_site.batch(2).batch_status, any_site.count()) == ("FAILED", 3)
    assert name in any_site.taxi("status").stdout


@pytest.mark.parametrize(
    "call",
    [
        "2024-13",
        "2024-1",
        "2008-12",
        "2999-01",
        "2024-03..2024-01",
        "2024-01 --max-rows 0",
        "2024-01 --fleet blue",
        "a b --replace 1",
        "a --add --replace 1",
        "a --max-rows 5 --replace 1",
        "zones --force",
    ],
)
def test_wrong_call_exits_2(site, call):
    site.taxi("load", *call.split(), status=2)

    assert not site.data.exists()


def test_verification_queries_of_the_old_tool_run_unchanged(any_site):
    any_site.load("a.csv", trips(4))

    def rows(query):
        return json.loads(any_site.taxi("sql", "--format", "json", query).stdout)

    assert (rows(BATCHES)[0]["batch_status"], rows(BATCHES)[0]["total_rows_loaded"]) == (
        "COMPLETED",
        4,
    )
    assert len(rows(STEPS)) == 8
    assert rows(TOTAL) == [{"total_trips": 4}]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM core.Trip",
        "DROP VIEW core.Trip",
        "SELECT 1; DELETE FROM ops.BatchControl",
        "COPY (SELECT 1) TO 'x.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'x.csv'",
        "ATTACH 'x.db'",
        "INSTALL httpfs",
    ],
)
def test_sql_is_read_only(site, query):
    assert "read-only" in site.taxi("sql", query, status=1).stderr
    assert not list(site.root.glob("x.*"))


def test_reading_an_empty_warehouse_creates_nothing(site):
    assert "Nothing is loaded yet" in site.taxi("status").stdout
    assert site.taxi("sql", "--format", "json", "FROM core.Trip, ops.BatchControl").stdout == "[]\n"
    assert "YellowTripRejected" in site.taxi("sql", "SHOW ALL TABLES").stdout
    assert "lists the tables" in site.taxi("sql", "FROM core.Trips", status=1).stderr
    assert not site.data.exists()


def test_text_from_files_stays_text(any_site):
    any_site.load(
        "a.csv", [trip(0), trip(1, fare_amount="=1+1", extra="-2.5", mta_tax='a,"b"\x1b[2J')]
    )
    query = "SELECT fare_amount, extra, mta_tax FROM staging.YellowTripRejected"

    as_csv = any_site.taxi("sql", "--format", "csv", query).stdout

    assert list(csv.reader(io.StringIO(as_csv)))[1] == ["'=1+1", "-2.5", 'a,"b"\x1b[2J']
    assert "\\x1b[2J" in any_site.taxi("sql", query).stdout


def test_status_and_trace(any_site):
    any_site.load("a.csv", "Title\n" + any_site.file("x.csv", trips(4)).read_text())

    (month,) = json.loads(any_site.taxi("status", "--json").stdout)["months"]
    story = json.loads(any_site.taxi("status", 1, "--json").stdout)
    trace = any_site.taxi("trace", 1_000_000_003).stdout

    assert (month["month"], month["rows_loaded"]) == ("2024-01", 4)
    assert [question for question, yes in story["answers"].items() if not yes] == ["rejected"]
    assert ["line", "5"] in [line.split() for line in trace.splitlines()]
    assert ["fare_amount", "7.5", "7.50"] in [line.split() for line in trace.splitlines()]
    assert row_hash(trip(2)).hex() in trace
    any_site.taxi("trace", 1_000_000_009, status=1)


def test_demo_keeps_to_its_own_folder(site):
    site.set(
        CONNECTION_STRING="Server=127.0.0.1,1;Database=x", ARCHIVE_DIRECTORY=site.root / "archive"
    )

    assert "ui --demo" in site.taxi("demo").stdout
    assert len(json.loads(site.taxi("status", "--demo", "--json").stdout)["months"]) == 3
    assert [path.name for path in site.data.iterdir()] == ["demo"]
    assert not (site.root / "archive").exists()


def test_demo_leaves_months_for_the_tutorial(site):
    site.taxi("demo")

    loaded = json.loads(site.taxi("load", "--demo", "--json", "latest").stdout)

    assert [(file["month"], file["result"]) for file in loaded["files"]] == [("2024-06", "loaded")]


@pytest.mark.parametrize("call", [["--help"], ["status"], ["sql", "FROM core.Trip"]])
def test_quick_commands_import_neither_dagster_nor_odbc(site, call):
    command = [sys.executable, "-X", "importtime", "-m", "taxi_assets.cli.main", *call]

    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()

    assert "click" in imported
    assert not {"dagster", "pyodbc"} & set(imported)
