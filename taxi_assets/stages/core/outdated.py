"""Rows that their source has updated or deleted. They stay on record, and leave core.

A change counts while its own batch is in core. So an update enters in the commit in which the row
that it replaces leaves, whatever their months, and unloading the update brings that row back.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from taxi_assets import sql
from taxi_assets.contracts.added_columns import HASH_DIGITS
from taxi_assets.ledger.records import Batch, StoredFile
from taxi_assets.stages.core.pairing import Numbers
from taxi_assets.stages.staging.sorting import CHANGE_COLUMNS
from taxi_assets.stages.staging.staged_batch import StagedBatch, pickup_minute
from taxi_assets.warehouse.stage_files import StageFiles

IS_OUTDATED = "trip_id IN (SELECT trip_id FROM left_out WHERE is_outdated)"


class Outdated:
    """Fills the table `left_out` of `db` with the rows that take no part in any comparison."""

    def __init__(self, db: sql.Duck, files: StageFiles) -> None:
        self._db = db
        self._files = files
        self._changed_by: dict[int, set[int]] = {}  # for each batch, those that may change it
        self._applied: dict[int, StagedBatch] = {}
        db.execute(
            "CREATE OR REPLACE TEMP TABLE left_out "
            "(trip_id BIGINT, duplicate_of BIGINT, is_outdated BOOLEAN, is_valid BOOLEAN, "
            "minute BIGINT)"
        )

    def read(self, changes: Sequence[StoredFile], in_core: Sequence[Batch]) -> None:
        if not changes:
            return
        holders = {
            "batch_id": [batch.batch_id for batch in in_core],
            "hash": [str(batch.file_hash)[:HASH_DIGITS] for batch in in_core],
        }
        self._db.register("holders", pa.table(holders))
        scan = sql.scan(map(self._files.path, changes), CHANGE_COLUMNS)
        self._db.execute(sql.render("duckdb/replaced_rows", changes=scan))
        for batch_id, others in self._db.execute(
            f"SELECT trip_id // {sql.TRIP_ID_STRIDE}, "
            f"list(DISTINCT coalesce(successor, trip_id) // {sql.TRIP_ID_STRIDE}) "
            "FROM replaced GROUP BY ALL"
        ).fetchall():
            self._changed_by[batch_id] = set(others)

    def may_change(self, batch: Batch, others: set[int]) -> bool:
        """Whether one of the batches with these ids replaces a row of the batch's file."""
        return not others.isdisjoint(self._changed_by.get(batch.batch_id, ()))

    def apply(self, staged: StagedBatch) -> StagedBatch:
        """Leave out its outdated rows and, if any is valid, the repeats that remain repeats."""
        batch_id = staged.batch.batch_id
        if batch_id not in self._changed_by:
            return staged
        if batch_id not in self._applied:
            rows = self._files.scan(staged.files("clean", "repeats", "rejected"))
            minute = pickup_minute(self._files.contract)
            query = sql.render("duckdb/outdated_rows", rows=rows, minute=minute, batch_id=batch_id)
            self._db.execute(f"INSERT INTO left_out {query}")
            counts = f"SELECT count(*), count(*) FILTER (is_valid) FROM {_of([batch_id])}"
            count, valid = sql.one_row(self._db, counts)
            if valid:
                repeats = self._files.scan(staged.files("repeats"))
                query = sql.render("duckdb/remaining_repeats", repeats=repeats, minute=minute)
                self._db.execute(f"INSERT INTO left_out {query}")
            self._applied[batch_id] = replace(
                staged, outdated_rows=count, outdated_valid_rows=valid
            )
        return self._applied[batch_id]

    def minutes(self, batches: Iterable[StagedBatch]) -> Numbers:
        """The pickup minutes of their outdated rows, in which reversals must be paired anew."""
        found = []
        if ids := [one.batch.batch_id for one in batches if one.outdated_rows]:
            query = f"SELECT DISTINCT minute FROM {_of(ids)} AND minute IS NOT NULL ORDER BY 1"
            found = [minute for (minute,) in self._db.execute(query).fetchall()]
        return np.array(found, np.int64)


def _of(batch_ids: list[int]) -> str:
    return f"left_out WHERE is_outdated AND trip_id // {sql.TRIP_ID_STRIDE} IN {batch_ids}"
