"""Loading from PostgreSQL, a loopback API, Kafka's mock cluster and XML, against a bare read."""

import ctypes
import shutil
import sys
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import duckdb
import psutil
import psycopg
import yaml
from confluent_kafka import Producer

from taxi_assets_tests.benchmarks.harness import TAXI
from taxi_assets_tests.loopback import serving
from taxi_assets_tests.sources.postgres import postgres
from taxi_assets_tests.trips import write

ROWS = 1_000_000
API_ROWS = 3_000_000
PARTITIONS = 32  # the mock cluster keeps 5 MB of each
BARE_DATABASE = """
import os, sqlalchemy as sa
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
BARE_CONSUMER = f"""
import json, os, confluent_kafka as kafka
consumer = kafka.Consumer({{"bootstrap.servers": os.environ["TAXIPIPELINE_ORIGIN"], "group.id": "bare",
    "fetch.queue.backoff.ms": 10, "enable.auto.commit": False}})
consumer.assign([kafka.TopicPartition("rides", number, 0) for number in range({PARTITIONS})])
left = {ROWS}
while left:
    for message in consumer.consume(min(left, 2000), 0.05):
        json.loads(message.value())
        left -= 1
consumer.close()
"""
BARE_XML = """
import sys, xml.etree.ElementTree as tree
parents = []
for event, element in tree.iterparse(sys.argv[1], ("start", "end")):
    if element.tag == "row":
        if event == "start":
            parents.append(element)
        elif parents.pop() and parents:
            values = {child.tag: child.text for child in element}
            parents[-1].clear()
"""
EXTRACT_ONLY = """
import tempfile, pathlib
from taxi_assets.contracts.catalog import load_sources
from taxi_assets.stages.intake.from_source import open_extractor
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import load_settings
settings = load_settings()
with tempfile.TemporaryDirectory() as folder:
    extractor = open_extractor(load_sources(settings.contracts_dir)["origin"], settings, Reporter())
    assert list(extractor.extract([], pathlib.Path(folder), None))
"""


def database(bench):
    with postgres() as url:
        _fill(url, bench.month("2024-01", ROWS, ".csv"))
        contract = {"source_type": "database", "load_type": "incremental", "table": "rides"}
        contract |= {"url_env": "TAXIPIPELINE_ORIGIN", "watermark_column": "updated_at"}
        contract |= {"updates_move_watermark": True}
        settings = _compare(bench, "PostgreSQL", url, contract, BARE_DATABASE)

        def load_changes():
            with psycopg.connect(url.replace("+psycopg", "")) as connection:
                connection.execute(
                    "UPDATE rides SET tip_amount = tip_amount + 1, updated_at = now() WHERE id % 1000 = 1;"
                    "DELETE FROM rides WHERE id IN (SELECT id FROM rides WHERE id % 1000 = 2 LIMIT 100)"
                )
            return bench.time([*TAXI, "load", "--source", "origin"], **settings)

        bench.compare(
            "1,000 updates and 100 deletions in it, against a bare fetch of the table",
            None,
            load_changes,
            lambda: bench.time([sys.executable, "-c", BARE_DATABASE], **settings),
        )


def stream(bench):
    rows = duckdb.read_parquet(str(bench.month("2024-01", ROWS)))
    with _mock_cluster() as address:
        options = {"bootstrap.servers": address, "compression.type": "zstd", "linger.ms": 100}
        producer, sent = Producer(options), 0
        for chunk in (
            rows.limit(ROWS)
            .set_alias("trip")
            .project("to_json(trip)::VARCHAR")
            .to_arrow_reader(50_000)
        ):
            for event in chunk[0].to_pylist():
                producer.produce("rides", event, partition=sent % PARTITIONS)
                sent += 1
            producer.flush()
        del producer
        contract = {"source_type": "stream", "brokers_env": "TAXIPIPELINE_ORIGIN", "topic": "rides"}
        _compare(bench, "Kafka", address, contract, BARE_CONSUMER)


def xml(bench):
    rows = duckdb.read_parquet(str(bench.month("2024-01", ROWS)))
    path = bench.folder / "rows.xml"
    values = ", ".join(f"'<{n.lower()}>' || {n} || '</{n.lower()}>'" for n in rows.columns)
    with path.open("w") as out:
        out.write("<response><row>")
        element = f"""concat('<row _id="row-', uuid(), '" _position="0">', {values}, '</row>')"""
        for chunk in rows.project(element).to_arrow_reader(50_000):
            out.writelines(chunk[0].to_pylist())
        out.write("</row></response>")
    bench.compare(
        "From XML to core, against a bare streaming parse",
        2,
        lambda: bench.fresh_load(path),
        lambda: bench.time([sys.executable, "-c", BARE_XML, path]),
    )


def api(bench):
    file = bench.month("2024-01", API_ROWS, ".csv")
    header, *lines = file.read_bytes().splitlines(keepends=True)

    def answer(request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        start = int(query.get("$offset", 0))
        page = b"".join([header, *lines[start : start + int(query["$limit"])]])
        request.reply(
            200,
            f"day,total,updated_at\n2024-01-01,{len(lines)},2024-05-01\n".encode()
            if "$group" in query
            else page,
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
        f"From {what} to a raw file, against a bare fetch", None, script(EXTRACT_ONLY), script(bare)
    )
    bench.compare(f"From {what} to core, against a bare fetch", 1.5, load, script(bare))
    return settings


@contextmanager
def _mock_cluster():
    """Through librdkafka's C functions, which alone can give a topic more than four partitions."""
    mapped = (one.path for one in psutil.Process().memory_maps())
    kafka = ctypes.CDLL(next(path for path in mapped if "librdkafka" in path))
    kafka.rd_kafka_new.restype = kafka.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
    kafka.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    client = ctypes.c_void_p(kafka.rd_kafka_new(0, None, None, 0))
    cluster = ctypes.c_void_p(kafka.rd_kafka_mock_cluster_new(client, 1))
    kafka.rd_kafka_mock_topic_create(cluster, b"rides", PARTITIONS, 1)
    yield kafka.rd_kafka_mock_cluster_bootstraps(cluster).decode()
    kafka.rd_kafka_mock_cluster_destroy(cluster)
    kafka.rd_kafka_destroy(client)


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
        cursor.execute("ALTER TABLE rides ADD updated_at timestamp")
        cursor.execute("UPDATE rides SET updated_at = tpep_dropoff_datetime")
        cursor.execute("UPDATE rides SET updated_at = '2024-02-01' WHERE updated_at > '2024-02-02'")
        connection.commit()
        connection.autocommit = True
        cursor.execute("VACUUM FULL ANALYZE rides")
