"""A database source with a key, on a real PostgreSQL: core follows its updates and deletions."""

import json
import random
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sa

from taxi_assets.contracts.source import DatabaseSource
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.sources.database.table import Table
from taxi_assets_tests.faults.harness import run
from taxi_assets_tests.sources.origin import LOAD, NOON, with_ids
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import reversal, row_hash, trip, trips

LATER = NOON + timedelta(hours=1)
KEYED = trip() | {"id": 0}


def hashes(rows):
    return sorted(map(row_hash, rows))


def test_update_replaces_its_trip_across_months_and_deletion_removes_it(any_site, origin):
    site = any_site
    origin.declare(KEYED)
    origin.add(with_ids(trips(30)))
    site.extract("old")
    ids = set(site.sql("SELECT trip_id FROM core.Trip"))
    changed = [trip(0, fare_amount=9.5), trip(1, "2024-02")]
    for number, row in enumerate(changed):
        origin.update(number, row, LATER)
    origin.delete(2)

    said = site.taxi(*LOAD).stdout

    assert site.hashes() == hashes(changed + trips(range(3, 30)))
    assert "Trips added: 0. Removed: 2. Changed: 1 (fare_amount in 1" in said
    assert len(ids & set(site.sql("SELECT trip_id FROM core.Trip"))) == 27
    assert site.sql(
        "SELECT source_month, trips, duplicates, outdated_rows FROM mart.FleetMonth ORDER BY 1"
    ) == [("2024-01", 28, 0, 4), ("2024-02", 1, 0, 0)]
    assert site.one("SELECT SUM(trips) FROM mart.YellowTripDailyZone") == 29
    assert site.imports()[-1].source_details["changes"] == {"delete": 1, "update": 2}
    assert site.count("ops.DataQualityIssue") == 0
    assert site.extract("old") == []
    site.taxi("verify")


def test_changes_reach_a_month_whose_rows_retention_has_cleared(any_site, origin):
    site = any_site
    origin.declare(KEYED)
    site.edit_contract({"landing_retention_days": 0})
    origin.add(with_ids([*trips(5), trip(0)]))
    site.extract("old")
    site.taxi("clean")
    origin.delete(0, 1)

    site.extract("old")

    assert site.hashes() == hashes(trips([0, 2, 3, 4]))
    site.assert_reconciled()


@pytest.mark.parametrize("watermark", ["changed_at", "id", None])
def test_transaction_that_commits_below_the_watermark_is_found(site, origin, watermark):
    origin.declare(KEYED, watermark_column=watermark, primary_key=None if watermark else ["ID"])
    origin.redeclare(updates_move_watermark=watermark == "changed_at")
    origin.add(with_ids(trips(3)))
    early = NOON + timedelta(minutes=1)
    with origin.engine.begin() as slow:
        slow.execute(origin.table.insert(), trip(3) | {"id": 3, "changed_at": early})
        slow.execute(origin.table.update().filter_by(id=0).values(trip(9) | {"changed_at": early}))
        origin.add(with_ids(trips([4]), 4), LATER)
        site.extract("old")
        assert site.hashes() == hashes(trips([0, 1, 2, 4]))

    site.extract("old")

    assert site.hashes() == hashes(trips([9, 1, 2, 3, 4]))


@pytest.mark.parametrize(
    ("watermark", "value"),
    [("credit_id", "id"), ("updated_at", "changed_at"), ("version", "int4send(id)")],
)
def test_update_that_does_not_move_the_watermark_is_found(site, origin, watermark, value):
    query = f"""SELECT *, {value} AS {watermark} FROM "Rides" """
    origin.declare(KEYED, table=None, query=query, primary_key=["id"], watermark_column=watermark)
    origin.add(with_ids(trips(2)))
    origin.add(with_ids(trips([2]), 2), LATER)
    site.extract("old")
    origin.update(0, trip(7), NOON)

    site.extract("old")

    assert site.hashes() == hashes(trips([7, 1, 2]))


def test_watermark_that_is_promised_to_move_spares_reading_the_rows_below_it(site, origin):
    origin.declare(KEYED, updates_move_watermark=True)
    origin.add(with_ids(trips(2)))
    origin.add(with_ids(trips([2]), 2), LATER)
    site.extract("old")
    origin.update(0, trip(7), NOON)
    origin.update(1, trip(8), LATER)

    site.extract("old")

    assert site.hashes() == hashes(trips([0, 8, 2]))


