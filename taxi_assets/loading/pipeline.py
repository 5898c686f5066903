"""What every part of a load needs at hand, opened once for a command or a Dagster run."""

import uuid
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

import duckdb

from taxi_assets import sql
from taxi_assets.contracts.files import load_contracts
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch
from taxi_assets.loading.landing_folders import Zone
from taxi_assets.loading.turns import Turns
from taxi_assets.locks import Worker
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.staging.prepared import Prepared
from taxi_assets.warehouse.connect import open_warehouse


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        reporter: Reporter | None = None,
        trigger: str = "manual",
        run_id: str | None = None,
    ) -> None:
        self.settings = settings
        self.reporter = reporter or Reporter()
        self.trigger = trigger
        self.run_id = run_id
        self.execution_id = run_id or str(uuid.uuid4())
        self.contracts: dict[str, Contract] = load_contracts(settings.contracts_dir)
        self._connections: WeakSet[sql.Duck] = WeakSet()
        self.cores_for_a_file: int | None = None  # all, unless several files are being read
        self.turns = Turns()
        self.zone = Zone(settings)
        self.worker = Worker(settings.data_dir)
        try:
            self.warehouse = open_warehouse(settings, self.contracts, self.worker, self.reporter)
        except BaseException:
            self.worker.close()
            raise
        self.ledger = self.warehouse.ledger

    @property
    def work_folder(self) -> Path:
        """Where batches that have been read wait for their month's run."""
        return self.settings.data_dir / "work" / self.warehouse.name

    def prepared(self, batch: Batch) -> Prepared:
        return Prepared(self.work_folder / batch.batch_guid)

    def duckdb(self, scratch: Path) -> sql.Duck:
        self.reporter.pause()
        db = sql.connect(
            scratch / "spill", self.settings.memory_limit_mb, cores=self.cores_for_a_file
        )
        self._connections.add(db)
        return db

    def stop(self) -> None:
        """Make the work that other threads are doing end soon."""
        self.reporter.stopping.set()
        for db in list(self._connections):
            with suppress(duckdb.ConnectionException):
                db.interrupt()

    def close(self) -> None:
        """Batches that were read but not loaded wait for whoever next loads their month."""
        column = tables.batches.c
        try:
            mine = (column.worker_id == self.worker.id) & column.total_rows_read.is_not(None)
            self.ledger.update(tables.batches, mine, worker_id=None)
        finally:
            self.warehouse.close()
            self.worker.close()
