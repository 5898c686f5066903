import pytest

from taxi_assets import sql


@pytest.mark.parametrize(
    ("memory_mb", "cores", "threads"), [(1200, 64, 9), (1200, 2, 2), (128, 8, 1)]
)
def test_threads_fit_the_memory_limit(tmp_path, memory_mb, cores, threads):
    with sql.connect(tmp_path, memory_mb, cores=cores) as db:
        assert sql.one_row(db, "SELECT current_setting('threads')") == (threads,)
