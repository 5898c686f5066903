"""Promises 1 and 2, over random sequences of loads, additions, replacements and unloads."""

import random

import pytest

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.operations.reading import querying
from taxi_assets.warehouse.catalog import described_tables
from taxi_assets_tests.trips import row_hash, trip, trips

MONTHS = ["2024-01", "2024-02", "2024-03"]


def random_rows(chance, month):
    """Few enough distinct trips that files share many, within months and through strays."""
    rows = [trip(chance.randrange(25), month) for _ in range(chance.randint(12, 25))]
    rows += [
        trip(chance.randrange(8), chance.choice([*MONTHS, "2002-12"]))
        for _ in range(chance.randint(0, 6))
    ]
    rows += [
        trip(chance.randrange(25), month, fare_amount=-1.0) for _ in range(chance.randint(0, 2))
    ]
    chance.shuffle(rows)
    return rows


@pytest.mark.parametrize("seed", range(3))
def test_core_holds_each_valid_trip_of_the_current_batches_once(any_site, monkeypatch, seed):
    monkeypatch.setattr("taxi_assets.stages.intake.routing._most_strays", lambda *_: 6)
    chance, held = random.Random(seed), {}
    for step in range(12):
        month = chance.choice(MONTHS)
        here = [batch_id for batch_id, (its_month, _) in held.items() if its_month == month]
        leaving = chance.choice(here) if here and chance.random() < 0.6 else None
        if leaving and chance.random() < 0.3:
            any_site.unload(leaving)
        else:
            rows = random_rows(chance, month)
            name = f"{step}_{month}.{chance.choice(['csv', 'parquet'])}"
            (batch,) = any_site.load(name, rows, add=not leaving, replace=leaving).batches
            held[batch.batch_id] = month, rows
        held.pop(leaving, None)

        core = any_site.sql("SELECT row_hash, batch_id, source_raw_id FROM core.Trip")
        valid = {
            row_hash(row) for _, rows in held.values() for row in rows if row["fare_amount"] > 0
        }
        assert sorted(bytes(key) for key, _, _ in core) == sorted(valid)
        for key, batch_id, raw_id in core:
            first_line = [row_hash(row) for row in held[batch_id][1]].index(bytes(key)) + 1
            assert raw_id == first_line
        owners = {bytes(key): batch_id for key, batch_id, _ in core}
        batches = any_site.batches(is_current=True)
        assert {b.batch_id: b.total_rows_loaded for b in batches} == {
            b: list(owners.values()).count(b) for b in held
        }
        duplicates = any_site.one(
            "SELECT count(duplicate_of) FROM staging.YellowTripClean WHERE is_duplicate = 1"
        )
        assert duplicates == sum(batch.total_rows_duplicate for batch in batches)
        any_site.assert_reconciled()


def test_ledger_has_all_eight_steps(any_site):
    any_site.load("a.csv", [*trips(5), trip(0), trip(9, fare_amount=-1.0)])

    assert any_site.sql(
        "SELECT step_name, step_status, rows_affected FROM ops.ExecutionLog ORDER BY log_id"
    ) == [
        (step, "COMPLETED", rows)
        for step, rows in {
            "StartBatch": None,
            "ReadFile": 7,
            "InsertLanding": 7,
            "CleanData": 7,
            "RejectInvalid": 1,
            "Deduplicate": 1,
            "LoadCore": 5,
            "FinishBatch": None,
        }.items()
    ]


def test_tables_have_the_columns_that_the_ui_shows(any_site):
    any_site.load("a.parquet", trips(3))

    for table in described_tables(load_contracts().values()):
        with querying(any_site.settings, f"SELECT * FROM {table.name}") as (_, result):
            assert result.columns == [column.name for column in table.columns]
