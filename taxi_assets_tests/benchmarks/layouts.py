"""One synthetic month in other layouts and formats, and later changes to it, against its plain load."""

import gzip
import shutil
from dataclasses import replace

import duckdb
import pyarrow.parquet as pq

from taxi_assets_tests.benchmarks.files import MONTH_ROWS
from taxi_assets_tests.benchmarks.harness import TAXI

AS_2009 = """
SELECT ['CMT', 'VTS', 'DDS'][1 + VendorID % 3] AS vendor_name,
    tpep_pickup_datetime::VARCHAR AS Trip_Pickup_DateTime, tpep_dropoff_datetime::VARCHAR AS Trip_Dropoff_DateTime,
    passenger_count AS Passenger_Count, trip_distance AS Trip_Distance,
    round(-74.02 + hash(tpep_pickup_datetime, PULocationID) % 90000 / 1e6, 6) AS Start_Lon,
    round(40.7 + hash(PULocationID, tpep_pickup_datetime) % 90000 / 1e6, 6) AS Start_Lat,
    NULL::DOUBLE AS Rate_Code, NULL::DOUBLE AS store_and_forward,
    round(-74.02 + hash(tpep_dropoff_datetime, DOLocationID) % 90000 / 1e6, 6) AS End_Lon,
    round(40.7 + hash(DOLocationID, tpep_dropoff_datetime) % 90000 / 1e6, 6) AS End_Lat,
    ['CASH', 'Credit', 'Cash', 'No Charge', 'CREDIT'][1 + payment_type % 5] AS Payment_Type,
    fare_amount AS Fare_Amt, extra AS surcharge, mta_tax, tip_amount AS Tip_Amt, tolls_amount AS Tolls_Amt,
    total_amount AS Total_Amt
FROM trips
"""
MANY_REJECTED = "SELECT * REPLACE (if(hash(tpep_pickup_datetime) % 5 = 0, -fare_amount, fare_amount) AS fare_amount) FROM trips"
HALF_TWICE = "SELECT trips.* FROM trips, range(2) WHERE hash(tpep_pickup_datetime) % 2 = 0"
OVER_A_YEAR = """
SELECT trips.* REPLACE (tpep_pickup_datetime + to_days(later) AS tpep_pickup_datetime,
    tpep_dropoff_datetime + to_days(later) AS tpep_dropoff_datetime)
FROM trips, LATERAL (SELECT (hash(tpep_pickup_datetime) % 11 * 31)::INT AS later)
"""
CORRECTED = "SELECT * REPLACE (tip_amount + 1 AS tip_amount) FROM trips"
RESTATED = """
SELECT * REPLACE (if(hash(trips) % 33 = 1, total_amount + 1, total_amount) AS total_amount)
FROM (FROM trips WHERE hash(trips) % 33 > 0 UNION ALL FROM '{}' USING SAMPLE 3% (bernoulli, 1)) AS trips
ORDER BY hash(trips)
"""
HALF_A_MONTH_LATER = """
SELECT trips.* REPLACE (tpep_pickup_datetime + to_days(later) AS tpep_pickup_datetime,
    tpep_dropoff_datetime + to_days(later) AS tpep_dropoff_datetime)
FROM trips, LATERAL (SELECT if(day(tpep_pickup_datetime) < 16, 31, 0) AS later)
"""
HALF_OF_THE_TRIPS = "FROM trips WHERE hash(tpep_pickup_datetime) % 2 = 0"
EVERY_OTHER_TRIP = """
FROM (FROM trips WHERE hash(tpep_pickup_datetime) % 2 = 0 UNION ALL FROM '{}' WHERE hash(tpep_pickup_datetime) % 2 = 1)
ORDER BY date_trunc('hour', tpep_pickup_datetime)
"""
WITHOUT_SECONDS = """
SELECT * REPLACE (date_trunc('minute', tpep_pickup_datetime) AS tpep_pickup_datetime,
    date_trunc('minute', tpep_dropoff_datetime) AS tpep_dropoff_datetime)
FROM ({})
"""
DECIMAL_COMMAS = "SELECT replace(COLUMNS(*)::VARCHAR, '.', ',') FROM trips"


def _copied(query="FROM trips", options="FORMAT parquet"):
    def write(source, target):
        with duckdb.connect() as db:
            db.read_parquet(str(source)).create_view("trips")
            db.execute(f"COPY ({query}) TO '{target}' ({options})")

    return write


def _one_row_group(source, target):
    table = pq.read_table(source)
    pq.write_table(table, target, row_group_size=len(table), compression="gzip")


def _from_csv(opener):
    def write(source, target):
        plain = target.with_name("plain.csv")
        _copied(options="FORMAT csv")(source, plain)
        with plain.open() as text, opener(target) as out:
            shutil.copyfileobj(text, out)
        plain.unlink()

    return write


