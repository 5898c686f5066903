"""Taking a row out of the envelopes of Debezium and Kafka Connect."""

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal
from zoneinfo import ZoneInfo

from taxi_assets.contracts.model import plain_name
from taxi_assets.sources.changes import DELETED

Row = dict[str, Any]
# What Debezium sends for a long value that an update left as it was, and its forms in a column
# of bytes, of a list or of a map.
UNAVAILABLE = "__debezium_unavailable_value"
_IN_BASE64 = base64.b64encode(UNAVAILABLE.encode()).decode()
_AS_A_MAP = {UNAVAILABLE: UNAVAILABLE}
_UNAVAILABLE_FORMS = (
    *(UNAVAILABLE, [UNAVAILABLE], _IN_BASE64, [_IN_BASE64], [*UNAVAILABLE.encode()], _AS_A_MAP),
    *(json.dumps(_AS_A_MAP), json.dumps(_AS_A_MAP, separators=(",", ":"))),
)
_SIGNS_OF_UNAVAILABLE = (b"__debezium_un", _IN_BASE64[:16].encode(), b"[95,95,100,")
# An event that needs unwrapping has one of these.
SIGNS = (b'"op"', b'"payload"', b'"__', *_SIGNS_OF_UNAVAILABLE[1:])
_OPERATION = "__op"
_WITH_A_ZONE = "io.debezium.time.ZonedTimestamp"
# With `time.precision.mode=isostring`, a time that has no zone is given a Z but is not converted.
_WITHOUT_A_ZONE = "io.debezium.time.IsoTimestamp"
_LABELLED_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)")
_DECIMALS = ("org.apache.kafka.connect.data.Decimal", "io.debezium.data.VariableScaleDecimal")
_NOT_UNDERSTOOD = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


@dataclass(frozen=True)
class Unwrapped:
    row: Row
    key: Any = None  # the event's own, if it identifies the row
    is_deletion: bool = False
    needs_a_key: bool = False  # it is an update or a deletion
    unavailable: Sequence[str] = ()  # the fields whose value is UNAVAILABLE


@dataclass(frozen=True)
class Clock:
    answer: Literal["local", "utc"] | None  # the user's, on what a Z means
    time_fields: frozenset[str] = frozenset()  # the plain names of those that a load depends on


class Truncation(Exception):
    """The event says that its table was emptied."""


class UnknownClock(Exception):
    """Nothing shows whether the time in this field is in UTC."""


def unwrap(key: bytes | None, value: bytes | None, clock: Clock | None) -> Unwrapped | None:
    """None for an event that is a row as it stands, or is not understood.

    Without a clock, times stay as they are written.
    """
    try:
        event, schema = _payload(value)
        if value is None or event is None:  # a tombstone, which deletes its key
            fields = key_of(key)
            return Unwrapped(fields if isinstance(fields, dict) else {}, fields, is_deletion=True)
        may_lack_values = any(sign in value for sign in _SIGNS_OF_UNAVAILABLE)
        if event.keys() & {"before", "after", "source"} and "op" in event:
            operation, before = event["op"], event.get("before")
            side = "before" if operation == "d" else "after"
            row, schema = event.get(side), _fields(schema).get(side)
        elif _is_flattened(event, schema):
            is_deleted = str(event.get(DELETED)).lower() in ("true", "1")
            row, before, operation = (
                event,
                None,
                "d" if is_deleted else event.get(_OPERATION) or "c",
            )
        elif schema is None and not may_lack_values:
            return None
        else:
            lacking = _mark_unavailable(event, None) if may_lack_values else ()
            return Unwrapped(_decoded(event, schema), unavailable=lacking)
        if operation == "t":
            raise Truncation
        needs_a_key, fields = {"c": False, "r": False, "u": True, "d": True}[operation], key_of(key)
        if operation == "d":  # which takes its values from the row that it deletes
            return Unwrapped(_decoded(row or fields, schema), fields, True, needs_a_key)
        lacking = _mark_unavailable(row, before) if may_lack_values else ()
        row = _decoded(row, schema)
        if clock:
            row |= _in_new_york(row, schema, clock)
        return Unwrapped(row, fields, False, needs_a_key, lacking)
    except _NOT_UNDERSTOOD:
        return None


def _mark_unavailable(row: Row, before: Row | None) -> list[str]:
    """Fills them from `before` if it can, and returns the other fields."""
    for name, value in row.items():
        if value in _UNAVAILABLE_FORMS:
            earlier = (before or {}).get(name)  # a NULL there may also mean that it was not sent
            row[name] = UNAVAILABLE if earlier in (None, *_UNAVAILABLE_FORMS) else earlier
    return [name for name, value in row.items() if value == UNAVAILABLE]


def _is_flattened(event: Row, schema: Row | None) -> bool:
    """Whether it shows that ExtractNewRecordState took it out of Debezium's envelope."""
    return bool(event.keys() & {_OPERATION, DELETED}) or any(
        str(field.get("name")).startswith("io.debezium.") for field in _fields(schema).values()
    )


def _in_new_york(row: Row, schema: Row | None, clock: Clock) -> dict[str, datetime]:
    """Debezium writes a time with a zone as text, and by default one without as a number."""
    times, fields = {}, _fields(schema)
    for name, text in row.items():
        if not (isinstance(text, str) and _LABELLED_TIME.fullmatch(text)):
            continue
        kind, time = fields.get(name, {}).get("name"), datetime.fromisoformat(text)
        if kind in (_WITH_A_ZONE, _WITHOUT_A_ZONE) or not text.endswith("Z"):
            has_a_zone = kind != _WITHOUT_A_ZONE
        elif clock.answer:
            has_a_zone = clock.answer == "utc"
        elif any(isinstance(row[n], int) and plain_name(n) in clock.time_fields for n in row):
            has_a_zone = True  # the mode is not isostring
        elif plain_name(name) in clock.time_fields:
            raise UnknownClock(name)
        else:
            continue
        time = time.astimezone(ZoneInfo("America/New_York")) if has_a_zone else time
        times[name] = time.replace(tzinfo=None)
    return times


def _payload(text: bytes | None) -> tuple[Any, Row | None]:
    """With its schema, if Kafka Connect has put one around it."""
    parsed = None if text is None else json.loads(text, parse_float=str)
    if isinstance(parsed, dict) and parsed.keys() in ({"schema", "payload"}, {"payload"}):
        return parsed["payload"], parsed.get("schema") or {}
    return parsed, None


def key_of(key: bytes | None) -> Any:
    try:
        fields, schema = _payload(key)
        return _decoded(fields, schema) if isinstance(fields, dict) else fields
    except _NOT_UNDERSTOOD:
        return key and key.hex()


def _fields(schema: Row | None) -> dict[str, Row]:
    return {field["field"]: field for field in (schema or {}).get("fields", ())}


def _decoded(row: Row, schema: Row | None) -> Row:
    """By default a decimal comes as the bytes of an integer, whose scale is in the schema."""
    decoded = dict(row)
    for name, field in _fields(schema).items():
        value = row.get(name)
        if field.get("name") in _DECIMALS and isinstance(value, str | dict):
            if isinstance(value, dict):
                scale, value = value["scale"], value["value"]
            elif re.fullmatch(r"-?\d+\.\d+", value):  # with `decimal.format: NUMERIC`
                continue
            else:
                scale = field["parameters"]["scale"]
            whole = int.from_bytes(base64.b64decode(value), "big", signed=True)
            decoded[name] = Decimal(f"{whole}E{-int(scale)}")
    return decoded
