"""TAXIPIPELINE_API_BASE_URL as a mirror in a bucket."""

import pytest

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import Cause, Refusal
from taxi_assets.months import current_month, shift
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.sources.synthetic import write_synthetic_reference
from taxi_assets.sources.tlc.base import ZONE_LOOKUP, Absent
from taxi_assets.sources.tlc.connect import open_tlc
from taxi_assets_tests.loopback import serving
from taxi_assets_tests.storage.servers import free_port
from taxi_assets_tests.trips import as_csv, trips

RECENT = shift(current_month(), -1)


@pytest.fixture
def mirror(site, bucket):
    site.set(API_BASE_URL=f"{bucket}/tlc/trip-data/")
    return bucket / "tlc" / "trip-data"


def opened(site):
    return open_tlc(site.settings, Reporter()), load_contracts(None)["yellow"]


def test_months_and_reference_files_load_and_a_new_version_replaces(site, mirror):
    write_synthetic_reference(site.tlc, {"2024-01": 31})
    site.publish("2024-01", trips(10))
    for file in site.tlc.parent.glob("*/*"):
        (mirror.parent / file.parent.name / file.name).put(file)

    site.taxi("load", "latest")

    assert site.one("SELECT count(pickup_zone) FROM mart.AllTrips") == 10
    assert "already loaded" in site.taxi("load", "2024-01").stdout
    name = "yellow_tripdata_2024-01.parquet"
    (mirror / name).put(site.publish("2024-01", trips(12)))
    assert "replacing 1" in site.taxi("load", "2024-01").stdout
    assert site.count() == 12
    assert [file.file_path for file in site.imports()] == [f"{mirror}/{name}"] * 2


def test_version_changes_with_the_bytes_alone(site, mirror, tmp_path):
    tlc, yellow = opened(site)
    file = mirror / "yellow_tripdata_2024-01.csv"
    file.write_bytes(as_csv(trips(5)).encode())
    first = tlc.look(yellow, "2024-01").version
    assert tlc.download_month(yellow, "2024-01", tmp_path, [first]).version == first
    assert not (tmp_path / file.name).exists()

    file.write_bytes(as_csv(trips(5)[::-1]).encode())  # as large, and mostly in the same second

    assert tlc.download_month(yellow, "2024-01", tmp_path, [first]).version != first
    assert (tmp_path / file.name).read_bytes() == file.read_bytes()


def test_month_that_a_working_mirror_lacks_is_not_published(site, mirror, tmp_path):
    (mirror / "yellow_tripdata_2024-01.csv").write_bytes(b"a")
    tlc, yellow = opened(site)

    assert tlc.look(yellow, RECENT) is None
    with pytest.raises(Refusal, match="has not published"):
        tlc.download_month(yellow, RECENT, tmp_path, [])
    with pytest.raises(Absent, match=r"/tlc/misc/taxi_zone_lookup\.csv does not exist"):
        tlc.download(ZONE_LOOKUP, tmp_path)


@pytest.mark.parametrize("fault", ["no bucket", "no folder", "down", "refusing"])
def test_mirror_that_cannot_answer_never_says_not_published(site, mirror, monkeypatch, fault):
    import s3fs

    (mirror / "yellow_tripdata_2024-01.csv").write_bytes(b"a")
    with serving(lambda request: request.reply(403)) as refusing:
        if fault == "no bucket":
            site.set(API_BASE_URL="s3://mistyped/tlc/trip-data")
        elif fault == "no folder":
            site.set(API_BASE_URL=mirror.parent / "trip")
        else:
            url = refusing if fault == "refusing" else f"http://127.0.0.1:{free_port()}"
            monkeypatch.setenv("AWS_ENDPOINT_URL", url)
            monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
            monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
            monkeypatch.setattr(s3fs.S3FileSystem, "_cache", {})  # its client keeps the endpoint
        tlc, yellow = opened(site)

        for ask in (
            lambda: tlc.look(yellow, RECENT),
            lambda: tlc.latest(yellow),
            lambda: tlc.download_month(yellow, RECENT, site.root, []),
            lambda: tlc.download(ZONE_LOOKUP, site.root),
        ):
            with pytest.raises(Refusal, match="Check that the bucket") as raised:
                ask()
            assert (type(raised.value), raised.value.cause) == (Refusal, Cause.UNREACHABLE)
