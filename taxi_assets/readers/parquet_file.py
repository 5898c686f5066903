"""Parquet files, which are scanned where they lie."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets import sql
from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.files import has_parquet_footer
from taxi_assets.readers import limits
from taxi_assets.readers.header import Schema
from taxi_assets.readers.raw_rows import RawRows, SourceColumn
from taxi_assets.readers.source_file import FETCH_AGAIN, Reading, SourceFile, no_rows


class ParquetFile(SourceFile):
    suffix = ".parquet"

    def __init__(self, path: Path) -> None:
        if not has_parquet_footer(path):
            raise Refusal(
                Cause.CUT_SHORT,
                "It was only partly received: the Parquet footer is missing.",
                FETCH_AGAIN,
            )
        try:
            with pq.ParquetFile(path) as file:
                metadata, self._fields = file.metadata, list(file.schema_arrow)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise corrupt(error) from None
        if not metadata.num_rows:
            raise no_rows()
        limits.enforce(len(self._fields), limits.COLUMNS, "columns")
        limits.enforce(metadata.num_rows, limits.ROWS, "rows")
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        limits.enforce_unpacked(sum(g.total_byte_size for g in groups), path.stat().st_size)
        self._path = path
        self.schema = Schema(
            tuple(field.name for field in self._fields),
            tuple(str(field.type) for field in self._fields),
        )

    def read(self, reading: Reading) -> RawRows:
        if any(name.lower() == "file_row_number" for name in self.schema.names):
            raise Refusal(
                Cause.SCHEMA,
                "Its column file_row_number would hide the position of its rows.",
                "Rename or drop that column and load it again.",
            )
        positions = reading.header.positions
        columns = {name: _source_column(self._fields[at]) for name, at in positions.items()}
        rows = RawRows(self._path, columns, is_text_file=False)
        if not reading.max_rows:
            return rows
        first_rows = f"{rows.text_query} WHERE raw_id <= {reading.max_rows}"
        return rows.write_part(reading.db, first_rows, reading.batch_id, reading.target)


def corrupt(error: object) -> Refusal:
    return Refusal(Cause.CORRUPT, f"It is corrupt: {first_line(error)}.", FETCH_AGAIN)


def _source_column(field: pa.Field) -> SourceColumn:
    name, kind = sql.identifier(field.name), field.type
    if pa.types.is_timestamp(kind):
        return SourceColumn(_wall_clock(name, kind.tz), "time")
    if pa.types.is_integer(kind):
        return SourceColumn(name, "integer")
    if pa.types.is_float64(kind):
        return SourceColumn(name, "double")
    if pa.types.is_decimal(kind) and kind.precision <= 38:
        return SourceColumn(name, "decimal")
    return SourceColumn(f"CAST({name} AS VARCHAR)", "text")


def _wall_clock(name: str, zone: str | None) -> str:
    """The time as its writer saw it, whichever zone it is labelled with."""
    if zone is None:
        return name
    in_utc = f"make_timestamp(epoch_us({name}))"
    if zone.upper() in ("UTC", "Z"):
        return in_utc
    if offset := re.fullmatch(r"([+-])(\d\d):?(\d\d)", zone):
        return f"({in_utc} {offset[1]} to_minutes({int(offset[2]) * 60 + int(offset[3])}))"
    return f"timezone({sql.literal(zone)}, timezone('UTC', {in_utc}))"
