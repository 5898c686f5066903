"""What only earlier events can tell about a batch: which row a Kafka key stands for, and the
values that Debezium left out of an update.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from taxi_assets import sql
from taxi_assets.contracts import added_columns
from taxi_assets.contracts.added_columns import (
    EVENT,
    KEY,
    MALFORMED,
    MESSAGE_KEY,
    OFFSET,
    PARTITION,
)
from taxi_assets.contracts.source import StreamSource
from taxi_assets.errors import Cause, Refusal
from taxi_assets.sources.changes import Changes
from taxi_assets.sources.stream.envelopes import UNAVAILABLE


class History:
    """It rewrites the batch's file, where there is something to change."""

    def __init__(self, db: sql.Duck, source: StreamSource, changes: Changes, path: Path) -> None:
        self._db, self._source, self._changes, self._path = db, source, changes, path
        self._has_followed_keys = False
        self.not_applied: list[str] = []  # where each such event is, and what it does

    def follow_kafka_keys(self, key_columns: Sequence[str], *, has_changes: bool) -> None:
        """Give each change the key of the row that came with its Kafka key."""
        source = self._source
        is_the_rows_key = not (source.primary_key or source.append_only)
        if MESSAGE_KEY not in self._columns or not (has_changes or is_the_rows_key):
            return
        self._run("same_kafka_key", key_columns=key_columns if is_the_rows_key else ())
        self._has_followed_keys = True
        if is_the_rows_key:
            for at, _ in self._events("own_key IS NULL AND follows_a_row LIMIT 1"):
                raise self._may_be_an_update(at)
        is_a_change = "is_deletion AND own_key IS NULL" if source.primary_key else "own_key NOTNULL"
        is_unclear = "false" if is_the_rows_key else f"{is_a_change} AND row_keys > 1"
        numbered = "SELECT number AS _taxi_number, row_key AS _taxi_key FROM same_kafka_key WHERE"
        self._patch(
            f"{numbered} {is_a_change} AND row_key IS DISTINCT FROM own_key AND row_keys", [KEY]
        )
        self._reject(f"{numbered} {is_unclear}")
        for at, rows in self._events(is_unclear):
            self.not_applied.append(f"{at}, changes a Kafka key that {rows:,} rows have")

    def fill_unavailable_values(self, columns: Sequence[str], needed: Collection[str]) -> None:
        """A row that still lacks one of the `needed` columns is not applied."""
        if not columns:
            return
        self._run("filled", columns=columns, placeholder=UNAVAILABLE)
        self._patch("FROM filled", columns)
        lacks = [f"{sql.identifier(name)} = '{UNAVAILABLE}'" for name in columns if name in needed]
        unfilled = f"FROM filled WHERE {' OR '.join(lacks) or 'false'}"
        self._reject(unfilled)
        for row in sql.records(self._db, f"{unfilled} ORDER BY _taxi_number"):
            name = next(name for name in columns if name in needed and row[name] == UNAVAILABLE)
            at = row["_taxi_place_in_topic"]
            self.not_applied.append(f"{at}, lacks its {name}, which no earlier event gave")

    def deletions_of_unknown_keys(self) -> list[str]:
        """Their places. Ask once the changes are written."""
        found_no_row = "number NOT IN (SELECT number FROM incoming WHERE was_live)"
        unknown = f"is_deletion AND is_first AND {found_no_row}"
        return [at for at, _ in self._events(unknown)] if self._has_followed_keys else []

    @property
    def _columns(self) -> list[str]:
        return list(pq.read_schema(self._path).names)

    def _events(self, condition: str) -> list[tuple[Any, ...]]:
        in_order = "(FROM same_kafka_key ORDER BY number)"
        query = f"SELECT place_in_topic, row_keys FROM {in_order} WHERE {condition}"
        return self._db.execute(query).fetchall()

    def _run(self, template: str, **values: Any) -> None:
        changes = self._changes
        values |= {"fresh": changes.scan([self._path]), "key": changes.key, "added": added_columns}
        values["everything"] = changes.after_the_earlier(self._path)
        self._db.execute(sql.render(f"duckdb/events/{template}", **values))

    def _reject(self, rows: str) -> None:
        """They become malformed rows, which change no other."""
        events = f"SELECT file_row_number + 1 AS _taxi_number, {EVENT} FROM {self._scan}"
        patch = (
            f"SELECT _taxi_number, coalesce(left({EVENT}, 1000), '') AS {MALFORMED} "
            f"FROM ({events}) SEMI JOIN ({rows}) USING (_taxi_number)"
        )
        if sql.count(self._db, f"({rows})"):
            kept = (PARTITION, OFFSET, EVENT, MESSAGE_KEY)
            self._patch(patch, [MALFORMED], [name for name in self._columns if name not in kept])

    def _patch(self, patch: str, patched: Sequence[str], emptied: Sequence[str] = ()) -> None:
        if not sql.count(self._db, f"({patch})"):
            return
        target = self._path.with_suffix(".patched")
        values = {"patch": patch, "patched": patched, "emptied": emptied, "target": target}
        columns = dict.fromkeys([*self._columns, *patched])
        self._db.execute(
            sql.render("duckdb/events/patched", columns=columns, fresh=self._scan, **values)
        )
        target.replace(self._path)

    @property
    def _scan(self) -> str:
        return self._changes.scan([self._path])

    def _may_be_an_update(self, at: str) -> Refusal:
        """Flattened Debezium events may bear no mark, and a plain topic's key may be a vendor."""
        return Refusal(
            Cause.SCHEMA,
            f"The event at {at} has the same Kafka key as an earlier one, and nothing shows "
            "whether it is an update or another row.",
            f"If it is an update, name the fields that identify a row as the `primary_key` in "
            f"{self._source.name}.yaml ({MESSAGE_KEY} is the Kafka key itself). If not, say "
            "`append_only: true`. The next load then goes on from here.",
        )
