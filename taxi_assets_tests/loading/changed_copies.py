"""Trips of each fleet, real and synthetic, and the changes that a copy of them may have had."""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from taxi_assets import sql

_NAMES = {
    "pickup": ("tpep_pickup_datetime", "lpep_pickup_datetime", "pickup_datetime"),
    "dropoff": ("tpep_dropoff_datetime", "lpep_dropoff_datetime", "dropoff_datetime"),
    "vendor": ("vendorid", "hvfhs_license_num", "dispatching_base_num"),
    "passengers": ("passenger_count",),
    "miles": ("trip_distance", "trip_miles"),
    "from": ("pulocationid", "pickup_longitude"),
    "to": ("dolocationid", "dropoff_latitude"),
    "fare": ("fare_amount", "base_passenger_fare"),
    "total": ("total_amount", "driver_pay"),
}
REAL = {
    "real green": ("green", "whole_months/green_tripdata_2024-01.parquet"),
    "real yellow": ("yellow", "samples/yellow_2025-01_head10k.parquet"),
    "real fhvhv": ("fhvhv", "samples/fhvhv_2020-04_random1k.csv"),
    "real fhv": ("fhv", "samples/fhv_2020-04_random1k.csv"),
}
SYNTHETIC = {f"synthetic {fleet}": fleet for fleet in ("yellow", "green", "fhvhv", "fhv")}


def column(row, role):
    """The name of the column that has this role, or None."""
    names = {name.lower(): name for name in row}
    return next((names[name] for name in _NAMES[role] if name in names), None)


def real_trips(path, count):
    """The first trips of the tenth day onwards, or the last, so that they are as dense as any."""
    with sql.connect() as db:
        rows = sql.records(db, f"SELECT DISTINCT * FROM {sql.file_literal(path)} ORDER BY ALL")
    pickup = column(rows[0], "pickup")
    rows.sort(key=lambda row: row[pickup])
    start = min(len(rows) // 3, max(0, len(rows) - count))
    return rows[start : start + count]


def synthetic_trips(fleet, count, seed=0):
    """Three days of popular zones and like fares, so that many trips resemble each other."""
    chance, rows = random.Random(f"{fleet} {seed}"), []
    for second in sorted(chance.sample(range(3 * 86_400), count)):
        pickup = datetime(2024, 1, 9) + timedelta(seconds=second)
        miles = round(chance.lognormvariate(0.6, 0.8), 2)
        dropoff = pickup + timedelta(seconds=int(90 + miles * 200 + chance.expovariate(1 / 200)))
        start, end = (int(chance.paretovariate(0.6)) * 37 % 263 + 1 for _ in range(2))
        fare = round(3 + 0.7 * round(miles * 5 + (dropoff - pickup).seconds / 120), 2)
        total = round(fare * chance.choice([1, 1.2, 1.25]) + 4, 2)
        if fleet in ("yellow", "green"):
            prefix = "tpep" if fleet == "yellow" else "lpep"
            row = {f"{prefix}_pickup_datetime": pickup, f"{prefix}_dropoff_datetime": dropoff}
            row |= {
                "VendorID": chance.choice([1, 2, 2]),
                "passenger_count": chance.choice([1, 1, 2]),
            }
            row |= {"trip_distance": miles, "fare_amount": fare, "total_amount": total}
        else:
            row = {"pickup_datetime": pickup, "dropoff_datetime": dropoff}
            row["dispatching_base_num"] = f"B{int(chance.paretovariate(1)):05}"
        if fleet == "fhvhv":
            row |= {"hvfhs_license_num": chance.choice(["HV0003", "HV0005"]), "trip_miles": miles}
            row |= {"request_datetime": pickup - timedelta(seconds=chance.randrange(60, 600))}
            row |= {"base_passenger_fare": fare, "driver_pay": round(fare * 0.7, 2)}
        if fleet == "green":  # as in its first years
            for name, middle in (("longitude", -73.97), ("latitude", 40.75)):
                row |= {f"{at}_{name}": chance.gauss(middle, 0.02) for at in ("pickup", "dropoff")}
        else:
            row |= {"PULocationID": start, "DOLocationID": end}
        rows.append(row)
    return rows


@dataclass(frozen=True)
class Change:
    name: str
    roles: tuple[str, ...]
    of: object  # a function of a value and a source of chance

    def fits(self, row):
        return all(column(row, role) for role in self.roles)

    def apply(self, rows, chance):
        names = [column(rows[0], role) for role in self.roles]
        return [
            row | {name: self.of(row[name], chance) for name in names if row[name] is not None}
            for row in rows
        ]


def _cut(time, _):
    return time.replace(second=0, microsecond=0)


def _recoded(value, _):
    if isinstance(value, str):
        return value.lower() + "x"
    return round(value, 3) if value != int(value) else type(value)(value % 263 + 1)


def _later(**amount):
    return lambda time, _: time + timedelta(**amount)


def _in_float32(value, _):
    return float(np.float32(value)) if isinstance(value, float) else value


TIMES = ("pickup", "dropoff")
# What spreadsheets and data frames do. These must load.
ORDINARY = [
    Change("seconds cut", TIMES, _cut),
    Change("minutes rounded", TIMES, lambda time, _: _cut(time + timedelta(seconds=30), _)),
    Change("float32", ("from", "to", "miles"), _in_float32),
    Change("no passengers", ("passengers",), lambda *_: None),
    Change("some passengers", ("passengers",), lambda v, c: v if c.random() < 0.5 else None),
    Change("some vendors", ("vendor",), lambda v, c: v if c.random() < 0.9 else None),
    Change("some destinations", ("to",), lambda v, c: v if c.random() < 0.7 else None),
]
# What the matcher knows nothing of. These may be held.
UNFORESEEN = [
    Change("kilometres", ("miles",), lambda miles, _: round(miles * 1.609344, 2)),
    Change("whole miles", ("miles",), lambda miles, _: float(round(miles))),
    Change("fare in euros", ("fare",), lambda fare, _: round(fare * 0.92, 2)),
    Change("total in cents", ("total",), lambda total, _: round(total * 100.0)),
    Change("total plus a fee", ("total",), lambda total, _: total + 2.5),
    Change("passengers and driver", ("passengers",), lambda count, _: count + 1),
    Change("vendor recoded", ("vendor",), _recoded),
    Change("origin recoded", ("from",), _recoded),
    Change("destination recoded", ("to",), _recoded),
    Change("pickup earlier", ("pickup",), _later(minutes=-7)),
    Change("pickup jittered", ("pickup",), lambda t, c: t - timedelta(seconds=c.randrange(1, 20))),
    Change("dropoff later", ("dropoff",), _later(seconds=200)),
    Change("in UTC", TIMES, _later(hours=5)),
    Change("a slow clock", TIMES, _later(seconds=-1000)),
    Change("a day late", TIMES, _later(days=1)),
]


def some_changes(among, row, chance):
    """One or two, which together touch at most two columns."""
    first, *others = chance.sample(fitting := [one for one in among if one.fits(row)], len(fitting))
    second = [one for one in others if len(one.roles) + len(first.roles) <= 2]
    return [first, *(one for one in second[: chance.randrange(2)] if one.roles != first.roles)]
