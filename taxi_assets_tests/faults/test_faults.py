"""Promises 3 and 4. TAXI_TEST_KILLS sets how many random moments are tried."""

import os
import random
import signal
import subprocess
import time

import pytest

from taxi_assets.ledger.records import Step
from taxi_assets_tests.faults.harness import (
    FEBRUARY,
    NEW,
    OLD,
    assert_sound,
    keys,
    reader_throughout,
    run,
    start,
)
from taxi_assets_tests.trips import trips, write

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

MOMENTS = [
    *(str(step) for step in Step if step != Step.UNLOAD),
    "loading.landing_folders:Zone.land",
    "loading.landing_folders:Zone.keep_in_bronze",
    "ledger.store:Ledger.complete_batch",
    "loading.month:MonthLoad.stage",
    "loading.month:MonthLoad.publish",
]


def begin(site, replacing):
    """Returns core as it is before the load."""
    if replacing:
        site.load("yellow_tripdata_2024-01.csv", OLD)
    site.load("yellow_tripdata_2024-02.csv", FEBRUARY)
    return keys(OLD if replacing else [], FEBRUARY)


@pytest.mark.parametrize("moment", MOMENTS)
def test_kill_in_each_step(any_site, monkeypatch, moment):
    before, after = begin(any_site, replacing=True), keys(NEW, FEBRUARY)
    write(any_site.inbox / "yellow_tripdata_2024-01.parquet", NEW)

    with reader_throughout(any_site, before, after):
        assert run("load", die_at=moment) == -signal.SIGKILL
        assert run("load") == 0

    assert_sound(any_site, after, monkeypatch)


@pytest.mark.parametrize(
    ("moment", "assets"),
    [
        (
            "InsertLanding",
            ["staging/yellow_trip_clean", "staging/yellow_trip_rejected", "core/trip"],
        ),
        ("loading.month:MonthLoad.stage", ["core/trip"]),
    ],
)
def test_run_from_the_step_that_died_finishes_the_job(any_site, monkeypatch, moment, assets):
    begin(any_site, replacing=True)
    path = any_site.file("yellow_tripdata_2024-01.parquet", NEW)
    assert run("load", path, die_at=moment) == -signal.SIGKILL

    assert any_site.materialize("2024-01", only=assets).success

    assert_sound(any_site, keys(NEW, FEBRUARY), monkeypatch)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TAXI_TEST_KILLS", 6))))
def test_kill_at_a_random_moment(site, cdn, monkeypatch, seed):
    chance = random.Random(seed)
    before, after = begin(site, replacing=seed % 2), keys(NEW, FEBRUARY)
    site.publish("2024-01", NEW)
    cdn.faults = [
        lambda request, body: request.reply(200, body, sent=chance.randrange(len(body)))
    ] * (seed % 3 == 0)

    with reader_throughout(site, before, after):
        victim = start("load", "2024-01")
        while not cdn.requests:
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 1.6))
        victim.kill()
        victim.join()
        print(f"killed: {victim.exitcode == -signal.SIGKILL}")
        assert run("load", "2024-01") == 0

    assert_sound(site, after, monkeypatch)


def test_four_processes_load_the_same_and_neighbouring_months(any_site, monkeypatch):
    march = [*trips(50, "2024-03"), *FEBRUARY[-20:]]
    for month, rows in (("2024-01", OLD), ("2024-02", FEBRUARY), ("2024-03", march)):
        any_site.publish(month, rows)

    calls = ["2024-01..2024-03", "2024-03 2024-02 2024-01", "2024-02 2024-01", "2024-02 2024-03"]
    processes = [start("load", *call.split()) for call in calls]
    for process in processes:
        process.join(300)

    assert [process.exitcode for process in processes] == [0] * 4, (
        any_site.root / "said.log"
    ).read_text()
    assert len(any_site.batches()) == 3
    assert_sound(any_site, keys(OLD, FEBRUARY, march), monkeypatch)


def test_ctrl_c_stops_cleanly_and_the_range_resumes(site, monkeypatch):
    months = {f"2024-{number:02}": trips(200, f"2024-{number:02}") for number in range(1, 8)}
    for month, rows in months.items():
        site.publish(month, rows)
    process = start("load", "2024-01..2024-07")
    while "[1/7]" not in (log.read_text() if (log := site.root / "said.log").exists() else ""):
        time.sleep(0.01)

    os.kill(process.pid, signal.SIGINT)
    process.join(60)

    assert process.exitcode == 130
    assert site.count() in (200, 400)
    assert run("load", "2024-01..2024-07") == 0
    assert_sound(site, keys(*months.values()), monkeypatch)


@pytest.fixture
def small_disk(site):
    site.data.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", site.data],
        capture_output=True,
        check=False,
    ).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield site.data
    subprocess.run(["umount", "--lazy", site.data], check=True)


@pytest.mark.parametrize("free_kb", [0, 200, 500, 900, 1400, 2000, 3000])
def test_full_disk(site, small_disk, monkeypatch, free_kb):
    before, after = begin(site, replacing=True), keys(NEW, FEBRUARY)
    assert run("load", site.root / "files" / "yellow_tripdata_2024-02.csv") == 0
    path, filler, room = (
        site.file("yellow_tripdata_2024-01.csv", NEW),
        small_disk / "filler",
        os.statvfs(small_disk),
    )
    filler.write_bytes(bytes(room.f_bavail * room.f_frsize - free_kb * 1024))

    status = run("load", path)

    filler.unlink()
    assert status == 1 or free_kb > 200
    assert site.hashes() in ([after] if status == 0 else [before, after])
    assert run("load", path) == 0
    assert_sound(site, after, monkeypatch)
