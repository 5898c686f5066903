"""How many months this machine can read at once."""

from functools import cache

import duckdb

from taxi_assets import sql
from taxi_assets.settings import Settings

_MOST = 4
_UNITS = {"KiB": 2**-10, "MiB": 1, "GiB": 2**10, "TiB": 2**20}


def months_side_by_side(settings: Settings) -> int:
    cores, megabytes = cores_and_megabytes()
    # A load peaks at about one and a half times the limit that DuckDB is given.
    return int(max(1, min(_MOST, cores, megabytes // (1.5 * settings.memory_limit_mb))))


@cache
def cores_and_megabytes() -> tuple[int, float]:
    # DuckDB's defaults follow a container's limits, which Python's own figures do not.
    with duckdb.connect() as db:
        cores, memory = sql.one_row(
            db, "SELECT current_setting('threads'), current_setting('memory_limit')"
        )
    amount, unit = memory.split()
    return cores, float(amount) * _UNITS[unit]
