import json
import os
import time

import pytest

from taxi_assets.defs import intake_sensors
from taxi_assets.storage.files import shipped
from taxi_assets_tests.faults.harness import run
from taxi_assets_tests.loopback import serving
from taxi_assets_tests.sources.socrata_server import SocrataServer
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import PICKUP, row_hash, trips, write

LOAD = ("load", "--source", "nyc_open_data")


@pytest.fixture
def api(site, monkeypatch):
    server = SocrataServer(trips(25, "2023-01") + trips(10, "2023-03") + trips(2, "2008-12"))
    example = (shipped("contracts") / "examples" / "nyc_open_data.yaml").read_text()
    monkeypatch.setenv("SOCRATA_APP_TOKEN", "hunter2")
    with serving(server) as url:
        text = example.replace("https://data.cityofnewyork.us", url).replace(
            "page_size: 50000", "page_size: 3"
        )
        server.contract = write(site.root / "contracts" / "nyc_open_data.yaml", text)
        site.set(CONTRACTS_DIR=server.contract.parent)
        yield server


def test_windows_are_paged_into_their_months_and_are_on_record(site, api):
    site.taxi(*LOAD)

    assert site.hashes() == sorted(map(row_hash, api.rows[:35]))
    manifest = json.loads(
        next(
            site.data.glob("landing/source_system=nyc_open_data/**/batch_id=1/*/manifest.json")
        ).read_text()
    )
    assert manifest["source_path_or_endpoint"].endswith("/resource/4b4i-vvec.csv")
    assert (manifest["watermark_start"], manifest["watermark_end"], manifest["source_type"]) == (
        "2023-01-01",
        "2023-02-01",
        "api",
    )
    assert (
        manifest["source_details"]["parameters"]["$order"],
        manifest["source_details"]["pages"],
    ) == (":id", 11)
    assert api.tokens == {"hunter2"}
    assert not [
        path for path in site.data.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ]


def test_only_a_window_that_changed_is_fetched_again(site, api):
    site.taxi(*LOAD)
    api.queries.clear()
    assert "nothing new" in site.taxi(*LOAD).stdout
    assert len(api.queries) == 1

    api.rows += trips(range(50, 53), "2023-01")
    site.taxi(*LOAD)

    assert [(b.source_month, b.rows) for b in site.batches(is_current=True)] == [
        ("2023-03", 10),
        ("2023-01", 28),
    ]


def test_window_that_loses_all_its_rows_fails_each_load_until_it_is_unloaded(site, api):
    site.extract("nyc_open_data")
    del api.rows[25:35]
    api.rows += trips(4, "2023-04")

    for _ in range(2):
        said = site.taxi(*LOAD, status=1).stderr
        assert "no longer has any of the rows of nyc_open_data_2023-03-01_to_2023-03-31" in said
    assert site.count() == 39
    site.taxi("status", "--check", status=1)

    site.taxi("unload", "2023-03")
    assert "nothing new" in site.taxi(*LOAD).stdout
    assert site.count() == 29
    site.taxi("status", "--check")


def test_lost_windows_stay_a_problem_until_each_is_unloaded(site, api):
    api.rows += trips(4, "2023-04")
    site.extract("nyc_open_data")
    del api.rows[25:]
    site.taxi(*LOAD, status=1)

    for month, status in (("2023-01", 1), ("2023-03", 1), ("2023-04", 0)):
        site.taxi("unload", month)
        said = site.taxi("status", "--check", status=status).output
        assert ("no longer has any of the rows" in said) == bool(status)


def test_edit_that_keeps_the_count_is_loaded_once(site, api):
    site.extract("nyc_open_data")
    api.rows[30]["total_amount"] = 99.0
    for edited, at in ((30, "2024-06-01T00:00:00.000Z"), (0, "2024-07-01T00:00:00.000Z")):
        api.edited_at[api.rows[edited][PICKUP].date()] = at  # the second changes no value
        assert len(site.extract("nyc_open_data")) == 1
        assert site.hashes() == sorted(map(row_hash, api.rows[:35]))
        assert site.extract("nyc_open_data") == []


