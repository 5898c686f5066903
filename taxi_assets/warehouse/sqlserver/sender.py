"""Streaming the reader's rows to the server, by the quickest way that works."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.warehouse.sqlserver import bulk, ddl
from taxi_assets.warehouse.sqlserver.ledger import SqlServerLedger
from taxi_assets.worker import Worker

# So few arrive through pyodbc before bulk copy would have logged in.
FEW_ROWS = 1000


class Sender:
    def __init__(self, ledger: SqlServerLedger, worker: Worker) -> None:
        self._ledger = ledger
        self._server = ledger.server
        self._worker = worker

    def send(self, contract: Contract, layer: str, query: str, rows: int | None) -> None:
        """Put the rows of a DuckDB query in one of a fleet's tables. A failure can leave some."""
        table, worker = ddl.fleet_tables(contract)[layer], self._worker
        with worker.duckdb(share=0.5) as (db, _), ThreadPoolExecutor(1) as ahead:
            rows = sql.count(db, f"({query})") if rows is None else rows
            if not rows:
                return
            db.execute("SET preserve_insertion_order = true")  # as the table's key has them
            reader = db.sql(query).to_arrow_reader(worker.settings.bulk_copy_batch_size)

            def chunks() -> Iterator[pa.RecordBatch]:
                """DuckDB makes the next while one is sent, so that the server never waits."""
                with worker.reporter.progress(f"Sending rows to {table}", rows, "rows") as advance:
                    coming = ahead.submit(next, reader, None)
                    while (chunk := coming.result()) is not None:
                        coming = ahead.submit(next, reader, None)
                        yield chunk
                        advance(len(chunk))

            if rows > FEW_ROWS and self._can_bulk_copy(contract):
                bulk.bulk_copy(self._server, table, chunks())
                return
            known = ddl.fleet_columns(contract)[layer]
            types = {name: known[name] for name in reader.schema.names}
            procedure = ddl.procedures(contract)["insert_raw"] if layer == "raw" else None
            with self._ledger.transaction() as connection:
                bulk.execute_many(self._server, connection, table, types, procedure, chunks())

    def _can_bulk_copy(self, contract: Contract) -> bool:
        if not bulk.has_bulk_copy():
            return False
        if self._server.bulk_copy_works is None:
            obstacle = bulk.obstacle_to_bulk_copy(self._server, contract.tables["raw"])
            if obstacle:
                self._worker.reporter.warn(
                    f"Rows go through pyodbc, which is slower. Bulk copy: {obstacle}."
                )
            self._server.bulk_copy_works = not obstacle
        return bool(self._server.bulk_copy_works)
