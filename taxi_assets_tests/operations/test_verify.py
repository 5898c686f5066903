"""`taxi verify` finds damage to any stored file; its repairs and the runbook's restores work."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

from taxi_assets.cli.main import taxi
from taxi_assets.contracts.catalog import load_contracts
from taxi_assets_tests.trips import reversal, row_hash, trip, trips, write

TABLES = [*load_contracts()["yellow"].tables.values()]
JANUARY = [*trips(20), trip(0), reversal(trip(1))]
FEBRUARY = [*trips(20, "2024-02"), trip(2)]


@pytest.fixture
def loaded(site):
    """It has a file of every kind."""
    site.load("jan.parquet", JANUARY)
    site.load("feb.csv", FEBRUARY)
    site.load("bad.csv", "not,trips\n1,2\n")
    zones = "LocationID,Borough,Zone,service_zone\n1,EWR,Newark,EWR\n2,Queens,Bay,Boro\n"
    write(site.tlc.parent / "misc" / "taxi_zone_lookup.csv", zones)
    site.taxi("load", "zones")
    return site


def zero(path):
    content = path.read_bytes()
    start, length = len(content) // 3, min(64, len(content) // 3)
    start = len(content) - len(content[start:].lstrip(b"\0"))
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(length))


def cut(path):
    """After a line if it has several, where what is left looks best."""
    content = path.read_bytes()
    os.truncate(path, content.rfind(b"\n", 0, -2) + 1 or len(content) // 2)


def lose(path):
    path.unlink()


def newest_first(path):
    """Of a Delta table's commits, listings and files, the last are those that readers need."""
    is_versioned = re.search("/(_delta_log|listings|FleetMonth)/", path.as_posix())
    return -path.stat().st_mtime_ns if is_versioned else 0, path


def one_of_each_kind(site):
    """Dagster's history is not ours to verify, and the ledger has a test of its own."""
    kinds = {}
    for path in sorted(site.data.rglob("*"), key=newest_first):
        name = path.relative_to(site.data).as_posix()
        is_a_note = path.name in ("unused.json", "folder.id")  # which are made anew
        is_apart = name.startswith(("locks/", "dagster/", "warehouse/ledger.sq"))
        if path.is_file() and not (is_apart or is_a_note):
            path.chmod(0o644)
            kinds.setdefault(re.sub(r"=[^/]+|[-\d_a-f]+(?=\.(parquet|jsonl?)$)", "", name), path)
    return kinds


def harms_nothing(harm, kind, path):
    if harm is lose:  # a landing folder need not have these
        return re.search("^landing/.*/(data|errors)/", kind)
    return not path.stat().st_size


def rows_of(site):
    """Through `taxi sql` and through taxi.duckdb."""
    queries = [f"SELECT COLUMNS(lambda c: c <> 'loaded_at') FROM {t} ORDER BY ALL" for t in TABLES]
    rows = [site.sql(query) for query in queries]
    with duckdb.connect(site.data / "warehouse" / "taxi.duckdb", read_only=True) as db:
        assert [db.sql(query).fetchall() for query in queries] == rows
    return rows


def test_sound_warehouse_has_no_problems(any_site):
    any_site.load("a.csv", [*trips(10), *trips(2), trip(0, "2002-12")])

    assert "Months verified: 1. Problems: 0." in any_site.taxi("verify").stdout


@pytest.mark.parametrize("harm", [zero, cut, lose])
@pytest.mark.fault
def test_damage_to_any_file_is_found_and_repaired(loaded, harm):
    before = rows_of(loaded)
    kinds = one_of_each_kind(loaded)
    assert len(kinds) > 25
    kinds = {kind: path for kind, path in kinds.items() if not harms_nothing(harm, kind, path)}

    missed = []
    for kind, path in kinds.items():
        content, aside = path.read_bytes(), loaded.root / "aside"
        os.link(path, aside)
        harm(path)
        missed += [kind] * ("Repair:" not in CliRunner().invoke(taxi, ["verify"]).stdout)
        aside.write_bytes(content)
        aside.replace(path)
        aside.unlink(missing_ok=True)
    assert missed == []
    loaded.taxi("verify")

    for kind, path in kinds.items():
        # Only a backup has another copy of these, unless Bronze has merely lost its name for one.
        is_an_only_copy = "/data/" in kind or (kind.startswith("bronze") and harm is not lose)
        if not (is_an_only_copy or "TaxiZone/_delta_log" in kind):  # it tells that there were zones
            harm(path)
    loaded.taxi("verify", "--repair")
    assert rows_of(loaded) == before
    assert "schema" in loaded.taxi("quarantine", "show", 3).stdout


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        ("stages/yellow/daily/2024-01-*", zero),
        ("stages/yellow/marks/*", lose),
        ("stages/yellow/*/*", cut),
        ("core/Trip/source_month=2024-02/*", lose),
        ("core/Trip/_delta_log/*1.json", cut),
    ],
)
@pytest.mark.fault
def test_repair_of_one_thing_keeps_every_id(site, pattern, harm):
    site.load("jan.parquet", [*JANUARY, trip(0, "2024-02")])
    site.load("feb.csv", FEBRUARY)
    before = rows_of(site)
    for path in site.data.glob(f"warehouse/{pattern}"):
        harm(path)

    assert "Found:" in site.taxi("verify", "--repair").stdout

    assert rows_of(site) == before


