"""Each rule at its boundary, and values that are not what their column needs."""

from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxi_assets import sql
from taxi_assets.contracts.model import Column
from taxi_assets.readers.casts import cast
from taxi_assets.readers.spelling import Spelling
from taxi_assets_tests.trips import DROPOFF, PICKUP, as_csv, row_hash, trip, trips

START = datetime(2024, 1, 5, 8)


def lasting(**length):
    return {PICKUP: START, DROPOFF: START + timedelta(**length)}


BOUNDARIES = [
    ({PICKUP: None}, "R001"),
    ({DROPOFF: None}, "R002"),
    (lasting(seconds=0), "R003"),
    (lasting(seconds=-1), "R003"),
    (lasting(milliseconds=1), ""),
    ({"trip_distance": 0.0}, ""),
    ({"trip_distance": -0.004}, ""),
    ({"trip_distance": -0.005}, "R004"),
    ({"fare_amount": 0.0}, ""),
    ({"fare_amount": -0.01}, "R005"),
    ({"fare_amount": 0.0, "total_amount": 0.0}, ""),
    ({"fare_amount": None, "total_amount": -0.01}, "R006"),
    ({"passenger_count": 0}, ""),
    ({"passenger_count": 9}, ""),
    ({"passenger_count": -1}, "R007"),
    ({"passenger_count": 10}, "R007"),
    (lasting(seconds=43200), ""),
    (lasting(seconds=43200, milliseconds=1), "R008"),
    ({DROPOFF: datetime(3019, 2, 3)}, "R008"),
    ({"fare_amount": 10.0, "total_amount": 10.0}, ""),
    ({"fare_amount": 10.0, "total_amount": 9.99}, "R009"),
    ({"PULocationID": 1, "DOLocationID": 265}, ""),
    ({"PULocationID": 265, "DOLocationID": 1}, ""),
    ({"PULocationID": 0}, "R010"),
    ({"PULocationID": 266}, "R010"),
    ({"DOLocationID": 0}, "R011"),
    ({"DOLocationID": 266}, "R011"),
    (
        dict.fromkeys(
            [
                "passenger_count",
                "trip_distance",
                "fare_amount",
                "total_amount",
                "PULocationID",
                "DOLocationID",
            ]
        ),
        "",
    ),
    ({"fare_amount": -5.0, "total_amount": -9.0}, "R005 R006 R009"),
    ({"fare_amount": 99999999.99, "total_amount": 99999999.99}, ""),
    ({"fare_amount": -133391414.0, "PULocationID": 0}, "T001 R010"),
    ({"passenger_count": 1.5}, "T001"),
    ({"passenger_count": 40000}, "T001"),
    ({"tip_amount": float("inf")}, "T001"),
    ({"tip_amount": float("nan")}, ""),
    ({"payment_type": 0, "RatecodeID": 99}, ""),
]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_each_rule_at_its_boundary(any_site, either_path, suffix):
    rows = [trip(number, **changes) for number, (changes, _) in enumerate(BOUNDARIES)]

    any_site.load(f"a_2024-01.{suffix}", rows)

    rejected = any_site.sql(
        "SELECT raw_id, rejection_rule, rejection_reason FROM staging.YellowTripRejected"
    )
    found = {
        raw_id: " ".join(part[:4] for part in reason.split("; ")) for raw_id, _, reason in rejected
    }
    assert found == {number: codes for number, (_, codes) in enumerate(BOUNDARIES, 1) if codes}
    assert all(reason.startswith(rule) for _, rule, reason in rejected)


def test_row_hash_is_the_documented_one(any_site, either_path):
    row = trip(
        0,
        VendorID=2,
        trip_distance=1.72,
        PULocationID=186,
        DOLocationID=79,
        fare_amount=17.7,
        total_amount=22.7,
    )
    row |= {PICKUP: datetime(2024, 1, 1, 0, 57, 55), DROPOFF: datetime(2024, 1, 1, 1, 17, 43)}
    sparse = trip(1, passenger_count=None, trip_distance=0.05, VendorID=None)
    sparse[PICKUP] += timedelta(microseconds=10_900)

    any_site.load("a.parquet", [row, sparse])

    assert any_site.hashes() == sorted(map(row_hash, [row, sparse]))
    assert any_site.one(
        "SELECT trip_duration_minutes FROM core.Trip WHERE source_raw_id = 1"
    ) == Decimal("19.80")


def test_unreadable_value_is_named_and_kept_as_text(any_site, either_path):
    any_site.load(
        "a.csv",
        [trip(0), trip(1, fare_amount='12 "é" \\x', extra="1e400"), trip(2, **{PICKUP: "soon"})],
    )

    assert any_site.sql(
        "SELECT source_line_number, fare_amount, pickup_datetime, rejection_reason "
        "FROM staging.YellowTripRejected ORDER BY raw_id"
    ) == [
        (
            3,
            '12 "é" \\x',
            "2024-01-01 06:37:17",
            "T001: fare_amount is not a valid DECIMAL(10,2); T001: extra is not a valid "
            "DECIMAL(10,2)",
        ),
        (4, "7.5", "soon", "R001: pickup is missing or unreadable"),
    ]


def test_code_words_become_codes_and_unknown_ones_are_counted(any_site, either_path):
    words = [
        ("CMT", "Credit", "1"),
        ("vts", "CAS ", "n"),
        ("DDS", "No Charge", "0.0"),
        ("7", "NA", " "),
        ("ACME", "Barter", "*"),
    ]
    rows = [
        trip(n, VendorID=v, payment_type=p, store_and_fwd_flag=f)
        for n, (v, p, f) in enumerate(words)
    ]

    any_site.load("a.csv", rows)

    loaded = any_site.sql(
        "SELECT vendor_id, payment_type, store_and_fwd_flag FROM core.Trip ORDER BY trip_id"
    )
    assert loaded == [(1, 1, "Y"), (2, 2, "N"), (3, 3, "N"), (7, None, None), (None, None, None)]
    assert sorted(any_site.sql("SELECT column_name, affected_rows FROM ops.DataQualityIssue")) == [
        ("payment_type", 1),
        ("store_and_fwd_flag", 1),
        ("vendor_id", 1),
    ]


def test_machine_time_zone_does_not_matter(site, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    rows = trips(3)
    path = site.file(
        "a.csv", as_csv(rows, spell=lambda v: f"{v}-05:00" if isinstance(v, datetime) else v)
    )

    assert site.spawn("load", path).wait() == 0
    assert site.hashes() == sorted(map(row_hash, rows))


@pytest.fixture(scope="module")
def db():
    with sql.connect() as connection:
        sql.define_reading_macros(connection)
        yield connection


@settings(max_examples=30)
@given(
    st.lists(
        st.decimals(-(10**7), 10**7, places=3) | st.decimals(-9, 9, places=7),
        min_size=40,
        max_size=40,
    )
)
def test_text_and_doubles_round_half_away_from_zero(db, values):
    expected = [value.quantize(Decimal("0.01"), ROUND_HALF_UP) for value in values]
    for kind, convert in (("text", str), ("double", float)):
        value = cast("x", Column(type="DECIMAL(10,2)"), kind, Spelling()).value
        found = db.execute(
            f'SELECT {value} FROM unnest(?) AS t("raw x")', [[convert(v) for v in values]]
        )
        assert [row[0] for row in found.fetchall()] == expected
