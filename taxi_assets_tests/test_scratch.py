from taxi_assets import sql
from taxi_assets.runtime.scratch import Database

SPILLS = "CREATE TEMP TABLE t AS SELECT md5(range::VARCHAR) FROM range(3000000)"


def test_next_worker_sees_no_tables_and_spills_into_its_own_folder(tmp_path):
    for name, query in (("a", "CREATE TEMP TABLE t AS SELECT 1"), ("b", SPILLS), ("c", SPILLS)):
        database = Database(tmp_path / name, memory_mb=40)
        with database.connect() as db:
            assert sql.count(db, "duckdb_tables()") == 0
            db.execute(query)
            assert [path.name for path in tmp_path.iterdir()] == [name] * (query == SPILLS)
        database.close()
