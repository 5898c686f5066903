"""Sorting a batch's rows into clean, repeated and rejected ones, and storing each kind.

Encoding rows is most of a load's time, so each is written once. A large batch's *plain* rows, which
are valid and look like no other, go straight to a clean file. The few others are then
*set aside* in a table, where repeats and reversals are found.
"""

from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import Protocol

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets import sql
from taxi_assets.contracts import added_columns
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import Batch, StageOutput, StoredFile
from taxi_assets.readers import limits
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.stages.staging.staged_batch import (
    StagingFacts,
    is_negative,
    pickup_minute,
)
from taxi_assets.warehouse.stage_files import StageFiles, of_kind

SET_ASIDE = "set_aside"
CHANGE_COLUMNS = {"trip_id": "BIGINT", "change": "VARCHAR", "replaces": "VARCHAR"}
# A smaller batch is set aside whole, which takes fewer queries.
LARGE_BATCH_ROWS = 150_000
_FEW_ALIKE = 0.2
Ids = npt.NDArray[np.uint64]


class RowQueries(Protocol):
    """See readers/typed_rows.py."""

    def only(self, names: Collection[str]) -> str: ...

    def judged(self, where: str = "true") -> str: ...


def sort_rows(
    db: sql.Duck,
    scratch: Path,
    files: StageFiles,
    batch: Batch,
    queries: RowQueries,
    loaded_at: datetime,
    originals: str | None = None,
) -> StageOutput:
    """Afterwards the table SET_ASIDE has every row that is rejected or has an unknown word.

    `originals` is a query for the rows that the batch's rows mend: see mends.py.
    """
    contract, stored, month = files.contract, [], sql.literal(batch.month)
    ids = (
        f"{batch.batch_id * sql.TRIP_ID_STRIDE}::BIGINT + raw_id AS trip_id, "
        f"{batch.batch_id}::BIGINT AS batch_id, raw_id AS source_raw_id, "
        f"{month}::ENUM({month}) AS source_month, "  # stored as text, but far quicker to write
        f"date_trunc('millisecond', TIMESTAMP {sql.literal(loaded_at)}) AS loaded_at"
    )
    verdicts = "rejection_reason, rejected_text, unknown_words"
    unmarked = ", false AS is_reversed" if contract.reversals else ""

    def write(kind: str, query: str) -> None:
        stored.append(files.write(db, scratch, kind, batch.batch_id, query))

    the_rest = "true"
    if batch.rows >= LARGE_BATCH_ROWS:
        every_id, alike = _find_alike(db, contract, queries, batch.rows)
        _register_ids(db, "alike", alike)
        write(
            "clean",
            f"SELECT {ids}, * EXCLUDE (raw_id, {verdicts}){unmarked} "
            f"FROM ({queries.judged('NOT EXISTS (FROM alike WHERE id = raw_id)')}) "
            "WHERE rejection_reason IS NULL AND unknown_words IS NULL",
        )
        for chunk in db.sql(f"SELECT source_raw_id FROM {files.scan(stored)}").to_arrow_reader():
            every_id[chunk[0].to_numpy()] = False
        _register_ids(db, "the_rest", np.flatnonzero(every_id))
        the_rest = "raw_id IN (FROM the_rest)"
    db.execute(
        f"CREATE OR REPLACE TEMP TABLE {SET_ASIDE} AS "
        f"SELECT {ids}, * EXCLUDE (raw_id) FROM ({queries.judged(the_rest)})"
    )
    present = db.table(SET_ASIDE).columns
    _find_repeats(db, contract, present)
    firsts = f"FROM {SET_ASIDE} ANTI JOIN repeats USING (trip_id) WHERE rejection_reason IS NULL"
    whole = _with_every_column(contract, present)
    negatives = f"FROM {whole} WHERE {is_negative(contract)}"
    all_rows, rejected_rows, negative_rows, repeated_rows = sql.one_row(
        db,
        f"SELECT count(*), count(rejection_reason), count(*) FILTER ({is_negative(contract)}), "
        f"(SELECT count(*) FROM repeats) FROM {whole}",
    )
    marked = unmarked
    if negative_rows:
        marked = f", trip_id IN ({_reversed(contract, present, negatives)}) AS is_reversed"
    if all_rows > rejected_rows + repeated_rows:
        write("clean", f"SELECT * EXCLUDE ({verdicts}){marked} {firsts}")
    if repeated_rows:
        repeats = f"FROM {SET_ASIDE} JOIN repeats USING (trip_id)"
        write("repeats", f"SELECT * EXCLUDE ({verdicts}){unmarked} {repeats}")
    if rejected_rows:
        rejected = f"FROM {SET_ASIDE} WHERE rejection_reason IS NOT NULL"
        write("rejected", f"SELECT * EXCLUDE (unknown_words) {rejected}")
    if originals:
        valid = files.scan(of_kind(stored, "clean"), ["trip_id"])
        if sql.count(db, f"({originals}) SEMI JOIN {valid} USING (trip_id)"):
            write("mends", f"FROM ({originals}) SEMI JOIN {valid} USING (trip_id)")
    return StageOutput(stored, _facts(db, files, stored, negative_rows).model_dump(mode="json"))


