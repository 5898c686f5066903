"""Neither a damaged ledger nor `taxi sql` can cost a trip on SQL Server."""

from contextlib import closing

import pytest

from taxi_assets.ledger import tables
from taxi_assets.warehouse.sqlserver import query
from taxi_assets_tests.database import Database
from taxi_assets_tests.trips import trips

EMPTIED = [f"DELETE FROM {name}" for name in tables.metadata.tables]


def load_three_months(site):
    for month in ("2024-01", "2024-02", "2024-03"):
        site.load(f"{month}.csv", trips(5, month))


def assert_writing_stops(site, database, cause):
    def rows():
        return [
            database.execute(f"SELECT batch_id, COUNT(*) FROM {table} GROUP BY batch_id ORDER BY 1")
            for table in ("landing.YellowTripRaw", "staging.YellowTripClean", "core.Trip")
        ]

    before = rows()
    site.publish("2024-04", trips(5, "2024-04"))
    for command in (
        ["load", site.file("new.csv", trips(3, "2024-05"))],
        ["load", "2024-04"],
        ["unload", 1],
        ["reprocess", 1],
        ["verify", "--repair"],
        ["clean"],
        ["db", "init", "--take-over"],
        ["db", "copy-embedded"],
        ["doctor"],
    ):
        said = site.taxi(*command, status=1).output
        assert cause in said, command
        assert "Restore the whole database from a backup" in said, command
    assert rows() == before


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (EMPTIED, "is missing or empty"),
        (["DELETE FROM ops.BatchControl WHERE batch_id = 3"], "has rows of batch 3"),
        (["DELETE FROM ops.BatchControl WHERE batch_id = 2"], "has rows of batch 2"),
    ],
    ids=["emptied", "older", "with a hole"],
)
def test_ledger_that_does_not_know_a_batch_stops_writing(server_site, database, damage, cause):
    load_three_months(server_site)
    database.execute(*damage)

    assert_writing_stops(server_site, database, cause)
    assert server_site.count() == 15


@pytest.mark.parametrize(
    "damage",
    [
        [*(f"DROP VIEW {name}" for name in tables.views), "DROP TABLE ops.BatchControl"],
        [*EMPTIED, "DELETE FROM ops.LedgerVersion", "DELETE FROM ops.Deployment"],
    ],
    ids=["dropped", "all of ops emptied"],
)
def test_missing_ledger_stops_writing(site, database, damage):
    with closing(Database(database.connection_string)) as own:
        site.set(CONNECTION_STRING=own.connection_string)
        own.reset(site)
        site.load("a.csv", trips(5))
        own.execute(*damage)

        assert_writing_stops(site, own, "is missing or empty")


def test_sql_command_changes_nothing(server_site, monkeypatch):
    server_site.load("a.csv", trips(5))
    writes = [
        "DELETE FROM core.Trip",
        "SELECT 1 DELETE FROM core.Trip COMMIT",
        "SELECT * INTO core.Copy FROM core.Trip",
        "EXEC core.usp_load_trip @leaving = '1'",
        "WITH t AS (SELECT * FROM core.Trip) UPDATE t SET fare_amount = 0",
    ]

    for statement in writes:
        assert "read-only" in server_site.taxi("sql", statement, status=1).stderr
    # The second line of defence: what the check lets through is never committed.
    monkeypatch.setattr(query, "_refuse_writes", lambda _: None)
    server_site.taxi("sql", "DELETE FROM core.Trip OUTPUT deleted.trip_id")

    assert server_site.count("core.Trip WHERE fare_amount > 0") == 5
    assert server_site.one("SELECT OBJECT_ID('core.Copy')") is None
