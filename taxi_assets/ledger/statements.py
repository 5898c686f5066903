"""The three writes that SQL Server runs as stored procedures, and SQLite directly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from taxi_assets.ledger.tables import batches, errors

Column = sa.ColumnElement[Any]


@dataclass(frozen=True)
class Statement:
    procedure: str
    table: sa.Table
    columns: Sequence[str]
    updates_by: str | None = None  # else it inserts

    @property
    def parameters(self) -> list[sa.Column[Any]]:
        return [self.table.c[name] for name in (self.updates_by, *self.columns) if name]

    def build(self, value_of: Callable[[sa.Column[Any]], Column]) -> sa.Insert | sa.Update:
        values = {name: value_of(self.table.c[name]) for name in self.columns}
        if not self.updates_by:
            return self.table.insert().inline().values(values)
        key = self.table.c[self.updates_by]
        return self.table.update().where(key == value_of(key)).values(values)


START_BATCH = Statement(
    "usp_start_batch",
    batches,
    [column.name for column in batches.c if not (column.nullable or column.primary_key)]
    + [
        "source_month",
        "dagster_run_id",
        "parent_batch_id",
        "import_file_id",
        "file_hash",
        "worker_id",
        "state",
        "arrival_id",
    ],
)
FINISH_BATCH = Statement(
    "usp_finish_batch",
    batches,
    ["batch_status", "failure", "error_message", "finished_at", "is_current", "state"],
    updates_by="batch_id",
)
LOG_ERROR = Statement("usp_log_error", errors, [c.name for c in errors.c if not c.primary_key])
ALL = (START_BATCH, FINISH_BATCH, LOG_ERROR)
