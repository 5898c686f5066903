"""Sending rows to a table: by bulk copy with the `sqlserver` extra, and else through pyodbc."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from importlib.util import find_spec

import pyarrow as pa

from taxi_assets.errors import TaxiError
from taxi_assets.warehouse.sqlserver.server import Server, odbc

Chunks = Iterable[pa.RecordBatch]
# pyodbc turns each value into an object, and reserves each text column's full width.
_PYODBC_ROWS = 2000


class NoBulkCopy(TaxiError):
    """Bulk copy has a client of its own, which cannot log in everywhere that ODBC can."""


def has_bulk_copy() -> bool:
    return find_spec("mssql_python") is not None


def bulk_copy(server: Server, table: str, schema: pa.Schema, chunks: Chunks) -> None:
    """Commits as it goes, on a connection of its own. `NoBulkCopy` leaves `chunks` untouched."""
    import mssql_python

    has_begun = False
    interruption: BaseException | None = None

    def feed() -> Iterator[pa.RecordBatch]:
        nonlocal has_begun, interruption
        has_begun = True
        yield pa.RecordBatch.from_pylist([], schema)  # the driver wants at least one
        try:
            yield from chunks
        except GeneratorExit:
            raise
        except BaseException as error:  # the driver would pass on only its text
            interruption = error

    mssql_python.pooling(enabled=False)
    address = server.address
    try:
        with closing(
            mssql_python.connect(
                address.odbc(Driver=None), autocommit=True, timeout=address.login_timeout
            )
        ) as connection:
            connection.cursor().bulkcopy_arrow(
                table,
                feed(),
                batch_size=server.rows_in_a_commit,
                column_mappings=schema.names,
                keep_nulls=True,
                timeout=server.timeout,
            )
    except Exception as error:  # its Rust core raises built-in kinds, and its parser another
        failure = server.explained(error)
        if has_begun or failure.may_pass:
            raise interruption or failure from None
        raise NoBulkCopy(failure.said) from None
    if interruption:
        raise interruption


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
