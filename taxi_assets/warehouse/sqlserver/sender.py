"""Streaming the reader's rows to the server, by the quickest way that works."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
from duckdb import DuckDBPyRelation

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.runtime.scratch import Scratch
from taxi_assets.warehouse.sqlserver import bulk, ddl
from taxi_assets.warehouse.sqlserver.ledger import SqlServerLedger
from taxi_assets.warehouse.sqlserver.server import ServerError

# Up to this many rows, pyodbc has finished before bulk copy has logged in.
FEW_ROWS = 1000


class Sender:
    def __init__(
        self, ledger: SqlServerLedger, scratch: Scratch, reporter: Reporter, batch_size: int
    ) -> None:
        self._ledger = ledger
        self._server = ledger.server
        self._scratch, self._reporter, self._batch_size = scratch, reporter, batch_size

    def send(self, contract: Contract, layer: str, query: str, rows: int | None) -> None:
        """Put the rows of a DuckDB query in one of a fleet's tables. A failure can leave some."""
        table = ddl.fleet_tables(contract)[layer]
        with self._scratch.duckdb(share=0.5) as (db, _):
            rows = sql.count(db, f"({query})") if rows is None else rows
            if not rows:
                return
            db.execute("SET preserve_insertion_order = true")  # as the table's key has them
            relation = db.sql(query)
            if rows > FEW_ROWS and self._by_bulk_copy(table, relation, rows):
                return
            known = ddl.fleet_columns(contract)[layer]
            types = {name: known[name] for name in relation.columns}
            procedure = ddl.procedures(contract)["insert_raw"] if layer == "raw" else None
            with (
                self._ledger.transaction() as connection,
                closing(self._chunks(table, relation, rows)) as chunks,
            ):
                bulk.execute_many(self._server, connection, table, types, procedure, chunks)

    def _by_bulk_copy(self, table: str, relation: DuckDBPyRelation, rows: int) -> bool:
        """False if bulk copy cannot send even an empty stream, and so has sent nothing."""
        if self._server.bulk_copy_works is False or not bulk.has_bulk_copy():
            return False
        try:
            with closing(self._chunks(table, relation, rows)) as chunks:
                bulk.bulk_copy(self._server, table, chunks)
        except ServerError:
            if self._server.bulk_copy_works or not (
                obstacle := bulk.obstacle_to_bulk_copy(self._server, table)
            ):
                raise
            self._reporter.warn(f"Rows go through pyodbc, which is slower. Bulk copy: {obstacle}.")
            self._server.bulk_copy_works = False
            return False
        self._server.bulk_copy_works = True
        return True

    def _chunks(
        self, table: str, relation: DuckDBPyRelation, rows: int
    ) -> Generator[pa.RecordBatch, None, None]:
        """DuckDB makes the next while one is sent, so that the server never waits."""
        reader = relation.to_arrow_reader(self._batch_size)
        with (
            ThreadPoolExecutor(1) as ahead,
            self._reporter.progress(f"Sending rows to {table}", rows, "rows") as advance,
        ):
            coming = ahead.submit(next, reader, None)
            while (chunk := coming.result()) is not None:
                coming = ahead.submit(next, reader, None)
                yield chunk
                advance(len(chunk))
