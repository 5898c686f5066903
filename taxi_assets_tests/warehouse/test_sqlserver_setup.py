"""Setting up a database, and the doctor. These need TAXI_TEST_CONNECTION_STRING."""

import re
from contextlib import closing

import pytest

from taxi_assets import sql
from taxi_assets.warehouse.sqlserver.kept_servers import disconnect_all
from taxi_assets_tests.database import Database
from taxi_assets_tests.trips import trips


@pytest.fixture
def empty_database(database, site):
    with closing(Database(database.connection_string)) as fresh:
        fresh.create()
        site.set(CONNECTION_STRING=fresh.connection_string)
        yield fresh


def run_script(site, database):
    with closing(database.server.connect(autocommit=True)) as connection:
        _creation, *batches, _ = re.split(r"(?m)^GO$", site.taxi("db", "script").stdout)
        for batch in batches:
            connection.execute(batch)


def test_someone_elses_tables_are_refused_untouched(site, empty_database):
    empty_database.execute(
        "CREATE SCHEMA core", "CREATE TABLE core.Trip (mine INT)", "INSERT core.Trip VALUES (7)"
    )

    assert "core.Trip. Nothing was changed" in site.taxi("db", "init", status=1).stderr
    site.taxi("load", site.file("a.csv", trips(3)), status=1)
    with pytest.raises(Exception, match="Nothing was changed"):
        run_script(site, empty_database)

    assert empty_database.execute(
        "SELECT COUNT(*), (SELECT mine FROM core.Trip) FROM sys.tables"
    ) == [(1, 7)]


def test_script_and_its_grants_are_enough_to_load(site, empty_database):
    login, password = f"{empty_database.name}_loader", "p;w}d{'\"=é 1A"
    run_script(site, empty_database)
    empty_database.execute(
        f"CREATE LOGIN {login} WITH PASSWORD = N{sql.literal(password)}",
        f"CREATE USER {login} FOR LOGIN {login}",
    )
    try:
        site.set(
            CONNECTION_STRING=empty_database.server.address.odbc(
                UID=login, PWD=password, Trusted_Connection=None
            )
        )
        assert "permission" in site.taxi("doctor", status=1).output
        empty_database.execute(f"ALTER ROLE taxi_loader ADD MEMBER {login}")
        disconnect_all()  # the doctor's session is from before the grant
        site.publish("2024-01", trips(5))

        said = site.taxi("load", "2024-01").output + site.taxi("doctor").output

        assert site.count() == 5
        assert password not in said
        assert not [
            path for path in site.data.rglob("*") if path.is_file() and b"p;w}" in path.read_bytes()
        ]
    finally:
        empty_database.close()
        empty_database.execute(f"DROP LOGIN {login}", database="master")


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"PWD": "wrong-secret"}, "FAILED login"),
        ({"Database": "no_such_database"}, "FAILED database"),
        ({"Driver": "No Such Driver"}, "FAILED driver"),
        ({"TrustServerCertificate": None}, "FAILED TLS"),
    ],
)
def test_doctor_names_what_is_wrong(server_site, database, change, finding):
    if not {"PWD", "TrustServerCertificate"} <= database.server.address.values.keys():
        pytest.skip("needs a server with a password and a self-signed certificate")
    server_site.set(CONNECTION_STRING=database.server.address.odbc(**change))

    said = server_site.taxi("doctor", status=1).output

    assert finding in said
    assert "wrong-secret" not in said
