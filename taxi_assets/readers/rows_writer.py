"""Numbering rows of text, and writing them to a Parquet file of raw rows (see raw_rows.py)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets.readers import limits
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.source_file import Reading, no_rows

_NUMBERS = ["batch_id", "raw_id", "source_line_number"]
_LINES_FOR_A_ROW = 4  # some exports leave blank lines between rows


@dataclass(frozen=True)
class Rows:
    """A stretch of a file."""

    table: pa.Table  # `malformed_line` and the contract's columns
    lines: npt.NDArray[np.int64]  # where each row begins, counting the stretch's lines from 0
    line_count: int

    @classmethod
    def one_per_line(cls, table: pa.Table) -> "Rows":
        table = table.append_column("malformed_line", pa.nulls(len(table), pa.string()))
        return cls(table, np.arange(len(table)), len(table))


def write_raw_rows(stretches: Iterator[Rows], reading: Reading, lines_above: int) -> RawRows:
    names = list(reading.header.positions)
    texts = ["malformed_line", *names]
    schema = pa.schema([(n, pa.int64()) for n in _NUMBERS] + [(n, pa.string()) for n in texts])
    written = lines_without_a_row = bytes_in_long_rows = 0
    with pq.ParquetWriter(
        reading.target,
        schema,
        use_dictionary=[name for name in names if not name.endswith(("time", "itude"))],
        column_encoding=dict.fromkeys(_NUMBERS, "DELTA_BINARY_PACKED"),
        write_statistics=_NUMBERS,
    ) as writer:
        for rows in stretches:
            lines_without_a_row += max(0, rows.line_count - _LINES_FOR_A_ROW * len(rows.lines))
            limits.enforce(lines_without_a_row, limits.EMPTY_LINES, "blank lines")
            if rows.table.nbytes > limits.LONG_ROW_BYTES * len(rows.lines):
                bytes_in_long_rows += rows.table.nbytes
                limits.enforce_long_rows(bytes_in_long_rows)
            count = min(len(rows.lines), (reading.max_rows or limits.ROWS + 1) - written)
            numbers = [
                np.full(count, reading.batch_id),
                np.arange(count) + written + 1,
                rows.lines[:count] + lines_above + 1,
            ]
            if count:
                columns = rows.table.select(texts).slice(0, count).columns
                writer.write_table(pa.table(numbers + columns, schema=schema))
            written += count
            lines_above += rows.line_count
            limits.enforce(written, limits.ROWS, "rows")
            if written == reading.max_rows:
                break
    if not written:
        raise no_rows()
    return RawRows.of_text_columns(reading.target, names)
