"""The same commands give the same tables, ids included, on both warehouses."""

import pytest

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets_tests.trips import DROPOFF, PICKUP, reversal, trip, trips, without_seconds

JANUARY = "yellow_tripdata_2024-01.parquet"


class Both:
    def __init__(self, site, database, fleet):
        self.site, self.tables = site, load_contracts()[fleet].tables
        self.places = {"embedded": "", "server": database.connection_string}

    def taxi(self, *arguments):
        """Returns how many trips core has afterwards."""
        found = []
        for folder, connection_string in self.places.items():
            self.site.set(DATA_DIR=self.site.root / folder, CONNECTION_STRING=connection_string)
            self.site.taxi(*arguments)
            found.append({layer: self._rows(table) for layer, table in self.tables.items()})
        for layer in self.tables:
            assert found[1][layer] == found[0][layer], layer
        return len(found[1]["core"])

    def load(self, name, rows):
        return self.taxi("load", self.site.file(name, rows))

    def _rows(self, table):
        rows = self.site.records(f"SELECT * FROM {table}")
        named = [sorted(item for item in row.items() if item[0] != "loaded_at") for row in rows]
        return sorted(named, key=lambda row: [str(value) for _, value in row])


def test_a_history_of_yellow_files(server_site, database):
    both = Both(server_site, database, "yellow")
    odd = [trip(0), reversal(trip(1)), trip(90, tip_amount="x")]

    assert both.load("sample.csv", [*trips(10), *odd]) == 10
    assert both.load("resaved.csv", without_seconds(trips(range(5, 15)))) == 15
    assert both.load(JANUARY, [*trips(range(8, 40)), reversal(trip(2))]) == 40
    assert both.load("yellow_tripdata_2024-02.csv", [*trips(5, "2024-02"), trip(39)]) == 45
    assert both.load(JANUARY, trips(range(8, 39), tip_amount=1.25)) == 45
    assert server_site.count("core.Trip WHERE source_month = '2024-02'") == 6
    assert both.taxi("unload", 1) == 40
    assert both.taxi("reprocess", 1) == 45
    assert both.taxi("unload", 5) == 21
    assert both.taxi("verify") == 21


def _green(row):
    return {name.replace("tpep", "lpep"): value for name, value in row.items()}


def _fhv(row):
    times = {"pickup_datetime": row[PICKUP], "dropoff_datetime": row[DROPOFF]}
    return {"dispatching_base_num": "B00001", **times, "PULocationID": row["PULocationID"]}


def _fhvhv_without_a_key(row):
    return {"hvfhs_license_num": "HV0003", **_fhv(row), "DOLocationID": 7}


def _fhvhv(row):
    ride = {"request_datetime": row[PICKUP], "trip_miles": row["trip_distance"]}
    return _fhvhv_without_a_key(row) | ride | {"base_passenger_fare": row["fare_amount"]}


@pytest.mark.parametrize(
    ("fleet", "shape", "repeats_kept"),
    [
        ("green", _green, 0),
        ("fhv", _fhv, 1),
        ("fhvhv", _fhvhv, 0),
        ("fhvhv", _fhvhv_without_a_key, 1),
    ],
)
def test_overlapping_files_of_the_other_fleets(server_site, database, fleet, shape, repeats_kept):
    both = Both(server_site, database, fleet)
    first, official = [*trips(20), trip(0)], trips(range(10, 30))

    assert both.load(f"{fleet}_first.csv", [*map(shape, first)]) == 20 + repeats_kept
    assert both.load(f"{fleet}_tripdata_2024-01.csv", [*map(shape, official)]) == 30 + repeats_kept
    assert both.taxi("unload", 2) == 20 + repeats_kept
