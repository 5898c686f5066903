"""Promises 3 and 4. TAXI_TEST_KILLS sets how many random moments are tried."""

import math
import os
import random
import signal
import time
from contextlib import suppress

import psutil
import pytest

from taxi_assets.runs.history import open_instance
from taxi_assets.runtime.locks import exclusive
from taxi_assets.runtime.machine import months_side_by_side
from taxi_assets.warehouse import stage_files
from taxi_assets_tests.faults.harness import (
    FEBRUARY,
    NEW,
    OLD,
    assert_sound,
    keys,
    reader_throughout,
    run,
    said,
    start,
)
from taxi_assets_tests.trips import trips, write

pytestmark = [
    pytest.mark.fault,
    pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals"),
]

ONE_MONTH_AT_A_TIME = {"MEMORY_LIMIT_MB": 10**6}  # which saves starting worker processes
MOMENTS = [
    # Each other step is logged in one transaction with the next of these.
    *("StartBatch", "ReadFile", "InsertLanding", "RejectInvalid", "FinishBatch"),
    "stages.intake.landing_folders:LandingFolders.land",
    "stages.intake.landing_folders:LandingFolders.keep_in_bronze",
    "stages.intake.from_inbox:remove_from_inbox",
    "defs.core:load_core",
    "before defs.marts:refresh_marts",
]
MOMENTS_OF_PUBLISHING = [
    "before warehouse.delta.store:Lakehouse.publish_core",  # the ledger has committed
    "warehouse.delta.table:link_or_copy",
    "warehouse.delta.table:DeltaFolder._commit",  # core has, and staging's listing has not
    "before warehouse.delta.table:DeltaFolder._commit 2",  # the first month's mart
]


def begin(site, replacing):
    """Returns core as it is before the load."""
    if replacing:
        site.load("yellow_tripdata_2024-01.csv", OLD)
    site.load("yellow_tripdata_2024-02.csv", FEBRUARY)
    return keys(OLD if replacing else [], FEBRUARY)


@pytest.mark.parametrize("moment", MOMENTS)
def test_kill_in_each_step(any_site, monkeypatch, moment):
    kill_and_load_again(any_site, monkeypatch, moment)


@pytest.mark.parametrize("moment", MOMENTS_OF_PUBLISHING)
def test_kill_while_the_delta_tables_change(site, monkeypatch, moment):
    kill_and_load_again(site, monkeypatch, moment)


def kill_and_load_again(site, monkeypatch, moment):
    before, after = begin(site, replacing=True), keys(NEW, FEBRUARY)
    write(site.inbox / "yellow_tripdata_2024-01.parquet", NEW)

    with reader_throughout(site, before, after):
        assert run("load", die_at=moment) == -signal.SIGKILL, said(site)
        assert site.hashes() in (before, after)
        site.taxi("load")

    assert_sound(site, after, monkeypatch)


def test_cleaning_after_a_kill_takes_no_file_that_readers_have(site, monkeypatch):
    before = begin(site, replacing=True)
    path = site.file("yellow_tripdata_2024-01.parquet", NEW)
    assert run("load", path, die_at=MOMENTS_OF_PUBLISHING[0]) == -signal.SIGKILL
    monkeypatch.setattr(stage_files, "GRACE_SECONDS", 0)

    site.taxi("clean")

    assert site.hashes() == before
    assert site.one("SELECT count(fare_amount) FROM staging.YellowTripClean") == 431
    assert "taxi verify --repair" in site.taxi("verify", status=1).stdout
    site.taxi("verify", "--repair")
    assert site.hashes() == keys(NEW, FEBRUARY)


@pytest.mark.parametrize(
    ("moment", "assets"),
    [
        (
            "InsertLanding",
            ["staging/yellow_trip_clean", "staging/yellow_trip_rejected", "core/trip"],
        ),
        ("before defs.core:load_core", ["core/trip"]),
    ],
)
def test_run_from_the_step_that_died_finishes_the_job(any_site, monkeypatch, moment, assets):
    begin(any_site, replacing=True)
    path = any_site.file("yellow_tripdata_2024-01.parquet", NEW)
    assert run("load", path, die_at=moment) == -signal.SIGKILL

    assert any_site.materialize("2024-01", only=assets).success

    assert any_site.hashes() == keys(NEW, FEBRUARY)
    any_site.taxi("load")  # the marts
    assert_sound(any_site, keys(NEW, FEBRUARY), monkeypatch)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TAXI_TEST_KILLS", 3))))
