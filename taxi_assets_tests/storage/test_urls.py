"""Loading from object storage, and exporting to it. These need no SQL Server."""

import polars as pl
import pytest

from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import as_csv, row_hash, trips


def put(place, rows):
    place.write_bytes(as_csv(rows).encode())


def names_in(folder):
    return sorted(str(file).removeprefix(f"{folder}/") for file in folder.files_below())


def test_inbox_is_loaded_and_cleared_as_a_folder_is(site, bucket):
    inbox = bucket / "drop"
    site.set(INPUT_DIRECTORY=inbox)
    put(inbox / "deep" / "trips [1] é*.csv", trips(5))
    put(inbox / "export" / "part-0.csv", trips(range(5, 9)))
    put(inbox / "export" / "part-1.csv", trips(range(9, 12)))
    put(inbox / "unfinished" / "part-0.csv", trips(range(20, 22)))
    put(inbox / "unfinished" / "_temporary" / "0" / "part-1.csv", trips(range(22, 24)))
    put(inbox / "upload.csv.partial", trips(range(30, 32)))
    put(bucket / "drop2" / "not_ours.csv", trips(range(40, 42)))
    (inbox / "export" / "_SUCCESS").write_bytes(b"")

    said = site.taxi("load").output

    assert site.hashes() == sorted(map(row_hash, trips(12)))
    assert "unfinished.parts is still being written" in said
    assert names_in(bucket) == [
        "drop/unfinished/_temporary/0/part-1.csv",
        "drop/unfinished/part-0.csv",
        "drop/upload.csv.partial",
        "drop2/not_ours.csv",
    ]
    assert {file.file_path for file in site.imports()} == {
        f"{inbox}/export",
        f"{inbox}/deep/trips [1] é*.csv",
    }


def test_sensor_waits_until_a_file_has_stopped_changing(site, bucket):
    site.set(INPUT_DIRECTORY=bucket)
    with Ticker(site, "inbox_files") as sensor:
        put(bucket / "a.csv", trips(range(5)))
        assert sensor.tick() == []
        put(bucket / "a.csv", trips(range(5))[::-1])  # as large, and within the same second
        assert sensor.tick() == []

        assert [sensor.tick(), sensor.tick()] == [["taxi_intake"], ["2024-01"]]

    assert (site.count(), names_in(bucket)) == (5, [])


def test_files_that_are_named_are_loaded_and_left(site, bucket):
    put(bucket / "yellow_tripdata_2024-01.csv", trips(5))
    put(bucket / "more" / "b.csv", trips(3, "2024-02"))

    site.taxi("load", bucket / "yellow_tripdata_2024-01.csv")
    site.taxi("load", f"{bucket}/more/")

    assert (site.count(), len(names_in(bucket))) == (8, 2)
    assert "There is no file at s3://" in site.taxi("load", bucket / "c.csv", status=1).stderr


def test_store_that_is_down_is_not_an_empty_inbox(site, bucket, monkeypatch):
    site.set(INPUT_DIRECTORY=bucket)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")

    load = site.spawn("load")

    assert f"error: {bucket} cannot be used" in load.communicate()[1]
    assert load.returncode == 1


def test_bucket_that_does_not_exist_is_not_an_empty_inbox(site, bucket):
    site.set(INPUT_DIRECTORY=f"{bucket}-mistyped/drop")

    assert "Check that the bucket exists" in site.taxi("load", status=1).stderr


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"STORAGE_URL": "s3://taxi", "CONNECTION_STRING": ""}, "needs TAXIPIPELINE_CONNECTION"),
        ({"STORAGE_URL": "s3://key:secret@taxi"}, "with no credentials in it"),
        ({"STORAGE_URL": "az://taxi/a?sig=secret"}, "with no credentials in it"),
        ({"STORAGE_URL": "/mnt/share"}, "must be s3://bucket/folder"),
        ({"STORAGE_URL": "gs://taxi", "ARCHIVE_DIRECTORY": "/mnt"}, "which holds Bronze"),
        ({"API_BASE_URL": "s3://key:secret@taxi/trip-data"}, "with no credentials in it"),
        ({"API_BASE_URL": "az://taxi/trip-data?sig=secret"}, "with no credentials in it"),
        ({"INPUT_DIRECTORY": "s3://key:secret@taxi"}, "must be a folder"),
    ],
)
def test_settings_that_cannot_work_are_refused(site, settings, said):
    site.set(**{"CONNECTION_STRING": "Server=127.0.0.1,1;Database=x"} | settings)

    error = site.taxi("status", status=1).stderr

    assert said in error
    assert "secret" not in error


def test_export_to_object_storage(site, bucket):
    site.load("a.csv", trips(3))
    delta = ("export", "--format", "delta", "--to", bucket / "table", "--overwrite")

    site.taxi("export", "--to", bucket / "trips.csv")
    site.taxi(*delta)
    query = "SELECT trip_id FROM core.Trip WHERE source_raw_id < 3"
    site.taxi(*delta, "--replace-table", "--query", query)

    assert (bucket / "trips.csv").read_bytes().count(b"Yellow taxi") == 3
    table = pl.read_delta(str(bucket / "table"), storage_options={"aws_allow_http": "true"})
    assert table.shape == (2, 1)
