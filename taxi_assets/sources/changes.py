"""Finding the inserts, updates and deletions in a source's fresh rows, by comparing with Bronze.

Each row that a source has given is a *version* of its key. added_columns.py says how an extract
records which earlier versions its rows replace.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets import sql
from taxi_assets.contracts import added_columns
from taxi_assets.contracts.added_columns import (
    CHANGE,
    HASH_DIGITS,
    IS_DELETION,
    KEY,
    MALFORMED,
    MESSAGE_KEY,
    OFFSET,
    PARTITION,
    PREFIX,
)
from taxi_assets.errors import Cause, Refusal
from taxi_assets.sources.extract import Extract

DELETED = "__deleted"  # a fresh row that has `true` here stands for its key's deletion


@dataclass(frozen=True)
class Written:
    path: Path
    rows: int
    details: dict[str, Any]  # for the manifest


class Changes:
    """`columns` are those of the fresh rows. Events bring their key in a column of their own."""

    def __init__(
        self,
        db: sql.Duck,
        earlier: Sequence[Extract],
        key: Sequence[str],
        columns: Sequence[str],
        folder: Path,
    ) -> None:
        self._db = db
        self._earlier = list({one.file_hash: one for one in earlier}.values())
        self._folder = folder
        self._found_for: str | None = None  # which keys `latest` has
        self._shared: dict[str, Any] = {"fresh": None}  # see share_keys
        of_columns = " || chr(31) || ".join(map(sql.identifier, key)) or "NULL"
        # An event without a key is known by its place in the topic, for when it is replayed.
        self.key = f"coalesce({of_columns}, {KEY}, {PARTITION} || '@' || {OFFSET})"
        # Read together with any file, this one makes sure that it has every column.
        self._blank = folder / "blank.parquet"
        added = [DELETED, CHANGE, KEY, MESSAGE_KEY, IS_DELETION, MALFORMED]
        names = dict.fromkeys([*columns, *added], pa.string())
        schema = pa.schema(names | dict.fromkeys([PARTITION, OFFSET], pa.int64()))
        pq.write_table(schema.empty_table(), self._blank)

    def differing(self, keys: Path, watermark: str) -> Iterator[list[str]]:
        """Yield, in chunks, the watermarks of the rows of `keys` that are new or changed."""
        self._find_latest("true", sql.identifier(watermark))
        query = (
            f"SELECT DISTINCT mark FROM (SELECT {self.key} AS key, {sql.identifier(watermark)} "
            f"AS mark FROM {self.scan([keys])}) ANTI JOIN (FROM latest WHERE has_one_version) "
            "USING (key, mark) WHERE mark IS NOT NULL"
        )
        for chunk in self._db.sql(query).to_arrow_reader():
            yield chunk[0].to_pylist()

    def share_keys(self, fresh: Path, key_columns: Sequence[str]) -> None:
        """Earlier events that were kept without a key take that of a fresh event for their row."""
        self._shared = {"fresh": self.scan([fresh]), "key_columns": key_columns}

    def after_the_earlier(self, fresh: Path) -> str:
        """The rows of every extract and then these, which alone have a `_taxi_number`."""
        earlier, start = range(len(self._earlier)), len(self._earlier) * sql.TRIP_ID_STRIDE
        numbered = f"file_row_number + 1 AS _taxi_number, {start} + _taxi_number AS _taxi_place"
        return (
            f"(FROM {self._versions(earlier)} UNION ALL BY NAME "
            f"SELECT *, {numbered} FROM {self.scan([fresh])})"
        )

    def write(
        self, fresh: Path, *, keep_unchanged: bool, all_keys: Sequence[Path] = (), keep: int = 0
    ) -> Written:
        """Given `all_keys`, the files that have every key of the source, the others are deleted.

        A deletion that finds no row is left out, unless `keep` is its number.
        """
        db, target = self._db, self._folder / "changes.parquet"
        values = {
            "key": self.key,
            "fresh": self.scan([fresh]),
            "added": added_columns,
            "deleted": DELETED,
        }
        if not all_keys:
            self._find_latest(f"key IN (SELECT {self.key} FROM {values['fresh']})")
        elif self._found_for != "true":
            self._find_latest("true")
        present = all_keys and self.scan(all_keys)
        db.execute(sql.render("duckdb/changes/incoming", present=present, keep=keep, **values))
        numbers = [n for (n,) in db.execute("SELECT DISTINCT file FROM holders").fetchall()]
        columns = [name for name in pq.read_schema(fresh).names if name != DELETED]
        if not sql.count(db, "incoming WHERE NOT is_deletion"):  # which may have only a key
            schemas = (pq.read_schema(self._file(number)).names for number in numbers)
            theirs = [name for names in schemas for name in names if not name.startswith(PREFIX)]
            columns = list({name.lower(): name for name in [*theirs, *columns]}.values())
        query = sql.render(
            "duckdb/changes/rows",
            versions=self._versions(numbers),
            compared=[name for name in columns if not name.startswith(PREFIX)],
            own=[name for name in columns if name.startswith(PREFIX) and name != KEY],
            hashes=[one.file_hash[:HASH_DIGITS] for one in self._earlier],
            keep_unchanged=keep_unchanged,
            **values,
        )
        rows = sql.write_parquet(db, query, target)
        counts = db.execute(
            f"SELECT {CHANGE}, count(*) FROM {sql.file_literal(target)} "
            f"WHERE {CHANGE} IS NOT NULL GROUP BY ALL ORDER BY ALL"
        ).fetchall()
        return Written(target, rows, {"changes": dict(counts)} if counts else {})

    def _find_latest(self, wanted: str, mark: str = "NULL") -> None:
        """Fills the tables `versions` and `latest`, for the keys that meet a condition."""
        versions, self._found_for = self._versions(range(len(self._earlier))), wanted
        self._db.execute(
            sql.render(
                "duckdb/changes/latest",
                versions=versions,
                key=self.key,
                wanted=wanted,
                mark=mark,
                added=added_columns,
                **self._shared,
            )
        )

    def _versions(self, numbers: Sequence[int]) -> str:
        """The rows of these earlier extracts. Of two, the later has the higher `_taxi_place`."""
        number = f"{[0, *numbers]}[file_index::BIGINT + 1]::BIGINT"
        place = f"{number} * {sql.TRIP_ID_STRIDE} + file_row_number + 1"
        return f"(SELECT *, {place} AS _taxi_place FROM {self.scan([*map(self._file, numbers)])})"

    def _file(self, number: int) -> Path:
        extract = self._earlier[number]
        if not extract.path.exists():
            raise Refusal(
                Cause.MISSING,
                f"{extract.path} is missing from Bronze, and a source with a key needs all of its "
                "earlier extracts.",
                "Restore it from a backup.",
            )
        return extract.on_this_disk(self._folder)

    def scan(self, files: Sequence[Path]) -> str:
        listed = ", ".join(map(sql.file_literal, [self._blank, *files]))
        return f"read_parquet([{listed}], union_by_name = true, hive_partitioning = false)"
