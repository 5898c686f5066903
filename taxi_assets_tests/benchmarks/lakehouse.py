"""The lakehouse on a loopback PostgreSQL and moto, and Delta tables with a long log."""

import os
import shutil
import sys
from contextlib import contextmanager
from unittest import mock

import deltalake
import requests
from deltalake import transaction

from taxi_assets.storage.objects import ObjectPath
from taxi_assets.warehouse.delta.table import DeltaFolder, noting
from taxi_assets_tests.benchmarks.files import MONTH_ROWS
from taxi_assets_tests.benchmarks.harness import TAXI, Timing
from taxi_assets_tests.sources.postgres import postgres
from taxi_assets_tests.storage.servers import s3

_TOTALS = "SELECT date_trunc('day', pickup_datetime), count(*), sum(total_amount), avg(trip_distance) FROM {} GROUP BY ALL"
_UPLOAD = """
import s3fs, sys
store = s3fs.S3FileSystem()
for number, file in enumerate(sys.argv[1:]):
    store.put_file(file, f"plain/{number}")
"""
# One thread for each file's reads: with more, DuckDB's calls on one file object can interleave.
_DUCKDB = """
import duckdb, s3fs, sys
db = duckdb.connect(config={"async_threads": 0})
db.register_filesystem(s3fs.S3FileSystem(default_cache_type="none"))
db.execute(sys.argv[1]).fetchall()
"""


def lakehouse(bench):
    files = [bench.month(f"2024-{number:02}", MONTH_ROWS) for number in range(1, 13)]
    embedded = bench.fresh_load(*files)
    # The store has a file for each of these names, since it has no hard links.
    stored = [p for p in bench.data.rglob("*.parquet") if p.stat().st_size > 1e6]
    with _servers() as (_, bucket):
        bucket("plain")
        upload = bench.time([sys.executable, "-c", _UPLOAD, *stored])
    with _servers() as (settings, _):
        shutil.rmtree(bench.data)
        bench.time([*TAXI, "db", "init"], **settings)
        ours = bench.time([*TAXI, "load", *files], **settings)
        what = "12 months in the lakehouse, against the embedded load and a plain upload"
        bench.report(what, 1.3, [(ours, Timing(embedded.seconds + upload.seconds, 0))])
        core = ObjectPath(settings["STORAGE_URL"]) / "warehouse" / "core" / "Trip"
        objects = [str(core / path) for path in DeltaFolder(core, 7).snapshot().files]
        plain = _TOTALS.format(f"read_parquet({objects}, hive_partitioning = false)")
        bench.compare(
            "Their daily totals, against DuckDB on the same objects",
            1.3,
            lambda: bench.time([*TAXI, "sql", _TOTALS.format("core.Trip")], **settings),
            lambda: bench.time([sys.executable, "-c", _DUCKDB, plain]),
        )


def long_log(bench, commits=2000):
    first, second = (bench.month(month, MONTH_ROWS) for month in ("2024-01", "2024-02"))
    for count in (1, commits):
        bench.fresh_load(first)
        for name in ("core/Trip", "mart/YellowTripDailyZone", "mart/FleetMonth"):
            _lengthen(DeltaFolder(bench.data / "warehouse" / name, 7), count - 1)
        shutil.rmtree(bench.folder / f"log-{count}", ignore_errors=True)
        bench.data.rename(bench.folder / f"log-{count}")

    def load(count):
        shutil.rmtree(bench.data, ignore_errors=True)
        shutil.copytree(bench.folder / f"log-{count}", bench.data)
        os.sync()
        return bench.time([*TAXI, "load", second])

    what = f"A month into tables of {commits:,} commits, against tables of one"
    bench.compare(what, 1.1, lambda: load(commits), lambda: load(1))


def _lengthen(folder, commits):
    """Each commit replaces a file, so the checkpoints have as many tombstones."""
    found, table = folder.snapshot(), deltalake.DeltaTable(folder.path)
    for number in range(commits):
        gone = transaction.RemoveAction(f"{number}_gone.parquet", True, 2**42)
        table.create_write_transaction(
            [gone],
            "append",
            table.schema(),
            table.metadata().partition_columns,
            commit_properties=noting(found.note, len(found.files)),
        )
        table.update_incremental()


@contextmanager
def _servers():
    with postgres() as url, s3() as environment, mock.patch.dict(os.environ, environment):

        def bucket(name):
            requests.put(f"{environment['AWS_ENDPOINT_URL']}/{name}", timeout=30).raise_for_status()

        bucket("lake")
        yield {"CONNECTION_STRING": url, "STORAGE_URL": "s3://lake/taxi"}, bucket