def test_window_can_be_extracted_again(site, api):
    site.taxi(*LOAD)
    assert "already loaded" in site.taxi(*LOAD, "--window", "2023-03-05..2023-03-06").stdout
    api.rows[30]["total_amount"] = 99.0

    site.taxi(*LOAD, "--window", "2023-03-05..2023-03-06")

    assert site.hashes() == sorted(map(row_hash, api.rows[:35]))
    assert "not a window" in site.taxi(*LOAD, "--window", "March", status=1).stderr


def test_short_pages_rate_limits_and_slow_answers_lose_nothing(site, api):
    api.most_in_a_page = 2
    api.rows = [row | {"note": 'two\n"lines"'} for row in api.rows]
    api.faults = [
        lambda r: r.reply(429),
        *[lambda r: r.reply(202)] * 6,  # more than the retries
        lambda r: r.reply(200, b"x" * 99, sent=9),
    ]

    site.taxi(*LOAD)

    assert site.hashes() == sorted(map(row_hash, api.rows[:35]))


def test_error_that_comes_with_status_200_is_not_taken_for_rows(site, api):
    header = ",".join(name.lower() for name in api.rows[0])
    api.faults = [lambda r: r.reply(200, f'{header}\n{{\n"error": true\n}}\n'.encode())]
    site.taxi(*LOAD)
    assert site.hashes() == sorted(map(row_hash, api.rows[:35]))

    api.faulty_queries, api.faults = "$group", [lambda r: r.reply(200, b"<p>Closed</p>\n")] * 5

    assert "something other than counts by day" in site.taxi(*LOAD, status=1).stderr


def test_slow_query_gets_more_time_than_a_download(site, api):
    site.set(HTTP_TIMEOUT_SECONDS=0.2, HTTP_RETRIES=0, PATIENCE_SECONDS=0)
    api.faults = [lambda request: (time.sleep(0.5), api(request))]
    assert "TAXIPIPELINE_PATIENCE_SECONDS" in site.taxi(*LOAD, status=1).stderr

    site.set(PATIENCE_SECONDS=30)
    api.faults = [lambda request: (time.sleep(0.5), api(request))]
    site.taxi(*LOAD)

    assert site.count() == 35


def test_dataset_with_no_rows_yet_has_nothing_new(site, api):
    api.rows = trips(2, "2008-12")

    assert "nothing new" in site.taxi(*LOAD).stdout


def test_sensor_leaves_a_slow_source_to_a_run(site, api, monkeypatch):
    monkeypatch.setattr(intake_sensors, "_SECONDS_TO_ASK", 0.1)
    api.rows, api.faulty_queries = trips(2, "2008-12"), "$group"
    api.faults = [lambda request: (time.sleep(1), api(request))]

    with Ticker(site, "nyc_open_data_rows") as sensor:
        assert sensor.tick(run=False) == ["extract_nyc_open_data"]


def test_total_that_disagrees_keeps_nothing_and_moves_nothing(site, api):
    api.unserved = api.rows[:5]

    assert (
        "counts 25 rows from 2023-01-01, but its pages held 20" in site.taxi(*LOAD, status=1).stderr
    )
    assert site.count() == 0
    api.unserved = []
    site.taxi(*LOAD)
    assert site.count() == 35


def test_refusals_name_the_remedy(site, api):
    api.faults = [lambda request: request.reply(403)]
    assert "SOCRATA_APP_TOKEN" in site.taxi(*LOAD, status=1).stderr

    write(api.contract, api.contract.read_text().replace("tpep_pickup_datetime", "pickup"))
    assert "No such column" in site.taxi(*LOAD, status=1).stderr
    write(api.contract, api.contract.read_text().replace("http://", "http://me:secret@"))
    assert "nyc_open_data.yaml:8: endpoint" in site.taxi(*LOAD, status=1).stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "moment", ["stages.intake.landing_folders:LandingFolders.keep_in_bronze", "InsertLanding"]
)
def test_crash_loses_and_doubles_nothing(site, api, moment):
    assert run(*LOAD, die_at=moment) < 0

    site.taxi(*LOAD)

    assert site.count() == site.count("landing.YellowTripRaw") == 35


def test_sensor_extracts_and_then_loads_the_months(site, api):
    with Ticker(site, "nyc_open_data_rows") as sensor:
        assert sensor.tick() == ["extract_nyc_open_data"]
        assert sensor.tick() == ["2023-01", "2023-03"]
        assert (sensor.tick(), site.count()) == ([], 35)
        assert "asked again at" in sensor.why_not
