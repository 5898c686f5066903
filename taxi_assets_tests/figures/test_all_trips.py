"""mart.AllTrips, the documented questions that it answers, and `taxi export`."""

import re
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pytest

from taxi_assets.sources.synthetic import write_synthetic_reference
from taxi_assets_tests.trips import DROPOFF, PICKUP, reversal, trip, trips, write

DOCS = Path(__file__).parents[2] / "docs"


def high_volume(number, license):
    pickup = trip(number, "2025-01")[PICKUP]
    return {
        "hvfhs_license_num": license,
        "request_datetime": pickup,
        "pickup_datetime": pickup,
        "dropoff_datetime": pickup + timedelta(minutes=30),
        "PULocationID": 132,
        "DOLocationID": 7,
        "trip_miles": 10.5,
        "base_passenger_fare": 40.0,
        "tips": 5.0,
        "cbd_congestion_fee": 1.5,
    }


def load_two_fleets(site):
    write_synthetic_reference(site.tlc, {"2025-01": 31})
    site.taxi("load", "zones")
    yellow = trips(5, "2025-01", cbd_congestion_fee=0.75)
    site.load("yellow_tripdata_2025-01.csv", [*yellow, reversal(yellow[4])])
    site.load("yellow_tripdata_2025-02.csv", trips(2, "2025-02", payment_type=2, tip_amount=0.0))
    licenses = ["HV0003", "HV0003", "HV0005", "HV0009"]
    site.load("fhvhv_tripdata_2025-01.csv", [high_volume(*one) for one in enumerate(licenses)])


def test_fleets_share_columns_and_the_documented_questions_are_answered(any_site):
    load_two_fleets(any_site)
    page = (DOCS / "query.md").read_text("utf-8")
    asked = dict(re.findall(r"(?ms)^## ([^\n]+)\n(?:(?!^## ).)*?```sql\n(.*?)```", page))

    answers = {title: any_site.sql(query) for title, query in asked.items()}

    (first,) = any_site.records("SELECT * FROM mart.AllTrips WHERE trip_id = 1000000002")
    assert first.items() >= {
        "fleet": "yellow", "operator": "Yellow taxi", "pickup_zone": "Synthetic zone 2",
        "dropoff_borough": "Borough 4", "vendor": "Curb Mobility", "payment_type": "Credit card",
        "rate_code": "Standard rate", "dropoff_datetime": trip(1, "2025-01")[DROPOFF],
    }.items()  # fmt: skip
    assert [row[1:] for row in answers["Market share by month"]] == [
        ("Yellow taxi", 4, 50),
        ("Uber", 2, 25),
        ("HV0009", 1, Decimal("12.5")),
        ("Lyft", 1, Decimal("12.5")),
        ("Yellow taxi", 2, 100),
    ]
    assert answers["Airports"][0] == ("JFK", "Uber", 2, Decimal("46.50"))
    assert answers["Tips by payment type"] == [("Credit card", 4, Decimal("32.1")), ("Cash", 2, 0)]
    assert answers["Top routes"][0] == ("Synthetic zone 132", "Synthetic zone 7", 4, 30)
    assert answers["Hour of day"] == [(0, 3), (6, 3), (13, 2), (19, 2)]
    assert answers["The congestion fee"] == [
        ("2025-01", "fhvhv", 4, 6),
        ("2025-01", "yellow", 4, 3),
    ]
    assert any_site.sql(
        "SELECT name FROM reference.HvfhsLicense WHERE hvfhs_license_num = 'HV0005'"
    ) == [("Lyft",)]


@pytest.mark.parametrize(
    "wanted",
    [
        "fleet = 'yellow' AND source_month = '2025-02'",
        "source_month IN ('2025-02', '2025-07')",
        "source_month BETWEEN '2025-02' AND '2025-02'",
    ],
)
def test_filter_reads_only_those_files(site, wanted):
    load_two_fleets(site)
    site.load("yellow_tripdata_2025-03.csv", trips(2, "2025-03"))
    for path in site.data.glob("warehouse/core/*/source_month=2025-0[13]/*"):
        path.write_bytes(b"unreadable")
    query = f"SELECT count(revenue) FROM mart.AllTrips WHERE {wanted}"

    with duckdb.connect(site.data / "warehouse" / "taxi.duckdb", read_only=True) as db:
        assert site.sql(query) == db.sql(query).fetchall() == [(2,)]


