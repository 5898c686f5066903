"""Printing a query's result. DuckDB writes the lines, so millions of rows stream out quickly."""

import json
import sys
from collections.abc import Callable, Iterator
from itertools import islice

from duckdb import DuckDBPyRelation

from taxi_assets import sql
from taxi_assets.cli.output import note, say, say_table
from taxi_assets.operations.reading import exact_values, inert_text

_TABLE_ROWS = 1000
_NUMBERS = ("int", "decimal", "double", "float")


def print_table(result: DuckDBPyRelation) -> None:
    texts = ", ".join(
        f"coalesce(CAST({value} AS VARCHAR), 'NULL')" for value in exact_values(result)
    )
    rows = result.project(texts).limit(_TABLE_ROWS + 1).fetchall()
    if result.columns == ["explain_key", "explain_value"]:
        say("\n".join(plan for _, plan in rows))
        return
    say_table(
        result.columns, rows[:_TABLE_ROWS], [kind.id.endswith(_NUMBERS) for kind in result.types]
    )
    if len(rows) > _TABLE_ROWS:
        note(f"These are the first {_TABLE_ROWS:,} rows; --format csv gives them all.")


def print_csv(result: DuckDBPyRelation) -> None:
    fields = [
        f"coalesce({_csv_text(f'CAST({value} AS VARCHAR)')}, '')"
        if not kind.id.endswith((*_NUMBERS, "timestamp", "date", "boolean", "blob"))
        else value
        for value, kind in zip(exact_values(result), result.types, strict=True)
    ]
    header = [_csv_text(sql.literal(name)) for name in result.columns]
    with sql.connect() as db:
        (first,) = sql.one_row(db, f"SELECT {_joined(header)}")
    opening = f"{first}\n"  # held back, so that a query that fails prints nothing
    for chunk in _chunks(result, _joined(fields)):
        _write(opening + "\n".join(chunk) + "\n")
        opening = ""
    _write(opening)


def print_json(result: DuckDBPyRelation) -> None:
    members = [
        f"{sql.literal(json.dumps(name) + ': ')} || coalesce({_json_value(value, kind.id)}, 'null')"
        for name, value, kind in zip(
            result.columns, exact_values(result), result.types, strict=True
        )
    ]
    opening = "[\n"
    for chunk in _chunks(result, "'{' || concat_ws(', ', " + ", ".join(members) + ") || '}'"):
        _write(opening + ",\n".join(chunk))
        opening = ",\n"
    _write("[]\n" if opening == "[\n" else "\n]\n")


PRINTERS: dict[str, Callable[[DuckDBPyRelation], None]] = {
    "table": print_table,
    "csv": print_csv,
    "json": print_json,
}


def _csv_text(text: str) -> str:
    """Quoted where CSV needs it, and with an apostrophe where a spreadsheet would see a formula."""
    safe = inert_text(text)
    quoted = f"'\"' || replace({safe}, '\"', '\"\"') || '\"'"
    return f"if(regexp_matches({text}, '[\",;\\t\\r\\n]'), {quoted}, {safe})"


def _json_value(value: str, kind: str) -> str:
    if kind in ("double", "float"):
        return f"if(isfinite({value}), CAST({value} AS VARCHAR), NULL)"
    return f"CAST(to_json({value}) AS VARCHAR)"


def _joined(fields: list[str]) -> str:
    return "concat(" + ", ',', ".join(fields) + ")"


def _chunks(result: DuckDBPyRelation, line: str) -> Iterator[list[str]]:
    rows = result.project(line).iter_rows(20_000)
    return iter(lambda: [text for (text,) in islice(rows, 20_000)], [])


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
