"""`taxi export --format delta`: what it replaces, what it keeps, and what readers then see."""

import json
import signal
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import deltalake
import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, transaction

from taxi_assets.operations import delta_export
from taxi_assets.storage.delta_lake import storage_options
from taxi_assets_tests.figures.test_all_trips import load_two_fleets

JANUARY, FEBRUARY, GREEN = ("2024-01", "yellow"), ("2024-02", "yellow"), ("2024-01", "green")


def values(n, *parts):
    rows = ", ".join(f"({month!r}, {fleet!r}, {n})" for month, fleet in parts)
    return f"FROM (VALUES {rows.replace('None', 'NULL')}) t(source_month, fleet, n)"


class Table:
    def __init__(self, site, place):
        self.site, self.place = site, place

    def export(self, query, *options, status=0):
        asked = ("--query", query) if query else ()
        return self.site.taxi(
            "export", "--format", "delta", "--to", self.place, *asked, *options, status=status
        )

    def refusal(self, query, *options):
        version = self.opened().version()
        said = self.export(query, *options, status=1).stderr
        assert self.opened().version() == version
        return said

    def opened(self, version=None):
        address = delta_export._address(self.place)
        return DeltaTable(address, version, storage_options(self.place))

    def query(self, query="SELECT * FROM t", version=None):
        found = QueryBuilder().register("t", self.opened(version)).execute(query).read_all()
        return [tuple(row.values()) for row in pa.table(found).to_pylist()]

    def numbers(self, version=None):
        rows = self.query("SELECT source_month, fleet, n FROM t", version)
        assert len(rows) == len({row[:2] for row in rows})
        return {(month, fleet): n for month, fleet, n in rows}


@pytest.fixture
def table(site):
    return Table(site, site.root / "table")


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.server)])
def any_table(request, site):
    folder = site.root if request.param == "disk" else request.getfixturevalue("bucket")
    return Table(site, folder / "table")


@pytest.mark.parametrize("are_large", [False, True])
def test_month_of_one_fleet_replaces_only_that(any_site, monkeypatch, are_large):
    if are_large:
        monkeypatch.setattr(delta_export, "_ROWS_WORTH_A_QUERY", 0)
    load_two_fleets(any_site)
    table = Table(any_site, any_site.root / "table")
    table.export(None, "2025-01")
    table.export(None, "2025-02")
    before = table.opened()
    assert "has yellow 2025-01..2025-02 already" in table.refusal(None, "--fleet", "yellow")

    said = table.export(None, "2025-01", "--fleet", "yellow", "--overwrite")

    assert said.stderr == "The table keeps its fhvhv 2025-01 and yellow 2025-02.\n"
    after = table.opened()
    assert len(set(after.file_uris()) - set(before.file_uris())) == 1
    assert (after.metadata().id, after.protocol()) == (before.metadata().id, before.protocol())
    assert after.metadata().partition_columns == ["source_month", "fleet"]
    expected = any_site.sql("SELECT * FROM mart.AllTrips ORDER BY trip_id")
    assert pl.read_delta(table.place).sort("trip_id").rows() == expected
    files = pa.table(after.get_add_actions(flatten=True)).to_pydict()
    types = {field.name: field.type.type for field in after.schema().fields}
    assert [types[name] for name in ("trip_duration_minutes", "pickup_zone_id", "revenue")] == [
        "decimal(14,2)",
        "integer",
        "decimal(18,2)",
    ]
    assert max(files["max.revenue"]) == Decimal("46.50")
    assert min(files["min.pickup_datetime"]) == datetime(2025, 1, 1, 0, 0, 17)


def test_only_the_pairs_of_month_and_fleet_that_the_rows_have_are_replaced(any_table):
    any_table.export(values(1, JANUARY, FEBRUARY, GREEN))
    assert "add --overwrite" in any_table.refusal(values(2, GREEN))

    any_table.export(values(2, FEBRUARY, GREEN), "--overwrite")
    any_table.export(f"{values(3, JANUARY)} WHERE n = 0", "--overwrite")

    assert any_table.numbers() == {JANUARY: 1, FEBRUARY: 2, GREEN: 2}
    assert any_table.numbers(version=0) == {JANUARY: 1, FEBRUARY: 1, GREEN: 1}
    any_table.export(values(4, GREEN), "--replace-table")
    assert any_table.numbers() == {GREEN: 4}


def test_query_with_months_and_no_fleet(table):
    table.export("FROM (VALUES ('2024-01', 1), ('2024-02', 1)) t(Source_Month, n)")

    table.export("SELECT 2 AS n, '2024-02' AS Source_Month", "--overwrite")

    assert sorted(table.query()) == [("2024-01", 1), ("2024-02", 2)]
    assert table.opened().metadata().partition_columns == ["Source_Month"]


