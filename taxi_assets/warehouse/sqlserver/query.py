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
from taxi_assets.runtime.ctrl_c import cancelled_by_ctrl_c
from taxi_assets.warehouse.sqlserver.server import Server, odbc

# T-SQL needs no semicolon between statements, so each word that can begin one that writes is out.
# Nor does it need a space after a number: `SELECT 1DELETE t` is two statements.
_WRITING = re.compile(
    r"""(?<![\w@#$]) (?:[\d$][\w$.]*?)? (
        insert | update | updatetext | writetext | delete | merge | into | bulk | truncate
        | create | alter | drop | add | grant | revoke | deny | disable | enable
        | exec | execute | openrowset | openquery | opendatasource
        | begin | commit | rollback | save | set | setuser | revert | use(?!\s+(?:hint|plan)\b)
        | declare | open | close | while | goto | waitfor | raiserror
        | (?:end|get|move|on)\s+conversation | receive
        | backup | restore | dump | load | dbcc | kill | shutdown | reconfigure | checkpoint
        # A rollback does not give a sequence its number back.
        | next\s+value\s+for
        # These hints take locks that would hold up a load.
        | updlock | xlock | tablock | tablockx | holdlock | serializable | repeatableread
        | readcommittedlock
    ) (?![\w@#$])""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
# A second statement; an ODBC escape other than a literal or a function, since {call} is EXEC; and
# what the server might divide otherwise than we do, such as a nested comment.
_UNCHECKABLE = re.compile(r"(?i);|\{(?!\s*(?:d|t|ts|guid|fn|oj|escape)\b)|/\*|--|\\")
_NOT_CODE = re.compile(
    r"""'[^']*'|"[^"]*"|\[(?:[^\]]|\]\])*\]"""
    r"|--(?!\(\*)[^\r\n]*(?=\r?\n|\Z)"  # `--(*` opens the long form of an ODBC escape
    r"|/\*(?:(?!/\*).)*?\*/",
    re.DOTALL,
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
    _refuse_writes(query)
    stream = _stream(server, query)
    return db.from_arrow(pa.RecordBatchReader.from_batches(next(stream), stream))


def _refuse_writes(query: str) -> None:
    rule = "`taxi sql` is read-only, and runs one SELECT at a time."
    code = _NOT_CODE.sub(" ", query).strip("; \t\r\n")
    if not re.match(r"(?i)[\s(]*(select|with)\b", code) or "\0" in query:
        raise TaxiError(rule)
    if found := _WRITING.search(code):
        words = " ".join(found[1].upper().split())
        raise TaxiError(f"{rule} Take out {words}; if it is a name, put it in [brackets].")
    if found := _UNCHECKABLE.search(code):
        raise TaxiError(f"{rule} What follows its `{found[0]}` cannot be checked; take that out.")


def _stream(server: Server, query: str) -> Iterator[Any]:
    """The schema, then the rows. The connection never commits, and closes with the last row."""
    try:
        with (
            closing(server.connect()) as connection,
            cancelled_by_ctrl_c((cursor := connection.cursor()).cancel),
        ):
            cursor.execute(query)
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
