"""Streaming the reader's rows to the server, by the quickest way that works."""

from collections.abc import Iterator

import pyarrow as pa

from taxi_assets import sql
from taxi_assets.contract import MAX_TEXT_LENGTH
from taxi_assets.locks import Worker
from taxi_assets.settings import Settings
from taxi_assets.staging.trips_scan import parquet, trips_in
from taxi_assets.warehouse.base import Load
from taxi_assets.warehouse.sqlserver import bulk, ddl
from taxi_assets.warehouse.sqlserver.server import Server

_ROWS_IN_A_CHUNK = 20_000


class Sender:
    def __init__(self, server: Server, settings: Settings, worker: Worker) -> None:
        self._server = server
        self._settings = settings
        self._worker = worker
        self._uses_bulk_copy = bulk.has_bulk_copy()

    def send(self, load: Load, layer: str, expected: int, **options: bool) -> None:
        if not expected:
            return
        contract, prepared, table = load.contract, load.prepared, load.contract.tables[layer]
        query = sql.render(
            f"duckdb/for_server/{layer}",
            contract=contract,
            batch=load.batch,
            rows=load.raw_rows,
            trips=trips_in(contract, prepared.trips),
            reversed=parquet(prepared.reversed),
            width=MAX_TEXT_LENGTH,
            **options,
        )
        with (
            sql.connect(self._worker.new_folder(), self._settings.memory_limit_mb // 2) as db,
            load.reporter.progress(f"Sending rows to {table}", expected, " rows") as advance,
        ):
            reader = db.sql(query).to_arrow_reader(_ROWS_IN_A_CHUNK)

            def chunks() -> Iterator[pa.RecordBatch]:
                for chunk in reader:
                    yield chunk
                    advance(len(chunk))

            self._deliver(load, layer, reader.schema, chunks())

    def _deliver(self, load: Load, layer: str, schema: pa.Schema, chunks: bulk.Chunks) -> None:
        contract, table = load.contract, load.contract.tables[layer]
        if self._uses_bulk_copy:
            try:
                bulk.bulk_copy(self._server, table, schema, chunks)
                return
            except bulk.NoBulkCopy as why:
                self._uses_bulk_copy = False
                load.reporter.warn(f"Rows go through pyodbc, which is slower. Bulk copy: {why}.")
        types = ddl.fleet_columns(contract)[layer]
        procedure = ddl.procedures(contract)["insert_raw"] if layer == "raw" else None
        bulk.execute_many(
            self._server, table, {n: types[n] for n in schema.names}, procedure, chunks
        )
