"""A file's rows before typing, as something DuckDB can scan.

A Parquet file is scanned as it is. Any other file, or part of a file, is first rewritten as a
Parquet file of raw rows, with `batch_id`, `raw_id`, `source_line_number`, `malformed_line` and the
contract's columns as text. A folder of Parquet parts keeps the parts' types instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from taxi_assets import sql

SourceKind = Literal["text", "integer", "double", "decimal", "time"]


@dataclass(frozen=True)
class SourceColumn:
    expression: str
    kind: SourceKind


@dataclass(frozen=True)
class RawRows:
    path: Path
    columns: dict[str, SourceColumn]  # by the contract's names
    is_rewritten: bool
    malformed: str = "NULL"  # SQL for `malformed_line`, in a Parquet file
    further_paths: Sequence[Path] = ()  # see `together`

    @classmethod
    def of_text_columns(cls, path: Path, names: list[str]) -> "RawRows":
        columns = {name: SourceColumn(sql.identifier(name), "text") for name in names}
        return cls(path, columns, is_rewritten=True)

    @classmethod
    def together(cls, first: "RawRows", *others: "RawRows") -> "RawRows":
        """Files of one layout. Each further one adds TRIP_ID_STRIDE more to its `raw_id`."""
        return replace(first, further_paths=[other.path for other in others])

    def written_to(self, path: Path) -> "RawRows":
        """For a file that has some rows of `query`, with their types."""
        columns = {
            name: SourceColumn(sql.identifier(name), column.kind)
            for name, column in self.columns.items()
        }
        return RawRows(path, columns, is_rewritten=True)

    @property
    def query(self) -> str:
        return sql.render("duckdb/raw_rows", rows=self)

    @property
    def text_query(self) -> str:
        return sql.render("duckdb/raw_rows_as_text", rows=self)

    def write_part(self, db: sql.Duck, part: str, batch_id: int, target: Path) -> "RawRows":
        """Write a file of raw rows from `part`, a query for some rows of `text_query`."""
        sql.write_parquet(db, f"SELECT {batch_id}::BIGINT AS batch_id, * FROM ({part})", target)
        return self.of_text_columns(target, list(self.columns))
