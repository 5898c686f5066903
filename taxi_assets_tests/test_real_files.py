"""Real TLC files give the results that were worked out for them row by row."""

import csv
from decimal import Decimal

import pytest

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets_tests.conftest import REAL_FILES, SHARED


def expected_lines():
    found = {}
    for folder, place in ((SHARED / "tlc", "../shared/"), (REAL_FILES, "")):
        for path in folder.glob("expected.tsv"):
            for line in csv.DictReader(path.read_text().splitlines(), delimiter="\t"):
                name = line["file"]
                found[name] = pytest.param(folder / name, line, id=place + name)
    return found.values()


@pytest.mark.parametrize(("path", "line"), [*expected_lines()])
def test_file_gives_its_expected_line(any_site, path, line):
    receipt = any_site.load(path)

    assert receipt.refusal is None
    batches = any_site.batches(is_current=True)
    tables = load_contracts()[batches[0].fleet].tables
    for name, column in (
        ("rows", "read"),
        ("rejected",) * 2,
        ("duplicates", "duplicate"),
        ("loaded",) * 2,
    ):
        assert sum(getattr(batch, f"total_rows_{column}") for batch in batches) == int(line[name])
    core = any_site.sql(f"SELECT total_amount, row_hash FROM {tables['core']}")
    assert len(core) == int(line["loaded"])
    assert sum(total for total, _ in core) == Decimal(line["total_amount"])
    assert min(bytes(row_hash) for _, row_hash in core).hex() == line["min_row_hash"]
    reasons = [
        reason for (reason,) in any_site.sql(f"SELECT rejection_reason FROM {tables['rejected']}")
    ]
    counted = dict(
        any_site.sql(
            "SELECT rule_name, sum(affected_rows) FROM ops.DataQualityIssue GROUP BY rule_name"
        )
    )
    for code in (f"R{number:03}" for number in range(1, 12)):
        assert counted.get(code, 0) == sum(code in reason for reason in reasons) == int(line[code])
    reversed_trips = any_site.one(f"SELECT count(*) FROM {tables['core']} WHERE is_reversed = 1")
    assert reversed_trips == int(line["reversed"])
    assert any_site.sql(f"SELECT sum(trips), sum(revenue) FROM {tables['daily']}") == any_site.sql(
        "SELECT count(*), sum(revenue) FROM mart.AllTrips WHERE pickup_datetime IS NOT NULL"
    )
    assert any_site.sql(
        "SELECT sum(trips + reversed_trips), sum(rejected_real_rides + other_rejects), "
        "sum(duplicates) FROM mart.FleetMonth"
    ) == [(int(line["loaded"]), int(line["rejected"]), int(line["duplicates"]))]
    any_site.assert_reconciled()


@pytest.mark.parametrize(("fleet", "loaded"), [("fhv", 1000), ("fhvhv", 999)])
def test_for_hire_sample_loads_by_its_header(any_site, real_files, fleet, loaded):
    sample = real_files / "samples" / f"{fleet}_2020-04_random1k.csv"

    any_site.load("trips.csv", sample.read_bytes())

    assert any_site.count(f"core.{fleet.capitalize()}Trip") == loaded
    any_site.assert_reconciled()


def test_download_that_broke_off_is_quarantined(site, real_files):
    receipt = site.load(real_files / "cut_short" / "yellow_tripdata_2019-01.csv")

    assert receipt.quarantined
    assert "partly received" in receipt.problem


def test_same_trips_as_csv_and_parquet_load_once(site, shared):
    for suffix in ("csv", "parquet"):
        site.load(shared / "tlc" / "samples" / f"yellow_2025-01_head10k.{suffix}")

    assert [batch.total_rows_loaded for batch in site.batches()] == [9995, 0]
