"""Noting which of a batch's rows update or delete others, for core to act on."""

from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts import added_columns
from taxi_assets.ledger.records import Batch, StoredFile
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.warehouse.stage_files import StageFiles

CHANGE_COLUMNS = {"trip_id": "BIGINT", "change": "VARCHAR", "replaces": "VARCHAR"}


def store_changes(
    db: sql.Duck, scratch: Path, files: StageFiles, batch: Batch, rows: RawRows, extract: Path
) -> StoredFile:
    """`extract` is the batch's file in Bronze, which may also have other months' rows."""
    query = (
        f"SELECT {batch.batch_id * sql.TRIP_ID_STRIDE}::BIGINT + file_row_number + 1 AS trip_id, "
        f"{added_columns.CHANGE} AS change, {added_columns.REPLACES} AS replaces "
        f"FROM read_parquet({sql.file_literal(extract)}, hive_partitioning = false) "
        f"WHERE {added_columns.CHANGE} IS NOT NULL "
        f"AND file_row_number + 1 IN (SELECT raw_id FROM ({rows.query}))"
    )
    return files.write(db, scratch, "changes", batch.batch_id, query)
