"""The ledger's common statements. Each is kept, since building one takes longer than running it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import sqlalchemy as sa

from taxi_assets.ledger.tables import batches, errors

Column = sa.ColumnElement[Any]


@cache
def selecting(
    table: sa.Table, equal: tuple[str, ...], nulls: tuple[str, ...], last: int | None
) -> sa.Select[*tuple[Any, ...]]:
    """Each column in `equal` is NULL, or equals its parameter. The `last` rows come reversed."""
    where: dict[str, Any] = {name: None if name in nulls else sa.bindparam(name) for name in equal}
    order = [key.desc() if last else key for key in table.primary_key]
    return table.select().filter_by(**where).order_by(*order).limit(last)


@cache
def inserting(table: sa.Table) -> sa.Executable:
    return table.insert().returning(*table.primary_key)


@cache
def updating(table: sa.Table, key: tuple[str, ...], nulls: tuple[str, ...]) -> sa.Update:
    where: dict[str, Any] = {name: sa.bindparam(f"where_{name}") for name in key}
    return table.update().filter_by(**where).values(dict.fromkeys(nulls, sa.null()))


@cache
def locking(column: sa.Column[Any]) -> sa.Update:
    """An update that changes nothing."""
    (key,) = column.table.primary_key
    return column.table.update().where(key == sa.bindparam("where_key")).values({column: column})


@dataclass(frozen=True)
class Statement:
    """One of the three writes that SQL Server runs as stored procedures."""

    procedure: str
    table: sa.Table
    columns: Sequence[str]
    updates_by: str | None = None  # else it inserts

    @property
    def parameters(self) -> list[sa.Column[Any]]:
        return [self.table.c[name] for name in (self.updates_by, *self.columns) if name]

    @cached_property
    def with_parameters(self) -> sa.Executable:
        built = self.build(lambda column: sa.bindparam(f"new_{column.name}", type_=column.type))
        return built if self.updates_by else built.returning(*self.table.primary_key)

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
