"""Sending rows to a table: by bulk copy with the `sqlserver` extra, and else through pyodbc."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec

import pyarrow as pa

from taxi_assets.warehouse.sqlserver.server import Server, ServerError, odbc

Chunks = Iterable[pa.RecordBatch]
# pyodbc turns each value into an object, and reserves each text column's full width.
_PYODBC_ROWS = 2000


def has_bulk_copy() -> bool:
    return find_spec("mssql_python") is not None


def obstacle_to_bulk_copy(server: Server, table: str) -> str | None:
    """Tries it with no rows. Its client is its own, and cannot log in everywhere that ODBC can."""
    key = pa.schema(dict.fromkeys(("batch_id", "raw_id"), pa.int64()))
    try:
        bulk_copy(server, table, [pa.RecordBatch.from_pylist([], key)])
    except ServerError as error:
        if error.may_pass:
            raise
        return error.said
    return None


def bulk_copy(server: Server, table: str, chunks: Chunks) -> None:
    """Each chunk commits by itself, on a connection of its own."""
    import mssql_python

    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except Exception as error:  # its Rust core raises built-in kinds, and its parser another
            raise server.explained(error) from None

    mssql_python.pooling(enabled=False)
    with explained():
        connection = mssql_python.connect(
            server.address.odbc(Driver=None), autocommit=True, timeout=server.address.login_timeout
        )
    with closing(connection):
        cursor = connection.cursor()
        for chunk in chunks:
            with explained():
                cursor.bulkcopy_arrow(
                    table,
                    chunk,
                    column_mappings=chunk.schema.names,
                    keep_nulls=True,
                    timeout=server.timeout,
                )


def execute_many(
    server: Server, table: str, types: dict[str, str], procedure: str | None, chunks: Chunks
) -> None:
    """`types` are those of the chunks' columns. Rows go through the procedure, if one is given."""
    statement = (
        f"EXEC {procedure} " + ", ".join(f"@{name} = ?" for name in types)
        if procedure
        else f"INSERT INTO {table} ([{'], ['.join(types)}]) VALUES ({', '.join('?' * len(types))})"
    )
    sizes = [_input_size(kind) for kind in types.values()]
    try:
        with closing(server.connect()) as connection:
            cursor = connection.cursor()
            cursor.fast_executemany = True
            for chunk in chunks:
                for start in range(0, len(chunk), _PYODBC_ROWS):
                    columns = chunk.slice(start, _PYODBC_ROWS).columns
                    rows = zip(*(column.to_pylist() for column in columns), strict=True)
                    cursor.setinputsizes(sizes)
                    cursor.executemany(statement, list(rows))
                    while cursor.nextset():  # ODBC drops the calls whose results are not read
                        pass
                connection.commit()
    except odbc().Error as error:
        raise server.explained(error) from None


def _input_size(kind: str) -> tuple[int, int, int]:
    name, numbers = kind.partition("(")[0], [int(n) for n in re.findall(r"\d+(?=[,)])", kind)]
    if name == "DATETIME2":
        return odbc().SQL_TYPE_TIMESTAMP, 23, 3
    code = {"INT": "INTEGER", "NVARCHAR": "WVARCHAR", "CHAR": "WVARCHAR"}.get(name, name)
    size, scale, *_ = *numbers, 0, 0
    return getattr(odbc(), f"SQL_{code}"), size, scale
