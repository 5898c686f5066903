"""A database's rows on their way into Parquet files of text."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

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


class Chunks:
    """A result's rows, dealt out to files that never end between two rows of one watermark."""

    def __init__(
        self, result: sa.CursorResult[Any], column: str | None, rows_per_file: int
    ) -> None:
        self.names = list(result.keys())
        self.mark_position = (
            [name.lower() for name in self.names].index(column.lower()) if column else None
        )
        self._chunks: Iterator[Rows] = iter(result.partitions())
        self._rows_per_file = rows_per_file

    def next_file(self) -> Iterator[Rows]:
        written, last, at = 0, None, self.mark_position
        while rows := next(self._chunks, None):
            if at is not None and written + len(rows) > self._rows_per_file:
                marks = [last, *(row[at] for row in rows)]
                room = max(0, self._rows_per_file - written)
                cut = next((n for n in range(room, len(rows)) if marks[n + 1] != marks[n]), None)
                if cut is not None:
                    self._chunks = chain([rows[cut:]], self._chunks)
                    yield from filter(None, [rows[:cut]])
                    return
            yield rows
            written, last = written + len(rows), None if at is None else rows[-1][at]


def spelled(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def as_text_array(values: Sequence[Any]) -> pa.Array:
    try:
        typed = pa.array(values)
        if pa.types.is_primitive(typed.type) or pa.types.is_string(typed.type):
            return typed.cast(pa.string())
    except (pa.ArrowException, OverflowError):
        pass  # mixed or unusual types
    return pa.array([None if value is None else spelled(value) for value in values], pa.string())
