"""A million rows from PostgreSQL and from a loopback API, against a bare fetch of them."""

import shutil
import sys
from urllib.parse import parse_qsl, urlsplit

import duckdb
import psycopg
import yaml

from taxi_assets_tests.benchmarks.harness import TAXI
from taxi_assets_tests.loopback import serving
from taxi_assets_tests.sources.postgres import postgres
from taxi_assets_tests.trips import write

ROWS = 1_000_000
BARE_DATABASE = """
import gc, os, sqlalchemy as sa
gc.set_threshold(1_500_000)
with sa.create_engine(os.environ["TAXIPIPELINE_ORIGIN"]).connect() as connection:
    for rows in connection.execution_options(yield_per=10_000).execute(sa.text("SELECT * FROM rides")).partitions():
        pass
"""
BARE_API = """
import csv, io, itertools, os, requests
for offset in itertools.count(0, 50_000):
    page = requests.get(os.environ["TAXIPIPELINE_ORIGIN"], params={"$offset": offset, "$limit": 50_000}).content
    if len(list(csv.reader(io.StringIO(page.decode())))) < 2:
        break
"""
EXTRACT_ONLY = """
import gc, tempfile, pathlib
gc.set_threshold(1_500_000)  # as the command has it
from taxi_assets.contracts.files import load_sources
from taxi_assets.stages.intake.from_source import open_extractor
from taxi_assets.reporter import Reporter
from taxi_assets.settings import load_settings
settings = load_settings()
with tempfile.TemporaryDirectory() as folder:
    extractor = open_extractor(load_sources(settings.contracts_dir)["origin"], settings, Reporter())
    assert list(extractor.extract([], pathlib.Path(folder), None))
"""


def sources(bench):
    file = bench.month("2024-01", ROWS, ".csv")
    with postgres() as url:
        _fill(url, file)
        contract = {
            "source_type": "database",
            "load_type": "incremental",
            "url_env": "TAXIPIPELINE_ORIGIN",
        }
        _compare(
            bench,
            "PostgreSQL",
            url,
            contract | {"table": "rides", "watermark_column": "id"},
            BARE_DATABASE,
        )
    header, *lines = file.read_bytes().splitlines(keepends=True)

    def answer(request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        start = int(query.get("$offset", 0))
        page = b"".join([header, *lines[start : start + int(query["$limit"])]])
        request.reply(
            200, f"day,total\n2024-01-01,{len(lines)}\n".encode() if "$group" in query else page
        )

    with serving(answer) as url:
        contract = {
            "source_type": "api",
            "endpoint": f"{url}/resource/abcd-1234.csv",
            "start": "2024-01-01",
        }
        _compare(
            bench, "the API", url, contract | {"watermark_column": "tpep_pickup_datetime"}, BARE_API
        )


def _compare(bench, what, url, contract, bare):
    fields = contract | {"fleet": "yellow", "source_system": "origin"}
    settings = {
        "ORIGIN": url,
        "CONTRACTS_DIR": write(
            bench.folder / "contracts" / "origin.yaml", yaml.safe_dump(fields)
        ).parent,
    }

    def script(text):
        return lambda: bench.time([sys.executable, "-c", text], **settings)

    def load():
        shutil.rmtree(bench.data, ignore_errors=True)
        return bench.time([*TAXI, "load", "--source", "origin"], **settings)

    bench.compare(
        f"From {what} to a raw file, against a bare fetch", 1.5, script(EXTRACT_ONLY), script(bare)
    )
    bench.compare(f"From {what} to core, against a bare fetch", 1.5, load, script(bare))


def _fill(url, file):
    kinds = {"DOUBLE": "numeric(10,2)", "VARCHAR": "text", "BIGINT": "int"}
    rows = duckdb.read_csv(str(file))
    columns = {
        name: kinds.get(str(kind), "timestamp")
        for name, kind in zip(rows.columns, rows.types, strict=True)
    }
    with psycopg.connect(url.replace("+psycopg", "")) as connection, connection.cursor() as cursor:
        cursor.execute(
            "CREATE TABLE rides (id serial PRIMARY KEY, "
            f"{', '.join(' '.join(c) for c in columns.items())})"
        )
        with cursor.copy(
            f"COPY rides ({', '.join(columns)}) FROM STDIN (FORMAT csv, HEADER)"
        ) as copy:
            copy.write(file.read_bytes())
        cursor.execute("ANALYZE rides")
