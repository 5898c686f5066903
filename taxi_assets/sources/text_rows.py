"""Rows of Python values, on their way into Parquet files of text."""

import json
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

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
