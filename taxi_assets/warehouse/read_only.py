"""Refusing DuckDB queries that could write, judged by DuckDB's own parse tree.

A statement's type is not enough: a SELECT may hold COPY or INSERT in a WITH at any depth, and
some table functions write files or run SQL of their own.
"""

import json
import re
from typing import Any

import duckdb

from taxi_assets import sql
from taxi_assets.errors import TaxiError

_EXPLAIN = re.compile(r"(?i)^\s*explain(\s+analyze)?\b")
_READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_READING_TABLE_FUNCTIONS = re.compile(
    r"(read|parquet|duckdb|pragma)_\w+|(delta|iceberg|sqlite)_scan|sniff_csv|glob|query_table"
    r"|range|generate_series|unnest|repeat|repeat_row|json_each|json_tree"
    r"|summary|histogram|histogram_values|pg_timezone_names|icu_calendar_names"
    r"|test_all_types|test_vector_types"
)
# json_serialize_plan binds the SQL that it is given, and some table functions act when bound.
_WRITING_SCALAR_FUNCTIONS = {"nextval", "setval", "write_log", "json_serialize_plan"}


def refuse_writes(db: sql.Duck, query: str) -> None:
    """Raise a TaxiError unless `query` is one statement that only reads. Nothing is run.

    A syntax error is raised as DuckDB's own, which shows the place.
    """
    query = _EXPLAIN.sub("", query)
    kinds = [statement.type for statement in db.extract_statements(query)]
    if kinds != [duckdb.StatementType.SELECT]:
        # Without IN, DuckDB turns a PIVOT into a CREATE TYPE and a SELECT.
        is_pivot = re.search(r"(?i)\bpivot(_wider)?\b", query)
        raise _refusal("A PIVOT must list its values: ON column IN (1, 2)." if is_pivot else "")
    (text,) = sql.one_row(db, f"SELECT json_serialize_sql({sql.literal(query)})")
    try:
        tree = json.loads(text, object_hook=lambda part: _checked(db, part))
    except RecursionError:
        raise _refusal("This one is nested too deeply to be checked; simplify it.") from None
    if tree["error"] or len(tree["statements"]) != 1:
        raise _refusal()


def _checked(db: sql.Duck, part: dict[str, Any]) -> dict[str, Any]:
    kind = part.get("type")
    if not isinstance(kind, str):
        return part
    if kind.endswith("_NODE") and kind not in _READING_NODES:
        raise _refusal(
            f"Take out its {kind.partition('_')[0]}; `--format csv` with `> FILE` saves a result."
        )
    if kind == "TABLE_FUNCTION":
        name = _name(part["function"])
        if name == "query":
            refuse_writes(db, _only_string_argument(part["function"]))
        elif not _READING_TABLE_FUNCTIONS.fullmatch(name):
            raise _refusal(f"Take out {name}(), which is not a function known only to read.")
    if kind == "FUNCTION" and _name(part) in _WRITING_SCALAR_FUNCTIONS:
        raise _refusal(f"Take out {_name(part)}(), which can write.")
    return part


def _name(call: dict[str, Any]) -> str:
    return str(call.get("function_name", "")).lower()


def _only_string_argument(call: dict[str, Any]) -> str:
    match call.get("arguments"):
        case [{"expression": {"literal": {"kind": "STRING", "text": str(text)}}}]:
            return text
    raise _refusal("Give query() one plain string, so that it can be checked.")


def _refusal(next_step: str = "") -> TaxiError:
    return TaxiError(f"`taxi sql` is read-only, and runs one SELECT at a time. {next_step}".strip())
