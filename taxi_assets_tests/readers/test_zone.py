"""Inspection, the landing zone's folders and states, the quarantine and retention."""

import gzip
import hashlib
import json
from datetime import timedelta

import pyarrow as pa
import pytest

from taxi_assets.ledger import tables
from taxi_assets.ledger.states import FileState
from taxi_assets.months import utc_now
from taxi_assets_tests.site import Site, checks
from taxi_assets_tests.trips import as_csv, trips, write

CLEAN = as_csv(trips(300))
MANIFEST_FIELDS = """batch_id source_system domain entity source_type source_path_or_endpoint
    target_landing_path load_type execution_id trigger_type started_at finished_at status
    record_count file_count file_size_bytes checksum schema_hash watermark_start watermark_end
    error_count warning_count reprocessable parent_batch_id"""


def without(column):
    return [{name: value for name, value in row.items() if name != column} for row in trips(3)]


@pytest.mark.parametrize(
    ("name", "content", "cause", "words"),
    [
        ("a.csv", b"", "empty", "no rows"),
        ("a.xml", b"", "empty", "no rows"),
        ("a.csv", CLEAN.partition("\n")[0] + "\n\n", "empty", "no rows"),
        ("a.csv", "\n \n", "empty", "no rows"),
        ("a.parquet", pa.Table.from_pylist(trips(1)).slice(0, 0), "empty", "no rows"),
        ("a.avro", "Obj", "type", "AVRO files are not accepted"),
        ("a.csv", "<!DOCTYPE html><p>Sign in", "type", "a web page"),
        ("a.parquet", CLEAN.encode(), "type", "not a Parquet file"),
        ("a.csv", bytes(range(256)) * 9 + b"x", "encoding", "UTF-8"),
        ("a.csv", as_csv(trips(3), "^"), "delimiter", "CSV_DELIMITER"),
        ("a_2008-12.csv", without("fare_amount"), "name", "2008-12"),
        ("a.csv", CLEAN.partition("\n")[2], "schema", "header"),
        ("a.csv", without("fare_amount"), "schema", "fare_amount"),
        ("a.parquet", without("PULocationID"), "schema", "pickup_location_id"),
        ("a.csv", trips(3, Fare_Amt=1), "schema", "both stand for fare_amount"),
        ("a.csv", CLEAN[:-40], "cut_short", "partly received"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-200], "cut_short", "partly received"),
        ("a.parquet", b"PAR1" + bytes(100), "cut_short", "footer"),
        ("a.parquet", b"PAR1" + bytes(100) + b"PAR1", "corrupt", "corrupt"),
        ("a_2024-02.csv", CLEAN, "wrong_month", "300 are in 2024-01"),
        ("a.csv", trips(3, "2002-12"), "wrong_month", "no readable pickup"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_first_failure_is_the_cause_and_the_bytes_are_kept(site, name, content, cause, words):
    path = site.file(name, content)

    receipt = site.load(path)

    assert words in receipt.problem
    (report_path,) = site.data.glob("quarantine/technical/*/*/*/*/batch_id=1/error_report.json")
    report = json.loads(report_path.read_text())
    assert report["cause"] == cause
    assert report["next_step"]
    assert "{batch}" not in report["next_step"]
    assert (report_path.parent / "data" / name).read_bytes() == path.read_bytes()
    assert site.sql("SELECT batch_status FROM ops.BatchControl") == [("FAILED",)]
    assert site.sql("SELECT step_name FROM ops.ExecutionError") == [("ReadFile",)]
    assert not list(site.data.glob("bronze/**/*.*")) + list(site.data.glob("landing/**/*.*"))


def test_damaged_parquet_page_is_corrupt(site):
    content = bytearray(site.file("a.parquet", trips(3000)).read_bytes())
    content[200:9000] = b"\xff" * 8800

    assert site.load("b.parquet", bytes(content)).refusal.cause == "corrupt"


def test_accepted_file_has_its_folder_and_no_second_copy(any_site):
    path = any_site.file(
        "a.csv", trips(3, colour="red") + trips([5], fare_amount=-1.0, colour="red")
    )
    before = path.stat()

    any_site.load(path)

    day = f"ingestion_date={utc_now():%Y-%m-%d}"
    folder = (
        any_site.store
        / f"landing/source_system=nyc_tlc/domain=mobility/entity=yellow_trips/{day}/batch_id=1"
    )

    def document(name):
        return json.loads((folder / name).read_bytes())

    manifest, digest = (
        document("metadata/manifest.json"),
        hashlib.sha256(path.read_bytes()).hexdigest(),
    )
    assert set(MANIFEST_FIELDS.split()) <= set(manifest)
    assert [
        manifest[name]
        for name in ("status", "record_count", "error_count", "warning_count", "checksum")
    ] == ["BRONZE_PROCESSED", 4, 1, 1, digest]
    assert document("metadata/schema_snapshot.json")["columns"][-1]["name"] == "colour"
    assert document("metadata/validation_result.json")["passed"]
    assert document("errors/rejected_records.json")["broken"]["R005"]["rows"] == 1
    (kept,) = any_site.store.glob(f"bronze/mobility/yellow_trips/*/sha256={digest}/*")
    assert kept.read_bytes() == path.read_bytes()
    if not any_site.settings.storage_url:
        assert kept.samefile(folder / "data" / "a.csv")
        assert not kept.samefile(path)
    assert (path.stat().st_mtime_ns, path.stat().st_mode) == (before.st_mtime_ns, before.st_mode)
    assert any_site.sql(
        "SELECT landing_status FROM landing.ImportFileHistory ORDER BY move_id"
    ) == [
        (state,)
        for state in (
            "RECEIVED",
            "VALIDATING",
            "LANDING_WRITTEN",
            "READY_FOR_BRONZE",
            "BRONZE_PROCESSED",
        )
    ]
    assert any_site.sql(
        "SELECT batch_id, status, record_count, reprocess_flag FROM ops.control_ingestion_batches"
    ) == [(1, "BRONZE_PROCESSED", 4, 0)]


def test_illegal_move_is_refused(site):
    site.load("a.csv", b"")

    with (
        site.ledger() as ledger,
        pytest.raises(ValueError, match="QUARANTINED to READY_FOR_BRONZE"),
    ):
        ledger.move_file(ledger.imports()[0], FileState.READY_FOR_BRONZE)


def test_unknown_column_and_odd_volume_only_warn(site):
    site.publish("2020-03", trips(200, "2020-03"))
    site.publish("2020-04", trips(15, "2020-04", colour="red"))
    usual = checks(site.materialize("2020-03"))

    odd = checks(site.materialize("2020-04"))

    for name in ("columns_known", "volume_usual"):
        assert usual[name].passed
        assert not odd[name].passed
    assert site.count() == 215


def test_names_with_quotes_brackets_and_accents(tmp_path, monkeypatch):
    root = tmp_path / "José's [taxi] {data} a=b %s"
    root.mkdir()
    site = Site(root, monkeypatch)
    for number, name in enumerate(["o'x [1]; DROP é.csv", "=cmd [2] ü.parquet"]):
        site.taxi("load", site.file(name, trips(range(number * 5, number * 5 + 10))))

    assert [site.count(table) for table in ("landing.YellowTripRaw", "core.Trip")] == [20, 15]
    assert (
        "'=cmd [2] ü.parquet"
        in site.taxi("sql", "--format", "csv", "FROM landing.ImportFile").stdout
    )


def age(site, days):
    with site.ledger() as ledger:
        ledger.update(tables.imports, {}, imported_at=utc_now() - timedelta(days=days))


def test_landing_copies_expire_but_never_an_only_copy(site):
    for name, month in (("a.csv", "2024-01"), ("b.csv", "2024-02")):
        site.load(name, trips(3, month))
    site.load("bad.csv", "nonsense")
    (site.data / "bronze" / site.imports()[1].bronze_path).unlink()
    age(site, 14.9)
    assert "expired: 0" in site.taxi("clean").stdout
    age(site, 15.1)
    assert "would expire: 1" in site.taxi("clean", "--dry-run").stdout
    assert len(list(site.data.glob("landing/**/*.csv"))) == 2

    result = site.taxi("clean")

    assert "Bronze does not have its bytes" in result.stderr
    assert [path.name for path in site.data.glob("landing/**/*.csv")] == ["b.csv"]
    assert [file.landing_status for file in site.imports()] == [
        "EXPIRED",
        "BRONZE_PROCESSED",
        "QUARANTINED",
    ]
    site.reprocess(1, 2)
    assert site.count() == 6


def test_one_bad_file_never_stops_the_others(site):
    write(site.inbox / "bad_2024-01.csv", "nonsense")
    write(site.inbox / "good_2024-01.csv", trips(3))
    for ignored in (".hidden.csv", "big.csv.part", "~$open.csv"):
        write(site.inbox / ignored, "x")

    result = site.taxi("load", status=1)

    assert "quarantined" in result.stdout
    assert site.count() == 3
    assert len(list(site.inbox.iterdir())) == 3
    assert "bad_2024-01.csv" in site.taxi("quarantine", "list").stdout
    assert "saved with its header" in site.taxi("quarantine", "show", 1).stdout


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", CLEAN[:-40]), ("a_2024-02.csv", CLEAN), ("a_2001-01.csv", CLEAN)],
    ids=range(3),
)
def test_release_overrules_a_judgement(site, name, content):
    site.load(name, content)

    site.reprocess(1, release=True)

    assert site.count() >= 299
    assert (site.batch(2).source_month, site.batch(2).parent_batch_id) == ("2024-01", 1)
    assert [file.landing_status for file in site.imports()] == ["REPROCESSED", "BRONZE_PROCESSED"]
    assert "empty" in site.taxi("quarantine", "list").stdout
    site.reprocess(2)
    assert site.count() >= 299


def test_release_of_an_unmended_file_returns_it_and_a_new_alias_mends_it(site):
    site.load("a.csv", CLEAN.replace("fare_amount", "price"))
    site.taxi("quarantine", "release", 1, status=1)
    assert len(list(site.data.glob("quarantine/**/a.csv"))) == 1

    site.edit_contract(lambda fields: fields["columns"]["fare_amount"]["aliases"].append("price"))
    site.taxi("reprocess", "--status", "quarantined")

    assert site.count() == 300
