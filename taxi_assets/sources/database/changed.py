"""Extracting from a source with a key: the rows that are new, updated or deleted.

Each load reads every row and compares it with Bronze, so it also sees deletions, and a transaction
that commits below the last watermark. If every update is sure to move the watermark, it reads only
each row's key and watermark, and then fetches from the lowest watermark that differs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.errors import Cause, Refusal
from taxi_assets.sources.changes import Changes
from taxi_assets.sources.database.table import PARSERS, Condition, Table, watermark_of
from taxi_assets.sources.extract import Extract, Window
from taxi_assets.sources.text_rows import text_writer


def extract_changed(
    table: Table, earlier: Sequence[Extract], folder: Path, window: Window | None, db: sql.Duck
) -> Iterator[Extract]:
    source = table.source
    if source.primary_key and (bad := table.count_bad_keys()):
        raise Refusal(
            Cause.SCHEMA,
            f"{bad:,} values of its key, {', '.join(table.key)}, are empty or on several rows.",
            f"Name a `primary_key` in {source.name}.yaml that tells every row apart.",
        )
    condition = table.within(window) if window else sa.true()
    if not earlier:
        yield from table.files(condition, folder)
        return
    changes, keys = Changes(db, earlier, table.key, table.names, folder), None
    if table.mark_shows_updates() and not window:
        only = [*table.key, str(table.mark_name)]
        keys = _one_file(table, sa.true(), folder / "keys", only)
        condition = _may_have_changed(table, changes, keys, earlier)
    fetched = _one_file(table, condition, folder / "fetched")
    all_keys = [one.on_this_disk(folder) for one in (keys, fetched) if one]
    written = changes.write(
        fetched.on_this_disk(folder),
        keep_unchanged=bool(window),
        all_keys=() if window or source.on_delete == "keep" else all_keys,
    )
    for path in _pieces(written.path, source.rows_per_file) if written.rows else ():
        yield replace(fetched, path=path, details=fetched.details | written.details)


def _one_file(
    table: Table, condition: Condition, folder: Path, only: Sequence[str] = ()
) -> Extract:
    for extract in list(table.files(condition, folder, in_one_file=True, only=only)):
        return extract
    folder.mkdir()
    with text_writer(folder / "empty.parquet", only or table.names):
        return table.extract_of(folder / "empty.parquet")


def _may_have_changed(
    table: Table, changes: Changes, keys: Extract, earlier: Sequence[Extract]
) -> Condition:
    kind = keys.details.get("watermark_type")
    if kind in (None, "str"):  # the database may sort text in another order
        return sa.true()
    # A row can be updated twice within one tick of the watermark, with a load between.
    lowest: Any = watermark_of(keys)
    ends = [watermark_of(one) for one in earlier if one.details.get("watermark_type") == kind]
    try:
        lowest = min(lowest, max(ends, default=lowest))
        for marks in changes.differing(Path(str(keys.path)), str(table.mark_name)):
            lowest = min(lowest, *map(PARSERS[str(kind)], marks))
    except TypeError:  # its times have gained or lost a time zone
        return sa.true()
    if isinstance(lowest, datetime) and lowest.year > 1:
        lowest -= timedelta(seconds=1)  # a driver may have rounded it up
    return sa.or_(table.mark >= lowest, table.mark.is_(None))


def _pieces(path: Path, rows_per_file: int) -> Iterator[Path]:
    if pq.read_metadata(path).num_rows <= rows_per_file:
        yield path
        return
    with pq.ParquetFile(path) as whole:
        batches, piece = whole.iter_batches(min(rows_per_file, 100_000)), path.with_stem("piece")
        for batch in batches:
            with pq.ParquetWriter(piece, whole.schema_arrow) as writer:
                writer.write_batch(batch)
                for more in islice(batches, rows_per_file // batch.num_rows - 1):
                    writer.write_batch(more)
            yield piece
