"""Taking a row out of the envelopes of Debezium and Kafka Connect."""

import base64
import json
import re
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from taxi_assets.sources.changes import DELETED

Row = dict[str, Any]
# An event that needs unwrapping has one of these.
SIGNS = (b'"op"', b'"payload"', b'"__')
_OPERATION = "__op"
# With `time.precision.mode=isostring`, such a time is given a Z but is not converted.
_WITHOUT_A_ZONE = "io.debezium.time.IsoTimestamp"
_IN_UTC = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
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


class Truncation(Exception):
    """The event says that its table was emptied."""


def unwrap(key: bytes | None, value: bytes | None, *, converts_times: bool) -> Unwrapped | None:
    """None for an event that is a row as it stands, or is not understood."""
    try:
        event, schema = _payload(value)
        if event is None:  # a tombstone, which deletes its key
            fields = key_of(key)
            return Unwrapped(fields if isinstance(fields, dict) else {}, fields, is_deletion=True)
        if event.keys() & {"before", "after", "source"} and "op" in event:
            operation = event["op"]
            side = "before" if operation == "d" else "after"
            row, schema = event.get(side), _fields(schema).get(side)
        elif _is_flattened(event, schema):
            is_deleted = str(event.get(DELETED)).lower() in ("true", "1")
            row, operation = event, "d" if is_deleted else event.get(_OPERATION) or "c"
        else:
            return Unwrapped(_decoded(event, schema)) if schema is not None else None
        if operation == "t":
            raise Truncation
        needs_a_key = {"c": False, "r": False, "u": True, "d": True}[operation]
        fields = key_of(key)
        row = _decoded(row or fields if operation == "d" else row, schema)
        if converts_times:
            row |= _in_new_york(row, schema)
        return Unwrapped(row, fields, operation == "d", needs_a_key)
    except _NOT_UNDERSTOOD:
        return None


def _is_flattened(event: Row, schema: Row | None) -> bool:
    """Whether it shows that ExtractNewRecordState took it out of Debezium's envelope."""
    return bool(event.keys() & {_OPERATION, DELETED}) or any(
        str(field.get("name")).startswith("io.debezium.") for field in _fields(schema).values()
    )


def _in_new_york(row: Row, schema: Row | None) -> dict[str, datetime]:
    """Debezium writes a time with a zone in UTC, and by default one without as a number."""
    times, fields = {}, _fields(schema)
    for name, text in row.items():
        if isinstance(text, str) and text.endswith("Z") and _IN_UTC.fullmatch(text):
            time = datetime.fromisoformat(text)
            if fields.get(name, {}).get("name") != _WITHOUT_A_ZONE:
                time = time.astimezone(ZoneInfo("America/New_York"))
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
