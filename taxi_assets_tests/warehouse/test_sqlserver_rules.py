"""The rules in the database, and what `taxi verify` makes of edited rows on SQL Server."""

import re
from datetime import datetime
from decimal import Decimal

import pytest

import taxi_assets
from taxi_assets import sql
from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.contracts.model import Rule
from taxi_assets.warehouse.sqlserver.conditions import rules_as_t_sql
from taxi_assets_tests.trips import DROPOFF, PICKUP, reversal, trip, trips

ROWS = [*trips(20), trip(0), reversal(trip(1)), trip(30, tip_amount="x")]
CONDITIONS = [
    "passenger_count / 2 > 0",
    "passenger_count NOT BETWEEN 1 AND 2 OR false",
    "tip_amount / (fare_amount + 1) > 0.25 -- a comment",
    "abs(-fare_amount * 2 - -1) >= 1.2e1",
    "coalesce(passenger_count, 7) NOT IN (1, 2)",
    "passenger_count IS DISTINCT FROM 1 AND passenger_count IS NOT DISTINCT FROM NULL",
    "request_source = 'app'",
    "request_source IN ('App', 'it''s') AND NOT request_source IS NULL",
    "duration_seconds > 43200",
    "pickup_datetime < batch_month - INTERVAL 1 MONTH",
    "dropoff_datetime >= TIMESTAMP '2024-01-07 09:30:00' AND pickup_datetime > '2024-01-02'",
    "dayofweek(pickup_datetime) = 0 AND HOUR(pickup_datetime) = 9",
]


def as_t_sql(condition):
    yellow = load_contracts()["yellow"]
    rules = {"R100": Rule(name="mine", reject_when=condition, reason="mine")}
    return rules_as_t_sql(yellow.model_copy(update={"rules": rules}), yellow.core_columns)["R100"]


def test_every_shipped_rule_can_be_checked_on_the_server():
    for contract in load_contracts().values():
        assert all(rules_as_t_sql(contract, contract.core_columns).values())


@pytest.mark.parametrize(
    "condition",
    [
        "regexp_matches(request_source, 'x')",
        "request_source LIKE 'a%'",
        "request_source < 'b'",
        "passenger_count // 2 = 1",
        "passenger_count = '1'",
        "(fare_amount < 0) = (total_amount < 0)",
        "dropoff_datetime - pickup_datetime > INTERVAL 1 HOUR",
        "pickup_datetime > '2024-01-01 00:00:00+05'",
        "fare_amount::INT = 3",
        "fare_amount IN (SELECT 1)",
        "not_in_core > 0",
    ],
)
def test_condition_without_a_sure_equivalent_has_none(condition):
    assert as_t_sql(condition) is None


def test_conditions_pick_the_same_rows_in_both_dialects(server_site, database):
    sunday, old = datetime(2024, 1, 7, 9), datetime(2023, 11, 30, 23)
    server_site.load(
        "yellow_tripdata_2024-01.csv",
        [
            trip(0, passenger_count=0, request_source="app", tip_amount=9.0),
            trip(1, passenger_count=1, request_source="App", fare_amount=1.0),
            trip(2, passenger_count=None, request_source="it's", tip_amount=0.0),
            trip(3, passenger_count=3, request_source=None)
            | {PICKUP: sunday, DROPOFF: sunday.replace(minute=30)},
            trip(4, request_source="APP") | {PICKUP: old, DROPOFF: old.replace(minute=9)},
        ],
    )
    database.execute(
        "UPDATE core.Trip SET dropoff_datetime = '3019-01-01', request_source = 'app ' "
        "WHERE source_raw_id = 5"
    )
    yellow = load_contracts()["yellow"]
    added = sql.render("duckdb/condition_columns", contract=yellow, months=["2024-01"])
    with sql.connect() as db:
        db.register("core", taxi_assets.connect().query("SELECT * FROM core.Trip"))
        for condition in CONDITIONS:
            ids = "SELECT source_raw_id FROM {} WHERE {}\nORDER BY 1"
            expected = db.execute(
                ids.format(f"(SELECT *, {added} FROM core)", condition)
            ).fetchall()

            assert database.execute(ids.format("core.Trip", as_t_sql(condition))) == expected
            assert 0 < len(expected) < 5, condition


