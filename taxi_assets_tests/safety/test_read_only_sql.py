"""`taxi sql` writes nothing, however the writing is wrapped."""

import json

import pytest

from taxi_assets_tests.trips import trips

COPY = "WITH x AS (COPY (SELECT 42) TO 'a.txt') SELECT 1 AS n"
QUOTED_COPY = "'" + COPY.replace("'", "''") + "'"


@pytest.mark.parametrize(
    "query",
    [
        COPY,
        f"EXPLAIN ANALYZE {COPY}",
        f"EXPLAIN EXPLAIN ANALYZE {COPY}",
        f"SUMMARIZE {COPY}",
        f"DESCRIBE {COPY}",
        f"SELECT ({COPY})",
        f"SELECT 1 UNION ALL ({COPY})",
        f"SELECT 1 ORDER BY ({COPY})",
        f"SELECT 1 LIMIT ({COPY})",
        f"VALUES (({COPY}))",
        f"FROM range(({COPY}))",
        f"WITH RECURSIVE r AS (SELECT 1 UNION ({COPY})) FROM r",
        f"PIVOT ({COPY}) ON n IN (1)",
        f"PIVOT ({COPY}) ON n",
        f"PIVOT (SELECT 1 AS n) ON n IN ({COPY})",
        f"UNPIVOT ({COPY}) ON n",
        f"FROM query({QUOTED_COPY})",
        f"FROM system.main.\"QUERY\"('' || {QUOTED_COPY})",
        f"FROM json_execute_serialized_sql(json_serialize_sql({QUOTED_COPY}))",
        f"SELECT ({QUOTED_COPY}).json_serialize_plan()",
        "WITH x AS (INSERT INTO ops.BatchControl DEFAULT VALUES) SELECT 1",
        "WITH x AS (UPDATE ops.BatchControl SET fleet = 'x' RETURNING 1) FROM x",
        "WITH x AS (DELETE FROM ops.BatchControl RETURNING 1) FROM x",
        "FROM enable_logging(storage = 'file', storage_path = 'logs')",
        "FROM enable_profiling(save_location = 'a.txt')",
        "FROM range(1), LATERAL checkpoint()",
        "SELECT write_log('x')",
        "PRAGMA profiling_output = 'a.txt'",
        "CALL enable_logging(storage = 'file', storage_path = 'logs')",
        "EXPORT DATABASE 'export'",
    ],
)
def test_duckdb_query_that_could_write_is_refused(site, query):
    kept = site.root / "a.txt"
    kept.write_text("mine")
    before = set(site.root.rglob("*"))

    assert "read-only" in site.taxi("sql", query, status=1).stderr
    assert (kept.read_text(), set(site.root.rglob("*"))) == ("mine", before)


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("SELECT note FROM read_csv('mine.csv')", "hello"),
        ("FROM 'mine.csv'", "hello"),
        ("FROM query('FROM ''mine.csv''')", "hello"),
        ("FROM query_table('core.Trip')", "fare_amount"),
        ("SHOW ALL TABLES", "YellowTripRejected"),
        ("DESCRIBE core.Trip", "fare_amount"),
        ("SUMMARIZE 'mine.csv'", "null_percentage"),
        ("EXPLAIN FROM 'mine.csv'", "physical_plan"),
        ("EXPLAIN ANALYZE FROM 'mine.csv'", "analyzed_plan"),
        ("PIVOT 'mine.csv' ON note IN ('hello') USING sum(n)", "hello"),
        ("UNPIVOT 'mine.csv' ON note", "hello"),
        ("WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT 77 FROM r) FROM r", "77"),
        ("-- COPY\nSELECT {'type': 'COPY_QUERY_NODE'} AS \"insert\";", "COPY_QUERY_NODE"),
        ("SELECT table_name FROM information_schema.tables", "Trip"),
    ],
)
def test_duckdb_query_that_reads_is_run(site, query, shown):
    (site.root / "mine.csv").write_text("n,note\n1,hello\n")

    assert shown in site.taxi("sql", "--format", "csv", query).stdout


@pytest.mark.parametrize(
    "query",
    [
        "SELECT NEXT /* */ VALUE\nFOR ops.numbers",
        "SELECT * FROM core.Trip WITH (TABLOCKX)",
        "SELECT * FROM core.Trip (UPDLOCK, HOLDLOCK)",
        "SELECT TOP 1$DELETE FROM core.Trip",
        "SELECT 1.e1DELETE core.Trip",
        "SELECT 0x1\\\nAINSERT t VALUES (1)",
        "SELECT 1 {call ops.usp_Anything}",
        "SELECT 1 --(*vendor(Microsoft),product(ODBC) call ops.usp_Anything*)--",
        "SELECT 1 --\r'\nDELETE core.Trip --'",
        "SELECT 1; SEND ON CONVERSATION @handle",
        "SELECT 1 END CONVERSATION @handle",
        "SELECT 1 ADD SENSITIVITY CLASSIFICATION TO core.Trip.trip_id WITH (LABEL = 'x')",
        "SELECT 1 RAISERROR ('x', 10, 1) WITH LOG",
        "SELECT 1 BEGIN TRANSACTION",
        "SELECT 1 WAITFOR DELAY '01:00'",
        "SELECT * FROM (DELETE core.Trip OUTPUT deleted.trip_id) AS gone",
    ],
)
def test_t_sql_that_could_write_is_refused_before_connecting(site, query):
    site.set(CONNECTION_STRING="Server=127.0.0.1,1;Database=x")

    assert "read-only" in site.taxi("sql", query, status=1).stderr


def test_words_that_write_are_harmless_in_text_names_and_comments(any_site):
    any_site.load("a.csv", trips(3))
    query = """-- delete; {call x}\r
        WITH t AS (SELECT count(*) AS "update" FROM core.Trip /* drop */)
        SELECT CASE WHEN "update" = 3 THEN 'insert; \\' END AS last_update FROM t;"""

    result = any_site.taxi("sql", "--format", "json", query)

    assert json.loads(result.stdout) == [{"last_update": "insert; \\"}]
