"""The Delta type that holds each of DuckDB's without loss, for an export's columns."""

from typing import Any

import duckdb
from duckdb import DuckDBPyRelation
from duckdb.sqltypes import DuckDBPyType

from taxi_assets import sql
from taxi_assets.errors import TaxiError

_WIDEST = ("DECIMAL(38, 0)", "decimal(38,0)")  # a value of more digits fails the cast
_TEXT = ("VARCHAR", "string")
_CLOCK = ("TIMESTAMP", "timestamp_ntz")
_INSTANT = ("TIMESTAMPTZ", "timestamp")
# By DuckDB's id: what it is cast to, and Delta's name for that. Delta has no unsigned types.
_SIMPLE = {
    "boolean": ("BOOLEAN", "boolean"),
    "tinyint": ("TINYINT", "byte"),
    **dict.fromkeys(("smallint", "utinyint"), ("SMALLINT", "short")),
    **dict.fromkeys(("integer", "usmallint", "null", '"null"'), ("INTEGER", "integer")),
    **dict.fromkeys(("bigint", "uinteger"), ("BIGINT", "long")),
    "ubigint": ("DECIMAL(20, 0)", "decimal(20,0)"),
    **dict.fromkeys(("hugeint", "uhugeint", "bignum"), _WIDEST),
    "float": ("FLOAT", "float"),
    "double": ("DOUBLE", "double"),
    **dict.fromkeys(("varchar", "uuid", "enum"), _TEXT),
    "blob": ("BLOB", "binary"),
    "date": ("DATE", "date"),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms"), _CLOCK),
    "timestamp with time zone": _INSTANT,
}


class _NoSuchType(Exception):
    pass


def for_delta(
    rows: DuckDBPyRelation, *, ordinary_timestamps: bool
) -> tuple[DuckDBPyRelation, dict[str, Any]]:
    """The rows in types that Delta has, and their schema as its log spells it.

    An ordinary timestamp keeps the clock's reading and calls it UTC. Converting it would take a
    guess in the hour that autumn repeats.
    """
    rows = rows.project("*")  # which numbers the names that repeat
    values, types = [], {}
    for name, kind in zip(rows.columns, rows.types, strict=True):
        try:
            cast, types[name] = _nearest(kind, ordinary_timestamps)
        except _NoSuchType:
            raise TaxiError(
                f"Delta cannot hold the column {name}, of type {kind}. Cast it in the query, or "
                "export Parquet."
            ) from None
        value = sql.identifier(name)
        if kind.id == "timestamp" and ordinary_timestamps:
            # The same as the cast, which is far slower since it consults a calendar.
            value = f"make_timestamptz(epoch_us({value}))"
        elif kind.id == "bignum":
            value = f"CAST(CAST({value} AS VARCHAR) AS {cast})"
        elif kind != duckdb.sqltype(cast):
            value = f"CAST({value} AS {cast})"
        values.append(f"{value} AS {sql.identifier(name)}")
    return rows.project(", ".join(values)), _struct(types)


def _nearest(kind: DuckDBPyType, ordinary_timestamps: bool) -> tuple[str, Any]:
    if found := _SIMPLE.get(kind.id):
        return _INSTANT if found == _CLOCK and ordinary_timestamps else found
    if kind.id == "decimal":
        return str(kind), str(kind).lower()
    if kind.id not in ("list", "array", "map", "struct"):
        raise _NoSuchType
    parts = {
        name: _nearest(part, ordinary_timestamps)
        for name, part in kind.children
        if isinstance(part, DuckDBPyType)  # and not an array's length
    }
    if kind.id == "struct":
        if not all(parts):
            raise _NoSuchType
        fields = ", ".join(f"{sql.identifier(name)} {cast}" for name, (cast, _) in parts.items())
        return f"STRUCT({fields})", _struct({name: part for name, (_, part) in parts.items()})
    if kind.id == "map":
        (key_cast, key), (cast, value) = parts.values()
        mapping = {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
        return f"MAP({key_cast}, {cast})", mapping
    ((cast, element),) = parts.values()
    return f"{cast}[]", {"type": "array", "elementType": element, "containsNull": True}


def _struct(types: dict[str, Any]) -> dict[str, Any]:
    fields = [{"name": n, "type": t, "nullable": True, "metadata": {}} for n, t in types.items()]
    return {"type": "struct", "fields": fields}