def test_rules_are_in_every_warehouse(any_site):
    rules = any_site.records("SELECT * FROM ops.\"Rule\" WHERE fleet = 'yellow' ORDER BY rule_code")

    assert [rule["kind"] for rule in rules] == 5 * ["flag"] + 11 * ["rule"]
    assert rules[9] == {
        "fleet": "yellow",
        "rule_code": "R005",
        "rule_name": "fare_not_negative",
        "kind": "rule",
        "condition": "fare_amount < 0",
        "reason": "fare is negative",
        "tolerance": Decimal("0.1"),
    }


def test_rule_that_is_not_t_sql_is_said_to_be_unchecked(server_site, database):
    server_site.load("before.csv", trips(2, "2024-02", passenger_count=7))
    mine = {
        "R012": {
            "name": "a",
            "reject_when": "regexp_matches(request_source, 'a?b{2}')",
            "reason": "a",
        },
        "R013": {"name": "b", "reject_when": "passenger_count > 6", "reason": "it's ?"},
    }
    server_site.edit_contract(lambda fields: fields["rules"].update(mine))
    server_site.load("a.csv", trips(3))

    said = server_site.taxi("verify")  # the earlier batch is held to the earlier rules

    assert re.search(r"Not checked on the server.*R012 of yellow", said.stderr)
    assert database.execute("EXEC core.usp_check_trip")[-3:] == [
        ("R011", "dropoff_zone_in_range", "passed", 0, None),
        ("R012", "a", "not checked", None, None),
        ("R013", "b", "broken", 2, 1_000_000_001),
    ]
    assert database.execute("EXEC core.usp_check_trip @source_month = '2024-01'")[-1][2] == "passed"


def test_edits_are_found_and_repaired_with_the_same_ids(server_site, database):
    server_site.load("yellow_tripdata_2024-01.csv", ROWS)
    server_site.load("b.csv", trips(range(15, 30)))
    before = contents(server_site)
    of_trip = "UPDATE core.Trip SET {} WHERE trip_id = 1000000003".format

    for edit, said in (
        (of_trip("fare_amount = -500"), "R005 (fare_not_negative), the first being 1000000003"),
        (of_trip("tip_amount = 0.01, store_and_fwd_flag = 'Y'"), "store_and_fwd_flag, tip_amount"),
        (of_trip("is_reversed = 1"), "has 1 reversed trips, and core.Trip 2"),
        ("DELETE FROM core.Trip WHERE batch_id = 2", "has 10 rows loaded, and the tables 0"),
        ("DELETE FROM staging.YellowTripRejected", "has 2 rows rejected, and the tables 0"),
        ("UPDATE mart.YellowTripDailyZoneByBatch SET revenue = 1", "the daily mart differs"),
    ):  # fmt: skip
        database.execute(edit)
        output = server_site.taxi("verify", "--repair").stdout

        assert said in output
        assert "Problems: 0" in output
        assert contents(server_site) == before


def test_edits_are_found_and_repaired_after_retention(server_site, database):
    server_site.edit_contract({"landing_retention_days": 0})
    server_site.load("a.csv", ROWS)
    server_site.taxi("clean")
    before = contents(server_site)
    database.execute("UPDATE core.Trip SET total_amount = 100 WHERE source_raw_id = 3")

    assert "of revenue, and core.Trip" in server_site.taxi("verify", status=1).stdout
    server_site.taxi("verify", "--repair")

    assert contents(server_site) == before
    assert "Restored by" in server_site.one(
        "SELECT TOP (1) message FROM ops.ExecutionLog ORDER BY log_id DESC"
    )


def contents(site):
    tables = load_contracts()["yellow"].tables.values()
    return [
        sorted(repr(row | {"loaded_at": None}) for row in site.records(f"SELECT * FROM {table}"))
        for table in tables
    ]
