"""The *trips file*: every row of a batch, typed and judged, encoded once.

It holds `batch_id`, `raw_id`, the contract's columns that the source has, and three more:
`rejection_reason` (NULL for a valid row), `rejected_text` (a rejected row's line number and raw
values, as JSON) and `unknown_words` (the coded columns that held one).
"""

from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.readers.casts import casts_for
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.spelling import Spelling


def define_reading_macros(db: sql.Duck) -> None:
    db.execute(sql.render("duckdb/reading_macros"))


def write_trips(
    db: sql.Duck, rows: RawRows, contract: Contract, spelling: Spelling, batch_id: int, target: Path
) -> None:
    readings = casts_for(rows, contract, spelling)
    query = sql.render(
        "duckdb/judge_rows", rows=rows, contract=contract, readings=readings, batch_id=batch_id
    )
    sql.write_parquet(db, query, target)