def test_query_without_months_replaces_a_table_without_months(table):
    table.export("SELECT TIMESTAMP '2024-01-01' AS t WHERE false")
    first = table.opened()
    assert "add --overwrite" in table.refusal("SELECT 1 AS n")

    table.export("SELECT 1 AS n, 2 AS n", "--overwrite")
    table.export("SELECT 3 AS n, 4 AS n", "--overwrite")

    last = table.opened()
    assert table.query("SELECT n, n_1 FROM t") == [(3, 4)]
    assert (last.metadata().id, last.protocol()) == (first.metadata().id, first.protocol())


def test_query_of_nothing_but_months(table):
    table.export(f"SELECT source_month, fleet {values(1, JANUARY, GREEN)}")

    table.export(f"SELECT source_month, fleet {values(1, JANUARY, FEBRUARY)}", "--overwrite")

    assert sorted(table.query()) == [GREEN, JANUARY, FEBRUARY]


def test_values_that_a_folder_name_cannot_spell(site):
    table = Table(site, site.root / "a b é#%20")
    odd = [(None, "yellow"), ("All months", "a/b%20é"), ("NULL", None)]
    table.export(values(1, JANUARY))
    table.export(values(1, *odd))

    table.export(values(2, *odd[:2]), "--overwrite")
    table.export(values(3, JANUARY), "--overwrite")

    assert table.numbers() == {JANUARY: 3, odd[0]: 2, odd[1]: 2, odd[2]: 1}
    table.export(values(4, GREEN), "--replace-table")
    assert table.numbers() == {GREEN: 4}


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("SELECT 1 AS n", "source_month is string in the table and missing in the export"),
        (f"SELECT * EXCLUDE fleet {values(2, JANUARY)}", "fleet is string in the table"),
        (f"SELECT *, 1 AS more {values(2, JANUARY)}", "more is missing in the table"),
        (values(2.5, JANUARY), "n is integer in the table and decimal(2,1) in the export"),
    ],
)
def test_other_columns_need_replace_table(table, query, said):
    table.export(values(1, JANUARY, FEBRUARY))
    its_id = table.opened().metadata().id

    assert said in table.refusal(query, "--overwrite")
    table.export(query, "--replace-table")

    assert (table.query(), table.opened().metadata().id) == (table.site.sql(query), its_id)


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("SELECT DATE '2024-01-01' AS source_month, 1 AS n", "source_month, which must be text"),
        (values(1, ("", "yellow")), "would read an empty source_month or fleet as NULL"),
        ("SELECT [INTERVAL 1 DAY] AS gaps", "the column gaps, of type INTERVAL[]"),
        ("SELECT TIMESTAMP_NS '2024-01-01' AS t", "the column t, of type TIMESTAMP_NS"),
        (f"SELECT {2**127 - 1}::HUGEINT AS n", "DECIMAL(38,0)"),
        (f"SELECT '{10**40}'::BIGNUM AS n", "DECIMAL(38,0)"),
    ],
)
def test_what_delta_would_lose_is_refused(table, query, said):
    assert said in table.export(query, status=1).stderr
    assert not list(table.place.glob("*"))


TYPES = {
    "255::UTINYINT": 255,
    "65535::USMALLINT": 65535,
    f"{2**32 - 1}::UINTEGER": 2**32 - 1,
    f"{2**64 - 1}::UBIGINT": 2**64 - 1,
    f"{1 - 10**38}::HUGEINT": 1 - 10**38,
    f"{10**38 - 1}::UHUGEINT": 10**38 - 1,
    f"'{10**37 + 1}'::BIGNUM": 10**37 + 1,
    "[255::UTINYINT]::UTINYINT[1]": [255],
    f"{{'a b': [{2**64 - 1}::UBIGINT]}}": {"a b": [2**64 - 1]},
    "MAP {'a': 65535::USMALLINT}": [("a", 65535)],
    "'b'::ENUM('a', 'b')": "b",
    "'[1]'::JSON": "[1]",
    "UUID '00000000-0000-0000-0000-000000000001'": "00000000-0000-0000-0000-000000000001",
    "TIMESTAMP_S '2024-01-01 10:00:01'": datetime(2024, 1, 1, 10, 0, 1),
    "TIMESTAMPTZ '2024-01-01 10:00:00-05'": datetime(2024, 1, 1, 15, tzinfo=UTC),
    "unhex('ff')": b"\xff",
    "NULL": None,
}


def test_every_type_reads_back_exactly(table):
    query = "SELECT " + ", ".join(f"{value} AS c{at}" for at, value in enumerate(TYPES))
    table.export(query)
    assert table.query() == [tuple(TYPES.values())]
    assert pl.read_delta(table.place).row(0)[:7] == tuple(TYPES.values())[:7]

    table.export(f"{query}, 1 AS more", "--overwrite")  # which deltalake writes

    assert table.query() == [(*TYPES.values(), 1)]


