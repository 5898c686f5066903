"""Synthetic trips, and writing them the way files come."""

import csv
import gzip
import hashlib
import io
from datetime import datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

PICKUP, DROPOFF = "tpep_pickup_datetime", "tpep_dropoff_datetime"
KEY = ("VendorID", PICKUP, DROPOFF, "passenger_count", "trip_distance")
KEY += ("PULocationID", "DOLocationID", "fare_amount", "total_amount")


def trip(number=0, month="2024-01", **changes):
    """Trips with different numbers differ in their key, and do not look alike."""
    pickup = datetime.fromisoformat(f"{month}-01 00:00:17") + timedelta(
        minutes=number * 397 % 40000
    )
    fare = 5 + number % 40
    return {
        "VendorID": 1 + number % 2,
        PICKUP: pickup,
        DROPOFF: pickup + timedelta(minutes=4 + number % 30, seconds=11),
        "passenger_count": 1,
        "trip_distance": round(0.25 + number % 900 / 100, 2),
        "RatecodeID": 1,
        "store_and_fwd_flag": "N",
        "PULocationID": 1 + number % 263,
        "DOLocationID": 1 + number * 7 % 263,
        "payment_type": 1,
        "fare_amount": fare + 0.5,
        "extra": 1.0,
        "mta_tax": 0.5,
        "tip_amount": 2.25,
        "tolls_amount": 0.0,
        "improvement_surcharge": 1.0,
        "total_amount": fare + 5.25,
    } | changes


def trips(numbers, month="2024-01", **changes):
    numbers = range(numbers) if isinstance(numbers, int) else numbers
    return [trip(number, month, **changes) for number in numbers]


def without_seconds(rows):
    """As a spreadsheet saves them."""
    return [
        {
            name: value.replace(second=0) if isinstance(value, datetime) else value
            for name, value in row.items()
        }
        for row in rows
    ]


def reversal(row):
    return row | {"fare_amount": -row["fare_amount"], "total_amount": -row["total_amount"]}


def row_hash(row):
    """The documented hash, worked out without the pipeline."""

    def text(value):
        if isinstance(value, datetime):
            return f"{value:%Y-%m-%d %H:%M:%S.%f}"[:-3]
        return (
            f"{Decimal(str(value)):.2f}"
            if isinstance(value, float)
            else ""
            if value is None
            else str(value)
        )

    return hashlib.sha256("|".join(text(row[name]) for name in KEY).encode()).digest()


def as_csv(rows, delimiter=",", end="\n", spell=lambda value: value, **options):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator=end, **options)
    writer.writerow(rows[0])
    writer.writerows([spell(value) for value in row.values()] for row in rows)
    return out.getvalue()


def write(path, content):
    """`content` is rows, text, bytes or an Arrow table."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list):
        content = pa.Table.from_pylist(content) if path.suffix == ".parquet" else as_csv(content)
    if isinstance(content, pa.Table):
        pq.write_table(content, path)
        return path
    if isinstance(content, str):
        content = content.encode()
        content = gzip.compress(content, mtime=0) if path.suffix == ".gz" else content
    path.write_bytes(content)
    return path
