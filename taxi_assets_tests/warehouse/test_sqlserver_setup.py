"""Setting up a database, and the doctor. These need TAXI_TEST_CONNECTION_STRING."""

import re
from contextlib import closing, contextmanager

import pytest
import yaml

from taxi_assets import sql
from taxi_assets.ledger import tables
from taxi_assets.settings import Settings
from taxi_assets.storage.files import shipped
from taxi_assets.warehouse.sqlserver import setup
from taxi_assets.warehouse.sqlserver.connection_string import ConnectionString
from taxi_assets.warehouse.sqlserver.kept_servers import disconnect_all
from taxi_assets.warehouse.sqlserver.server import Server, odbc
from taxi_assets_tests.database import Database
from taxi_assets_tests.trips import trips


@pytest.fixture
def empty_database(database, site):
    with closing(Database(database.connection_string)) as fresh:
        fresh.create()
        site.set(CONNECTION_STRING=fresh.connection_string)
        yield fresh


@contextmanager
def new_login(database, password="Only-for-this-test-1"):
    """Its name, and its connection string."""
    name = f"{database.name}_login"
    database.execute(
        f"CREATE LOGIN {name} WITH PASSWORD = N{sql.literal(password)}",
        f"CREATE USER {name} FOR LOGIN {name}",
    )
    try:
        yield name, database.server.address.odbc(UID=name, PWD=password, Trusted_Connection=None)
    finally:
        database.close()
        database.execute(f"DROP LOGIN {name}", database="master")


def execute_as(connection_string, statement):
    server = Server(Settings(connection_string=connection_string))
    with closing(server.connect(autocommit=True)) as connection:
        connection.execute(statement)


def run_script(site, database):
    with closing(database.server.connect(autocommit=True)) as connection:
        _creation, *batches, _ = re.split(r"(?m)^GO$", site.taxi("db", "script").stdout)
        for batch in batches:
            cursor = connection.execute(batch)
            while cursor.nextset():  # or it may not all run
                pass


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


def test_script_and_its_grants_are_enough_to_load_and_not_to_erase_the_ledger(site, empty_database):
    password = "p;w}d{'\"=é 1A"
    run_script(site, empty_database)
    with new_login(empty_database, password) as (login, as_loader):
        site.set(CONNECTION_STRING=as_loader)
        assert "permission" in site.taxi("doctor", status=1).output
        empty_database.execute(f"ALTER ROLE taxi_loader ADD MEMBER {login}")
        disconnect_all()  # the doctor's session is from before the grant
        site.publish("2024-01", trips(5))

        said = site.taxi("load", "2024-01").output + site.taxi("doctor").output
        # It can make nothing, and so would fail here if anything were made again.
        for command in (["db", "init"], ["reprocess", 1], ["verify"], ["clean"]):
            site.taxi(*command)

        assert site.count() == 5
        assert password not in said
        assert not [
            path for path in site.data.rglob("*") if path.is_file() and b"p;w}" in path.read_bytes()
        ]
        for statement in (
            *(f"DELETE FROM {table}" for table in tables.metadata.tables),
            "UPDATE ops.ExecutionLog SET message = ''",
            "UPDATE ops.CoreChange SET created_by = ''",
            "UPDATE ops.Deployment SET value = ''",
        ):
            with pytest.raises(odbc().Error, match="permission"):
                execute_as(as_loader, statement)


@pytest.mark.parametrize("by_script", [False, True])
def test_only_what_changed_is_made_again_and_its_grants_survive(site, empty_database, by_script):
    def deploy():
        """Returns what it made or changed."""
        query = "SELECT name, deployed_at, OBJECT_ID(name) FROM ops.DeployedObject"
        before = set(empty_database.execute(query))
        run_script(site, empty_database) if by_script else site.taxi("db", "init")
        return {name for name, *_ in set(empty_database.execute(query)) - before}

    run_script(site, empty_database)
    with new_login(empty_database) as (login, as_analyst):
        empty_database.execute(
            f"GRANT SELECT ON core.YellowTrip TO {login}",
            f"GRANT SELECT ON core.Trip TO {login}",
            f"GRANT EXECUTE ON core.usp_check_trip TO {login}",
        )
        assert deploy() == set()
        empty_database.execute("DROP VIEW mart.RuleMonth", "DROP INDEX IX_trip_id ON core.Trip")
        assert deploy() == {"mart.RuleMonth"}
        fields = yaml.safe_load((shipped("contracts") / "yellow.yaml").read_text())
        fields["columns"]["cab"] = {"type": "INT"}
        fields["rules"]["R012"] = {"name": "cab", "reject_when": "cab < 0", "reason": "no cab"}
        site.set(
            CONTRACTS_DIR=site.file("yellow.yaml", yaml.safe_dump(fields, sort_keys=False)).parent
        )

        changed = deploy()

        assert {"core.Trip", "core.YellowTrip", "core.usp_check_trip", "ops.Rule"} < changed
        assert not [name for name in changed if "green" in name.lower() or "Batch" in name]
        execute_as(as_analyst, "SELECT cab FROM core.YellowTrip")
        execute_as(as_analyst, "EXEC core.usp_check_trip")
        with pytest.raises(odbc().Error, match="permission"):
            execute_as(as_analyst, "SELECT * FROM mart.AllTrips")
        assert empty_database.execute(
            "SELECT is_unique, COLUMNPROPERTY(object_id, 'trip_id', 'AllowsNull') FROM sys.indexes "
            "WHERE object_id = OBJECT_ID('core.Trip') AND name LIKE 'IX_trip_id%'"
        ) == [(True, 0)]


def test_name_that_a_contract_comes_to_need_is_refused_if_it_is_taken(site, empty_database):
    site.taxi("db", "init")
    empty_database.execute("CREATE TABLE core.Ride (mine INT)")
    text = (shipped("contracts") / "yellow.yaml").read_text()
    edited = site.file("yellow.yaml", text.replace("core_table: Trip", "core_table: Ride"))
    site.set(CONTRACTS_DIR=edited.parent)

    assert "core.Ride. Nothing was changed" in site.taxi("db", "init", status=1).stderr
    with pytest.raises(odbc().Error, match=r"core\.Ride"):
        run_script(site, empty_database)


@pytest.mark.parametrize("known_by", ["name", "edition"])
def test_no_database_is_created_on_azure(site, database, monkeypatch, known_by):
    if known_by == "name":
        monkeypatch.setattr(ConnectionString, "is_azure", True)
    else:
        monkeypatch.setattr(setup, "_BILLED_BY_THE_DATABASE", range(100))
    with closing(Database(database.connection_string)) as mistyped:
        site.set(CONNECTION_STRING=mistyped.connection_string)

        assert "none was created" in site.taxi("db", "init", status=1).stderr
        assert mistyped.execute(f"SELECT DB_ID('{mistyped.name}')", database="master") == [(None,)]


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