@pytest.mark.fault
def test_blocked_batch_of_an_earlier_contract_is_repaired(site):
    site.load("a.csv", trips(5, fare_amount=-1.0))
    site.edit_contract(lambda fields: fields["rules"]["R004"].update(reason="backwards"))
    zero(next(site.data.glob("warehouse/stages/yellow/rejected/*")))

    site.taxi("verify", "--repair")

    assert site.one("SELECT count(fare_amount) FROM staging.YellowTripRejected") == 5


@pytest.mark.fault
def test_damaged_trips_stay_until_bronze_is_mended(site):
    site.load("feb.csv", FEBRUARY)
    kept = site.data / "bronze" / site.imports()[0].bronze_path
    kept.chmod(0o644)
    kept.write_text("overwritten")
    zero(clean := next(site.data.glob("warehouse/stages/yellow/clean/*")))
    damaged = clean.read_bytes()

    assert "has changed" in site.taxi("verify", "2024-02", "--repair", status=1).stdout

    assert clean.read_bytes() == damaged
    # The load restores Bronze, whatever it then makes of the damaged trips.
    site.spawn("load", site.root / "files" / "feb.csv").communicate()
    site.taxi("verify", "--repair")
    assert site.hashes() == sorted(map(row_hash, FEBRUARY))


@pytest.mark.fault
def test_replaced_and_quarantined_files_are_verified_until_they_are_given_up(site):
    site.load("yellow_tripdata_2024-01.csv", trips(10))
    site.load("yellow_tripdata_2024-01.parquet", trips(11))
    site.load("bad.csv", "not,trips\n1,2\n")
    for path in (*site.data.glob("bronze/**/*.csv"), *site.data.glob("quarantine/**/*.csv")):
        path.chmod(0o644)
        zero(path)

    folders = re.findall(r"delete the folder (.+) to give", site.taxi("verify", status=1).stdout)

    assert len(folders) == 2
    for folder in folders:
        shutil.rmtree(folder)
    assert site.taxi("verify").stderr.count("is missing") == 2


@pytest.mark.parametrize("harm", ["zero", "cut"])
@pytest.mark.fault
def test_damaged_ledger_is_named(site, harm):
    site.load("a.csv", trips(5))
    ledger = site.data / "warehouse" / "ledger.sqlite"
    with closing(sqlite3.connect(ledger)) as db:
        ((page, size),) = db.execute(
            "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size "
            "WHERE name = 'ExecutionLog'"
        )
    content, start = ledger.read_bytes(), (page - 1) * size
    rest = bytes(size) + content[start + size :] if harm == "zero" else b""
    ledger.write_bytes(content[:start] + rest)

    assert re.search("ledger.sqlite is damaged.*backup", site.taxi("verify", status=1).stderr)


def restore(site, *names):
    """Into another data folder, from copies that share no hard links."""
    for name in names:
        (target := site.root / "restored" / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if Path(site.data, name).is_dir() else shutil.copy)(
            site.data / name, target
        )
    shutil.rmtree(site.data)
    site.data = site.root / "restored"
    site.set(DATA_DIR=site.data)


def test_backup_is_restored_in_another_folder(loaded):
    before = rows_of(loaded)

    restore(loaded, "warehouse", "bronze", "quarantine")

    loaded.taxi("verify")
    assert rows_of(loaded) == before
    loaded.reprocess(1)
    loaded.taxi("verify")


@pytest.mark.fault
def test_ledger_and_bronze_are_enough(loaded):
    before = rows_of(loaded)

    restore(loaded, "warehouse/ledger.sqlite", "bronze")

    assert "taxi verify --repair" in loaded.taxi("sql", "FROM core.Trip", status=1).stderr
    loaded.taxi("verify", "--repair")
    loaded.taxi("load", "zones")
    assert rows_of(loaded) == before


@pytest.mark.fault
def test_months_that_share_trips_are_reprocessed_from_the_ledger_and_bronze(site):
    january, february = trips(20), trips(20, "2024-02")
    site.load("a_2024-01.csv", january + february[:2])
    site.load("b_2024-02.csv", february + january[:2])
    restore(site, "warehouse/ledger.sqlite", "bronze")

    site.taxi("reprocess", "--status", "COMPLETED")

    site.taxi("verify")
    assert site.hashes() == sorted(map(row_hash, january + february))
    assert site.one("SELECT sum(trips) FROM mart.YellowTripDailyZone") == 40
