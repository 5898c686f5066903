"""Extracting from a source whose rows are only ever added, by a watermark that grows.

It reads again from the last watermark, since more rows may have come to share it. A transaction
can also commit rows below it, which shows in their count. Once old rows have been purged, the
count proves nothing, and all rows below the watermark are read. In each case the rows that Bronze
already has are taken out, copy for copy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq
import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.errors import Cause, Refusal
from taxi_assets.sources.database.table import PARSERS, Table, watermark_of
from taxi_assets.sources.extract import Extract, Window
from taxi_assets.sources.text_rows import spelled

_POSITION = ("rows_at_end", "end_in_file")


@dataclass(frozen=True)
class News:
    at_or_above: bool  # the last watermark
    below: bool


def find_news(table: Table, earlier: Sequence[Extract]) -> News:
    mark, last, name = table.mark, _position(earlier), table.source.name
    last_mark = watermark_of(last) if last else mark  # T-SQL has no `false`
    rows, marked, lowest, highest, below, above = table.one_row(
        table.select(
            sa.func.count(),
            sa.func.count(mark),
            sa.func.min(mark),
            sa.func.max(mark),
            sa.func.count(sa.case((mark < last_mark, 1))),
            sa.func.count(sa.case((mark > last_mark, 1))),
        )
    )
    if any("key" in one.details for one in earlier):
        raise Refusal(
            Cause.BAD_REQUEST,
            "It has been loaded by its key, so its watermark does not tell which rows are new.",
            f"Give {name}.yaml that `primary_key` again, with `on_delete: keep` if rows must stay.",
        )
    if isinstance(highest, date | bytes) and not table.source.append_only:
        raise Refusal(
            Cause.BAD_REQUEST,
            f"Its watermark {table.mark_name} can move when a row is updated, and it has no key, "
            "so that row would arrive as a second one.",
            f"Name its `primary_key` in {name}.yaml, or say `append_only: true` if its rows never "
            "change.",
        )
    if rows != marked:
        raise Refusal(
            Cause.SCHEMA,
            f"{rows - marked:,} rows have no {table.mark_name}, so an incremental load would miss "
            "them.",
            "Fill it in, leave them out with a query, name a `primary_key`, or use "
            "`load_type: full`.",
        )
    if not last:
        return News(bool(rows), below=False)
    at_end = last.details["rows_at_end"]
    is_unchanged = (rows - below, highest) == (at_end, watermark_of(last))
    known_below = sum(one.rows for one in _increments(earlier)) - at_end
    if above and rows - above < known_below + at_end and not table.source.append_only:
        raise Refusal(
            Cause.BAD_REQUEST,
            "Rows that it gave before are gone, and others have come. It has no key, so nothing "
            "shows whether those are new, or were updated.",
            f"Name its `primary_key` in {name}.yaml, or say `append_only: true` if its rows never "
            "change.",
        )
    first_ever = min(
        PARSERS[one.details["watermark_type"]](str(one.watermark_start))
        for one in _increments(earlier)
    )
    may_have_late_rows = below != known_below or spelled(lowest) != spelled(first_ever)
    return News(rows > below and not is_unchanged, bool(below) and may_have_late_rows)


def extract_appended(
    table: Table, earlier: Sequence[Extract], folder: Path, window: Window | None, db: sql.Duck
) -> Iterator[Extract]:
    known, last = _increments(earlier), _position(earlier)
    if window:
        yield from table.files(table.within(window), folder)
        return
    news = find_news(table, earlier)
    if last and news.below:
        for late in table.files(table.mark < watermark_of(last), folder / "late", in_order=True):
            details = {name: v for name, v in late.details.items() if name not in _POSITION}
            late = replace(late, details=details | {"is_increment": True})
            yield from _unseen(db, late, known, None, folder)
    if news.at_or_above:
        condition = table.mark >= watermark_of(last) if last else sa.true()
        for number, extract in enumerate(table.files(condition, folder, in_order=True)):
            if last and not number:
                holders = [one for one in known if one.watermark_end == last.watermark_end]
                yield from _unseen(db, extract, holders, last.details["end_in_file"], folder)
            else:
                yield extract


def _unseen(
    db: sql.Duck, new: Extract, holders: Sequence[Extract], boundary: str | None, folder: Path
) -> Iterator[Extract]:
    """The extract without the rows that `holders` have, if any are left.

    With a `boundary`, only rows of that watermark are compared.
    """
    new_file, files = new.on_this_disk(folder), [one.on_this_disk(folder) for one in holders]
    shared = set(pq.read_schema(new_file).names)
    for file in files:
        shared &= set(pq.read_schema(file).names)
    query = sql.render(
        "duckdb/unseen_rows",
        new=new_file,
        holders=files,
        column=new.details["watermark_column"],
        value=boundary,
        names=sorted(shared),
    )
    if left := sql.write_parquet(db, query, folder / "unseen.parquet"):
        (folder / "unseen.parquet").replace(new_file)
        yield replace(new, details=new.details | {"rows": left})


def _increments(earlier: Sequence[Extract]) -> list[Extract]:
    """The extracts that together hold each row once. Replayed windows are left out."""
    return [one for one in earlier if one.details.keys() & {"rows_at_end", "is_increment"}]


def _position(earlier: Sequence[Extract]) -> Extract | None:
    return next((one for one in reversed(earlier) if "rows_at_end" in one.details), None)
