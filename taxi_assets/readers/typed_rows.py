"""Queries that give a file's raw rows their contract's types, and apply its rules.

They need the macros of `sql.define_reading_macros`, which a worker's connections have.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.readers.casts import casts_for
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.spelling import Spelling


@dataclass(frozen=True)
class TypedRows:
    rows: RawRows
    contract: Contract
    spelling: Spelling
    in_utc: bool  # the file's times are UTC, and are converted to New York's
    months: Sequence[str] = ()  # of its batches, largest first; for `judged` and `with_month`
    plain: Collection[str] = ()  # the columns whose every value the quick reading can read

    def fitted(self, db: sql.Duck) -> "TypedRows":
        """The same rows by shorter queries. This reads them, so it pays only if they are few."""
        texts = {name for name, source in self.rows.columns.items() if source.kind == "text"}
        names = [
            n for n, one in self.contract.columns.items() if n in texts and not one.filled_from
        ]
        if not names:
            return self
        all_read = ", ".join(
            f"count({sql.identifier(name)}) = count({sql.identifier(f'raw {name}')})"
            for name in names
        )
        quickly = replace(self, plain=names).only(names)
        found = sql.one_row(db, f"SELECT {all_read} FROM ({quickly})")
        return replace(self, plain=[*compress(names, found)])

    def only(self, names: Collection[str]) -> str:
        """`raw_id` and these columns, without the cost of planning the others."""
        return sql.render("duckdb/typed_rows", **self._values(names), where="true")

    def with_month(self, where: str = "true") -> str:
        """The raw rows, untyped, with `_month`: the one of `months` that takes each."""
        pickup = self.contract.roles.pickup
        values = self._values([pickup]) | {"with_whole_row": True}
        return sql.render("duckdb/rows_with_month", **values, pickup=pickup, where=where)

    def judged(self, where: str = "true") -> str:
        """The rows whose `raw_id` meets a condition, with the columns that the file has.

        Also `quality_flags` if the contract has flags,
        `rejection_reason` (NULL for a valid row), `rejected_text` (a rejected row's line
        number and raw values, as JSON) and `unknown_words` (the coded columns that held one).
        """
        return sql.render("duckdb/judge_rows", **self._values(self.contract.columns), where=where)

    def _values(self, names: Collection[str]) -> dict[str, Any]:
        columns = {name: self.contract.columns[name] for name in names}
        casts = casts_for(self.rows, self.contract, self.spelling, self.plain)
        readings = {name: reading for name, reading in casts.items() if name in names}
        return vars(self) | {"columns": columns, "readings": readings, "with_whole_row": False}
