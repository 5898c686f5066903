"""How many months this machine can read at once, and how a process of our own uses it."""

import atexit
import gc
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taxi_assets.settings import Settings

_MOST = 4
_UNITS = {"KiB": 2**-10, "MiB": 1, "GiB": 2**10, "TiB": 2**20}


def months_side_by_side(settings: "Settings") -> int:
    cores, megabytes = cores_and_megabytes()
    # A load peaks at about one and a half times the limit that DuckDB is given.
    return int(max(1, min(_MOST, cores, megabytes // (1.5 * settings.memory_limit_mb))))


@cache
def cores_and_megabytes() -> tuple[int, float]:
    import duckdb  # late, for `taxi --help`

    # DuckDB's defaults follow a container's limits, which Python's own figures do not.
    with duckdb.connect() as db:
        query = "SELECT current_setting('threads'), current_setting('memory_limit')"
        cores, memory = db.execute(query).fetchall()[0]
    amount, unit = memory.split()
    return cores, float(amount) * _UNITS[unit]


def spare_the_collector() -> None:
    """Never call this in a step or in `taxi_assets.load`, which run in other people's processes.

    Nearly all of the objects are Dagster's and SQLAlchemy's, and last until the exit. Python would
    search them for cycles hundreds of times, and then free them one by one, for a second in all.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
