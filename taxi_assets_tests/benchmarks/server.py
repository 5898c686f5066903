"""Loading the server that TAXI_TEST_CONNECTION_STRING names."""

import os
import shutil
import sys
from contextlib import closing, contextmanager

import duckdb

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.warehouse.sqlserver import ddl
from taxi_assets_tests.benchmarks.harness import TAXI
from taxi_assets_tests.database import Database

ROWS = int(os.environ.get("TAXI_BENCH_ROWS", "2000000"))
# It imports nothing of ours, and its rows are typed, judged and hashed already.
_ONE_BULK_COPY = """
import os, sys, mssql_python, pyarrow.parquet as pq
rows = pq.ParquetFile(sys.argv[1])
mssql_python.connect(os.environ["TAXIPIPELINE_CONNECTION_STRING"], autocommit=True).cursor().bulkcopy_arrow(
    "dbo.Floor", rows.iter_batches(100_000), column_mappings=rows.schema_arrow.names, keep_nulls=True, timeout=3600)
"""


@contextmanager
def _database(bench):
    shutil.rmtree(bench.data, ignore_errors=True)
    with closing(Database(os.environ["TAXI_TEST_CONNECTION_STRING"])) as database:

        def taxi(*arguments, **settings):
            return bench.time(
                [*TAXI, *arguments], CONNECTION_STRING=database.connection_string, **settings
            )

        taxi("db", "init")
        yield database, taxi


def _floor(bench, month):
    """One bulk copy of the month's finished rows into a heap."""
    types = ddl.fleet_columns(load_contracts()["yellow"])["core"]
    finished = month.with_name("finished_rows.parquet")
    if not finished.exists():
        bench.fresh_load(month)
        with duckdb.connect(bench.data / "warehouse" / "taxi.duckdb", read_only=True) as db:
            db.sql("FROM core.Trip").write_parquet(str(finished))
    with _database(bench) as (database, _):
        columns = ", ".join(f"[{name}] {kind}" for name, kind in types.items())
        database.execute(f"CREATE TABLE dbo.Floor ({columns})")
        return bench.time(
            [sys.executable, "-c", _ONE_BULK_COPY, finished],
            CONNECTION_STRING=database.server.address.odbc(Driver=None),
        )


def _say_steps(database):
    last = "(SELECT MAX(batch_id) FROM ops.BatchControl)"
    steps = database.execute(
        "SELECT step_name, DATEDIFF(MILLISECOND, started_at, finished_at) FROM ops.ExecutionLog "
        f"WHERE batch_id = {last} ORDER BY log_id"
    )
    print(", ".join(f"{name} {ms / 1000:.0f} s" for name, ms in steps), file=sys.stderr)


def server_month(bench):
    month = bench.month("2024-01", ROWS)

    def load(**settings):
        with _database(bench) as (database, taxi):
            took = taxi("load", month, **settings)
            _say_steps(database)
            return took

    for what, target, settings in (
        ("A month", 3.3, {}),
        ("A month, landing only rejected rows", 2.2, {"LAND_REJECTED_ONLY": "true"}),
    ):
        bench.compare(
            f"{what}, against one bulk copy of its finished rows",
            target,
            lambda settings=settings: load(**settings),
            lambda: _floor(bench, month),
        )


def server_replace(bench):
    """The second version has the same trips, with other tips, as a republished month has."""
    first = bench.month("2024-01", ROWS)
    second = first.parent / "again" / first.name
    second.parent.mkdir(exist_ok=True)
    duckdb.sql(f"SELECT * REPLACE (tip_amount + 1 AS tip_amount) FROM '{first}'").write_parquet(
        str(second)
    )
    with _database(bench) as (database, taxi):
        took = [taxi("load", version) for version in (first, second)]
        _say_steps(database)
        bench.compare(
            "Replacing a month, against its first load", 1.3, lambda: took[1], lambda: took[0]
        )


def server_year(bench):
    with _database(bench) as (database, taxi):
        took = [taxi("load", bench.month(f"2024-{number:02}", ROWS)) for number in range(1, 13)]
        _say_steps(database)
        bench.compare(
            "The twelfth month, against the first", 1.3, lambda: took[-1], lambda: took[0]
        )