def test_ordinary_timestamps_keep_the_clock_even_when_it_changes(table):
    times = [datetime(2024, 3, 10, 2, 30), datetime(2024, 11, 3, 1, 30, 0, 123456)]
    query = f"""SELECT '2024-01' AS source_month, t, [t] AS nested,
        timezone('America/New_York', t) AS instant
        FROM (VALUES (TIMESTAMP '{times[0]}'), (TIMESTAMP '{times[1]}')) v(t)"""

    table.export(query, "--ordinary-timestamps")

    spring, autumn = (time.replace(tzinfo=UTC) for time in times)
    assert table.query("SELECT t, nested, instant FROM t ORDER BY t") == [
        (spring, [spring], spring.replace(hour=7)),
        (autumn, [autumn], autumn.replace(hour=6)),
    ]
    assert table.opened().protocol()[:2] == (1, 2)


def test_kinds_of_timestamp_are_not_mixed(table):
    query = "SELECT '2024-01' AS source_month, TIMESTAMP '2024-01-01 08:15' AS t"
    table.export(query, "--ordinary-timestamps")
    assert "Add --ordinary-timestamps" in table.refusal(query, "--overwrite")

    table.export(query, "--replace-table")

    assert table.query() == [("2024-01", datetime(2024, 1, 1, 8, 15))]
    assert table.opened().protocol().reader_features == ["timestampNtz"]
    assert "Leave out --ordinary" in table.refusal(query, "--overwrite", "--ordinary-timestamps")


def test_table_without_partitions_as_0_2_0_wrote_it(table):
    table.place.mkdir()
    file = table.place / "taxi-export-0.parquet"
    old = values(1, JANUARY, FEBRUARY, GREEN, (None, "yellow"))
    table.site.taxi("export", "--to", file, "--query", old)
    add = transaction.AddAction(file.name, file.stat().st_size, {}, 0, True, '{"numRecords": 4}')
    schema = deltalake.Schema.from_arrow(pq.read_schema(file))
    transaction.create_table_with_add_actions(str(table.place), schema, [add], "overwrite")
    its_id = table.opened().metadata().id
    assert "add --overwrite" in table.refusal(values(2, JANUARY))

    said = table.export(values(2, JANUARY), "--overwrite").stderr

    assert table.numbers() == {JANUARY: 2, FEBRUARY: 1, GREEN: 1, (None, "yellow"): 1}
    assert "export all of its months to a new folder" in said
    table.export(values(3, JANUARY, GREEN), "--replace-table")
    assert table.numbers() == {JANUARY: 3, GREEN: 3}
    metadata = table.opened().metadata()
    assert (metadata.id, metadata.partition_columns) == (its_id, ["source_month", "fleet"])


def test_what_another_engine_did_is_kept(table):
    table.export(values(1, JANUARY, FEBRUARY))
    table.opened().update(new_values={"n": 5})
    table.opened().alter.set_table_properties({"delta.logRetentionDuration": "interval 90 days"})
    table.opened().create_checkpoint()
    for commit in sorted(table.place.glob("_delta_log/*.json"))[:-1]:
        commit.unlink()
    table.export(values(2, JANUARY), "--overwrite")
    table.opened().alter.set_column_metadata("n", {"comment": "Ours"})
    table.opened().alter.add_constraint({"positive": "n > 0"})

    assert "did not take the export" in table.refusal(values(-1, GREEN))
    table.export(values(3, GREEN))

    assert table.numbers() == {JANUARY: 2, FEBRUARY: 5, GREEN: 3}
    assert len(table.opened().metadata().configuration) == 2
    assert table.opened().schema().fields[2].metadata == {"comment": "Ours"}


def test_append_only_table_takes_only_new_months(table):
    table.export(values(1, JANUARY))
    table.opened().alter.set_table_properties({"delta.appendOnly": "true"})

    table.export(values(2, FEBRUARY))

    assert "append-only" in table.refusal(values(2, JANUARY), "--overwrite")
    assert table.numbers() == {JANUARY: 1, FEBRUARY: 2}


