"""The commands that `taxi status` and the report name, and reading where there is no folder."""

import json
import re
import shlex
import shutil

import pytest

from taxi_assets.errors import for_the_demo
from taxi_assets.settings import SYNTHETIC_FOLDER
from taxi_assets_tests.report.test_report import as_green, report
from taxi_assets_tests.trips import trips

WRONG_NAME = "yellow_tripdata_2024-05.csv"


def status(site, *options):
    return json.loads(site.taxi("status", "--json", *options).stdout)


def test_commands_of_the_demo_work_as_typed(site):
    demo = site.data / "demo"
    (demo / SYNTHETIC_FOLDER).mkdir(parents=True)
    site.set(DATA_DIR=demo)
    for month in ("2024-01", "2024-02"):
        site.load(f"green_tripdata_{month}.csv", as_green(trips(9, month)), max_rows=3)
    site.load(WRONG_NAME, trips(3))
    site.set(DATA_DIR=site.data)

    commands = re.findall("`(taxi .*?)`", site.taxi("status", "--demo").stdout)

    assert commands == [
        "taxi load 2024-01..2024-02 --fleet green --demo",
        "taxi unload 1 2 --demo",
        "taxi quarantine release 3 --demo",
        "taxi unload 3 --demo",
        "taxi clean --demo",
    ]
    in_report = re.findall("<code>(taxi .*?)</code>", report(site, "--demo"))
    assert in_report[:4] == commands[:4]
    assert all(command.endswith(" --demo") for command in in_report)
    assert "`taxi status --demo`" in site.taxi("status", 9, "--demo", status=1).stderr
    for command in commands[1::2]:
        site.taxi(*shlex.split(command)[1:])
    site.taxi("status", "--check", "--demo")


def test_command_in_a_verdicts_reason_is_shown_as_one(site):
    site.load("yellow_tripdata_2024-01.csv", trips(9))

    page = report(site)

    assert "<code>taxi load zones</code> fetches the latest report" in page
    assert "`taxi " not in page


def test_demo_is_added_once_and_only_where_it_is_an_option():
    said = "`taxi demo`, `taxi db init`, `taxi ui --demo` or `--force`"

    assert for_the_demo(f"{said}, `taxi load`") == f"{said}, `taxi load --demo`"


def test_failed_download_names_its_month_and_fleet(site):
    site.set(API_BASE_URL=site.root / "gone")
    site.taxi("load", "2024-01", "--fleet", "green", status=1)

    (problem,) = status(site)["problems"]

    assert "`taxi load 2024-01 --fleet green`" in problem["message"]
    site.taxi(*re.findall("`taxi (unload .*?)`", problem["message"])[0].split())
    assert status(site)["problems"] == []


@pytest.mark.parametrize("was_loaded_before", [False, True])
def test_file_that_is_renamed_and_loaded_needs_no_more_attention(site, was_loaded_before):
    if was_loaded_before:
        site.load("first.csv", trips(3))
    site.load(WRONG_NAME, trips(3))
    site.load("trial.csv", trips(4), max_rows=3)
    assert [one["file"] for one in status(site)["problems"]] == [WRONG_NAME]

    site.load("january.csv", trips(3))

    assert status(site)["problems"] == []


def test_two_files_with_the_same_bad_bytes_both_need_attention(site):
    site.load("monday.csv", "nonsense")
    site.load("tuesday.csv", "nonsense")

    assert len(status(site)["problems"]) == 2


def test_no_reading_command_creates_the_data_folder_or_passes_over_it(site):
    site.publish("2024-01", trips(1))
    for command, exit_status in {
        "report": 1, "status": 0, "status --check": 1, "status 1": 1, "sql 'FROM core.Trip'": 0,
        "trace 1": 1, "export --to a.csv": 1, "diff 2024-01": 1, "quarantine list": 1,
        "quarantine show 1": 1, "verify": 1, "doctor": 0,
    }.items():  # fmt: skip
        said = site.taxi(*shlex.split(command), status=exit_status).output
        assert re.search(f"no (data )?folder {re.escape(str(site.data))}", said), command
    site.taxi("load", "2024-01", "--dry-run")
    assert [path.name for path in site.root.iterdir()] == ["tlc"]

    site.data.mkdir()
    for command in ("verify", "doctor", "status"):
        site.taxi(command)
    assert list(site.data.iterdir()) == []


@pytest.mark.server
def test_reader_of_a_lakehouse_needs_no_data_folder(lake_site):
    lake_site.publish("2024-01", trips(3))
    lake_site.load("a.csv", trips(3))
    shutil.rmtree(lake_site.data)

    for command in (
        *("status --check", "verify", "doctor", "quarantine list", "trace 1000000001"),
        *("export --to a.csv", "diff 2024-01 --export b.csv", "load --dry-run"),
    ):
        lake_site.taxi(*command.split())

    assert lake_site.taxi("report").stdout.strip() == str(lake_site.root / "report.html")
    assert not lake_site.data.exists()
