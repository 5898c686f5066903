"""A batch of events on its way into a Parquet file: each as it came, and its row as text."""

import json
import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from taxi_assets import sql
from taxi_assets.contracts import added_columns
from taxi_assets.contracts.added_columns import MALFORMED, MESSAGE_KEY
from taxi_assets.contracts.entity import AnyContract
from taxi_assets.contracts.model import plain_name
from taxi_assets.contracts.source import StreamSource
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers import limits
from taxi_assets.sources.changes import DELETED
from taxi_assets.sources.stream.envelopes import (
    SIGNS,
    Clock,
    Truncation,
    UnknownClock,
    key_of,
    unwrap,
)
from taxi_assets.sources.stream.topic import Events, Message
from taxi_assets.sources.text_rows import GrowingFile

_SCHEMA = pa.schema(
    dict.fromkeys(("its_partition", "its_offset"), pa.int64())
    | dict.fromkeys(("message_key", "event", "unwrapped", "key"), pa.string())
    | {"is_deletion": pa.bool_()}
)
_BYTES_IN_A_GROUP = 16 << 20
_THREADS = 2
# So that events with odd names cannot push a batch past the limit on columns.
_MOST_OTHER_COLUMNS = limits.COLUMNS - 100


class EventsFile:
    """Groups of events are turned into columns by other threads, while the next are consumed."""

    def __init__(
        self,
        path: Path,
        db: sql.Duck,
        contract: AnyContract,
        source: StreamSource,
        clock: Clock | None,
    ) -> None:
        self._file = GrowingFile(path)
        self._db = db
        self._contract = contract
        self._primary_key = source.primary_key
        self._key_fields = list(source.primary_key)  # or else those of the events' Kafka key
        self._name, self._clock = source.name, clock
        self._unavailable: set[str] = set()  # the fields for which Debezium has sent no value
        self._group: list[pa.RecordBatch] = []
        self._threads = ThreadPoolExecutor(_THREADS)
        self._waiting: deque[Future[pa.Table]] = deque()
        self._others: dict[str, str] = {}  # the unknown fields' columns, by their plain names
        self._naming = threading.Lock()
        self.events = self.bytes = self._bytes_submitted = 0
        self.has_changes = False  # some event is a deletion, or has a key that Debezium gave it
        self.not_applied: list[str] = []  # where each such event is, and what it does

    @property
    def has_keys(self) -> bool:
        return self.has_changes or bool(self._primary_key)

    @property
    def columns_with_unavailable_values(self) -> list[str]:
        names = self._others | self._contract.columns_by_spelling
        return sorted(
            {names[plain] for plain in map(plain_name, self._unavailable) if plain in names}
        )

    @property
    def key_columns(self) -> list[str]:
        """The columns that hold the key's fields; none unless the rows have them all."""
        names = self._others | self._contract.columns_by_spelling
        plain = [plain_name(field) for field in self._key_fields]
        return [names[name] for name in plain] if names.keys() >= set(plain) else []

    def add(self, events: Events) -> None:
        keys = [message.key() for message in events.messages]
        if not self._key_fields:
            key = key_of(next((key for key in filter(None, keys) if key.startswith(b"{")), None))
            self._key_fields = list(key) if isinstance(key, dict) else []
        values = [message.value() for message in events.messages]
        texts = _as_text(values)
        opened = [pa.nulls(len(values), kind) for kind in _SCHEMA.types[4:]]
        everything = b"".join(filter(None, values))
        # This quick look spares plain events from being parsed in Python.
        if texts.null_count or any(sign in everything for sign in SIGNS):
            rows = map(self._unwrap, events.messages, values)
            opened = [list(column) for column in zip(*rows, strict=True)]
        columns = [events.partitions, events.offsets, _as_text(keys), texts, *opened]
        self._group.append(pa.record_batch(columns, schema=_SCHEMA))
        self.events, self.bytes = self.events + len(values), self.bytes + texts.nbytes
        if self.bytes - self._bytes_submitted >= _BYTES_IN_A_GROUP:
            self._submit(leave=_THREADS)

    def finish(self) -> None:
        self._submit(leave=0)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._file.close()

    def _submit(self, leave: int) -> None:
        if self._group:
            group = pa.Table.from_batches(self._group).combine_chunks()
            db = sql.another_connection(self._db)
            self._waiting.append(self._threads.submit(self._as_rows, db, group, self.has_keys))
        self._group, self._bytes_submitted = [], self.bytes
        while len(self._waiting) > leave:
            self._file.write(self._waiting.popleft().result())

    def _as_rows(self, db: sql.Duck, group: pa.Table, has_keys: bool) -> pa.Table:
        contract, key = self._contract, self._primary_key
        with db:
            db.register("events", group)
            query = sql.render(
                "duckdb/events/fields", longest=limits.LINE_BYTES, limit=limits.COLUMNS
            )
            found = [field for (field,) in db.execute(query).fetchall()]
            columns = self._columns([field for field in found if field])
            # An entity has no rules to reject an event that lacks these.
            required = [] if contract.fleet else [columns[n] for n in contract.required_columns]
            fields = [field for spellings in columns.values() for field in spellings]
            query = sql.render(
                "duckdb/events/rows",
                columns=columns,
                fields=[*dict.fromkeys([*key, *fields])],
                primary_key=key,
                required=required,
                deleted=DELETED,
                message_key=MESSAGE_KEY,
                has_keys=has_keys,
                longest=limits.LINE_BYTES,
                added=added_columns,
            )
            rows = db.sql(query).to_arrow_table()
        unused = [name for name in (MALFORMED, MESSAGE_KEY) if rows[name].null_count == len(rows)]
        return rows.drop_columns(unused)

    def _columns(self, fields: list[str]) -> dict[str, list[str]]:
        """Each column with the fields that spell it."""
        known = self._contract.columns_by_spelling
        columns: dict[str, list[str]] = {name: [] for name in self._contract.always_expected}
        with self._naming:
            for field in fields:
                plain = plain_name(field)
                if not plain or field == DELETED or field.startswith(added_columns.PREFIX):
                    continue
                if plain not in known and len(self._others) < _MOST_OTHER_COLUMNS:
                    self._others.setdefault(plain, field)
                if name := known.get(plain) or self._others.get(plain):
                    columns.setdefault(name, []).append(field)
        return dict(sorted(columns.items()))

    def _unwrap(self, message: Message, value: bytes | None) -> tuple[str | None, str | None, bool]:
        """Its row as JSON, its key, and whether it is a deletion. An empty row is malformed."""
        try:
            found = unwrap(message.key(), value, self._clock)
        except Truncation:
            return self._cannot_apply(message, "empties the table")
        except UnknownClock as unknown:
            raise Refusal(
                Cause.SCHEMA,
                f"The event at {message.partition()}:{message.offset()} has a {unknown} that ends "
                "in Z, and no schema. Debezium writes that for a time in UTC and, with "
                "time.precision.mode=isostring, also for one that has no zone.",
                f"In {self._name}.yaml, say `times: utc`, or `times: local` if they are New "
                "York's. The next load then goes on from here.",
            ) from None
        if not found:
            return None, None, False
        if value is None and found.key is None:
            return "", None, False
        self._unavailable.update(found.unavailable)
        self.has_changes |= found.is_deletion or found.key is not None
        if self._primary_key:
            values = found.row | {MESSAGE_KEY: message.key()}
            key, has_a_key = None, all(values.get(n) is not None for n in self._primary_key)
        else:
            has_a_key = found.key is not None
            key = json.dumps(found.key, sort_keys=True, default=str) if has_a_key else None
        if found.needs_a_key and not has_a_key:
            return self._cannot_apply(message, "changes a row and has no key")
        return json.dumps(found.row, default=str), key, found.is_deletion

    def _cannot_apply(self, message: Message, what: str) -> tuple[str, None, bool]:
        self.not_applied.append(f"{message.partition()}:{message.offset()}, {what}")
        return "", None, False


def _as_text(values: list[bytes | None]) -> pa.Array:
    try:
        return pa.array(values, pa.binary()).cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([v and v.decode(errors="backslashreplace") for v in values], pa.string())
