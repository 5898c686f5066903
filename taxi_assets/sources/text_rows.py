"""A source's rows, as Python values or as tables, on their way into Parquet files of text."""

import json
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets.contracts.added_columns import EVENT, MESSAGE_KEY
from taxi_assets.readers import limits

Rows = Sequence[Sequence[Any]]
_CHUNKS_IN_A_ROW_GROUP = 10
_CHUNKS_WAITING = 3


@contextmanager
def text_writer(path: Path, names: Sequence[str]) -> Iterator[Callable[[Rows], None]]:
    """Rows are converted and written in a thread, while the database fetches the next."""
    schema = pa.schema([(name, pa.string()) for name in names])
    group: list[pa.RecordBatch] = []
    waiting: deque[Future[None]] = deque()

    def flush() -> None:
        writer.write_table(pa.Table.from_batches(group, schema))
        group.clear()

    def convert(rows: Rows) -> None:
        columns = [as_text_array(values) for values in zip(*rows, strict=True)]
        group.append(pa.record_batch(columns, schema=schema))
        if len(group) == _CHUNKS_IN_A_ROW_GROUP:
            flush()

    def write(rows: Rows) -> None:
        waiting.append(thread.submit(convert, rows))
        if len(waiting) > _CHUNKS_WAITING:
            waiting.popleft().result()

    with pq.ParquetWriter(path, schema) as writer, ThreadPoolExecutor(1) as thread:
        yield write
        for conversion in waiting:
            conversion.result()
        flush()


def spelled(value: object) -> str:
    if isinstance(value, dict | list):
        return json.dumps(value, default=str, ensure_ascii=False)
    return value.hex() if isinstance(value, bytes) else str(value)


def as_text_array(values: Sequence[Any]) -> pa.Array:
    try:
        typed = pa.array(values)
        if pa.types.is_primitive(typed.type) or pa.types.is_string(typed.type):
            return typed.cast(pa.string())
    except (pa.ArrowException, OverflowError):
        pass  # mixed or unusual types
    return pa.array([None if value is None else spelled(value) for value in values], pa.string())


class GrowingFile:
    """One Parquet file, for tables of which the later ones may bring further columns.

    New columns begin a new part, and `close` joins the parts. There is usually only one.
    A table is encoded by another thread, while the caller fetches the next.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows = 0
        self._parts: list[Path] = []
        self._schema = pa.schema([])
        self._writer: pq.ParquetWriter | None = None
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def write(self, table: pa.Table) -> None:
        self.rows += len(table)
        limits.enforce(self.rows, limits.ROWS, "rows")
        if self._writing:
            self._writing.result()
        self._writing = self._thread.submit(self._write, table)

    def _write(self, table: pa.Table) -> None:
        schema = pa.unify_schemas([self._schema, table.schema])
        if not (self._writer and schema == self._schema):
            limits.enforce(len(schema), limits.COLUMNS, "columns")
            self._parts.append(self.path.with_suffix(f".{len(self._parts)}"))
            self._schema = schema
            self._open(self._parts[-1])
        self._append(table)

    def close(self) -> None:
        """With no table, there is no file."""
        self._thread.shutdown()
        if self._writing:
            self._writing.result()
        if len(self._parts) > 1:
            self._open(self.path)
            for part in self._parts:
                with pq.ParquetFile(part) as file:
                    for group in range(file.num_row_groups):
                        self._append(file.read_row_group(group))
                part.unlink()
        if self._writer:
            self._writer.close()
        if len(self._parts) == 1:
            self._parts[0].replace(self.path)

    def _open(self, path: Path) -> None:
        if self._writer:
            self._writer.close()
        # Values that seldom repeat gain nothing from a dictionary.
        unique = (EVENT, MESSAGE_KEY, "time")
        repeating = [name for name in self._schema.names if not name.endswith(unique)]
        self._writer = pq.ParquetWriter(
            path, self._schema, use_dictionary=repeating, write_statistics=False
        )

    def _append(self, table: pa.Table) -> None:
        assert self._writer
        tables = [self._schema.empty_table(), table]
        self._writer.write_table(pa.concat_tables(tables, promote_options="default"))
