"""Streaming the reader's rows to the server, by the quickest way that works."""

from collections.abc import Iterator

import pyarrow as pa

from taxi_assets import sql
from taxi_assets.contracts.model import MAX_TEXT_LENGTH
from taxi_assets.locks import Worker
from taxi_assets.settings import Settings
from taxi_assets.staging.trips_scan import parquet, trips_in
from taxi_assets.warehouse.base import Load
from taxi_assets.warehouse.sqlserver import bulk, ddl
from taxi_assets.warehouse.sqlserver.server import Server


class Sender:
    def __init__(self, server: Server, settings: Settings, worker: Worker) -> None:
        self._server = server
        self._settings = settings
        self._worker = worker
        self._bulk_copy_works: bool | None = None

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
            size = self._settings.bulk_copy_batch_size
            reader = db.sql(query).to_arrow_reader(size)

            def chunks() -> Iterator[pa.RecordBatch]:
                for chunk in full_chunks(reader, size):
                    yield chunk
                    advance(len(chunk))

            if self._can_bulk_copy(load):
                bulk.bulk_copy(self._server, table, chunks())
            else:
                known = ddl.fleet_columns(contract)[layer]
                types = {name: known[name] for name in reader.schema.names}
                procedure = ddl.procedures(contract)["insert_raw"] if layer == "raw" else None
                bulk.execute_many(self._server, table, types, procedure, chunks())

    def _can_bulk_copy(self, load: Load) -> bool:
        if self._bulk_copy_works is None and bulk.has_bulk_copy():
            obstacle = bulk.obstacle_to_bulk_copy(self._server, load.contract.tables["raw"])
            if obstacle:
                load.reporter.warn(
                    f"Rows go through pyodbc, which is slower. Bulk copy: {obstacle}."
                )
            self._bulk_copy_works = not obstacle
        return bool(self._bulk_copy_works)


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
