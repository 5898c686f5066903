"""Loading the server that TAXI_TEST_CONNECTION_STRING names."""

import os
import shutil
import time
from contextlib import closing, contextmanager

import duckdb

from taxi_assets.contracts.files import load_contracts
from taxi_assets.warehouse.sqlserver import bulk, ddl
from taxi_assets_tests.benchmarks.harness import TAXI, Timing
from taxi_assets_tests.database import Database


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


def bulk_copy(bench):
    yellow, file = load_contracts()["yellow"], bench.month("2024-01", 200_000)
    table, types = yellow.tables["clean"], ddl.fleet_columns(yellow)["clean"]
    source = duckdb.read_parquet(str(file))
    names = {
        name: yellow.columns_by_spelling[name.replace("_", "").lower()] for name in source.columns
    }
    typed = [f"{old}::{yellow.columns[new].duckdb_type} AS {new}" for old, new in names.items()]
    rows = source.project(
        ", ".join(["1::BIGINT AS batch_id", "row_number() OVER () AS raw_id", *typed])
    ).to_arrow_table()
    with _database(bench) as (database, _):

        def timed(send, *arguments):
            database.execute(f"TRUNCATE TABLE {table}")
            started = time.perf_counter()
            send(database.server, table, *arguments, rows.combine_chunks().to_batches(100_000))
            return Timing(time.perf_counter() - started, 0)

        bench.compare(
            "200,000 rows by bulk copy, against `fast_executemany`",
            0.25,
            lambda: timed(bulk.bulk_copy),
            lambda: timed(bulk.execute_many, {n: types[n] for n in rows.schema.names}, None),
        )


def server_month(bench):
    for rows in map(int, os.environ.get("TAXI_BENCH_ROWS", "1000000 3000000").split()):
        with _database(bench) as (database, taxi):
            took = taxi("load", bench.month("2024-01", rows))
            steps = database.execute(
                "SELECT step_name, started_at, finished_at FROM ops.ExecutionLog ORDER BY log_id"
            )
            each = ", ".join(
                f"{name} {(end - start).total_seconds():.0f} s" for name, start, end in steps
            )
            print(
                (
                    f"| {rows:,} rows: {each} | {took.seconds:.1f} s | | | | "
                    f"{took.megabytes:,.0f} MB |"
                ),
                flush=True,
            )


def server_year(bench):
    with _database(bench) as (_, taxi):
        took = [taxi("load", bench.month(f"2024-{number:02}", 250_000)) for number in range(1, 13)]
        bench.compare(
            "The twelfth month of 250,000 rows, against the first",
            1.3,
            lambda: took[-1],
            lambda: took[0],
        )
