"""Parquet files, which are scanned where they lie."""

import re
from dataclasses import replace
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets import sql
from taxi_assets.contracts.added_columns import MALFORMED
from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.readers import limits
from taxi_assets.readers.header import Schema
from taxi_assets.readers.raw_rows import RawRows, SourceColumn
from taxi_assets.readers.source_file import FETCH_AGAIN, Reading, SourceFile, no_rows
from taxi_assets.storage.files import has_parquet_footer

_BYTES_FOR_A_VALUE = 8
_ORDINARY_TEXT_BYTES = 250  # in a row
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())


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
        limits.enforce(metadata.num_columns, limits.COLUMNS, "columns")
        limits.enforce(metadata.num_rows, limits.ROWS, "rows")
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        limits.enforce_unpacked(sum(g.total_byte_size for g in groups), path.stat().st_size)
        self._path, self._metadata = path, metadata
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
        positions, fields = reading.header.positions, self._fields_as_scanned(reading.db)
        self._enforce_decoded_size(reading.db, [fields[at] for at in positions.values()])
        columns = {name: _source_column(fields[at]) for name, at in positions.items()}
        rows = RawRows(self._path, columns, is_rewritten=False)
        if MALFORMED in self.schema.names:
            rows = replace(rows, malformed=MALFORMED)
        elif not reading.max_rows:
            return rows
        first_rows = f"{rows.text_query} WHERE raw_id <= {reading.max_rows or limits.ROWS}"
        return rows.write_part(reading.db, first_rows, reading.batch_id, reading.target)

    def typed_zones(self, position: int) -> set[str]:
        return {getattr(self._fields[position].type, "tz", None) or ""}

    def _fields_as_scanned(self, db: sql.Duck) -> list[pa.Field]:
        """DuckDB renames the second of two columns such as `airport_fee` and `Airport_fee`."""
        if len({*map(str.lower, self.schema.names)}) == len(self._fields):
            return self._fields
        scan = f"read_parquet({sql.file_literal(self._path)}, hive_partitioning = false)"
        names = [name for name, *_ in db.execute(f"DESCRIBE FROM {scan}").fetchall()]
        return [field.with_name(name) for field, name in zip(self._fields, names, strict=True)]

    def _enforce_decoded_size(self, db: sql.Duck, fields: list[pa.Field]) -> None:
        """The footer's sizes are of encoded values, where one may stand for millions of copies."""
        packed = self._path.stat().st_size
        decoded = self._metadata.num_rows * len(fields) * _BYTES_FOR_A_VALUE
        limits.enforce_unpacked(decoded, packed)
        nested = [field for field in fields if pa.types.is_nested(_stored_type(field))]
        limits.enforce(
            sum(map(self._most_nested_bytes, nested)),
            limits.BYTES_IN_LONG_ROWS,
            "bytes that lists and structs may hold in a trip's columns",
        )
        try:
            limits.enforce_unpacked(decoded + self._text_bytes(db, fields), packed)
        except duckdb.InterruptException:
            raise
        except duckdb.OutOfMemoryException as error:
            raise Refusal(
                Cause.TOO_LARGE,
                f"Its text does not fit in memory: {first_line(error)}.",
                "Check that this is a file of trips; if it is, raise that limit and run "
                "`taxi quarantine release {batch}`.",
            ) from None
        except duckdb.Error as error:
            raise corrupt(str(error).replace(str(self._path), "the file")) from None

    def _most_nested_bytes(self, field: pa.Field) -> int:
        """An upper bound from the footer, since even one row may be too large to read."""
        metadata, total = self._metadata, 0
        with_its_names = _BYTES_FOR_A_VALUE + len(str(field.type))
        for leaf in range(metadata.num_columns):
            if f"{metadata.schema.column(leaf).path}.".startswith(f"{field.name}."):
                for group in range(metadata.num_row_groups):
                    chunk = metadata.row_group(group).column(leaf)
                    is_text = chunk.physical_type.endswith("BYTE_ARRAY")
                    longest = chunk.total_uncompressed_size if is_text else 0
                    total += chunk.num_values * (with_its_names + longest)
        return total

    def _text_bytes(self, db: sql.Duck, fields: list[pa.Field]) -> int:
        """The size of the text, or 0 if no row has much. Long rows are refused on the way.

        Taking a length copies no value, and each scan stops as soon as it has its answer.
        """
        lengths = [f"coalesce({length}, 0)" for length in map(_length, fields) if length]
        rows = (
            f"(SELECT {' + '.join(lengths)} AS bytes "
            f"FROM read_parquet({sql.file_literal(self._path)}, hive_partitioning = false))"
        )

        def longer_than(length: int, most: int) -> list[int]:
            found = db.execute(f"FROM {rows} WHERE bytes > {length} LIMIT {most}").fetchall()
            return [size for (size,) in found]

        if not (lengths and (first := longer_than(_ORDINARY_TEXT_BYTES, 1))):
            return 0
        limits.enforce(first[0], limits.LINE_BYTES, "bytes in a row")
        enough = limits.BYTES_IN_LONG_ROWS // limits.LONG_ROW_BYTES + 1
        long_rows = longer_than(limits.LONG_ROW_BYTES, enough)
        limits.enforce(max(long_rows, default=0), limits.LINE_BYTES, "bytes in a row")
        limits.enforce_long_rows(sum(long_rows))
        return int(sql.one_row(db, f"SELECT sum(bytes) FROM {rows}")[0])


def _stored_type(field: pa.Field) -> pa.DataType:
    kind = getattr(field.type, "storage_type", field.type)
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _length(field: pa.Field) -> str | None:
    """SQL for the bytes in a value, if its type does not bound them."""
    name, kind = sql.identifier(field.name), _stored_type(field)
    if kind in _STRINGS:
        return f"strlen(CAST({name} AS VARCHAR))"
    if kind in _BINARIES or pa.types.is_fixed_size_binary(kind):
        return f"octet_length(CAST({name} AS BLOB))"
    return None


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