def test_documented_polars_example(site):
    load_two_fleets(site)
    (code,) = re.findall(
        r"(?s)```python\n(import polars.*?)```", (DOCS / "reference/tools.md").read_text("utf-8")
    )
    site.taxi("export", "--format", "delta", "--to", "all_trips")

    exec(code, names := {})

    assert sorted(names["by_operator"].rows())[-2:] == [("Uber", 2), ("Yellow taxi", 6)]
    assert sorted(names["by_month"].rows()) == [("2025-01", 4), ("2025-02", 2)]


READERS = {"parquet": pl.read_parquet, "csv": pl.read_csv, "delta": pl.read_delta}


def test_export_in_each_format(any_site):
    load_two_fleets(any_site)
    expected = any_site.sql(
        "SELECT trip_id FROM core.Trip WHERE batch_id = 1 AND is_reversed = 0 ORDER BY trip_id"
    )

    for form, read in READERS.items():
        asked = ("export", "--fleet", "yellow", "--format", form, "--to", form)
        any_site.taxi(*asked, "2025-01" if form == "delta" else "2025-02")
        assert "add --overwrite" in any_site.taxi(*asked, status=1).stderr
        said = any_site.taxi(*asked, "2025-01", "--overwrite").stdout

        written = read(said.removeprefix("Rows written to ").removesuffix(": 4.\n"))
        assert written.select("trip_id").sort("trip_id").rows() == expected
        assert written["revenue"].sum() == 47


@pytest.mark.parametrize("form", READERS)
def test_export_that_fails_leaves_the_earlier_one(site, form):
    asked = ("export", "--format", form, "--to", "out", "--overwrite", "--query")
    site.taxi(*asked, "SELECT 1 AS n")
    before = {path: path.read_bytes() for path in (site.root / "out").rglob("*") if path.is_file()}

    site.taxi(*asked, "SELECT if(n < 900000, n, error('late')) FROM range(1000000) t(n)", status=1)

    assert {p: p.read_bytes() for p in (site.root / "out").rglob("*") if p.is_file()} == before


def test_exported_text_is_no_formula(site):
    site.taxi(
        "export",
        "--to",
        "a.csv",
        "--query",
        """SELECT '=1+1' AS "=a", '-2.5' AS b, -3 AS c, unhex('ff') AS d""",
    )

    assert (site.root / "a.csv").read_text() == "'=a,b,c,d\n'=1+1,-2.5,-3,ff\n"


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["2024-01..2024-03", "--to", "a.csv"], 1, "no trips for 2024-02..2024-03"),
        (["--fleet", "green", "--to", "a.csv"], 1, "no green trips for any month"),
        (
            ["--to", "data/warehouse/core/Trip", "--format", "delta", "--overwrite"],
            1,
            "pipeline's own",
        ),
        (["--to", "mine", "--format", "delta", "--overwrite"], 1, "is no Delta table"),
        (
            ["--to", "out", "--format", "delta", "--query", "SELECT TIME '10:00' AS t"],
            1,
            "Delta cannot hold",
        ),
        (["--to", "a.csv", "--query", "COPY (SELECT 1) TO 'b'"], 1, "read-only"),
        (["--to", "a.csv", "--format", "parquet"], 2, "cannot hold parquet"),
        (["--to", "a.csv", "--ordinary-timestamps"], 2, "need --format delta"),
        (["--to", "a.csv", "--replace-table"], 2, "need --format delta"),
        (["--to", "s3://key:secret@bucket"], 2, "with no credentials in it"),
    ],
)
def test_export_refuses_with_the_cause(site, arguments, status, said):
    site.load("a.csv", trips(3))
    write(site.root / "mine" / "notes.txt", "mine")

    assert said in site.taxi("export", *arguments, status=status).stderr
    assert not (site.root / "a.csv").exists()