def test_only_a_tables_rowversion_is_sure_to_show_updates(server_site, database):
    statements = ["CREATE TABLE dbo.Marks (id INT PRIMARY KEY, a ROWVERSION, b BINARY(8))"]
    if "Babelfish" in server_site.one("SELECT @@VERSION"):
        statements.insert(0, "EXEC sp_babelfish_configure '%escape_hatch_rowversion', 'ignore'")
    database.execute(*statements)
    fields = {"name": "old", "source_type": "database", "source_system": "old"}
    fields |= {"load_type": "incremental", "table": "dbo.Marks"}
    sources = [DatabaseSource(**fields, watermark_column=name) for name in "ab"]

    with database.server.engine().connect() as connection:
        shown = [Table(source, connection, Reporter()).mark_shows_updates() for source in sources]

    database.server.engine().dispose()
    database.execute("DROP TABLE dbo.Marks")
    assert shown == [True, False]


@pytest.mark.parametrize("seed", range(3))
def test_core_is_what_the_table_gives_afresh_after_any_changes(site, origin, seed):
    """Few kinds of trips, so that repeats, reversals and rejected rows come and go."""
    chance, table, at = random.Random(seed), {}, NOON
    origin.declare(KEYED, rows_per_file=7, updates_move_watermark=seed > 0)

    def any_row():
        row = trip(chance.randrange(4), chance.choice(["2024-01", "2024-01", "2024-02"]))
        return chance.choice([row, row, row, reversal(row), row | {"trip_distance": -1.0}])

    origin.add(with_ids(trips(range(50, 58)), 100))  # so that the first extract has a valid row
    for _ in range(4):
        for number in chance.sample(range(14), 9):
            at += timedelta(seconds=chance.choice([0, 5]))
            if number not in table:
                table[number] = any_row()
                origin.add([table[number] | {"id": number}], chance.choice([at, None, NOON]))
            elif chance.random() < 0.4:
                del table[number]
                origin.delete(number)
            else:
                table[number] = any_row()
                origin.update(number, table[number], at)

        assert not any(receipt.refusal for receipt in site.extract("old"))

        rows = list(table.values())
        valid = [row for row in rows if row["fare_amount"] > 0 and row["trip_distance"] > 0]
        expected = {row_hash(row): reversal(row) in rows for row in valid + trips(range(50, 58))}
        found = site.sql("SELECT row_hash, is_reversed FROM core.Trip")
        assert sorted(found) == sorted(expected.items())
        assert site.count("staging.YellowTripClean WHERE NOT is_duplicate") == len(expected)
        site.assert_reconciled()


def test_identical_rows_of_a_fleet_without_a_key_stay_apart(site, origin):
    like = {"dispatching_base_num": "B1", "pickup_datetime": datetime(2024, 1, 5)}
    origin.declare(like | {"id": 0}, fleet="fhv")
    origin.add(with_ids([like] * 3))
    site.extract("old")
    origin.add(with_ids([like] * 2, 3), LATER)
    origin.delete(0)

    site.extract("old")

    assert site.count("core.FhvTrip") == 4


def test_unloading_changes_undoes_them_and_a_rebuild_keeps_them(site, origin):
    origin.declare(KEYED)
    origin.add(with_ids(trips(3)))
    site.extract("old")
    origin.update(0, trip(0, "2024-02"), LATER)
    site.extract("old")
    moved = hashes([trip(0, "2024-02"), *trips([1, 2])])

    site.taxi("reprocess", 1)
    assert site.hashes() == moved
    site.taxi("unload", 2)
    assert site.hashes() == hashes(trips(3))
    site.extract("old", "2024-06-01..2024-06-02")
    assert site.hashes() == moved


def test_trip_that_another_file_has_too_stays_after_its_deletion(site, origin):
    origin.declare(KEYED)
    origin.add(with_ids(trips(9)))
    site.extract("old")
    site.load("other.csv", trips(2))
    origin.delete(0, 5)

    site.extract("old")

    assert site.hashes() == hashes(trips([0, 1, 2, 3, 4, 6, 7, 8]))


@pytest.mark.parametrize("has_id", [True, False])
def test_naming_a_key_removes_the_second_trips_of_earlier_loads(site, origin, has_id):
    without_id = f"""SELECT {", ".join(f'"{name}"' for name in trip())}, changed_at FROM "Rides" """
    origin.declare(
        KEYED, append_only=True, **{} if has_id else {"table": None, "query": without_id}
    )
    origin.add(with_ids(trips(3)))
    site.extract("old")
    origin.update(0, trip(7), LATER)
    site.extract("old")
    assert site.count() == 4
    origin.redeclare(append_only=None, table="Rides", query=None)

    site.extract("old")

    assert site.hashes() == hashes(trips([7, 1, 2]))
    assert site.extract("old") == []
    origin.redeclare(append_only=True)
    assert "has been loaded by its key" in str(site.extract("old")[0].refusal)


