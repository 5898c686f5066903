"""Folders: which files in them are arrivals, and a folder of part files as one."""

import json
import os
import sys
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from taxi_assets import sql
from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import Refusal
from taxi_assets.readers.parts_archive import part_of
from taxi_assets.sources.inbox import (
    arrivals_in,
    has_arrived,
    pack_parts,
    relative_name,
    remove_from_inbox,
)
from taxi_assets.storage.files import files_below, sha256_of
from taxi_assets_tests.readers.reading import read_file
from taxi_assets_tests.trips import DROPOFF, PICKUP, as_csv, reversal, row_hash, trip, trips, write


def folder(path, files):
    for name, content in files.items():
        write(path / name, content)
    return path


def renamed(rows, **names):
    return [{names.get(name, name): value for name, value in row.items()} for row in rows]


def without(column, rows):
    return [{name: value for name, value in row.items() if name != column} for row in rows]


def names_in(site, path):
    return sorted(one.name for one in arrivals_in(path, site.settings))


def packed(site, files):
    (found,) = arrivals_in(folder(site.root / "out", files), site.settings)
    pack_parts(found, site.root / found.name)
    return site.root / found.name


SPARK = {
    "year=2024/month=01/part-00000-a-c000.snappy.parquet": trips(10),
    "year=2024/month=01/.part-00000-a-c000.snappy.parquet.crc": "x",
    "year=2024/month=01/_started_1": "",
    "year=2024/month=01/_committed_1": '{"added": [], "removed": []}',
    "year=2024/month=02/part-00000-b-c000.snappy.parquet": trips(10, "2024-02"),
    "year=2024/month=03/_SUCCESS": "",
    "_temporary/0/part-00009.parquet": trips(range(50, 55)),
    "_metadata": "x",
    "_SUCCESS": "",
}


def test_spark_tree_is_one_arrival_that_can_be_reprocessed(site):
    site.load(folder(site.root / "out", SPARK))
    assert site.sql("SELECT file_name FROM landing.ImportFile") == [("out.parts",)]
    assert site.count("ops.DataQualityIssue") == 0

    site.reprocess(1, 2)

    assert site.hashes() == sorted(map(row_hash, trips(10) + trips(10, "2024-02")))


def test_inbox_is_read_with_its_subfolders_and_left_without_files(site):
    folder(site.inbox / "from spark", SPARK)
    (site.inbox / "from spark/year=2023").mkdir()
    write(site.inbox / "a/b/march.csv", trips(3, "2024-03"))

    site.taxi("load")

    assert (site.count(), files_below(site.inbox)) == (23, [])


def test_charge_and_reversal_in_different_parts(site):
    parts = {"part-00000.csv": trips(5), "part-00001.csv": [reversal(trip(2)), trip(9)]}

    site.load(folder(site.root / "out", parts))

    assert (site.count(), site.count("core.Trip WHERE is_reversed")) == (6, 1)
    assert site.sql("SELECT raw_id, source_line_number FROM staging.YellowTripRejected") == [(6, 2)]


def test_parts_may_differ_and_be_empty(site):
    def as_lines(rows):
        return "".join(json.dumps(row, default=str) + "\n" for row in rows)

    parts = {
        "part-0.parquet": trips(range(3)),
        "part-1.parquet": [dict(reversed(row.items())) for row in trips(range(3, 6))],
        "part-2.parquet": without("extra", trips(range(6, 9), passenger_count=1.0)),
        "part-3.parquet": pa.Table.from_pylist(trips(1)).slice(0, 0),
        "part-4.csv": "",
        "part-5.csv": as_csv(trips(1)).partition("\n")[0] + "\n",
        "part-6.csv.gz": as_csv(renamed(trips(range(9, 12)), fare_amount="Fare_Amt")),
        "part-7": as_lines(trips(range(12, 15))),
        "part-8.parquet": trips(range(15, 18), file_index=7),
        "part-9.parquet": trips(range(18, 21), file_index=7),
    }

    site.load(folder(site.root / "out", parts))

    loaded = site.sql("SELECT row_hash FROM core.Trip ORDER BY source_raw_id")
    assert [bytes(key) for (key,) in loaded] == [row_hash(row) for row in trips(21)]
    assert site.sql("SELECT max(source_raw_id), count(extra) FROM core.Trip") == [(21, 18)]


