"""Synthetic trips whose truth is known, and the files that people cut from such trips."""

import random
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal

from taxi_assets_tests.trips import without_seconds, write

DAYS = [date(2024, 1, 28) + timedelta(days) for days in range(8)]  # half of them in February
_TRIPS_A_DAY = 60


@dataclass(frozen=True)
class Row:
    number: int  # written in a column that is in no key, so that the trip is known in core
    pickup: datetime
    dropoff: datetime
    zone: int
    miles: float
    fare: int
    kind: str = "trip"  # or "invalid", or "negative": the reversal of the trip with its number

    @property
    def month(self):
        return f"{self.pickup:%Y-%m}"


def known_rows(seed, with_reversals):
    """All within a quarter of an hour each day, so that many trips share their minute."""
    chance, rows = random.Random(seed), []
    for number in range(len(DAYS) * _TRIPS_A_DAY):
        day = datetime.combine(DAYS[number % len(DAYS)], datetime.min.time())
        pickup = day + timedelta(hours=17, seconds=chance.randrange(900))
        dropoff = pickup + timedelta(seconds=chance.randrange(120, 400))
        row = Row(number, pickup, dropoff, 1 + number % 263, 1 + number / 100, 5 + number)
        luck = chance.random()
        rows.append(replace(row, kind="invalid") if luck < 0.02 else row)
        if with_reversals and luck > 0.95:
            rows.append(replace(row, kind="negative"))
    chance.shuffle(rows)
    return rows


def _taxi(prefix):
    def columns(row):
        sign = -1 if row.kind == "negative" else 1
        return {
            "VendorID": 2,
            f"{prefix}_pickup_datetime": row.pickup,
            f"{prefix}_dropoff_datetime": row.dropoff,
            "passenger_count": 1,
            "trip_distance": round(row.miles, 2),
            "PULocationID": row.zone,
            "DOLocationID": 7,
            "fare_amount": sign * float(row.fare),
            "tolls_amount": float(row.number),
            "total_amount": sign * float(row.fare),
        }

    return columns


def _high_volume(row):
    return {
        "hvfhs_license_num": "HV0003",
        "dispatching_base_num": "B03404",
        "request_datetime": row.pickup - timedelta(seconds=200),
        "pickup_datetime": row.pickup,
        "dropoff_datetime": row.dropoff,
        "PULocationID": row.zone,
        "DOLocationID": 7,
        "trip_miles": round(row.miles, 2),
        "trip_time": row.number,
        "base_passenger_fare": float(row.fare),
    }


def _for_hire(row):
    return {
        "dispatching_base_num": "B00013",
        "pickup_datetime": row.pickup,
        "dropOff_datetime": row.dropoff,
        "PUlocationID": row.zone,
        "SR_Flag": row.number,
        "Affiliated_base_number": "B00013",
    }


@dataclass(frozen=True)
class Fleet:
    name: str
    columns: object
    number_column: str
    fare_column: str | None
    has_reversals: bool = False


FLEETS = [
    Fleet("yellow", _taxi("tpep"), "tolls_amount", "total_amount", has_reversals=True),
    Fleet("green", _taxi("lpep"), "tolls_amount", "total_amount", has_reversals=True),
    Fleet("fhvhv", _high_volume, "trip_time", "base_passenger_fare"),
    Fleet("fhv", _for_hire, "sr_flag", None),
]


@dataclass(frozen=True, eq=False)
class Cut:
    """A file, or a folder of parts."""

    name: str
    rows: list[Row]
    is_official: bool = False
    has_seconds: bool = True
    parts: int = 0

    def save(self, folder, fleet):
        rows = [
            fleet.columns(replace(row, zone=999) if row.kind == "invalid" else row)
            for row in self.rows
        ]
        rows = rows if self.has_seconds else without_seconds(rows)
        if not self.parts:
            return write(folder / self.name, rows)
        for part in range(self.parts):
            write(folder / self.name / f"part-0000{part}.parquet", rows[part :: self.parts])
        return folder / self.name


def official(fleet, rows, month, version):
    """With a few strays. Each version has other fares and another order."""
    own = [replace(row, fare=row.fare + version) for row in rows if row.month == month]
    strays = [row for row in rows if row.month != month and row.number % 97 == 0]
    name = f"{fleet.name}_tripdata_{month}.parquet"
    return Cut(name, own[version:] + own[:version] + strays, is_official=True)


def unofficial_cuts(fleet, rows, chance):
    def on(days):
        return [row for row in rows if row.pickup.date() in days]

    def sample(share):
        return [row for row in rows if chance.random() < share]

    cuts = [
        Cut("export.csv", on(DAYS[:6])),
        Cut("resaved.csv", on(DAYS[2:]), has_seconds=False),
        Cut("spark", on(DAYS[1:5]), parts=3),
        Cut("sample.csv", sample(0.3), has_seconds=chance.random() < 0.5),
        *(Cut(f"day_{day:%b%d}.parquet", on([day])) for day in chance.sample(DAYS, 3)),
        *(Cut("last3days.csv", on(DAYS[first : first + 3])) for first in range(1, 5)),
    ]
    if fleet.fare_column:  # without a key, nothing tells what two random samples share
        cuts += [Cut("other.csv", sample(0.5), has_seconds=False), Cut("half.parquet", sample(0.5))]
    return cuts


def distinct_trips(cuts):
    """By number: the pickup day, the fare and whether it is reversed."""
    rows = [row for cut in sorted(cuts, key=lambda cut: cut.is_official) for row in cut.rows]
    reversals = {row.number for row in rows if row.kind == "negative"}
    fares = {}
    for row in (row for row in rows if row.kind == "trip"):
        fares[row.number] = max(row.fare, fares.get(row.number, 0))  # a later version's is higher
    return {
        row.number: (row.pickup.date(), Decimal(fares[row.number]), row.number in reversals)
        for row in rows
        if row.kind == "trip"
    }
