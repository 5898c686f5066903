"""What deltalake is told: statistics that never hide a row, and the way to a table."""

import json
import operator
from datetime import datetime
from decimal import Decimal

import deltalake
import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, transaction

from taxi_assets.storage.delta_lake import statistics, storage_options
from taxi_assets.storage.objects import ObjectPath
from taxi_assets_tests.loopback import serving

TIMES = [
    "2024-01-01 10:00:00",
    "2024-01-01 10:00:00.0004",
    "2024-01-01 10:00:00.000999",
    "2024-01-01 10:00:00.001",
    "1969-12-31 23:59:59.9995",
    "0001-01-01 00:00:00",
    "9999-12-31 23:59:59.999999",
]
VALUES = {
    "TIMESTAMP": TIMES,
    "TIMESTAMPTZ": [f"{time}+00" for time in TIMES],
    "DATE": ["0001-01-01", "2024-01-01", "9999-12-31"],
    "BIGINT": [-(2**63) + 1, 2**53, 2**53 + 1, 2**63 - 1],
    "DECIMAL(9, 2)": ["-0.07", "0", "0.29", "1.15", "9999999.99"],
    "DECIMAL(18, 2)": ["4.35", "90071992547409.93", "1000000000000000", "9999999999999999.99"],
    "DECIMAL(18, 8)": ["-0.00000001", "0.00000003", "40.75000001"],
    "DECIMAL(38, 0)": [0, 2**53 + 1, 10**16, 10**23, 12345 * 10**30, 1 - 10**38],
    "DECIMAL(38, 18)": ["0.1", "1.1", "0.000000000000000001", "123456.789"],
}
TESTS = {"=": operator.eq, ">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def written(path, query):
    with duckdb.connect() as db:
        db.execute(f"COPY ({query}) TO '{path}' (ROW_GROUP_SIZE 2048)")
    return path


def table_of(folder, kind, values):
    """A file for each value, so that its bounds are as tight as can be, and one all NULL."""
    added = []
    for at, value in enumerate([*(f"'{value}'" for value in values), "NULL"]):
        file = written(folder / f"{at}.parquet", f"SELECT {at} AS id, {value}::{kind} AS v")
        figures = statistics(pq.read_metadata(file), ["id", "v"])
        added.append(transaction.AddAction(file.name, file.stat().st_size, {}, 0, True, figures))
    schema = deltalake.Schema.from_arrow(pq.read_schema(file))
    transaction.create_table_with_add_actions(str(folder), schema, added)
    return DeltaTable(folder)


@pytest.mark.parametrize("kind", VALUES)
def test_skipping_files_never_drops_a_row(tmp_path, kind):
    table = table_of(tmp_path, kind, VALUES[kind])
    known = [pq.read_table(file)["v"][0].as_py() for file in sorted(tmp_path.glob("*.parquet"))][
        :-1
    ]
    engine, scan = QueryBuilder().register("t", table), pl.scan_delta(table)
    ((its_type,),) = pa.table(engine.execute("SELECT arrow_typeof(v) FROM t LIMIT 1").read_all())

    def found(condition, expression):
        rows = pa.table(engine.execute(f"SELECT id FROM t WHERE {condition}").read_all())
        return sorted(rows["id"].to_pylist()), sorted(scan.filter(expression).collect()["id"])

    for text, value in zip(VALUES[kind], known, strict=True):
        literal = pl.lit(value, scan.collect_schema()["v"])
        typed = f"arrow_cast('{text}', '{its_type}')"
        for sign, test in TESTS.items():
            wanted = [at for at, other in enumerate(known) if test(other, value)]
            answers = found(f"v {sign} {typed}", test(pl.col("v"), literal))
            assert answers == (wanted, wanted), (sign, value)
    filled = list(range(len(known)))
    assert found("v IS NULL", pl.col("v").is_null()) == ([len(known)],) * 2
    assert found("v IS NOT NULL", pl.col("v").is_not_null()) == (filled, filled)


@pytest.mark.parametrize(
    ("kind", "values", "wanted"),
    [
        ("TIMESTAMP", ["2024-01-01", "2024-02-01"], datetime(2024, 2, 1)),
        ("DECIMAL(18, 2)", ["1.15", "4.35"], Decimal("4.35")),
    ],
)
def test_readers_do_skip_files(tmp_path, kind, values, wanted):
    table = table_of(tmp_path, kind, values)
    (tmp_path / "0.parquet").write_bytes(b"unreadable")
    query = f"SELECT id FROM t WHERE v = CAST('{wanted}' AS {kind})"

    assert pl.scan_delta(table).filter(pl.col("v") == wanted).collect()["id"].to_list() == [1]
    rows = pa.table(QueryBuilder().register("t", table).execute(query).read_all())
    assert rows["id"].to_pylist() == [1]


def test_bounds_span_the_row_groups_and_leave_out_what_could_mislead(tmp_path):
    file = written(
        tmp_path / "a.parquet",
        """SELECT if(n >= 2048, n, NULL) AS late, NULL::INT AS empty, 'a' AS text, true AS flag,
            if(n = 0, 'nan', '1')::DOUBLE AS float, 'infinity'::TIMESTAMP AS never,
            'infinity'::DATE AS no_day, {'a': 1} AS nested, n AS unasked
        FROM range(7000) t(n)""",
    )
    footer = pq.read_metadata(file)

    found = json.loads(statistics(footer, set(pq.read_schema(file).names) - {"unasked"}))

    assert footer.num_row_groups > 2
    assert (found["minValues"], found["maxValues"]) == ({"late": 2048}, {"late": 6999})
    assert found["numRecords"] == 7000
    assert found["nullCount"].items() >= {"late": 2048, "empty": 7000, "text": 0}.items()


def test_table_in_s3_opens(bucket):
    place = bucket / "table"
    deltalake.write_deltalake(
        str(place), pa.table({"n": [1]}), storage_options=storage_options(place)
    )

    assert DeltaTable(str(place), storage_options=storage_options(place)).count() == 1


@pytest.mark.server
@pytest.mark.parametrize(
    ("secret", "sign"),
    [("AccountKey=ZHVtbXk=", "SharedKey me:"), ("SharedAccessSignature=sv=1&sig=a%3D", "sig=a")],
)
def test_azure_connection_string_leads_to_its_endpoint(monkeypatch, secret, sign):
    asked = []

    def refuse(request):
        asked.append(f"{request.path} {request.headers['Authorization']}")
        request.reply(403)

    with serving(refuse) as url:
        text = f"DefaultEndpointsProtocol=http;AccountName=me;{secret};BlobEndpoint={url}/me;"
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", text)
        with pytest.raises(Exception, match="403"):
            DeltaTable("az://box/table", storage_options=storage_options(ObjectPath("az://box")))

    assert asked[0].startswith("/me/box")
    assert sign in asked[0]


def test_azure_outside_the_public_cloud(monkeypatch, tmp_path):
    text = "AccountName=me;AccountKey=ZHVtbXk=;EndpointSuffix=example.invalid"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", text)

    options = storage_options(ObjectPath("az://box/table"))

    assert options["azure_storage_endpoint"] == "https://me.blob.example.invalid"
    assert "allow_http" not in options
    assert storage_options(tmp_path) == {}
