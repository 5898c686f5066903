"""One Dagster history loads into one embedded warehouse, whatever that folder's path."""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import dagster as dg
import pytest

from taxi_assets.defs import data_folder
from taxi_assets.defs.data_folder import require_own_folder
from taxi_assets.errors import TaxiError
from taxi_assets.runs.history import open_instance
from taxi_assets.settings import load_settings
from taxi_assets.warehouse.connect import open_ledger
from taxi_assets_tests.site import failure
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import trips, write

REFUSAL = "is another data folder. Nothing was loaded"


@pytest.fixture
def history(site, monkeypatch):
    """A team's history, which is in none of the data folders."""
    with open_instance(site.settings) as instance:
        monkeypatch.setenv("DAGSTER_HOME", str(site.settings.dagster_home))
        use(site, "first")
        for month in ("2024-01", "2024-02"):
            site.publish(month, trips(5, month))
        yield instance


def use(site, folder):
    site.set(DATA_DIR=site.root / folder)


def forget_marks(history):
    for key in history.get_dynamic_partitions("taxi_data_folders"):
        history.delete_dynamic_partition("taxi_data_folders", key)


def may_load(site, history, folder, location=None):
    settings = load_settings(data_dir=site.root / folder)
    with closing(open_ledger(settings)) as ledger:
        try:
            require_own_folder(history, settings, ledger, location, claim=True)
        except TaxiError:
            return False
    return True


def test_second_pod_with_the_same_path_loads_nothing(site, history):
    site.taxi("load", "2024-01")
    (site.root / "first").rename(site.root / "the first pod's disk")

    said = failure(site.materialize("2024-02", instance=history))

    assert f"loaded into {site.root / 'first'} on {socket.gethostname()}" in said
    assert "use PostgreSQL and object storage" in said
    assert "the same TAXIPIPELINE_DATA_DIR" in said
    assert site.batches() == []
    assert not (site.root / "first" / "bronze").exists()

    use(site, "the first pod's disk")  # and a folder may move
    site.taxi("load", "2024-02")
    assert site.count() == 10


def test_no_job_or_sensor_works_in_another_folder(site, history):
    assert may_load(site, history, "first")
    use(site, "second")
    waiting = write(site.root / "second" / "input" / "trips.csv", trips(5))
    write(site.root / "contracts" / "mine.py", "def rows(cursor):\n    raise SystemError\n")
    site.declare(
        "mine", source_type="python", fleet="yellow", source_system="a", function="mine.py:rows"
    )

    for arguments in ([waiting], ["--source", "mine"], ["zones"]):
        assert REFUSAL in site.taxi("load", *arguments, status=1).output
    for sensor in ("watchdog", "inbox_files", "tlc_months", "out_of_date_months", "mine_rows"):
        with Ticker(site, sensor) as ticker, pytest.raises(dg.Failure, match=REFUSAL):
            ticker.tick()

    assert waiting.exists()
    assert site.imports() == []


def test_tick_claims_nothing(site, history):
    with Ticker(site, "watchdog") as ticker:
        ticker.tick()

    assert may_load(site, history, "second")


def test_of_two_first_runs_at_once_only_one_goes_on(site, history, monkeypatch):
    both_saw_it_free, record = Barrier(2, timeout=30), data_folder._record
    monkeypatch.setattr(data_folder, "_record", lambda *a: (both_saw_it_free.wait(), record(*a)))
    with ThreadPoolExecutor(2) as pods:
        allowed = list(pods.map(lambda folder: may_load(site, history, folder), "ab"))

    assert sorted(allowed) == [False, True]
    assert [may_load(site, history, folder) for folder in "ab"] == allowed


def test_backup_of_the_ledger_and_bronze_goes_on(site, history):
    site.taxi("load", "2024-01")
    shutil.copytree(site.root / "first" / "bronze", site.root / "restored" / "bronze")
    ledger = "warehouse/ledger.sqlite"
    write(site.root / "restored" / ledger, (site.root / "first" / ledger).read_bytes())
    use(site, "restored")

    site.taxi("verify", "--repair")

    assert site.count() == 5
    assert not may_load(site, history, "empty")


def test_history_from_before_the_marks_belongs_to_the_folder_that_has_batches(site, history):
    site.taxi("load", "2024-01")
    forget_marks(history)
    (site.root / "first" / "folder.id").unlink()

    assert [may_load(site, history, f) for f in ("empty", "first", "empty")] == [False, True, False]


def test_fresh_start_takes_the_history_over(site, history):
    site.taxi("load", "2024-01")
    use(site, "second")
    assert "`taxi db init --take-over`" in site.taxi("load", "2024-02", status=1).output

    site.taxi("db", "init", "--take-over")
    site.taxi("load", "2024-02")

    assert [batch.month for batch in site.batches()] == ["2024-02"]
    assert not may_load(site, history, "first")


def test_history_inside_the_folder_outlives_all_else(site):
    site.publish("2024-01", trips(5))
    site.taxi("load", "2024-01")
    (site.data / "folder.id").unlink()
    shutil.rmtree(site.data / "warehouse")

    site.taxi("load", "2024-01")

    assert site.count() == 5


def test_each_code_location_has_one_folder(site, history):
    steps = [
        ("a", None, True),  # a command
        ("b", "east", False),  # since a may be east's
        ("a", "east", True),
        ("b", "east", False),
        ("b", None, False),
        ("b", "west", True),
        ("b", None, True),
        ("a", None, True),
        ("a", "west", False),
        ("c", "west", False),
        ("a", "renamed", True),
    ]

    assert [(f, place, may_load(site, history, f, place)) for f, place, _ in steps] == steps
