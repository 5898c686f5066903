"""The inbox, with senders that stall: no byte is lost, and each file ends up loaded whole."""

import os
import random
import shutil
import subprocess
import sys
import time

import pytest

from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.from_inbox import receive_from_inbox
from taxi_assets_tests.site import TAXI, finish
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import as_csv, row_hash, trips, write

OFFICIAL = "yellow_tripdata_2024-01.csv"
SERVICE, SENDER = 61001, 61002
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")


@pytest.fixture
def blind(site, monkeypatch):
    """A site whose inbox is as on a network disk, where nothing tells whether a file is open."""
    monkeypatch.setattr("taxi_assets.sources.inbox._LOCAL", ())
    monkeypatch.setattr(time, "sleep", lambda _: None)  # the quiet moment
    site.inbox.mkdir(parents=True)
    return site


def load(site, *, to_core=True, **options):
    with site.step() as step:
        receipts = receive_from_inbox(step.intake, lambda _: True, Options(**options))
        if to_core:
            finish(step, step.warehouse.ledger.waiting())
    return receipts


def hashes(rows):
    return sorted(map(row_hash, rows))


@pytest.mark.fault
@pytest.mark.skipif(
    sys.platform != "linux" or os.getuid() != 0 or not shutil.which("setpriv"),
    reason="switching users needs root on Linux, and setpriv",
)
def test_another_users_copy_that_stalls_is_loaded_whole(site):
    site.inbox.mkdir(parents=True)
    for folder in (site.root, site.data, site.inbox):
        os.chown(folder, SERVICE, SERVICE)
    site.inbox.chmod(0o777)
    # It may read the tests' interpreter and folders, which does not let it take a lease.
    as_service = ["setpriv", f"--reuid={SERVICE}", f"--regid={SERVICE}", "--clear-groups"]
    as_service += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    as_service += ["--securebits=+no_setuid_fixup"]  # or access(2) would deny it that
    if subprocess.run([*as_service, "true"]).returncode:
        pytest.skip("this root may not switch users")

    def service_loads():
        environment = os.environ | {"HOME": str(site.root), "USER": "service"}
        done = subprocess.run([*as_service, *TAXI, "load"], env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()

    path, whole, half = site.inbox / OFFICIAL, as_csv(trips(40)), as_csv(trips(20))
    as_sender = {"user": SENDER, "group": SENDER, "extra_groups": [], "umask": 0o022}
    with subprocess.Popen(
        ["tee", OFFICIAL], cwd=site.inbox, stdin=-1, stdout=subprocess.DEVNULL, **as_sender
    ) as sender:
        os.write(sender.stdin.fileno(), half.encode())
        while sender.poll() is None and not (path.exists() and path.stat().st_size == len(half)):
            time.sleep(0.01)
        service_loads()
        assert path.stat().st_uid == SENDER
        sender.communicate(whole[len(half) :].encode())
    service_loads()

    assert site.hashes() == hashes(trips(40))
    assert [batch.state for batch in site.batches()] == ["replaced", "current"]


@pytest.mark.parametrize("seed", range(4))
def test_file_ends_up_whole_wherever_its_sender_stalls(blind, seed):
    chance = random.Random(seed)
    name, rows = [
        (OFFICIAL, trips(60)),
        ("rides.csv", trips(30) + trips(30, "2024-02")),
        ("yellow_tripdata_2024-01.parquet", trips(60)),
        ("rides.csv.gz", trips(60)),
    ][seed]
    whole = blind.file(name, rows if "parquet" in name else as_csv(rows)).read_bytes()
    line_ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")] or [1]
    stalls = {0, *chance.choices(line_ends, k=2), *chance.sample(range(len(whole)), 2)}

    with (blind.inbox / name).open("wb", buffering=0) as sender:
        for end in [*sorted(stalls), len(whole)]:
            sender.write(whole[sender.tell() : end])
            load(blind, to_core=end == len(whole) or chance.random() < 0.7)

    assert blind.hashes() == hashes(rows)
    assert len({batch.arrival_id for batch in blind.batches(is_current=True)}) == 1
    assert (blind.inbox / name).read_bytes() == whole
    blind.taxi("status", "--check")


@pytest.mark.parametrize("sent", [10, 39], ids=["too few to replace it", "nearly all"])
def test_file_that_is_sent_again_and_stalls_ends_up_whole(blind, sent):
    for rows in (40, sent, 40):
        write(blind.inbox / OFFICIAL, trips(rows))
        (receipt,) = load(blind)

    assert (receipt.refusal, blind.hashes()) == (None, hashes(trips(40)))
    blind.taxi("status", "--check")


def test_rows_without_a_key_are_not_doubled_even_if_they_were_added(blind):
    ride = {"dispatching_base_num": "B1", "pickup_datetime": "2024-01-05 10:00:00"}
    for rows in (2, 5):
        write(blind.inbox / "fhv.csv", [ride] * rows)
        load(blind, add=True)

    assert blind.count("core.FhvTrip") == 5


def test_first_part_leaves_a_month_that_the_whole_file_does_not_have(blind):
    rows = trips(1, "2023-12") + trips(400)
    for end in (3, len(rows)):
        write(blind.inbox / "rides.csv", rows[:end])
        load(blind)

    assert blind.hashes() == hashes(rows)
    assert len({batch.arrival_id for batch in blind.batches(is_current=True)}) == 1


def test_larger_file_of_the_same_name_is_not_taken_for_the_first_one_grown(blind):
    for rows in (trips(5), trips(20, "2024-02")):
        write(blind.inbox / "export.csv", rows)
        load(blind)

    assert blind.count() == 25


def test_folder_whose_parts_grow_and_multiply_ends_up_whole(blind):
    for number, rows in [(0, trips(5)), (0, trips(10)), (1, trips(range(10, 20)))]:
        write(blind.inbox / "out" / f"part-{number}.csv", rows)
        load(blind, add=True)

    assert blind.hashes() == hashes(trips(20))
    assert [batch.rows for batch in blind.batches(is_current=True)] == [20]


def test_finished_file_is_taken_once_and_stays_unloaded(blind):
    path = write(blind.inbox / OFFICIAL, trips(3))

    assert "stays in the inbox" in blind.taxi("load").stderr
    assert (blind.count(), path.exists()) == (3, True)
    assert "Nothing to load" in blind.taxi("load").output
    blind.unload(1)

    assert (load(blind), len(blind.imports())) == ([], 1)
    with Ticker(blind, "inbox_files") as sensor:
        assert [sensor.tick(), sensor.tick()] == [[], []]
        write(path, trips(4))
        assert [sensor.tick() for _ in range(3)] == [[], ["taxi_intake"], ["2024-01"]]
    assert blind.count() == 4


@on_linux
def test_sender_that_stalls_between_parts_can_go_on(site):
    folder = write(site.inbox / "out" / "part-0.csv", trips(10)).parent
    load(site)
    (folder / "part-1.csv").write_text(as_csv(trips(range(10, 20))))

    load(site)

    assert (site.hashes(), list(folder.iterdir())) == (hashes(trips(20)), [])


@on_linux
def test_file_that_is_opened_while_it_is_taken_is_not_removed(site, monkeypatch):
    path, copy, senders = write(site.inbox / OFFICIAL, trips(5)), shutil.copyfile, []

    def copy_and_reopen(*arguments):
        copy(*arguments)
        senders.append(path.open("a"))

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", copy_and_reopen)
        load(site)
    with senders[0] as sender:
        sender.write(as_csv(trips(9))[len(as_csv(trips(5))) :])
    load(site)

    assert (site.hashes(), path.exists()) == (hashes(trips(9)), False)


@on_linux
def test_rows_appended_after_a_closed_file_was_removed_are_held(site):
    path = write(site.inbox / OFFICIAL, trips(20))
    load(site)
    write(path, as_csv(trips(40))[len(as_csv(trips(20))) :])

    (receipt,) = load(site)

    assert (receipt.quarantined, site.hashes()) == (True, hashes(trips(20)))
