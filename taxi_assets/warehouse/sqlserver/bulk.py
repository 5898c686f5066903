"""Sending rows to a table: by bulk copy with the `sqlserver` extra, and else through pyodbc."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec

import pyarrow as pa

from taxi_assets.warehouse.sqlserver.server import Server, odbc

Send = Callable[[pa.RecordBatch], None]
# pyodbc turns each value into an object, and reserves each text column's full width.
_PYODBC_ROWS = 2000


def can_bulk_copy(server: Server) -> bool:
    return find_spec("mssql_python") is not None and "DSN" not in server.address.values


@contextmanager
def bulk_copy(server: Server, table: str) -> Iterator[Send]:
    """Each chunk commits by itself, on a connection of its own."""
    import mssql_python

    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except (mssql_python.Error, RuntimeError) as error:
            raise server.explained(error) from None

    def send(rows: pa.RecordBatch) -> None:
        with explained():
            cursor.bulkcopy_arrow(
                table,
                rows,
                column_mappings=rows.schema.names,
                keep_nulls=True,
                timeout=server.timeout,
            )

    mssql_python.pooling(enabled=False)
    with explained():
        connection = mssql_python.connect(
            server.address.odbc(Driver=None), autocommit=True, timeout=server.address.login_timeout
        )
    with closing(connection):
        cursor = connection.cursor()
        yield send


@contextmanager
def execute_many(
    server: Server, table: str, types: dict[str, str], procedure: str | None
) -> Iterator[Send]:
    """Through the procedure, if one is given."""

    def send(rows: pa.RecordBatch) -> None:
        names = rows.schema.names
        statement = (
            f"EXEC {procedure} " + ", ".join(f"@{name} = ?" for name in names)
            if procedure
            else (
                f"INSERT INTO {table} ([{'], ['.join(names)}]) VALUES "
                f"({', '.join('?' * len(names))})"
            )
        )
        try:
            with closing(connection.cursor()) as cursor:
                cursor.fast_executemany = True
                for start in range(0, len(rows), _PYODBC_ROWS):
                    cursor.setinputsizes([_input_size(types[name]) for name in names])
                    columns = [
                        column.to_pylist() for column in rows.slice(start, _PYODBC_ROWS).columns
                    ]
                    cursor.executemany(statement, list(zip(*columns, strict=True)))
            connection.commit()
        except odbc().Error as error:
            raise server.explained(error) from None

    with closing(server.connect()) as connection:
        yield send


def _input_size(kind: str) -> tuple[int, int, int]:
    name, numbers = kind.partition("(")[0], [int(n) for n in re.findall(r"\d+(?=[,)])", kind)]
    if name == "DATETIME2":
        return odbc().SQL_TYPE_TIMESTAMP, 23, 3
    code = {"INT": "INTEGER", "NVARCHAR": "WVARCHAR", "CHAR": "WVARCHAR"}.get(name, name)
    size, scale, *_ = *numbers, 0, 0
    return getattr(odbc(), f"SQL_{code}"), size, scale
