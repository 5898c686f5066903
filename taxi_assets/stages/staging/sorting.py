"""Sorting a batch's rows into clean, repeated and rejected ones, and storing each kind.

Encoding rows is most of a load's time, so each is written once. A large batch's *plain* rows, which
are valid and look like no other, go straight to a clean file. The few others are then
*set aside* in a table, where repeats and reversals are found.

A small batch's time goes to planning queries, so several are set aside whole, and sorted together.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime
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
    batches: Sequence[Batch],
    queries: RowQueries,
    loaded_at: datetime,
    originals: Mapping[int, str],
) -> dict[int, StageOutput]:
    """Afterwards the table SET_ASIDE has every row that is rejected or has an unknown word.

    The batches are of one month, and `queries` gives their rows as `RawRows.together` numbers them.
    `originals` has a query for the rows that a batch's rows mend: see mends.py.
    """
    contract, batch_ids = files.contract, [batch.batch_id for batch in batches]
    stored: dict[int, list[StoredFile]] = {batch_id: [] for batch_id in batch_ids}
    ids = _ids(batch_ids, batches[0].month, loaded_at)
    verdicts = "rejection_reason, rejected_text, unknown_words"
    unmarked = ", false AS is_reversed" if contract.reversals else ""

    def write(kind: str, query: str) -> None:
        for batch_id, file in files.write_by_batch(db, scratch, kind, batch_ids, query):
            stored[batch_id].append(file)

    the_rest, plain = "true", []
    if len(batches) == 1 and batches[0].rows >= LARGE_BATCH_ROWS:
        every_id, alike = _find_alike(db, contract, queries, batches[0].rows)
        _register_ids(db, "alike", alike)
        write(
            "clean",
            f"SELECT {ids}, * EXCLUDE (raw_id, {verdicts}){unmarked} "
            f"FROM ({queries.judged('NOT EXISTS (FROM alike WHERE id = raw_id)')}) "
            "WHERE rejection_reason IS NULL AND unknown_words IS NULL",
        )
        plain = [*stored[batch_ids[0]]]
        for chunk in db.sql(f"SELECT source_raw_id FROM {files.scan(plain)}").to_arrow_reader():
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
        f"SELECT count(*), count(rejection_reason), histogram(batch_id) FILTER "
        f"({is_negative(contract)}), (SELECT count(*) FROM repeats) FROM {whole}",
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
    not_set_aside = {batch_ids[0]: plain}
    for batch_id, its_originals in originals.items():
        valid = files.scan(of_kind(stored[batch_id], "clean"), ["trip_id"])
        mended = f"FROM ({its_originals}) SEMI JOIN {valid} USING (trip_id)"
        if sql.count(db, f"({mended})"):
            stored[batch_id].append(mends := files.write(db, scratch, "mends", batch_id, mended))
            not_set_aside.setdefault(batch_id, []).append(mends)
    minutes = _pickup_minutes(db, files, not_set_aside)
    return {
        batch_id: StageOutput(
            its_files,
            StagingFacts(
                columns=_filled_columns(files, of_kind(its_files, "clean")),
                pickup_minutes=minutes[batch_id],
                negative_rows=(negative_rows or {}).get(batch_id, 0),
                mended_rows=sum(file.rows for file in of_kind(its_files, "mends")),
            ).model_dump(mode="json"),
        )
        for batch_id, its_files in stored.items()
    }


def _ids(batch_ids: list[int], month: str, loaded_at: datetime) -> str:
    """The columns that tell where a row came from."""
    stride, text = sql.TRIP_ID_STRIDE, sql.literal(month)
    batch, row = str(batch_ids[0]), "raw_id"
    if len(batch_ids) > 1:
        batch, row = f"{batch_ids}[raw_id // {stride} + 1]", f"raw_id % {stride}"
    return (
        f"{batch}::BIGINT * {stride} + {row} AS trip_id, {batch}::BIGINT AS batch_id, "
        f"{row} AS source_raw_id, "
        f"{text}::ENUM({text}) AS source_month, "  # stored as text, but far quicker to write
        f"date_trunc('millisecond', TIMESTAMP {sql.literal(loaded_at)}) AS loaded_at"
    )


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
    has_id, highest = np.zeros(rows + 1, bool), 0
    for chunk in db.sql(query).to_arrow_reader():
        values = packed[filled : filled + len(chunk)] = chunk[0].to_numpy()
        its_ids = values & np.uint64(id_limit - 1)
        highest = max(highest, int(its_ids.max(initial=0)))
        if highest >= len(has_id):  # a batch may be part of a longer file
            has_id = np.pad(has_id, (0, highest))
        has_id[its_ids] = True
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
        key = ["batch_id", *(name for name in contract.key_columns if name in present)]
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
        same=["batch_id", *map(sql.identifier, contract.reversals.same)],
        opposite=contract.reversals.opposite,
    )


def _pickup_minutes(
    db: sql.Duck, files: StageFiles, not_set_aside: Mapping[int, list[StoredFile]]
) -> dict[int, dict[date, str]]:
    """For each batch, as `StagingFacts` keeps them."""
    pickup = files.contract.roles.pickup
    sources = {"batch_id": SET_ASIDE}
    sources |= {str(one): files.scan(some, [pickup]) for one, some in not_set_aside.items() if some}
    query = sql.render("duckdb/pickup_minutes", sources=sources, pickup=pickup)
    found: dict[int, dict[date, str]] = defaultdict(dict)
    for batch_id, day, minutes in db.execute(query).fetchall():
        found[batch_id][day] = f"{sum(1 << minute for minute in minutes):x}"
    return found


def _filled_columns(files: StageFiles, clean: list[StoredFile]) -> list[str]:
    filled = set()
    for file in clean:
        metadata = pq.read_metadata(files.path(file))
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            chunks = map(group.column, range(group.num_columns))
            filled |= {c.path_in_schema for c in chunks if c.statistics.null_count < group.num_rows}
    return [name for name in files.contract.columns if name in filled]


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
