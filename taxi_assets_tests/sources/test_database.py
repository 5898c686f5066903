"""Database sources that are append-only or read whole, on a real PostgreSQL."""

import random
from datetime import datetime, timedelta

import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.contracts.source import DatabaseSource
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.sources.database.table import Table
from taxi_assets.storage.files import shipped
from taxi_assets_tests.faults.harness import run
from taxi_assets_tests.sources.origin import LOAD, NOON, TYPES
from taxi_assets_tests.sources.postgres import PASSWORD
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import PICKUP, row_hash, trip, trips


def test_increments_add_to_the_months_of_their_trips(site, origin):
    origin.declare(trip())
    origin.add(trips(10) + trips(10, "2024-02"))
    site.taxi(*LOAD)
    assert "nothing new" in site.taxi(*LOAD).stdout
    origin.add(trips(range(10, 13)))
    origin.add(trips(range(13, 15)), NOON + timedelta(microseconds=1))

    site.taxi(*LOAD)

    assert site.hashes() == sorted(map(row_hash, trips(15) + trips(10, "2024-02")))
    assert site.sql(
        "SELECT record_count, watermark_end, warning_count FROM ops.control_ingestion_batches"
    ) == [
        (20, "2024-06-01 12:00:00", 0),
        (5, "2024-06-01 12:00:00.000001", 0),
    ]


@pytest.mark.parametrize("purged", [2, 3])
def test_purge_of_old_rows_hides_no_late_row(site, origin, purged):
    origin.declare(trip())
    origin.add(trips(purged), NOON - timedelta(days=9))
    origin.add(trips(range(purged, 6)), NOON - timedelta(hours=2))
    origin.add(trips([6]))
    site.extract("old")
    origin.execute(origin.table.delete().where(origin.table.c.changed_at < NOON - timedelta(1)))
    origin.add(trips([7, 8]), NOON - timedelta(hours=1))

    site.extract("old")

    assert site.hashes() == sorted(map(row_hash, trips(9)))
    assert (site.extract("old"), site.count("landing.YellowTripRaw")) == ([], 9)


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_share_the_boundary_are_neither_lost_nor_doubled(site, origin, seed):
    """In a fleet with no key, where identical rows are different trips and nothing deduplicates."""
    chance, at, added = random.Random(seed), NOON, []
    like = {"dispatching_base_num": "B1", "pickup_datetime": datetime(2024, 1, 5)}
    origin.declare(like, fleet="fhv", rows_per_file=5)
    for _ in range(4):
        for _ in range(chance.randint(1, 3)):
            at += timedelta(chance.random() < 0.4)
            bases = chance.choices(["B1", "B2", "B3"], k=chance.randint(1, 6))
            origin.add([like | {"dispatching_base_num": base} for base in bases], at)
            added += bases
        if chance.random() < 0.5:  # a transaction that commits below the watermark
            origin.add(
                [like],
                NOON + (at - NOON) * chance.choice([-1, 0, 1]) - timedelta(chance.randint(0, 1)),
            )
            added.append("B1")

        site.extract("old")

        assert sorted(
            base for (base,) in site.sql("SELECT dispatching_base_num FROM core.FhvTrip")
        ) == sorted(added)


@pytest.mark.parametrize(
    "moment", ["stages.intake.landing_folders:LandingFolders.keep_in_bronze", "InsertLanding"]
)
def test_crash_loses_and_doubles_nothing(site, origin, moment):
    origin.declare(trip())
    origin.add(trips(10))
    assert run(*LOAD, die_at=moment) < 0
    origin.add(trips([10]))

    site.taxi(*LOAD)

    assert site.count() == site.count("landing.YellowTripRaw") == 11


def test_window_reads_again_and_leaves_the_position(site, origin):
    origin.declare(trip())
    origin.add(trips([7]), NOON - timedelta(3))
    origin.add(trips(5))
    site.extract("old")

    site.taxi(*LOAD, "--window", "2024-05-01..2024-05-29")

    assert (site.count(), site.batch(2).rows) == (6, 1)
    assert site.extract("old") == []


def test_row_that_commits_below_the_watermark_is_found_by_the_count(site, origin):
    origin.declare(trip())
    origin.add(trips(5))
    with origin.engine.begin() as slow:
        slow.execute(origin.table.insert(), trip(7) | {"changed_at": NOON - timedelta(3)})
        site.extract("old")

    site.extract("old")

    assert site.count() == site.count("landing.YellowTripRaw") == 6
    assert site.extract("old") == []


def test_full_load_replaces_only_its_own_batches(site, origin):
    origin.declare(
        trip(),
        load_type="full",
        watermark_column=None,
        table=None,
        query="""SELECT *, '5%: x' AS note FROM "Rides";""",
    )
    site.load("yellow_tripdata_2024-01.csv", trips(range(100, 105)))
    origin.add(trips(20))
    site.taxi(*LOAD)
    origin.execute(origin.table.delete().where(origin.table.c.PULocationID == 1))

    site.taxi(*LOAD)

    assert site.hashes() == sorted(map(row_hash, trips([*range(1, 20), *range(100, 105)])))


