"""Contracts with no fleet, which stop at Bronze; and the rules for a file's name and size."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import dagster as dg
import duckdb
import pytest
import sqlalchemy as sa

from taxi_assets.contracts.catalog import load_entities
from taxi_assets.errors import TaxiError
from taxi_assets.storage.files import link_or_copy, name_below, shipped
from taxi_assets_tests.faults.harness import run
from taxi_assets_tests.sources.kafka import Cluster
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import as_csv, trips, write

EXAMPLES = shipped("contracts") / "examples"


def vehicles(count, first=0, **more):
    return [{"License Number": f"L{n}", "VIN": f"V{n}"} | more for n in range(first, first + count)]


def use_example(site, name):
    (site.root / "contracts").mkdir(exist_ok=True)
    shutil.copy(EXAMPLES / f"{name}.yaml", site.root / "contracts")
    site.set(CONTRACTS_DIR=site.root / "contracts")


def current_rows(site):
    """With the query that docs/reference/sources.md gives."""
    page = (shipped("contracts").parent / "docs/reference/sources.md").read_text()
    (query,) = re.findall(r"```sql duckdb\n(.*?)```", page, re.DOTALL)
    if not isinstance(bronze := site.settings.bronze, Path):  # the query is for a disk
        for file in bronze.files_below():
            link_or_copy(file, site.root / "bronze" / name_below(bronze, file))
        bronze = site.root / "bronze"
    rows = duckdb.sql(query.replace("data/bronze", bronze.as_posix()))
    return sorted(rows.project("id_cliente, nome").fetchall())


@pytest.fixture
def erp(site, origin, url, monkeypatch):
    monkeypatch.setenv("ERP_URL", url)
    use_example(site, "clientes")

    def execute(statement):
        origin.execute(sa.text(statement))

    execute(
        "DROP TABLE IF EXISTS clientes;"
        "CREATE TABLE clientes (id_cliente int, nome text, cpf_cnpj text, updated_at timestamp);"
        "INSERT INTO clientes SELECT n, 'Cliente ' || n, '0' || n, '2026-07-10' "
        "FROM generate_series(1, 3) n"
    )
    return execute


def test_the_standards_contract_works_as_printed(site, erp, shared):
    standard = (shared / "reference" / "landing-zone.txt").read_text()
    printed = re.search(r"source_system: erp\n.*?quarantine\n", standard, re.DOTALL)[0]
    write(site.root / "contracts" / "clientes.yaml", printed)

    assert "in Bronze, 3 rows" in site.taxi("load", "--source", "clientes").stdout


def test_database_entity_takes_the_path_of_a_file_to_bronze(any_site, erp):
    site = any_site
    with Ticker(site, "clientes_rows") as sensor:
        assert sensor.tick() == ["extract_clientes"]
        key = dg.AssetKey(["bronze", "financeiro", "clientes"])
        assert sensor.repository.asset_graph.has(key)
        event = sensor.instance.get_latest_materialization_event(key)
    (folder,) = site.store.glob("landing/source_system=erp/domain=financeiro/entity=clientes/*/*")
    manifest = json.loads((folder / "metadata" / "manifest.json").read_bytes())
    assert (manifest["status"], manifest["record_count"]) == ("BRONZE_PROCESSED", 3)
    assert manifest["execution_id"] == event.run_id
    assert site.extract("clientes") == []

    erp("UPDATE clientes SET nome = 'Nova', updated_at = '2026-07-11' WHERE id_cliente = 1")
    erp("DELETE FROM clientes WHERE id_cliente = 2")
    site.extract("clientes")
    assert current_rows(site) == [("1", "Nova"), ("3", "Cliente 3")]

    erp("ALTER TABLE clientes ADD email text DEFAULT 'a'; UPDATE clientes SET updated_at = now()")
    assert "new: email" in site.taxi("load", "--source", "clientes", status=1).stderr
    assert "schema_drift" in site.taxi("quarantine", "show", 3).stdout
    site.taxi("status", "--check", status=1)
    site.taxi("quarantine", "release", 3)
    site.taxi("reprocess", "--entity", "clientes")

    assert site.extract("clientes") == []
    assert current_rows(site) == [("1", "Nova"), ("3", "Cliente 3")]
    assert [b.parent_batch_id for b in site.batches(state="kept")] == [1, 2, 4]
    site.taxi("status", "--check")
    site.taxi("verify")


def test_kill_leaves_one_copy_of_an_entitys_rows(site, erp):
    assert run("load", "--source", "clientes", die_at="ledger.store:Ledger.add_findings") < 0
    assert list(site.settings.bronze.rglob("rows.parquet"))
    erp("UPDATE clientes SET nome = 'Nova'")

    site.extract("clientes")

    assert len(current_rows(site)) == 3
    assert [batch.rows for batch in site.batches(state="kept")] == [3]


def test_entity_moves_to_sql_server_with_its_position(site, erp, database):
    site.extract("clientes")
    site.set(CONNECTION_STRING=database.connection_string)
    database.reset(site)

    site.taxi("db", "copy-embedded")

    assert [batch.rows for batch in site.batches(state="kept")] == [3]
    assert site.extract("clientes") == []


def test_events_of_an_entity_stop_at_bronze(site, monkeypatch):
    fields = {"source_system": "cars", "domain": "d", "entity": "e", "bronze_target": "bronze.e"}
    fields |= {"source_type": "stream", "brokers_env": "BROKERS", "topic": "rides"}
    site.declare("cars", **fields, required_columns=["vin"])
    site.set(PATIENCE_SECONDS=30)
    with closing(Cluster()) as kafka:
        monkeypatch.setenv("BROKERS", kafka.address)
        kafka.send([*vehicles(2), b"broken"])
        site.extract("cars")
        kafka.send([b"broken"])
        site.extract("cars")

    assert [(f.row_count, f.error_count, f.cause) for f in site.imports()] == [
        (3, 1, None),
        (1, 1, None),
    ]


def test_inbox_sends_files_to_their_entity_by_name(site):
    use_example(site, "vehicles")
    write(site.inbox / "Vehicles_1.csv", "Fleet list\n\n" + as_csv(vehicles(10), ";"))
    write(site.inbox / "vehicles_2.parquet", vehicles(11))
    write(site.inbox / "vehicles_3.json", json.dumps(vehicles(12)))
    write(site.inbox / "trips.csv", trips(3))

    with Ticker(site, "inbox_files") as sensor:
        assert [sensor.tick() for _ in range(3)] == [[], ["taxi_intake"], ["2024-01"]]

    assert sorted(batch.rows for batch in site.batches(state="kept")) == [10, 11, 12]
    assert len(list(site.settings.bronze.glob("mobility/vehicles/*/*/rows.*"))) == 3
    assert site.count() == 3
    assert (
        "already loaded" in site.taxi("load", site.file("vehicles_9.parquet", vehicles(11))).stdout
    )


@pytest.mark.parametrize(
    ("name", "content", "cause", "is_released"),
    [
        ("cars.csv", vehicles(10, 1), "name", True),
        ("vehicles_2.csv", vehicles(3), "volume", True),
        ("vehicles_2.csv", vehicles(10, colour="red"), "schema_drift", True),
        ("vehicles_2.csv", as_csv(vehicles(10)) + "L99", "cut_short", True),
        ("vehicles_2.csv", "vin\n1\n", "schema", False),
        ("vehicles_2.pdf", "x", "type", False),
    ],
    ids=lambda value: value if len(str(value)) < 16 else "",
)
def test_entitys_file_is_quarantined_with_its_cause(site, name, content, cause, is_released):
    use_example(site, "vehicles")
    site.load("vehicles_1.csv", vehicles(10))

    site.taxi("load", "--source", "vehicles", site.file(name, content), status=1)

    assert site.imports()[-1].cause == cause
    site.taxi("quarantine", "release", 2, status=int(not is_released))
    assert len(site.batches(state="kept")) == 1 + is_released


def test_entitys_landing_expires_and_a_lost_file_is_noticed(site):
    fields = {"source_system": "s", "domain": "d", "entity": "e", "bronze_target": "bronze.e"}
    site.declare("any", **fields, file_name_pattern="*", landing_retention_days=0)
    site.load("a.csv", "one_column\n1\n2\n")
    site.taxi("clean")
    (file,) = site.imports()
    assert (file.row_count, file.landing_status) == (2, "EXPIRED")

    (site.settings.bronze / file.bronze_path).unlink()

    assert "is missing" in site.taxi("verify", status=1).output


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"source_type": "database", "source_system": "a"}, "name the `fleet`"),
        ({"source_type": "ftp", "domain": "d"}, "source_type: must be one of"),
        ({"source_type": "ftp", "fleet": "yellow"}, "source_type: with a `fleet`"),
        ({"domain": "d", "requird_columns": []}, "requird_columns: unknown field"),
    ],
)
def test_mistake_in_a_contract_without_a_fleet_is_named(site, fields, words):
    site.declare("wrong", **fields)

    with pytest.raises(TaxiError, match=words):
        load_entities(site.settings.contracts_dir)


def test_fleet_may_demand_a_name_and_a_usual_volume(site):
    rules = {"file_name_pattern": "*_tripdata_*", "on_unusual_volume": "quarantine"}
    site.declare("yellow", extends="shipped", **rules)
    site.load("yellow_tripdata_2024-01.csv", trips(30))

    assert site.load("mine.csv", trips(5, "2024-03")).refusal.cause == "name"
    small = site.load("yellow_tripdata_2024-02.csv", trips(10, "2024-02"))
    assert "10 rows, where files like it have about 30" in str(small.refusal)
    assert site.count() == 30

    site.taxi("quarantine", "release", 2, 3)
    assert site.count() == 45
    site.declare("yellow", extends="shipped", **rules, expected_rows={"max": 5})
    assert "at most 5" in str(site.load("my_tripdata_1.csv", trips(6, "2024-04")).refusal)
