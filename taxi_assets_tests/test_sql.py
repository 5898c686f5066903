import duckdb
import pytest

from taxi_assets import sql
from taxi_assets.errors import first_line


@pytest.mark.parametrize(
    ("memory_mb", "cores", "threads"), [(1200, 64, 9), (1200, 2, 3), (128, 8, 1)]
)
def test_threads_fit_the_memory_limit(tmp_path, memory_mb, cores, threads):
    with sql.connect(tmp_path, memory_mb, cores=cores) as db:
        assert sql.one_row(db, "SELECT current_setting('threads')") == (threads,)


def test_running_out_of_memory_names_the_setting():
    with sql.connect(None, 20) as db, pytest.raises(duckdb.Error) as raised:
        db.execute("SELECT list(range) FROM range(10000000)").fetchall()

    assert "TAXIPIPELINE_MEMORY_LIMIT_MB" in first_line(raised.value)