def test_full_load_follows_months_that_are_deleted_and_come_back(site, origin):
    origin.declare(trip(), load_type="full", watermark_column=None)
    january, february = trips(10), trips(10, "2024-02")
    origin.add(january + february)
    site.extract("old")
    origin.execute(origin.table.delete().where(origin.table.c[PICKUP] >= datetime(2024, 2, 1)))

    assert "That left: 10" in site.taxi(*LOAD).stdout
    assert site.hashes() == sorted(map(row_hash, january))
    assert site.one("SELECT sum(trips) FROM mart.YellowTripDailyZone") == 10

    origin.add(february)
    site.extract("old")
    assert site.hashes() == sorted(map(row_hash, january + february))

    origin.execute(origin.table.delete())
    assert "no rows at all" in str(site.extract("old")[0].refusal)
    assert site.count() == 20


def test_time_watermark_needs_a_key_or_a_word_that_rows_never_change(site, origin):
    origin.declare(trip(), append_only=None, table=None, query='SELECT * FROM "Rides"')
    origin.add(trips(3))

    said = site.taxi(*LOAD, status=1).stderr

    assert "`primary_key`" in said
    assert "`append_only: true`" in said
    assert site.count() == 0


def test_quarantined_extract_holds_the_position_and_the_sensor(site, origin):
    origin.declare({name: value for name, value in trip().items() if name != "fare_amount"})
    origin.add([{name: value for name, value in trip().items() if name != "fare_amount"}])
    with Ticker(site, "old_rows") as sensor:
        assert sensor.tick() == ["extract_old"]
        assert sensor.tick() == []
        assert "taxi quarantine show 1" in sensor.why_not
    origin.execute(sa.text('ALTER TABLE "Rides" ADD fare_amount NUMERIC DEFAULT 5.5'))

    site.taxi(*LOAD)

    assert site.hashes() == [row_hash(trip())]


def test_problems_are_named_without_the_password(site, origin, url, monkeypatch):
    origin.declare(trip())
    origin.add(trips(2), at=None)
    said = site.taxi(*LOAD, status=1).stderr
    assert "2 rows have no changed_at" in said

    for wrong, words in (
        (url.replace("taxi:", "nobody:"), "authentication"),
        (f"nonsense://u:{PASSWORD}@", "not a URL"),
        ("", "is not set"),
    ):
        monkeypatch.setenv("OLD_URL", wrong)
        said += site.taxi(*LOAD, status=1).stderr
        assert words in said

    assert PASSWORD not in said


def test_example_imports_the_old_tools_history(site, origin, url, monkeypatch):
    names = load_contracts()["yellow"].columns_by_spelling
    rows = [row | {"congestion_surcharge": 2.5, "airport_fee": 0.0} for row in trips(12)]
    renamed = [
        {names[k.replace("_", "").lower()]: v for k, v in row.items()} | {"trip_id": n}
        for n, row in enumerate(rows)
    ]
    old = sa.Table(
        "trip",
        sa.MetaData(),
        *(sa.Column(k, TYPES[type(v)]) for k, v in renamed[0].items()),
        schema="core",
    )
    origin.execute(sa.schema.CreateSchema("core"))
    old.create(origin.engine)
    origin.execute(old.insert(), renamed)
    monkeypatch.setenv("OLD_TAXI_DATABASE", url)
    site.set(CONTRACTS_DIR=shipped("contracts") / "examples")

    site.taxi("load", "--source", "old_taxi_pipeline")

    assert site.hashes() == sorted(map(row_hash, rows))


def test_example_reads_sql_server(site, database, monkeypatch):
    site.set(CONNECTION_STRING=database.connection_string)
    database.reset(site)
    site.load("a.csv", trips(12))  # its core.Trip has the old tool's columns
    monkeypatch.setenv("OLD_TAXI_DATABASE", database.connection_string)
    site.set(
        CONNECTION_STRING="",
        DATA_DIR=site.root / "new",
        CONTRACTS_DIR=shipped("contracts") / "examples",
    )

    site.taxi("load", "--source", "old_taxi_pipeline")

    assert site.hashes() == sorted(map(row_hash, trips(12)))
    assert "nothing new" in site.taxi("load", "--source", "old_taxi_pipeline").stdout


def test_money_keeps_its_four_decimals(server_site, database, tmp_path):
    query = (
        "SELECT CAST(a AS MONEY) AS big, CAST(a AS SMALLMONEY) AS small, "
        "CAST(a AS DECIMAL(10, 4)) AS plain FROM (VALUES (1234.5678), (-0.004), (12.5)) AS t (a)"
    )
    fields = {"name": "old", "source_type": "database", "source_system": "old"}
    source = DatabaseSource(**fields, load_type="full", query=query)
    engine = database.server.engine()

    with engine.connect() as connection:
        (extract,) = Table(source, connection, Reporter()).files(sa.true(), tmp_path)

    engine.dispose()
    for texts in pq.read_table(extract.path).to_pydict().values():
        assert [*map(float, texts)] == [1234.5678, -0.004, 12.5]


def test_row_without_a_key_that_moves_its_watermark_is_no_second_trip(site, origin):
    origin.declare(trip() | {"version": 0}, watermark_column="version", append_only=False)
    origin.add([trip(number) | {"version": number} for number in range(3)])
    site.extract("old")
    origin.add([trip(3) | {"version": 3}])
    site.extract("old")
    origin.execute(origin.table.update().filter_by(version=1).values(version=4, fare_amount=1.0))

    (held,) = site.extract("old")

    assert "nothing shows whether those are new" in str(held.refusal)
    assert site.hashes() == sorted(map(row_hash, trips(4)))
