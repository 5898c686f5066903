"""What a user may not read, write or remove is neither destroyed nor blamed on the disk."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from taxi_assets_tests.site import TAXI
from taxi_assets_tests.trips import trips, write

pytestmark = [
    pytest.mark.fault,
    pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions"),
]


def taxi(*arguments, status=0):
    """Root gives up its powers over files, so that their modes bind it as they do any owner."""
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    if powerless and not shutil.which("setpriv"):
        pytest.skip("as root, this needs setpriv")
    result = subprocess.run(
        [*powerless, *TAXI, *map(str, arguments)], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


@pytest.fixture
def read_only(site):
    site.load("a.csv", trips(10))
    paths = [site.data, *site.data.rglob("*")]
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)
    yield site
    for path in paths:
        path.chmod(0o755)


def test_reader_of_the_data_folder_can_look_and_is_told_why_it_cannot_load(read_only):
    query = "SELECT count(*) FROM core.Trip JOIN ops.BatchControl USING (batch_id)"

    assert "10" in taxi("sql", query).stdout
    assert "2024-01" in taxi("status").stdout
    assert "a.csv" in taxi("trace", 1_000_000_001).stdout
    assert taxi("report").stdout.strip() == str(read_only.root / "report.html")

    said = taxi("load", read_only.file("b.csv", trips(5, "2024-02")), status=1).stderr
    assert "Permission denied" in said
    assert "full" not in said


def test_reader_sees_the_ledger_that_a_writer_has_open(site):
    site.load("a.csv", trips(10))
    with closing(sqlite3.connect(site.data / "warehouse" / "ledger.sqlite")) as kept_open:
        kept_open.execute("SELECT * FROM BatchControl").fetchall()
        site.load("b.csv", trips(5, "2024-02"))
        paths = [site.data / "warehouse", *site.data.glob("warehouse/ledger.sqlite*")]
        for path in paths:
            path.chmod(0o555)

        said = taxi("status").stdout

        for path in paths:
            path.chmod(0o755)
    assert (len(paths), "2024-02" in said) == (4, True)


def test_release_keeps_a_copy_that_it_cannot_read(site):
    site.load("yellow_tripdata_2024-05.csv", trips(10))
    (held,) = site.data.glob("quarantine/**/data/*")
    content = held.read_bytes()
    held.chmod(0)

    assert "cannot be read" in taxi("quarantine", "release", 1, status=1).stderr

    held.chmod(0o644)
    assert held.read_bytes() == content
    site.taxi("quarantine", "release", 1)
    assert site.count() == 10


def test_inbox_file_that_cannot_be_removed_does_not_fail_its_load(site):
    path = write(site.inbox / "a.csv", trips(10))
    site.inbox.chmod(0o555)

    assert "stays in the inbox" in taxi("load").stderr

    assert (site.count(), path.exists()) == (10, True)
    site.inbox.chmod(0o755)
    site.taxi("load")
    assert (site.count(), path.exists()) == (10, False)