def test_table_that_is_purged_can_keep_its_trips(site, origin):
    origin.declare(KEYED, on_delete="keep")
    origin.add(with_ids(trips(3)))
    site.extract("old")
    origin.delete(0)
    origin.update(1, trip(7), LATER)

    site.extract("old")

    assert site.hashes() == hashes(trips([0, 7, 2]))


def test_deleting_invalid_rows_is_not_blocked_by_the_gate(site, origin):
    origin.declare(KEYED)
    site.edit_contract({"gate": {"min_rows": 2, "max_rejected_share": 0.5}})
    origin.add(with_ids([*trips(4), *map(reversal, trips(3))]))
    site.extract("old")
    origin.delete(4, 5, 6)

    site.extract("old")

    assert site.sql("SELECT trips, reversed_trips, other_rejects FROM mart.FleetMonth") == [
        (4, 0, 0)
    ]


def test_key_and_watermark_of_other_types(site, origin):
    origin.declare(KEYED, updates_move_watermark=True)
    origin.add(with_ids(trips(6)))
    for change in (
        "id DROP DEFAULT",
        "id TYPE uuid USING gen_random_uuid()",
        "changed_at TYPE timestamptz",
    ):
        origin.execute(sa.text(f'ALTER TABLE "Rides" ALTER {change}'))
    site.extract("old")
    origin.execute(
        sa.text("""UPDATE "Rides" SET tip_amount = 9, changed_at = now() WHERE "VendorID" = 1""")
    )

    site.extract("old")

    assert (site.count(), site.count("core.Trip WHERE tip_amount = 9")) == (6, 3)
    assert site.extract("old") == []


def test_sql_servers_table_has_its_own_key(site, database, monkeypatch):
    site.set(CONNECTION_STRING=database.connection_string)
    database.reset(site)
    site.load("a.csv", trips(5))  # its core.Trip serves as the source
    monkeypatch.setenv("OLD_URL", database.connection_string)
    site.set(CONNECTION_STRING="", DATA_DIR=site.root / "new")
    fields = {"source_type": "database", "fleet": "yellow", "source_system": "old"}
    site.declare(
        "old", **fields, table="core.Trip", load_type="incremental", watermark_column="loaded_at"
    )
    assert [receipt.refusal for receipt in site.extract("old")] == [None]
    database.execute("DELETE FROM core.Trip WHERE source_raw_id = 1")

    site.extract("old")

    assert site.hashes() == hashes(trips([1, 2, 3, 4]))


def test_failure_needs_attention_only_until_the_source_gives_rows(site, origin):
    origin.declare(KEYED, table="nothing")
    origin.add(with_ids(trips(3)))
    site.extract("old")
    site.taxi("status", "--check", status=1)
    origin.redeclare(table="Rides")

    site.extract("old")

    site.taxi("status", "--check")


def test_emptied_table_empties_core(site, origin):
    origin.declare(KEYED)
    origin.add(with_ids(trips(3)))
    site.extract("old")
    origin.delete(0, 1, 2)

    site.taxi(*LOAD)

    assert site.count() == site.count("mart.YellowTripDailyZone") == 0


@pytest.mark.parametrize(
    ("key", "words"), [("VendorID", "on several rows"), ("nothing", "has no column nothing")]
)
def test_key_that_tells_no_rows_apart_is_refused(site, origin, key, words):
    origin.declare(KEYED, primary_key=[key])
    origin.add(with_ids(trips(4)))

    assert words in str(site.extract("old")[0].refusal)


@pytest.mark.parametrize(
    "moment", ["stages.intake.landing_folders:LandingFolders.keep_in_bronze", "LoadCore"]
)
def test_kill_loses_and_doubles_no_change(site, origin, moment):
    origin.declare(KEYED)
    origin.add(with_ids(trips(4)))
    site.extract("old")
    origin.update(0, trip(0, "2024-02"), LATER)
    assert run(*LOAD, die_at=moment) < 0
    assert site.hashes() == hashes(trips(4))
    origin.update(0, trip(0, "2024-03"), LATER)

    site.extract("old")

    assert site.hashes() == hashes([trip(0, "2024-03"), *trips([1, 2, 3])])


def test_sensor_brings_a_deletion_and_the_manifest_names_its_run(site, origin):
    origin.declare(KEYED)
    origin.add(with_ids(trips(3)))
    site.extract("old")
    origin.delete(0)

    with Ticker(site, "old_rows") as sensor:
        assert sensor.tick() == ["extract_old"]
        assert sensor.tick() == ["2024-01"]
        extract_run = sensor.instance.get_runs()[-1]

    assert site.hashes() == hashes(trips([1, 2]))
    manifest = site.data / site.imports()[-1].landing_path / "metadata" / "manifest.json"
    assert json.loads(manifest.read_text())["execution_id"] == extract_run.run_id
