"""One verdict for each month, wherever it is shown."""

import json
from datetime import datetime, timedelta

import pytest

from taxi_assets.sources.synthetic import write_synthetic_reference
from taxi_assets.sources.tlc.reference import read_monthly_report
from taxi_assets.warehouse.small_tables import MONTHLY_REPORT, REPORTED_FIGURES
from taxi_assets_tests.site import checks
from taxi_assets_tests.trips import DROPOFF, PICKUP, trip, trips, write

OFFICIAL = "yellow_tripdata_2024-01.parquet"
A_DAY, FAREBOX = 110, 20  # trips, and dollars without tips for each


def month(days=range(31), **changes):
    def ride(day, number):
        pickup = datetime(2024, 1, 1 + day) + timedelta(minutes=13 * number, seconds=day)
        times = {PICKUP: pickup, DROPOFF: pickup + timedelta(minutes=9, seconds=number)}
        amounts = {"fare_amount": 15.0, "tip_amount": 2.0, "total_amount": FAREBOX + 2.0}
        return trip(number, **times, **amounts | changes)

    return [ride(day, number) for day in days for number in range(A_DAY)]


def report(site, trips_a_day=A_DAY):
    row = dict.fromkeys(MONTHLY_REPORT.types) | {"report_month": "2024-01"}
    row |= {"license_class": "Yellow", "trips_per_day": trips_a_day}
    with site.step() as step:
        step.warehouse.replace_rows(
            MONTHLY_REPORT, [row | {"farebox_per_day": trips_a_day * FAREBOX}]
        )


def verdict(site):
    """With its reason, and whether it needs attention. The table and the command must agree."""
    ((state, found, reason),) = site.sql("SELECT state, verdict, reason FROM mart.FleetMonth")
    status = json.loads(site.taxi("status", "--json").stdout)
    assert [(m["state"], m["verdict"], m["reason"]) for m in status["months"]] == [
        (state, found, reason)
    ]
    return found, reason, status["needs_attention"]


@pytest.mark.parametrize(
    ("name", "rows", "reported", "expected", "why"),
    [
        (OFFICIAL, month(), A_DAY, "whole", "3,410 rows, and the TLC reports 3,410 trips (+0.0%)"),
        (OFFICIAL, month(), None, "unconfirmed", "no figure from the TLC's monthly report"),
        (OFFICIAL, month(), 90, "unconfirmed", "(+22.2%). So the report cannot confirm it"),
        ("sample.parquet", month(), A_DAY, "sample", "It has other files"),
        (OFFICIAL, trips(99), 400_000, "incomplete", "99 rows, and the TLC reports 12,400,000"),
        (OFFICIAL, month([*range(8), *range(9, 31)]), A_DAY, "incomplete", "2024-01-09 has 0"),
        (OFFICIAL, [*month([0]), *trips([5, 9, 14])], None, "incomplete", "27 more days"),
        (OFFICIAL, month(total_amount=202.0), A_DAY, "incomplete", "farebox of $68,200 (+900.0%)"),
    ],
    ids=["whole", "no report", "over", "sample", "short", "lost day", "first day", "fares"],
)
def test_verdict(site, name, rows, reported, expected, why):
    if reported:
        report(site, reported)

    site.load(name, rows)

    found, reason, needs_attention = verdict(site)
    assert (found, needs_attention) == (expected, expected == "incomplete")
    assert why in reason


def test_incomplete_month_needs_attention_until_it_is_accepted_or_mended(any_site):
    report(any_site)
    any_site.publish("2024-01", month(range(30)))
    state = checks(any_site.materialize("2024-01"))["month_needs_no_attention"]
    assert (state.passed, state.metadata["verdict"].value) == (False, "incomplete")
    assert (
        "taxi accept 2024-01 --fleet yellow" in any_site.taxi("status", "--check", status=1).stdout
    )

    any_site.taxi("accept", "2024-01", "--reason", "A storm.")
    any_site.reprocess(1)

    found, reason, needs_attention = verdict(any_site)
    assert (found, reason.endswith("A storm."), needs_attention) == ("incomplete", True, False)
    assert any_site.count("ops.ExecutionLog WHERE step_name = 'Accept'") == 1

    any_site.load(OFFICIAL, month(range(29)))
    assert verdict(any_site)[::2] == ("incomplete", True)
    any_site.load("the rest.parquet", month([29, 30]))
    assert verdict(any_site)[::2] == ("whole", False)
    assert "is whole" in any_site.taxi("accept", "2024-01", "--reason", "x", status=1).stderr


def test_table_follows_a_later_report_and_a_quarantined_file(site):
    site.load(OFFICIAL, trips(99))
    assert verdict(site)[0] == "unconfirmed"

    write_synthetic_reference(site.tlc, {"2024-01": 3_100_000})
    site.taxi("load", "zones")
    assert verdict(site)[::2] == ("incomplete", True)

    site.taxi("load", site.file("trips_2024-01.csv", "not,trips\n1,2\n"), status=1)
    assert site.one("SELECT state FROM mart.FleetMonth") == "quarantined"


@pytest.mark.parametrize(
    ("header", "value"), [("Month/Year", "2024-02"), ("Year/Month", "2024-02-01")]
)
def test_report_is_kept_whole_under_either_header(tmp_path, header, value):
    text = (
        f"{header},License Class,Trips Per Day,Farebox Per Day,Avg Minutes Per Trip,"
        f'Percent of Trips Paid with Credit Card,Trips Per Day Shared\n{value},Green,"1,746",'
        '"39,514",15.7,77%,-\n'
    )

    (row,) = read_monthly_report(write(tmp_path / "report.csv", text), REPORTED_FIGURES)

    assert {name: str(value) for name, value in row.items() if value is not None} == {
        "report_month": "2024-02",
        "license_class": "Green",
        "trips_per_day": "1746",
        "farebox_per_day": "39514",
        "avg_minutes_per_trip": "15.70",
        "percent_of_trips_paid_with_credit_card": "77.00",
    }


def test_real_month_is_whole_and_counts_its_meters_left_running(site, real_files):
    rows = read_monthly_report(real_files / "reference/data_reports_monthly.csv", REPORTED_FIGURES)
    with site.step() as step:
        step.warehouse.replace_rows(MONTHLY_REPORT, rows)

    site.load(real_files / "whole_months/green_tripdata_2024-01.parquet")

    (found,) = site.records("SELECT * FROM mart.FleetMonth")
    assert (found["verdict"], found["tlc_reported_farebox"]) == ("whole", 1_147_868)
    assert (found["rejected_real_rides"], round(found["real_ride_revenue"])) == (173, 5970)