_gzipped = _from_csv(lambda path: gzip.open(path, "wt", compresslevel=1))  # noqa: SIM115
_utf_16 = _from_csv(lambda path: path.open("w", encoding="utf-16"))
LAYOUTS = [
    ("One row group, gzip", "a_2024-01.parquet", _one_row_group),
    ("2009's layout", "b_2024-01.parquet", _copied(AS_2009)),
    ("A fifth rejected", "c_2024-01.parquet", _copied(MANY_REJECTED)),
    ("Every trip twice", "d_2024-01.parquet", _copied(HALF_TWICE)),
    ("Spread over a year", "e.parquet", _copied(OVER_A_YEAR)),
    ("CSV, all quoted", "f_2024-01.csv", _copied(options="FORMAT csv, FORCE_QUOTE *")),
    ("CSV, decimal commas", "g_2024-01.csv", _copied(DECIMAL_COMMAS, "FORMAT csv, DELIMITER ';'")),
    ("CSV, gzipped", "h_2024-01.csv.gz", _gzipped),
    ("CSV, UTF-16", "i_2024-01.csv", _utf_16),
    ("JSON Lines", "j_2024-01.jsonl", _copied(options="FORMAT json")),
    ("JSON array", "k_2024-01.json", _copied(options="FORMAT json, ARRAY true")),
]


def _variant(bench, name, write, rows=MONTH_ROWS):
    source = bench.month("2024-01", rows)
    target = source.parent / "layouts" / name
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        write(source, target)
    return target


def layouts(bench):
    for what, name, write in LAYOUTS:
        file = _variant(bench, name, write)
        kind = "Parquet" if file.suffix == ".parquet" else "CSV"
        plain = bench.month("2024-01", MONTH_ROWS, f".{kind.lower()}")
        bench.compare(
            f"{what}, against plain {kind}",
            None,
            lambda file=file: bench.fresh_load(file),
            lambda plain=plain: bench.fresh_load(plain),
        )


def export(bench):
    file = _variant(bench, "export.csv", _copied(OVER_A_YEAR, "FORMAT csv"), 16_000_000)
    bench.compare(
        "16 million CSV rows spread over a year, against those of one month",
        None,
        lambda: bench.fresh_load(file),
        lambda: bench.fresh_load(bench.month("2024-01", 16_000_000, ".csv")),
    )


def pieces(bench):
    plain = bench.month("2024-01", MONTH_ROWS)
    days = [
        _variant(
            bench,
            f"day{day:02}.parquet",
            _copied(f"FROM trips WHERE day(tpep_pickup_datetime) = {day}"),
        )
        for day in range(1, 32)
    ]
    for what, files in (
        ("31 daily files", days),
        ("A folder of 300 parts", [_variant(bench, "spark", _in_parts)]),
    ):
        bench.compare(
            f"{what}, against one file",
            2,
            lambda files=files: bench.fresh_load(*files),
            lambda: bench.fresh_load(plain),
        )


def _in_parts(source, target):
    table = pq.read_table(source)
    rows = -(-len(table) // 300)
    target.mkdir()
    for part in range(300):
        pq.write_table(table.slice(part * rows, rows), target / f"part-{part:05}.parquet")


def _other_trips(bench):
    return replace(bench, seed=bench.seed + 1000).month("2024-01", MONTH_ROWS)


def overlap(bench):
    plain = bench.month("2024-01", MONTH_ROWS)
    mixed = EVERY_OTHER_TRIP.format(_other_trips(bench))
    for what, name, query in (
        ("A second file of just half of its trips", "half.parquet", HALF_OF_THE_TRIPS),
        ("One as large, with every other trip in common", "mixed.parquet", mixed),
        ("The same, without seconds", "minutes.parquet", WITHOUT_SECONDS.format(mixed)),
        ("One as large, half of it in the next month", "later.parquet", HALF_A_MONTH_LATER),
    ):
        _after_a_load(bench, what, 1.5, plain, ["load", _variant(bench, name, _copied(query))])


def republished(bench):
    plain = bench.month("2024-01", MONTH_ROWS)
    for what, name, query in (
        ("every tip changed", "tips", CORRECTED),
        ("shuffled, with 3% each added, removed and changed", "mixed", RESTATED),
    ):
        text = query.format(_other_trips(bench))
        file = _variant(bench, f"{name}/{plain.name}", _copied(text))
        _after_a_load(bench, f"A republished month, {what}", 1.5, plain, ["load", file])
        _after_a_load(bench, "Its preview", 1.5, plain, ["load", file, "--preview"])


def changes(bench):
    plain, others = bench.month("2024-01", MONTH_ROWS), f"FROM '{_other_trips(bench)}'"
    for what, arguments in (
        ("A second file for it", ["load", _variant(bench, "more.parquet", _copied(others))]),
        ("The same file again", ["load", plain]),
        ("`taxi reprocess`", ["reprocess", 1]),
        ("`taxi verify`", ["verify"]),
    ):
        _after_a_load(bench, what, None, plain, arguments)


def _after_a_load(bench, what, target, file, arguments):
    first_loads = []

    def later():
        first_loads.append(bench.fresh_load(file))
        return bench.time([*TAXI, *arguments])

    bench.compare(f"{what}, against the first load", target, later, first_loads.pop)
