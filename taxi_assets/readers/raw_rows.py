"""A file's rows before typing, as something DuckDB can scan.

A Parquet file is scanned as it is. Any other file, and any part of a file, is first written to a
*text file*: Parquet with `batch_id`, `raw_id`, `source_line_number`, `malformed_line` and the
contract's columns as text. That of a folder of Parquet parts keeps the parts' types.
"""

from dataclasses import dataclass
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
    is_text_file: bool
    malformed: str = "NULL"  # SQL for `malformed_line`, in a Parquet file

    @classmethod
    def of_text_file(cls, path: Path, names: list[str]) -> "RawRows":
        columns = {name: SourceColumn(sql.identifier(name), "text") for name in names}
        return cls(path, columns, is_text_file=True)

    def written_to(self, path: Path) -> "RawRows":
        """For a file that has some rows of `query`, with their types."""
        columns = {
            name: SourceColumn(sql.identifier(name), column.kind)
            for name, column in self.columns.items()
        }
        return RawRows(path, columns, is_text_file=True)

    @property
    def query(self) -> str:
        return sql.render("duckdb/raw_rows", rows=self)

    @property
    def text_query(self) -> str:
        return sql.render("duckdb/raw_rows_as_text", rows=self)

    def write_part(self, db: sql.Duck, part: str, batch_id: int, target: Path) -> "RawRows":
        """Write a text file from `part`, a query for some of the rows of `text_query`."""
        sql.write_parquet(db, f"SELECT {batch_id}::BIGINT AS batch_id, * FROM ({part})", target)
        return self.of_text_file(target, list(self.columns))