def test_table_with_deletion_vectors(table):
    """deltalake writes none, so the test commits one that hides each file's first row."""
    table.export(f"FROM ({values(1, JANUARY, FEBRUARY)}), (SELECT 1 AS twice FROM range(2))")
    table.opened().alter.set_table_properties({"delta.enableDeletionVectors": "true"})
    vector = {"storageType": "i", "sizeInBytes": 34, "cardinality": 1}
    vector["pathOrInlineDv"] = "^Bg9^0rr910000000000iXQKl0rr91000005c8Xg00000"
    log, actions = table.place / "_delta_log", []
    for line in (log / f"{0:020}.json").read_text().splitlines():
        if add := json.loads(line).get("add"):
            actions += [{"remove": {"path": add["path"], "dataChange": True}}]
            actions += [{"add": add | {"deletionVector": vector}}]
    (log / f"{2:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert table.numbers() == {JANUARY: 1, FEBRUARY: 1}

    table.export(f"SELECT *, 1 AS twice {values(2, JANUARY)}", "--overwrite")

    assert table.numbers() == {JANUARY: 2, FEBRUARY: 1}


def test_folder_with_brackets(site):
    table = Table(site, site.root / "table [1]")
    table.export(values(1, JANUARY))
    table.export(values(2, JANUARY), "--overwrite")

    assert "Rename the folder" in table.refusal("SELECT 1 AS n", "--replace-table")

    assert Table(site, table.place.rename(site.root / "table")).numbers() == {JANUARY: 2}


def test_damaged_log_is_not_started_again(table):
    table.export(values(1, JANUARY))
    table.export(values(1, FEBRUARY))
    first, second = sorted(table.place.glob("_delta_log/*.json"))
    first.unlink()

    assert "name a new folder" in table.export(values(2, GREEN), "--replace-table", status=1).stderr
    assert list(table.place.glob("_delta_log/*.json")) == [second]


def before_the_commit(monkeypatch, method, other):
    real, waiting = getattr(delta_export._Change, method), [other]

    def late(*arguments):
        if waiting:
            waiting.pop()()
        real(*arguments)

    monkeypatch.setattr(delta_export._Change, method, late)


@pytest.mark.parametrize("is_new", [True, False])
def test_writer_that_commits_first_loses_nothing(any_table, monkeypatch, is_new):
    if not is_new:
        any_table.export(values(0, FEBRUARY))
    before_the_commit(monkeypatch, "_list_files", lambda: any_table.export(values(1, GREEN)))

    any_table.export(values(2, JANUARY))

    assert any_table.numbers() == {GREEN: 1, JANUARY: 2} | ({} if is_new else {FEBRUARY: 0})
    assert any_table.opened(0).metadata().id == any_table.opened().metadata().id


@pytest.mark.parametrize(("month", "method"), [("2024-01", "_list_files"), ("a b", "_write_again")])
@pytest.mark.parametrize("overwrite", [True, False])
def test_two_writers_of_one_month_never_double_it(table, monkeypatch, month, method, overwrite):
    part = (month, "yellow")
    table.export(values(0, FEBRUARY))
    before_the_commit(monkeypatch, method, lambda: table.export(values(1, part)))

    table.export(values(2, part), *["--overwrite"][:overwrite], status=0 if overwrite else 1)

    assert table.numbers() == {FEBRUARY: 0, part: 2 if overwrite else 1}


def test_commit_whose_answer_is_lost_is_not_repeated(table, monkeypatch):
    real = delta_export._Change._list_files

    def unanswered(*arguments):
        real(*arguments)
        raise deltalake.exceptions.CommitFailedError("That version exists")

    monkeypatch.setattr(delta_export._Change, "_list_files", unanswered)

    table.export(values(1, JANUARY))

    assert (table.numbers(), table.opened().version()) == ({JANUARY: 1}, 0)


_KILLED = """
import os, signal
from taxi_assets.cli.main import main
from taxi_assets.operations.delta_export import _Change
_Change._list_files = lambda *_: os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else 9)
main()
"""


@pytest.mark.fault
def test_kill_before_the_commit_changes_nothing(table):
    def killed():
        asked = ["export", "--format", "delta", "--overwrite", "--to", table.place, "--query"]
        command = [sys.executable, "-c", _KILLED, *asked, values(9, JANUARY, GREEN)]
        assert subprocess.run(command, check=False).returncode in (-9, signal.SIGTERM)

    killed()
    table.export(values(1, JANUARY))
    killed()

    assert table.numbers() == {JANUARY: 1}
    table.export(values(2, JANUARY), "--overwrite")
    table.opened().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    assert len(list(table.place.rglob("*.parquet"))) == 1


@pytest.mark.server
def test_bucket_that_does_not_exist_is_named(site, request):
    table = Table(site, f"{request.getfixturevalue('bucket')}-mistyped/table")

    assert "Check that the bucket exists" in table.export(values(1, JANUARY), status=1).stderr


def test_rows_that_can_be_read_only_once_as_sql_servers(table):
    rows = pa.table({"source_month": ["2024-01"] * 2, "fleet": ["yellow", "green"], "n": [1, 2]})
    expected = dict.fromkeys((JANUARY, GREEN), 10**6)
    with duckdb.connect() as db:
        stream = db.from_arrow(pa.RecordBatchReader.from_batches(rows.schema, rows.to_batches()))

        delta_export.DeltaExport(table.place).write(db, stream, expected, can_reread=False)

    assert table.numbers() == {JANUARY: 1, GREEN: 2}
