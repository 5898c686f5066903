"""Finding the valid rows of a trips file whose key an earlier line already has."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.staging.trips_scan import trips_in, valid_trips


def write_repeats(db: sql.Duck, contract: Contract, trips: Path, rows: int, target: Path) -> int:
    """Write their `raw_id`s. A hash finds candidates; the key columns themselves decide.

    `rows` is the whole file's count, which no `raw_id` exceeds.
    """
    key = ", ".join(map(sql.identifier, contract.key_columns))
    if not key:
        return sql.write_parquet(db, "SELECT NULL::BIGINT AS raw_id WHERE false", target)
    # Hash and id share one integer, so that sorting in place brings candidates together:
    # three times as fast as a GROUP BY, in 8 bytes a row.
    id_bits = rows.bit_length()
    packed = np.empty(rows, np.uint64)
    filled = 0
    query = (
        f"SELECT (hash({key}) & {(1 << 64) - (1 << id_bits)}::UBIGINT) | raw_id::UBIGINT "
        f"FROM ({valid_trips(contract, trips)})"
    )
    for chunk in db.sql(query).to_arrow_reader():
        packed[filled : filled + len(chunk)] = chunk[0].to_numpy()
        filled += len(chunk)
    packed = packed[:filled]
    packed.sort()
    like_the_next = (packed[1:] ^ packed[:-1]) < (1 << id_bits)
    is_candidate = np.zeros(filled, bool)
    is_candidate[:-1] = like_the_next
    is_candidate[1:] |= like_the_next
    ids = packed[is_candidate] & np.uint64((1 << id_bits) - 1)
    db.register("candidates", pa.table({"raw_id": ids.astype(np.int64)}))
    query = sql.render("duckdb/repeats", trips=trips_in(contract, trips), key=contract.key_columns)
    return sql.write_parquet(db, query, target)
