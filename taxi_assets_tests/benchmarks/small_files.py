"""Loads whose time goes to each run or each file, and not to rows. They are in CPU seconds."""

import os
import shutil
import statistics

import duckdb

from taxi_assets_tests.benchmarks.harness import TAXI

_TRIPS_IN_A_FILE = 100
_SPREAD = """
SELECT * EXCLUDE (earlier) REPLACE (tpep_pickup_datetime - earlier AS tpep_pickup_datetime,
    tpep_dropoff_datetime - earlier AS tpep_dropoff_datetime)
FROM (SELECT *, to_months((row_number() OVER () % {months})::INT) AS earlier FROM '{file}')
WHERE day(tpep_dropoff_datetime) < 28 AND year(tpep_pickup_datetime) = 2024
"""


def spread(bench, months=100):
    file = bench.folder / "spread.parquet"
    rows = _SPREAD.format(months=months, file=bench.month("2024-01", 50 * months))
    duckdb.sql(rows).write_parquet(str(file))
    _report(bench, f"A small file spread over {months} months", 68, lambda: bench.fresh_load(file))


def inbox(bench, files=2000):
    """Each has the next stretch of one month, as CSV."""
    month, folder = bench.month("2024-01", _TRIPS_IN_A_FILE * files), bench.folder / "small"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with duckdb.connect() as db:
        db.execute(f"CREATE TABLE trips AS FROM '{month}' ORDER BY tpep_pickup_datetime")
        for number in range(files):
            path = folder / f"trips-{number}.csv"
            db.sql(f"FROM trips WHERE rowid // {_TRIPS_IN_A_FILE} = {number}").write_csv(str(path))
            os.utime(path, (month.stat().st_mtime - 3600,) * 2)  # so that nobody seems to write it

    def load():
        shutil.rmtree(bench.data, ignore_errors=True)
        shutil.copytree(folder, bench.data / "input")
        timing = bench.time([*TAXI, "load"])
        assert not any((bench.data / "input").glob("*.csv"))
        return timing

    _report(bench, f"{files:,} small files in the inbox", 114, load)


def _report(bench, what, target, load):
    timings = [load() for _ in range(bench.repeats)]
    seconds = statistics.median(timing.cpu_seconds for timing in timings)
    memory = max(timing.megabytes for timing in timings)
    verdict = " MISSED" if seconds > target else ""
    print(
        f"| {what} | {seconds:.0f} CPU s{verdict} | | | {target} CPU s | {memory:,.0f} MB |",
        flush=True,
    )