def test_kill_at_a_random_moment(site, cdn, monkeypatch, seed):
    """The moment is a share of the processor time that another month's load took."""
    chance, is_replacing = random.Random(seed), seed % 2
    if is_replacing:
        site.load("yellow_tripdata_2024-01.csv", OLD)
    site.publish("2024-02", FEBRUARY)
    whole_load = kill_after(start("load", "2024-02"), cdn, math.inf)
    before, after = keys(OLD * is_replacing, FEBRUARY), keys(NEW, FEBRUARY)
    site.publish("2024-01", NEW)
    cdn.faults = [
        lambda request, body: request.reply(200, body, sent=chance.randrange(len(body)))
    ] * (seed % 3 == 0)

    with reader_throughout(site, before, after, pause=0.04):
        seconds = chance.uniform(0, whole_load)
        for attempt in range(1, 6):  # noqa: B007
            kill_after(victim := start("load", "2024-01"), cdn, seconds)
            if victim.exitcode != 0:
                break
            seconds /= 3  # it had ended by then
        assert victim.exitcode == -signal.SIGKILL, said(site)
        print(f"killed at try {attempt}; core was new: {site.hashes() == after}")
        site.taxi("load", "2024-01")

    assert_sound(site, after, monkeypatch)


def kill_after(load, cdn, seconds):
    """They are processor seconds since its first request. Returns how many it has had."""
    process, asked, began, used = psutil.Process(load.pid), len(cdn.requests), None, 0
    with suppress(psutil.NoSuchProcess):
        while load.is_alive() and used <= seconds:
            now = sum(process.cpu_times()[:2])
            began = began or (len(cdn.requests) > asked and now)
            used = now - (began or now)
            time.sleep(0.002)
        process.kill()
    load.join()
    return used


def test_four_processes_load_the_same_and_neighbouring_months(any_site, monkeypatch):
    march = [*trips(50, "2024-03"), *FEBRUARY[-10:]]
    for month, rows in (("2024-01", OLD), ("2024-02", FEBRUARY), ("2024-03", march)):
        any_site.publish(month, rows)

    any_site.set(**ONE_MONTH_AT_A_TIME)
    calls = ["2024-01..2024-03", "2024-03 2024-02 2024-01", "2024-02 2024-01", "2024-02 2024-03"]
    processes = [start("load", *call.split()) for call in calls]
    for process in processes:
        process.join(300)

    assert [process.exitcode for process in processes] == [0] * 4, said(any_site)
    assert len(any_site.batches()) == 3
    assert_sound(any_site, keys(OLD, FEBRUARY, march), monkeypatch)


@pytest.mark.parametrize(("months", "name"), [(2, "SIGINT"), (4, "SIGINT"), (4, "SIGKILL")])
def test_stopped_range_ends_soon_leaves_no_process_and_resumes(site, monkeypatch, months, name):
    """Four months or more bring in worker processes. Ctrl-C reaches them all; a kill does not."""
    how = signal.Signals[name]
    rows = {f"2024-{n:02}": trips(200, f"2024-{n:02}") for n in range(1, months + 1)}
    for month, content in rows.items():
        site.publish(month, content)
    # The second month can never end by itself.
    with exclusive(site.data, "month-yellow-2024-02"):
        command = site.spawn("load", *rows, start_new_session=True)
        assert any("[1/" in line for line in command.stderr)
        workers = psutil.Process(command.pid).children(recursive=True)
        assert bool(workers) == (months > 3 and months_side_by_side(site.settings) > 1)

        (os.killpg if how == signal.SIGINT else os.kill)(command.pid, how)

        _, printed = command.communicate(timeout=20)  # which waits for the workers' ends of it too
    assert command.returncode == (130 if how == signal.SIGINT else -how), printed
    assert "Traceback" not in printed
    _, left = psutil.wait_procs(workers, timeout=2)
    assert [worker for worker in left if worker.status() != psutil.STATUS_ZOMBIE] == []
    assert site.count() in range(200, 200 * months, 200)
    site.set(**ONE_MONTH_AT_A_TIME)
    site.taxi("load", *rows)
    assert_sound(site, keys(*rows.values()), monkeypatch)


@pytest.mark.parametrize("free_kb", [0, 200, 500, 900, 1400, 2000, 3000])
def test_full_disk(site, small_disk, monkeypatch, free_kb):
    before, after = begin(site, replacing=True), keys(NEW, FEBRUARY)
    open_instance(site.settings).dispose()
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
    site.taxi("load", path)
    assert_sound(site, after, monkeypatch)