def test_folder_names_give_the_columns_that_were_partitioned_by(site):
    parts = {
        f"payment_type={value}/pickup_date=2024-01-01/data_0.parquet": without(
            "payment_type", [trip(number)]
        )
        for number, value in enumerate(("2", "Credit%20card", "__HIVE_DEFAULT_PARTITION__"))
    }

    site.load(folder(site.root / "out", parts))

    payments = site.sql("SELECT payment_type FROM core.Trip ORDER BY pickup_datetime")
    assert payments == [(2,), (1,), (None,)]


def test_parquet_parts_stay_typed_unless_they_disagree(site):
    parts = {
        "part.0.parquet": trips(2, extra=None),
        "part.1.parquet": trips(1, RatecodeID="1"),
        "part.2.parquet": trips(3),
    }

    with sql.connect() as db:
        source, rows = read_file(db, packed(site, parts), load_contracts()["yellow"])
        numbers = db.sql(f"SELECT raw_id, source_line_number FROM ({rows.query}) ORDER BY 1")
        assert numbers.fetchall() == [(1, 1), (2, 2), (3, 1), (4, 1), (5, 2), (6, 3)]

    kinds = [rows.columns[name].kind for name in ("pickup_datetime", "extra", "rate_code")]
    assert kinds == ["time", "double", "text"]
    origins = [part_of(source.rows_by_part, raw_id) for raw_id in (2, 3, 4)]
    assert origins == list(parts)


def test_landing_shows_typed_parts_as_text(site):
    site.load(folder(site.root / "out", {"part-0.parquet": trips(1)}))

    assert site.sql("SELECT pickup_datetime, fare_amount FROM landing.YellowTripRaw") == [
        ("2024-01-01 00:00:17", "5.5")
    ]
    assert site.one("SELECT fare_amount FROM core.Trip") == Decimal("5.50")


def test_max_rows_counts_through_the_parts(site):
    parts = {f"part-{n}.parquet": trips(range(n * 4, n * 4 + 4)) for n in range(3)}

    site.load(folder(site.root / "out", parts), max_rows=6)

    assert site.hashes() == sorted(map(row_hash, trips(6)))


def test_same_parts_give_the_same_bytes(site):
    parts = {"part-1.csv": trips(2), "part-0.csv": trips(3)}
    first = sha256_of(packed(site, parts))
    os.utime(site.root / "out/part-0.csv", (10**9, 10**9))
    (site.root / "out/part-0.csv").chmod(0o600)

    assert sha256_of(packed(site, {"_SUCCESS": ""})) == first


def damaged_parquet(site):
    whole = site.file("whole.parquet", trips(2000)).read_bytes()
    return whole[:4] + bytes(5000) + whole[5004:]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("part-1.csv", as_csv(trips(3))[:-40], "partly received"),
        ("part-1.csv", without("total_amount", trips(3)), "total_amount"),
        (
            "part-1.csv",
            renamed(trips(3), **{PICKUP: "lpep_pickup_datetime", DROPOFF: "lpep_dropoff_datetime"}),
            "pickup_datetime",
        ),
        ("part-1.orc", "ORC", "ORC files"),
        ("part-1.parquet", damaged_parquet, "corrupt"),
    ],
    ids=["cut short", "no totals", "another fleet", "type", "damaged"],
)
def test_bad_part_quarantines_the_folder_and_is_named(site, name, content, words):
    parts = {"part-0.csv": trips(5), name: content(site) if callable(content) else content}

    site.load(folder(site.root / "out", parts))

    said = " ".join(site.taxi("quarantine", "show", 1).stdout.split())
    assert f"part {name}" in said
    assert words in said


@pytest.mark.parametrize(
    "sign", ["_temporary/0/part-1.csv", "_started_7", "part-1.csv._COPYING_", ".part-1.csv.Xy12"]
)
def test_folder_that_is_being_written_is_left_alone(site, sign):
    path = folder(site.inbox / "out", {"part-0.csv": trips(3), sign: "x"})

    assert "still being written" in site.taxi("load").output
    assert "still being written" in site.taxi("load", path, status=1).output
    assert (site.count(), (path / "part-0.csv").exists()) == (0, True)


