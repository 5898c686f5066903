"""Loading Parquet and CSV months through the command line."""

import shutil
import sys

import duckdb

from taxi_assets_tests.benchmarks.harness import EMPTY_PROJECT, TAXI, Timing

MONTH_ROWS = 3_000_000


def against_script(bench, what, target, *files):
    bench.compare(
        what, target, lambda: bench.fresh_load(*files), lambda: bench.baseline("script", *files)
    )


def month(bench):
    file = bench.month("2024-01", MONTH_ROWS)
    against_script(bench, "One month, against `script`", 1.15, file)
    size = file.stat().st_size
    used = bench.disk_bytes()
    print(
        f"| Disk, against the source | {used / 1e6:.0f} MB | {size / 1e6:.0f} MB | "
        f"{used / size:.2f} | 2.6 | |"
    )
    for what, work in (
        ("A Dagster run that does nothing", lambda: bench.time([sys.executable, EMPTY_PROJECT])),
        ("The baseline `copy`", lambda: bench.baseline("copy", file)),
    ):
        bench.compare(
            f"{what}, against `script`", None, work, lambda: bench.baseline("script", file)
        )


def python_api(bench):
    file = bench.month("2024-01", MONTH_ROWS)
    query = "SELECT pickup_zone_id, count(*), sum(revenue) FROM mart.AllTrips GROUP BY ALL"

    def python(call, argument):
        return bench.time(
            [
                sys.executable,
                "-c",
                f"import sys, taxi_assets; taxi_assets.{call}(sys.argv[1])",
                argument,
            ]
        )

    def load():
        shutil.rmtree(bench.data, ignore_errors=True)
        return python("load", file)

    bench.compare(
        "One month by `taxi_assets.load`, against `taxi load`",
        None,
        load,
        lambda: bench.fresh_load(file),
    )
    bench.compare(
        "A query by `taxi_assets.connect`, against `taxi sql`",
        None,
        lambda: python("connect().query", query),
        lambda: bench.time([*TAXI, "sql", query]),
    )


def year(bench):
    files = [bench.month(f"2024-{number:02}", MONTH_ROWS) for number in range(1, 13)]
    against_script(bench, "12 months, against `script`", 0.55, *files)
    for arguments in (["--help"], ["status"], ["sql", "SELECT count(*) FROM core.Trip"]):
        bench.compare(
            f"`taxi {arguments[0]}` on 12 months, against `import dagster`",
            1,
            lambda arguments=arguments: bench.time([*TAXI, *arguments]),
            lambda: bench.time([sys.executable, "-c", "import dagster"]),
        )
    _aggregate(bench, files)


def _aggregate(bench, files):
    """Start-up is what the same query takes on no rows."""
    query = "SELECT date_trunc('day', {}), count(*), sum(total_amount), avg(trip_distance) FROM {} GROUP BY ALL"

    def net(*parts):
        whole, start_up = (
            bench.time([*TAXI, "sql", query.format(parts[0], f"{parts[1]} WHERE {rows}")])
            for rows in ("true", "false")
        )
        return Timing(whole.seconds - start_up.seconds, whole.megabytes)

    bench.compare(
        "Daily totals of 12 months of core, against the source files",
        1.3,
        lambda: net("pickup_datetime", "core.Trip"),
        lambda: net("tpep_pickup_datetime", f"read_parquet({[*map(str, files)]})"),
    )


def large(bench):
    against_script(
        bench, "30 million rows, against `script`", 0.42, bench.month("2024-01", 30_000_000)
    )


def sizes(bench):
    """The TLC's smallest and largest yellow months."""
    for rows in (238_000, 16_100_000):
        against_script(
            bench, f"{rows:,} rows, against `script`", None, bench.month("2024-01", rows)
        )


def csv(bench):
    clean = bench.month("2024-01", MONTH_ROWS, ".csv")
    against_script(bench, "One CSV month, against `script`", 1.3, clean)
    for what, write in (
        ("Mixed line ends", _mixed_ends),
        ("Surplus fields", _surplus),
        ("US dates", _us_dates),
    ):
        odd = clean.parent / write.__name__ / clean.name
        if not odd.exists():
            odd.parent.mkdir(exist_ok=True)
            write(clean, odd)
        bench.compare(
            f"{what}, against a clean CSV",
            2,
            lambda odd=odd: bench.fresh_load(odd),
            lambda: bench.fresh_load(clean),
        )


def large_csv(bench):
    against_script(
        bench,
        "16 million rows of CSV, against `script`",
        1.3,
        bench.month("2024-01", 16_000_000, ".csv"),
    )


def _rewrite(source, target, after_header, line_end):
    with source.open("rb") as lines, target.open("wb") as out:
        out.write(lines.readline() + after_header)
        while block := lines.read(1 << 24):
            out.write(block.replace(b"\n", line_end))


def _mixed_ends(source, target):
    _rewrite(source, target, b"\r\n", b"\r\n")


def _surplus(source, target):
    _rewrite(source, target, b"", b",,\n")


def _us_dates(source, target):
    rows = duckdb.read_csv(str(source))
    rows.write_csv(str(target), timestamp_format="%m/%d/%Y %I:%M:%S %p")
