"""Putting a batch's rows in landing and staging, and taking them out.

Both commit in pieces, since a transaction holds its log until it ends. The ledger says when a
batch's rows are whole.
"""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import sqlalchemy as sa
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
    def __init__(self, ledger: SqlServerLedger, scratch: Scratch, reporter: Reporter) -> None:
        self._ledger = ledger
        self._server = ledger.server
        self._scratch, self._reporter = scratch, reporter

    def pieces(self, batch_id: int, *tables: str) -> list[tuple[int, int]]:
        """Ranges of raw_id that cover a batch's rows, each small enough for one commit."""
        ends: list[int] = []
        for table in tables:
            query = f"SELECT MIN(raw_id), MAX(raw_id) FROM {table} WHERE batch_id = {batch_id}"
            ends += [end for end in self._ledger.select(sa.text(query))[0] if end is not None]
        size = self._server.rows_in_a_commit
        starts = range(min(ends), max(ends) + 1, size) if ends else ()
        return [(start, start + size - 1) for start in starts]

    def empty(self, table: str, batch_id: int) -> None:
        for first, last in self.pieces(batch_id, table):
            with self._ledger.transaction() as connection:
                connection.exec_driver_sql(
                    f"DELETE FROM {table} "
                    f"WHERE batch_id = {batch_id} AND raw_id BETWEEN {first} AND {last}"
                )

    def send(
        self, contract: Contract, layer: str, batch_id: int, query: str, rows: int | None
    ) -> None:
        """Replace a batch's rows with those of a DuckDB query. A failure can leave some."""
        table = ddl.fleet_tables(contract)[layer]
        self.empty(table, batch_id)
        with self._scratch.duckdb(share=0.5) as (db, _):
            rows = sql.count(db, f"({query})") if rows is None else rows
            if not rows:
                return
            db.execute("SET preserve_insertion_order = true")  # as the table's key has them
            relation = db.sql(query)
            if rows > FEW_ROWS:
                if self._by_bulk_copy(table, relation, rows):
                    return
                self.empty(table, batch_id)  # of any pieces that it committed
            known = ddl.fleet_columns(contract)[layer]
            types = {name: known[name] for name in relation.columns}
            procedure = ddl.procedures(contract)["insert_raw"] if layer == "raw" else None
            with closing(self._chunks(table, relation, rows)) as chunks:
                for chunk in chunks:
                    with self._ledger.transaction() as connection:
                        bulk.execute_many(
                            self._server, connection, table, types, procedure, [chunk]
                        )

    def _by_bulk_copy(self, table: str, relation: DuckDBPyRelation, rows: int) -> bool:
        """False if bulk copy cannot send even an empty stream."""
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
        reader = relation.to_arrow_reader(self._server.rows_in_a_commit)
        with (
            ThreadPoolExecutor(1) as ahead,
            self._reporter.progress(f"Sending rows to {table}", rows, "rows") as advance,
        ):
            coming = ahead.submit(next, reader, None)
            while (chunk := coming.result()) is not None:
                coming = ahead.submit(next, reader, None)
                yield chunk
                advance(len(chunk))