def test_job_that_appends_is_unfinished_despite_an_earlier_success(site):
    path = folder(site.inbox / "out", {"part-0.csv": "x", "_SUCCESS": "", "_temporary/0/a": "x"})
    os.utime(path / "_SUCCESS", (10**9, 10**9))

    assert not has_arrived(*arrivals_in(site.inbox, site.settings), quiet_seconds=0)


@pytest.mark.parametrize(
    ("sign", "words"),
    [
        ("_delta_log/00000000000000000000.json", "a Delta table"),
        ("metadata/v1.metadata.json", "an Iceberg table"),
    ],
)
def test_table_with_a_log_is_refused(site, sign, words):
    path = folder(site.inbox / "table", {sign: "{}", "data/part-0.parquet": trips(3)})

    for named in ([], [path], [path / "data"]):
        assert words in site.taxi("load", *named, status=1).output
    assert (site.count(), (path / "data/part-0.parquet").exists()) == (0, True)


def test_parts_that_an_overwrite_left_behind_are_refused(site):
    parts = {
        "part-0-a.csv": "x",
        "part-0-b.csv": "x",
        "_committed_2": '{"removed":["part-0-a.csv"]}',
    }

    with pytest.raises(Refusal, match="VACUUM"):
        packed(site, parts)


@pytest.mark.parametrize(
    "name", ["part-00000", "part-r-00000.gz", "000000_0", "data_0.csv", "part.0.parquet"]
)
def test_parts_are_one_arrival_and_other_files_one_each(site, name):
    others = ["202401_1.csv", "data_2024.csv", "x.csv"]
    path = folder(site.root / "out", dict.fromkeys([name, *others[:2], "y=1/x.csv"], "x"))

    assert names_in(site, path) == sorted([*others, "out.parts"])


def test_inbox_is_not_itself_an_arrival_and_never_yields_the_pipelines_files(site):
    site.set(INPUT_DIRECTORY=site.root)
    folder(site.root, dict.fromkeys(["part-0.csv", "_SUCCESS", "data/bronze/trips.csv"], "x"))

    assert names_in(site, site.root) == ["part-0.csv"]


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_link_to_a_folder_is_reported_and_not_followed(site):
    write(site.inbox / "a.csv", "x")
    (site.inbox / "loop").symlink_to(site.inbox)

    link, file = arrivals_in(site.inbox, site.settings)

    assert "link to a folder" in link.refusal.problem
    assert file.name == "a.csv"


def test_only_what_was_taken_is_removed(site):
    path = folder(site.inbox / "out", {"part-0.csv": "x", "_SUCCESS": ""})
    (before,) = arrivals_in(site.inbox, site.settings)
    write(path / "part-1.csv", "x")
    (after,) = arrivals_in(site.inbox, site.settings)
    write(path / "notes.txt", "x")

    assert before.version != after.version
    assert not remove_from_inbox(before)
    assert remove_from_inbox(after)
    assert list(path.iterdir()) == [path / "notes.txt"]


def test_removal_that_the_system_refuses_leaves_no_smaller_arrival(site, monkeypatch):
    path = folder(site.inbox / "out", {"part-0.csv": "x", "part-1.csv": "x"})
    write(site.inbox / "part-1.csv", "x")
    unlink = Path.unlink

    def held_open(self, **options):
        if self.name == "part-1.csv":
            raise PermissionError(13, "used by another process")
        unlink(self, **options)

    monkeypatch.setattr(Path, "unlink", held_open)
    removed = [remove_from_inbox(one) for one in arrivals_in(site.inbox, site.settings)]

    assert (removed, (path / "part-1.csv").exists()) == ([False, False], True)
    assert names_in(site, site.inbox) == ["part-1.csv"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_names_that_are_not_utf8_stay_distinct_and_load(site):
    names = [b"caf\xe9.csv", b"caf\xe8.csv", rb"caf\xe9.csv", "café.csv".encode()]
    paths = [write(site.inbox / "a" / os.fsdecode(n), [trip(i)]) for i, n in enumerate(names)]

    assert [relative_name(path, site.inbox) for path in paths] == [
        r"a/caf\xe9.csv",
        r"a/caf\xe8.csv",
        r"a/caf\\xe9.csv",
        "a/café.csv",
    ]
    site.taxi("load")
    assert site.count() == 4
