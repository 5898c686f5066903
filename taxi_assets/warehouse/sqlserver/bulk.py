"""Sending rows to a table: by bulk copy with the `sqlserver` extra, and else through pyodbc."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from taxi_assets.warehouse.sqlserver.connection_string import ENTRA_DEFAULT, PUBLIC_CLOUD
from taxi_assets.warehouse.sqlserver.server import Server, ServerError, odbc

Chunks = Iterable[pa.RecordBatch]
# pyodbc turns each value into an object, and reserves each text column's full width.
_PYODBC_ROWS = 2000


def has_bulk_copy() -> bool:
    return find_spec("mssql_python") is not None


def obstacle_to_bulk_copy(server: Server, table: str) -> str | None:
    """Try bulk copy with no rows. Its separate client cannot log in everywhere that ODBC can."""
    key = pa.schema(dict.fromkeys(("batch_id", "raw_id"), pa.int64()))
    try:
        bulk_copy(server, table, [pa.RecordBatch.from_pylist([], key)])
    except ServerError as error:
        server.connect().close()  # raises if it is the server that is down
        return error.said
    return None


def bulk_copy(server: Server, table: str, chunks: Chunks) -> None:
    """One stream, committed in pieces, on a connection of its own. There must be a first chunk."""
    import mssql_python

    rest, own_errors = iter(chunks), list[BaseException]()
    first = next(rest)

    def stream() -> Iterator[pa.RecordBatch]:
        try:
            yield first
            yield from rest
        except GeneratorExit:
            raise
        except BaseException as error:  # the client would pass it off as one of its own
            own_errors.append(error)
            raise

    mssql_python.pooling(enabled=False)
    size = server.address.packet_size
    changes = {"Driver": None, "PacketSize": str(size) if size else None}
    options: dict[str, Any] = {"autocommit": True, "timeout": server.address.login_timeout}
    is_entra = server.address.values.get("Authentication") == ENTRA_DEFAULT
    if is_entra and server.cloud != PUBLIC_CLOUD:
        changes |= dict.fromkeys(("Authentication", "UID", "PWD", "Trusted_Connection"))
        options["token_provider"] = server
    try:
        with closing(mssql_python.connect(server.address.odbc(**changes), **options)) as connection:
            connection.cursor().bulkcopy_arrow(
                table,
                stream(),
                column_mappings=first.schema.names,
                batch_size=server.rows_in_a_commit,
                keep_nulls=True,
                timeout=server.timeout,
            )
    except Exception as error:  # its Rust core raises built-in kinds, and its parser another
        raise own_errors[0] if own_errors else server.explained(error) from None


def execute_many(
    server: Server,
    connection: sa.Connection,
    table: str,
    types: dict[str, str],
    procedure: str | None,
    chunks: Chunks,
) -> None:
    """`types` are those of the chunks' columns. Rows go through the procedure, if one is given."""
    statement = (
        f"EXEC {procedure} " + ", ".join(f"@{name} = ?" for name in types)
        if procedure
        else f"INSERT INTO {table} ([{'], ['.join(types)}]) VALUES ({', '.join('?' * len(types))})"
    )
    sizes = [_input_size(kind) for kind in types.values()]
    try:
        with closing(connection.connection.cursor()) as opened:
            cursor: Any = opened
            cursor.fast_executemany = True
            for chunk in chunks:
                for start in range(0, len(chunk), _PYODBC_ROWS):
                    columns = chunk.slice(start, _PYODBC_ROWS).columns
                    rows = zip(*(column.to_pylist() for column in columns), strict=True)
                    cursor.setinputsizes(sizes)
                    cursor.executemany(statement, list(rows))
                    while cursor.nextset():  # ODBC drops the calls whose results are not read
                        pass
    except odbc().Error as error:
        raise server.explained(error) from None


def _input_size(kind: str) -> tuple[int, int, int]:
    name, numbers = kind.partition("(")[0], [int(n) for n in re.findall(r"\d+(?=[,)])", kind)]
    if name == "BINARY":
        return odbc().SQL_VARBINARY, numbers[0], 0
    if name == "DATETIME2":
        return odbc().SQL_TYPE_TIMESTAMP, 23, 3
    codes = {"INT": "INTEGER"} | dict.fromkeys(("NVARCHAR", "VARCHAR", "CHAR"), "WVARCHAR")
    size, scale, *_ = *numbers, 0, 0
    return getattr(odbc(), f"SQL_{codes.get(name, name)}"), size, scale
