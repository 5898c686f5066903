import gc
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

import taxi_assets
from taxi_assets.runs.history import keeping_connections
from taxi_assets_tests.trips import trips

NUMBERS = sa.table("numbers", sa.column("n"))


def connect(file):
    """As Dagster does for each statement."""
    return sa.create_engine(f"sqlite:///{file}", poolclass=sa.NullPool).connect()


@pytest.fixture
def file(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "runs.db")) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE numbers (n); "
            "INSERT INTO numbers VALUES (1), (2), (3)"
        )
    return file


def test_engines_share_a_connection_and_their_statements_but_not_their_values(file):
    used, statements = [], []
    with keeping_connections(file.parent):
        for number in (1, 2):
            with connect(file) as connection:
                result = connection.execute(sa.select(NUMBERS).where(NUMBERS.c.n == number))
                assert result.all() == [(number,)]
                used.append(connection.connection.dbapi_connection)
                statements.append(result.context.compiled)

    assert used[0] is used[1]
    assert statements[0] is statements[1]
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        used[0].execute("SELECT 1")


def test_a_kept_connection_keeps_no_snapshot_and_no_unfinished_write(file):
    with keeping_connections(file.parent):
        with connect(file) as connection:
            half_read = connection.execute(sa.select(NUMBERS))
            half_read.fetchone()
            connection.execute(NUMBERS.insert().values(n=4))
        with closing(sqlite3.connect(file, timeout=0)) as other, other:
            other.execute("INSERT INTO numbers VALUES (5)")

        with connect(file) as connection:
            assert connection.scalars(sa.select(NUMBERS)).all() == [1, 2, 3, 5]


def test_other_databases_connect_as_ever(file):
    with keeping_connections(file.parent / "history"), connect(file) as connection:
        assert type(connection.connection.dbapi_connection) is sqlite3.Connection


def test_a_load_from_python_leaves_the_collector_alone(site):
    before = gc.get_threshold()

    taxi_assets.load(site.file("yellow_tripdata_2024-01.parquet", trips(5)))

    assert (gc.get_threshold(), site.count()) == (before, 5)
