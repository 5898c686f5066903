"""A batch of events on its way into a Parquet file: each as it came, and its row as text."""

import json
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets import added_columns, sql
from taxi_assets.contracts.entity import AnyContract
from taxi_assets.contracts.model import plain_name
from taxi_assets.readers import limits
from taxi_assets.sources.changes import DELETED
from taxi_assets.sources.stream.envelopes import Truncation, may_be_wrapped, unwrap
from taxi_assets.sources.stream.topic import Message

_SCHEMA = pa.schema(
    dict.fromkeys(("its_partition", "its_offset"), pa.int64())
    | dict.fromkeys(("event", "unwrapped", "key"), pa.string())
    | {"is_deletion": pa.bool_()}
)
_BYTES_IN_A_ROW_GROUP = 16 << 20
# So that events with odd names cannot push a batch past the limit on columns.
_MOST_OTHER_COLUMNS = limits.COLUMNS - 100


class EventsFile:
    def __init__(self, path: Path, primary_key: Sequence[str]) -> None:
        self._path = path
        self._primary_key = primary_key
        self._writer = pq.ParquetWriter(
            path, _SCHEMA, compression="none", use_dictionary=False, write_statistics=False
        )
        self._group: list[pa.RecordBatch] = []
        self.events = self.bytes = 0
        self.has_keys = bool(primary_key)
        self.not_applied: list[str] = []  # what each such event was, and where

    def add(self, messages: list[Message]) -> None:
        values = [message.value() for message in messages]
        absent = [None] * len(values)
        columns: list[list[object]] = [list(absent) for _ in range(3)]
        for at in [at for at, value in enumerate(values) if may_be_wrapped(value)]:
            columns[0][at], columns[1][at], columns[2][at] = self._unwrap(messages[at], values[at])
        try:
            events = pa.array(values, pa.binary()).cast(pa.string())
        except pa.ArrowInvalid:
            texts = [value and value.decode(errors="backslashreplace") for value in values]
            events = pa.array(texts, pa.string())
        places = [[m.partition() for m in messages], [m.offset() for m in messages]]
        self._group.append(pa.record_batch([*places, events, *columns], schema=_SCHEMA))
        self.events, self.bytes = self.events + len(values), self.bytes + events.nbytes
        if sum(batch.nbytes for batch in self._group) >= _BYTES_IN_A_ROW_GROUP:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def write_rows(self, db: sql.Duck, contract: AnyContract, target: Path) -> list[str]:
        """Returns the columns. The spellings of a field share one."""
        values = {"events": self._path, "longest": limits.LINE_BYTES, "added": added_columns}
        spellings: dict[str, list[str]] = {}
        query = sql.render("duckdb/events/fields", limit=_MOST_OTHER_COLUMNS + 100, **values)
        found = db.execute(query).fetchall()
        for (field,) in found:
            if (
                field is not None
                and not field.startswith(added_columns.PREFIX)
                and field != DELETED
            ):
                plain = plain_name(field)
                spellings.setdefault(contract.columns_by_spelling.get(plain, plain), []).append(
                    field
                )
        known = {*contract.columns_by_spelling.values()}
        others = [name for name in spellings if name not in known and name][:_MOST_OTHER_COLUMNS]
        columns = {spellings[name][0]: spellings[name] for name in sorted(others)}
        for name in contract.columns_by_spelling.values():
            if name in spellings or name in contract.always_expected:
                columns[name] = spellings.get(name, [])
        # An entity has no rules to reject an event that lacks these.
        required = [] if contract.fleet else [columns[name] for name in contract.required_columns]
        has_malformed = (None,) in found or bool(self._primary_key or required)
        query = sql.render(
            "duckdb/events/rows",
            columns=columns,
            fields=[
                *dict.fromkeys(
                    [*self._primary_key, DELETED, *(f for s in columns.values() for f in s)]
                )
            ],
            primary_key=self._primary_key,
            required=required,
            deleted=DELETED,
            has_keys=self.has_keys,
            has_malformed=has_malformed,
            **values,
        )
        db.execute("SET preserve_insertion_order = true")
        db.execute(sql.render("duckdb/write_parquet", query=query, target=target))
        self._path.unlink()
        return list(pq.read_schema(target).names)

    def _unwrap(self, message: Message, value: bytes | None) -> tuple[str | None, str | None, bool]:
        """Its row as JSON, its key, and whether it is a deletion. An empty row is malformed."""
        place = f"{message.partition()}:{message.offset()}"
        try:
            found = unwrap(message.key(), value)
        except Truncation:
            self.not_applied.append(f"{place} empties the table")
            return "", None, False
        if not found:
            return None, None, False
        if value is None and found.key is None:
            return "", None, False
        self.has_keys |= found.is_deletion or found.key is not None
        if self._primary_key:
            key, has_a_key = None, all(found.row.get(n) is not None for n in self._primary_key)
        else:
            has_a_key = found.key is not None
            key = json.dumps(found.key, sort_keys=True, default=str) if has_a_key else None
        if found.needs_a_key and not has_a_key:
            self.not_applied.append(f"{place} changes a row and has no key")
            return "", None, False
        return json.dumps(found.row, default=str), key, found.is_deletion

    def _flush(self) -> None:
        if self._group:
            self._writer.write_table(pa.Table.from_batches(self._group))
        self._group = []
