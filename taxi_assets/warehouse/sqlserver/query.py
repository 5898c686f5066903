"""Read-only T-SQL, with its result streamed into DuckDB."""

import datetime
import re
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa

from taxi_assets import sql
from taxi_assets.errors import TaxiError
from taxi_assets.warehouse.sqlserver.server import Server, odbc

# T-SQL needs no semicolon between statements, so each word that can begin one that writes is out.
_WRITING = re.compile(
    r"(?i)(?:(?<![\w@#$])|(?<![\w@#$])[\d.$]\w*)(insert|update|updatetext|writetext|delete|"
    r"merge|into|exec|execute|create|alter|drop"
    r"|truncate|grant|revoke|deny|commit|rollback|backup|restore|dbcc|kill|shutdown|"
    r"reconfigure|set|setuser"
    r"|checkpoint|disable|enable|openrowset|openquery|opendatasource)(?![\w@#$])"
)
_NOT_CODE = re.compile(
    r"""'[^']*'|"[^"]*"|\[(?:[^\]]|\]\])*\]|--[^\r\n]*|/\*(?:(?!/\*).)*?\*/""", re.DOTALL
)
_ARROW = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    bytes: pa.binary(),
    bytearray: pa.binary(),
    datetime.datetime: pa.timestamp("us"),
    datetime.date: pa.date32(),
    datetime.time: pa.time64("us"),
}
_ROWS_AT_A_TIME = 10_000


def query_server(db: sql.Duck, server: Server, query: str) -> duckdb.DuckDBPyRelation:
    code = _NOT_CODE.sub(" ", query)
    if not re.match(r"(?i)[\s;(]*(select|with)\b", code) or _WRITING.search(code) or "/*" in code:
        raise TaxiError("`taxi sql` is read-only, and runs one SELECT at a time.")
    return db.from_arrow(arrow_rows(server, query))


def arrow_rows(server: Server, query: str) -> pa.RecordBatchReader:
    """The connection never commits, and closes with the last row."""
    stream = _stream(server, query)
    return pa.RecordBatchReader.from_batches(next(stream), stream)


def _stream(server: Server, query: str) -> Iterator[Any]:
    try:
        with closing(server.connect()) as connection:
            cursor = connection.execute(query)
            if not cursor.description:
                raise TaxiError("The query gives no rows to show.")
            rows = cursor.fetchmany(_ROWS_AT_A_TIME)
            schema = pa.schema(
                [_field(at, *column) for at, column in enumerate(cursor.description, 1)]
            )
            yield schema
            while rows:
                yield pa.record_batch(list(zip(*rows, strict=True)), schema=schema)
                rows = cursor.fetchmany(_ROWS_AT_A_TIME)
    except odbc().Error as error:
        raise server.explained(error) from None


def _field(position: int, name: str, kind: type, *sizes: Any) -> pa.Field:
    _, _, _, scale, _ = sizes
    arrow = pa.decimal128(38, scale) if kind is Decimal else _ARROW.get(kind, pa.string())
    return pa.field(name or f"column{position}", arrow)
