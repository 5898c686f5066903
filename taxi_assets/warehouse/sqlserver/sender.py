"""Streaming the reader's rows to the server, by the quickest way that works."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from taxi_assets.contracts.model import Contract
from taxi_assets.warehouse.sqlserver import bulk, ddl
from taxi_assets.warehouse.sqlserver.server import Server
from taxi_assets.worker import Worker

_FEW_ROWS = 5000


class Sender:
    def __init__(self, server: Server, worker: Worker) -> None:
        self._server = server
        self._worker = worker

    def send(self, contract: Contract, layer: str, query: str, expected: int | None) -> None:
        """Put the rows of a DuckDB query in one of a fleet's tables."""
        table, settings = ddl.fleet_tables(contract)[layer], self._worker.settings
        with (
            self._worker.duckdb(share=0.5) as (db, _),
            self._worker.reporter.progress(
                f"Sending rows to {table}", expected, " rows"
            ) as advance,
        ):
            db.execute("SET preserve_insertion_order = true")  # as the table's key has them
            reader = db.sql(query).to_arrow_reader(settings.bulk_copy_batch_size)
            full = full_chunks(reader, settings.bulk_copy_batch_size)
            first = next(full, None)
            if first is None:
                return

            def chunks() -> Iterator[pa.RecordBatch]:
                for chunk in chain([first], full):
                    yield chunk
                    advance(len(chunk))

            # A few rows arrive through pyodbc before bulk copy would have logged in.
            is_few = layer == "marks" and len(first) < min(_FEW_ROWS, settings.bulk_copy_batch_size)
            if not is_few and self._can_bulk_copy(contract):
                bulk.bulk_copy(self._server, table, chunks())
            else:
                known = ddl.fleet_columns(contract)[layer]
                types = {name: known[name] for name in reader.schema.names}
                procedure = ddl.procedures(contract)["insert_raw"] if layer == "raw" else None
                bulk.execute_many(self._server, table, types, procedure, chunks())

    def _can_bulk_copy(self, contract: Contract) -> bool:
        if self._server.bulk_copy_works is None and bulk.has_bulk_copy():
            obstacle = bulk.obstacle_to_bulk_copy(self._server, contract.tables["raw"])
            if obstacle:
                self._worker.reporter.warn(
                    f"Rows go through pyodbc, which is slower. Bulk copy: {obstacle}."
                )
            self._server.bulk_copy_works = not obstacle
        return bool(self._server.bulk_copy_works)


def full_chunks(pieces: bulk.Chunks, size: int) -> Iterator[pa.RecordBatch]:
    """DuckDB cuts a chunk short at each row group's end, and each chunk costs a login."""
    rest: list[pa.RecordBatch] = []
    for piece in pieces:
        rows = pa.concat_batches([*rest, piece])
        while len(rows) >= size:
            yield rows[:size]
            rows = rows[size:]
        rest = [rows]
    yield from filter(len, rest)
