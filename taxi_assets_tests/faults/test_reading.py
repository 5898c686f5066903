"""Queries and exports that are stopped, killed, or meet a full disk."""

import os
import signal
import time
from contextlib import closing

import psutil
import pytest

from taxi_assets_tests.trips import trips

pytestmark = [
    pytest.mark.fault,
    pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals"),
]
ENDLESS = "SELECT sum(hash(a.range * b.range)) AS x FROM range(100000000) a, range(100000) b"


def once_at_work(command):
    """Its start takes well under two seconds of processor time."""
    while sum(psutil.Process(command.pid).cpu_times()[:2]) < 2:
        assert command.poll() is None, command.communicate()
        time.sleep(0.05)
    return command


def assert_stops(command):
    command.send_signal(signal.SIGINT)
    try:
        _, said = command.communicate(timeout=10)
    finally:
        command.kill()
    assert (command.returncode, said.split(".")[0]) == (130, "error: Stopped")


@pytest.mark.parametrize("call", [["sql"], ["export", "--to", "out/x.csv", "--query"]])
def test_ctrl_c_stops_a_query(site, call):
    site.data.mkdir()

    assert_stops(once_at_work(site.spawn(*call, ENDLESS)))

    assert [*site.root.glob("out/*"), *site.root.glob("out/.*")] == []


def test_ctrl_c_stops_a_query_on_the_server(server_site, database):
    with closing(database.server.connect()) as other:
        other.execute("TRUNCATE TABLE core.Trip")  # whose lock even a reader waits for
        command = server_site.spawn("sql", "SELECT COUNT(*) FROM core.Trip")
        while not psutil.Process(command.pid).net_connections():
            time.sleep(0.05)
        time.sleep(2)

        assert_stops(command)


@pytest.mark.parametrize(("to", "form"), [("out/x.csv", "csv"), ("out", "delta")])
def test_next_export_clears_what_a_killed_one_left_and_spares_a_living_one(site, to, form):
    site.data.mkdir()
    call = ["export", "--to", to, "--format", form, "--overwrite", "--query"]
    command = once_at_work(site.spawn(*call, ENDLESS))
    try:
        site.taxi(*call, "SELECT 1 AS x")
        assert len([*site.root.glob("out/.*")]) == 1
    finally:
        command.kill()
        command.communicate()

    site.taxi(*call, "SELECT 2 AS x")

    assert [*site.root.glob("out/.*")] == []


def test_full_disk_can_be_read_and_an_export_to_it_says_so(site, small_disk):
    site.load("a.csv", trips(2000))
    room = os.statvfs(small_disk)
    (small_disk / "filler").write_bytes(bytes(room.f_bavail * room.f_frsize))

    assert "2,000" in site.taxi("status").stdout
    assert site.count("core.Trip JOIN ops.BatchControl USING (batch_id)") == 2000
    for form in ("parquet", "csv", "delta"):
        said = site.taxi("export", "--format", form, "--to", small_disk / form, status=1).stderr
        assert "No space left on device" in said
        assert "{" not in said
