"""Taking a row out of the envelopes of Debezium and Kafka Connect."""

import base64
import json
import re
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

Row = dict[str, Any]
SIGNS = (b'"op"', b'"payload"')  # an envelope has one of these
_IN_UTC = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
_DECIMALS = ("org.apache.kafka.connect.data.Decimal", "io.debezium.data.VariableScaleDecimal")


@dataclass(frozen=True)
class Unwrapped:
    row: Row
    key: Any = None  # the event's own, if it identifies the row
    is_deletion: bool = False
    needs_a_key: bool = False  # it is an update or a deletion


class Truncation(Exception):
    """The event says that its table was emptied."""


def unwrap(key: bytes | None, value: bytes | None) -> Unwrapped | None:
    """None for an event that is a row as it stands, or is not understood."""
    try:
        event, schema = _payload(value)
        if event is None:  # a tombstone, which deletes its key
            fields = _key_of(key)
            return Unwrapped(fields if isinstance(fields, dict) else {}, fields, is_deletion=True)
        if not (event.keys() & {"before", "after", "source"} and "op" in event):
            return Unwrapped(_decoded(event, schema)) if schema is not None else None
        if event["op"] == "t":
            raise Truncation
        side = {"c": "after", "r": "after", "u": "after", "d": "before"}[event["op"]]
        fields = _key_of(key)
        row = event.get(side) if side == "after" else event.get(side) or fields
        row = _decoded(row, _fields(schema).get(side))
        for name, text in row.items():
            # Debezium writes a time with a zone in UTC, and one without as a number.
            if isinstance(text, str) and text.endswith("Z") and _IN_UTC.fullmatch(text):
                row[name] = datetime.fromisoformat(text).astimezone(ZoneInfo("America/New_York"))
        return Unwrapped(row, fields, side == "before", needs_a_key=event["op"] in "ud")
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        return None


def _payload(text: bytes | None) -> tuple[Any, Row | None]:
    """With its schema, if Kafka Connect has put one around it."""
    parsed = None if text is None else json.loads(text, parse_float=str)
    if isinstance(parsed, dict) and parsed.keys() in ({"schema", "payload"}, {"payload"}):
        return parsed["payload"], parsed.get("schema") or {}
    return parsed, None


def _key_of(key: bytes | None) -> Any:
    try:
        fields, schema = _payload(key)
    except ValueError:
        return key and key.hex()
    return _decoded(fields, schema) if isinstance(fields, dict) else fields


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