def _find_alike(
    db: sql.Duck, contract: Contract, queries: RowQueries, rows: int
) -> tuple[npt.NDArray[np.bool_], Ids]:
    """Which ids the batch has, and those of the rows that could be repeats or reversals."""
    reversals, roles = contract.reversals, contract.roles
    matched_on = [names for names in (contract.key_columns, reversals and reversals.same) if names]
    shared = [name for name in contract.columns if all(name in names for names in matched_on)]
    if not matched_on:
        return _alike_in(db, queries, [], rows)
    few = [name for name in shared if name in (roles.pickup, roles.dropoff)]
    every_id, alike = _alike_in(db, queries, few, rows)
    if len(alike) > _FEW_ALIKE * rows and shared != few:  # as when its times have no seconds
        every_id, alike = _alike_in(db, queries, shared, rows)
    return every_id, alike


def _alike_in(
    db: sql.Duck, queries: RowQueries, names: list[str], rows: int
) -> tuple[npt.NDArray[np.bool_], Ids]:
    likeness = f"hash({', '.join(map(sql.identifier, names)) or 'raw_id'})"
    # Hash and id share one integer, so that sorting in place brings alike rows together:
    # three times as fast as a GROUP BY, in 8 bytes a row.
    id_limit = 1 << limits.ROWS.bit_length()
    query = (
        f"SELECT ({likeness} & {(1 << 64) - id_limit}::UBIGINT) | raw_id::UBIGINT "
        f"FROM ({queries.only(names)})"
    )
    packed, filled = np.empty(rows, np.uint64), 0
    has_id = np.zeros(id_limit, bool)  # memory that is not touched takes no room
    highest = 0
    for chunk in db.sql(query).to_arrow_reader():
        values = packed[filled : filled + len(chunk)] = chunk[0].to_numpy()
        its_ids = values & np.uint64(id_limit - 1)
        has_id[its_ids] = True
        highest = max(highest, int(its_ids.max(initial=0)))
        filled += len(chunk)
    packed.sort()
    like_the_next = (packed[1:] ^ packed[:-1]) < id_limit
    is_alike = np.append(like_the_next, False) | np.append(False, like_the_next)
    return has_id[: highest + 1], packed[is_alike] & np.uint64(id_limit - 1)


def _register_ids(db: sql.Duck, name: str, ids: npt.ArrayLike) -> None:
    # A table rather than a view, so that DuckDB knows its size.
    db.register("arrow_ids", pa.table({"id": np.asarray(ids, np.int64)}))
    db.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS FROM arrow_ids")


def _with_every_column(contract: Contract, present: Collection[str]) -> str:
    absent = "".join(
        f", NULL::{column.duckdb_type} AS {sql.identifier(name)}"
        for name, column in contract.columns.items()
        if name not in present
    )
    return f"(SELECT *{absent} FROM {SET_ASIDE})"


def _find_repeats(db: sql.Duck, contract: Contract, present: Collection[str]) -> None:
    query = "SELECT 0::BIGINT AS trip_id, 0::BIGINT AS duplicate_of WHERE false"
    if contract.has_key(present):
        key = [name for name in contract.key_columns if name in present]
        query = sql.render("duckdb/repeats", rows=SET_ASIDE, key=key)
    db.execute(f"CREATE OR REPLACE TEMP TABLE repeats AS {query}")


def _reversed(contract: Contract, present: Collection[str], negatives: str) -> str:
    assert contract.reversals
    return sql.render(
        "duckdb/reversals",
        negatives=negatives,
        trips=f"FROM {_with_every_column(contract, present)} ANTI JOIN repeats USING (trip_id) "
        "WHERE rejection_reason IS NULL",
        minute=pickup_minute(contract),
        same=list(map(sql.identifier, contract.reversals.same)),
        opposite=contract.reversals.opposite,
    )


def _facts(
    db: sql.Duck, files: StageFiles, stored: list[StoredFile], negative_rows: int
) -> StagingFacts:
    contract = files.contract
    rows = files.scan(of_kind(stored, "clean", "rejected", "mends"), [contract.roles.pickup])
    pickup = sql.identifier(contract.roles.pickup)
    held = f"SELECT DISTINCT date_trunc('minute', {pickup}) AS minute FROM {rows}"
    found = db.execute(
        f"SELECT minute::DATE, list(60 * hour(minute) + minute(minute)) FROM ({held}) "
        "WHERE minute IS NOT NULL GROUP BY ALL"
    ).fetchall()
    minutes = {day: f"{sum(1 << minute for minute in of_day):x}" for day, of_day in sorted(found)}
    filled = set()
    for file in of_kind(stored, "clean"):
        metadata = pq.read_metadata(files.path(file))
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            chunks = map(group.column, range(group.num_columns))
            filled |= {c.path_in_schema for c in chunks if c.statistics.null_count < group.num_rows}
    return StagingFacts(
        columns=[name for name in contract.columns if name in filled],
        pickup_minutes=minutes,
        negative_rows=negative_rows,
        mended_rows=sum(file.rows for file in of_kind(stored, "mends")),
    )


def store_changes(
    db: sql.Duck, scratch: Path, files: StageFiles, batch: Batch, rows: RawRows, extract: Path
) -> StoredFile:
    """Note which of a batch's rows update or delete others, for core to act on.

    `extract` is the batch's file in Bronze, which may also have other months' rows.
    """
    query = (
        f"SELECT {batch.batch_id * sql.TRIP_ID_STRIDE}::BIGINT + file_row_number + 1 AS trip_id, "
        f"{added_columns.CHANGE} AS change, {added_columns.REPLACES} AS replaces "
        f"FROM read_parquet({sql.file_literal(extract)}, hive_partitioning = false) "
        f"WHERE {added_columns.CHANGE} IS NOT NULL "
        f"AND file_row_number + 1 IN (SELECT raw_id FROM ({rows.query}))"
    )
    return files.write(db, scratch, "changes", batch.batch_id, query)
