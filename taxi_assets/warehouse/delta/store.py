"""The embedded warehouse. The stages' files are its tables, and the ledger says which count.

A change is made in the ledger first, and then published for readers. Publishing can be repeated,
so the next step finishes it after a kill.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.ledger.records import Batch, StoredFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.to_duckdb import listing_entries
from taxi_assets.ledger.version import damaged_ledger, ledger_path
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.runtime.worker import Worker
from taxi_assets.storage.files import PARTIAL_SUFFIX, replacing
from taxi_assets.warehouse.base import Counts, Damage, Warehouse
from taxi_assets.warehouse.delta.damage import find_damage
from taxi_assets.warehouse.delta.folder import WarehouseFolder, json_lines
from taxi_assets.warehouse.delta.opening import mark_ledger
from taxi_assets.warehouse.delta.table import Snapshot
from taxi_assets.warehouse.delta.views import DAILY_COLUMNS
from taxi_assets.warehouse.delta.views_file import write_views_file
from taxi_assets.warehouse.small_tables import Row, SmallTable
from taxi_assets.warehouse.stage_files import (
    Damaged,
    StageFiles,
    in_core,
    of_kind,
    start_grace,
    typed_columns,
)

_NOT_IN_CORE = ("duplicate_of", "rejection_reason", "rejected_text")


class EmbeddedWarehouse(Warehouse):
    serves_stage_files = True

    def __init__(self, worker: Worker, ledger: Ledger, contracts: dict[str, Contract]) -> None:
        self.ledger = ledger
        self._worker = worker
        self._contracts = contracts
        self._folder = WarehouseFolder.of(worker.settings.data_dir)
        self._core_snapshots: dict[str, Snapshot] = {}  # by fleet

    def files(self, contract: Contract) -> StageFiles:
        return self._folder.stage_files(contract)

    def land(self, contract: Contract, batch: Batch, rows: RawRows) -> int:
        return _rows_in(rows.path)

    def stage(
        self, contract: Contract, batch: Batch, rows: RawRows, staged: Sequence[StoredFile]
    ) -> None:
        """The staged files are the tables already."""

    @contextmanager
    def swap(
        self,
        contract: Contract,
        changed: Sequence[tuple[Batch, Sequence[StoredFile]]],
        leaving: Sequence[Batch],
    ) -> Iterator[None]:
        with self.ledger.transaction():
            yield
        self.publish_core(contract)

    def publish_core(self, contract: Contract) -> None:
        """The caller holds core's lock."""
        columns = {n: kind for n, kind in typed_columns(contract).items() if n not in _NOT_IN_CORE}
        if not contract.reversals:
            del columns["is_reversed"]
        with self._worker.locks.named("publish"):
            mark_ledger(self._folder, self.ledger)
        self._folder.table(contract, "core").publish(
            self.files(contract),
            self._core_files(contract),
            columns,
            contract.model_dump_json(),  # as text, since deltalake would sort its columns
        )

    @contextmanager
    def total_by_day(self, contract: Contract, month: str) -> Iterator[list[StoredFile]]:
        files, trips = self.files(contract), self._core_files(contract).get(month, [])
        if not files.are_there(trips):
            raise TaxiError(f"Files of {month} are missing from core. Run `taxi verify --repair`.")
        rows = f"{files.scan(trips)} WHERE is_reversed IS NOT TRUE"
        totals = sql.render("daily_totals", contract=contract, rows=rows, quoted=sql.identifier)
        with self._worker.scratch.duckdb() as (db, scratch):
            # In order, so that the same totals give the same file.
            query = f"SELECT *, {sql.literal(month)} AS source_month FROM ({totals}) ORDER BY ALL"
            daily = files.write(db, scratch, "daily", month, query)
        yield [daily]
        self._folder.table(contract, "daily").publish(
            files, self._daily_files(contract), DAILY_COLUMNS
        )

    def publish(self, contract: Contract) -> None:
        files, listing = self.files(contract), self._folder.listing(contract)
        with self._worker.locks.named("publish"):
            for folder in (self._folder.path, listing.parent):
                for left_by_a_kill in folder.glob(f".*{PARTIAL_SUFFIX}*"):
                    left_by_a_kill.unlink()
            mark_ledger(self._folder, self.ledger)
            text = json_lines(listing_entries(self.ledger, contract.fleet))
            before = listing.read_bytes() if listing.exists() else b""
            if text != before:
                gone = b"\n".join(set(before.splitlines()) - set(text.splitlines()))
                paths = re.findall(rb'"path": "(\w+/[\w.-]+)"', gone)
                start_grace(files.folder / path.decode() for path in paths)
                with replacing(listing) as partial:
                    partial.write_bytes(text)
            self._write_views()

    def sweep(self, contract: Contract) -> None:
        """The caller holds core's lock."""
        super().sweep(contract)
        for layer in ("core", "daily"):
            with suppress(Damaged):
                self._folder.table(contract, layer).sweep()

    def recount(self, contract: Contract, batch: Batch) -> Counts:
        """Core is counted in the Delta table, as its readers see it."""
        files, table = self.files(contract), self._folder.table(contract, "core")
        stored = self.ledger.files_of(batch)
        in_bronze = self._worker.settings.bronze_on_disk / str(
            self.ledger.import_of(batch).bronze_path
        )
        live = self._core_snapshot(contract).names_by_month.get(batch.month, {})
        mine = [path for path, name in live.items() if name.startswith(f"{batch.batch_id}-")]

        def rows(*kinds: str) -> int:
            return sum(_rows_in(files.path(file)) for file in of_kind(stored, *kinds))

        duplicates = rows("repeats")
        if of_kind(stored, "marks"):
            marks = files.scan_marks(stored)
            repeats = files.scan(of_kind(stored, "repeats"), ["trip_id"])
            with self._worker.scratch.duckdb() as (db, _):
                duplicates = sql.count(
                    db,
                    f"{repeats} AS repeats FULL JOIN {marks} AS marks USING (trip_id) "
                    "WHERE marks.is_duplicate IS NOT false",
                )
        return Counts(
            landed=rows("raw") or _rows_in(in_bronze),
            rejected=rows("rejected"),
            cleaned=rows("clean", "repeats"),
            duplicate=duplicates,
            loaded=sum(_rows_in(table.path / path) for path in mine),
        )

    def daily_trips(self, contract: Contract, month: str) -> dict[date, int]:
        current = self.ledger.batches(fleet=contract.fleet, is_current=True)
        holders = {batch.month for batch in current if month in batch.pickup_months}
        files, by_month = self.files(contract), self._daily_files(contract)
        daily = [
            file for one in holders for file in by_month.get(one, ()) if files.are_there([file])
        ]
        totals = sql.scan(map(files.path, daily), DAILY_COLUMNS)
        with self._worker.scratch.duckdb() as (db, _):
            days = db.execute(
                f"SELECT pickup_date, sum(trips) FROM {totals} "
                f"WHERE strftime(pickup_date, '%Y-%m') = {sql.literal(month)} GROUP BY ALL"
            )
            return dict(days.fetchall())

    def rows_of(self, table: SmallTable) -> list[Row]:
        with self._worker.locks.named("publish"):
            return self._folder.small_table(table).read()

    def replace_rows(self, table: SmallTable, rows: Sequence[Row]) -> None:
        with self._worker.locks.named("publish"):
            self._folder.small_table(table).write(rows)
            if not self._folder.views.exists():
                self._write_views()

    def check_ledger(self) -> None:
        verdicts = [row[0] for row in self.ledger.select(sa.text("PRAGMA integrity_check"))]
        if verdicts != ["ok"]:
            raise damaged_ledger(
                ledger_path(self._worker.settings.data_dir), first_line(verdicts[0])
            )

    def find_damage(self, contract: Contract) -> list[Damage]:
        """The caller holds core's lock. Views follow a data folder that has moved."""
        tables = {"core": self._core_files(contract), "daily": self._daily_files(contract)}
        with self._worker.locks.named("publish"):
            found = find_damage(self._folder, self.ledger, contract, tables)
            if not found:
                self._write_views()
        return found

    def _core_snapshot(self, contract: Contract) -> Snapshot:
        """Kept until the next commit, or counting many batches would read the log for each."""
        table, known = self._folder.table(contract, "core"), self._core_snapshots
        if contract.fleet not in known or not table.is_latest(known[contract.fleet]):
            known[contract.fleet] = table.snapshot()
        return known[contract.fleet]

    def _core_files(self, contract: Contract) -> dict[str, list[StoredFile]]:
        stored = self.ledger.stored_files(contract.fleet)
        by_month: dict[str, list[StoredFile]] = defaultdict(list)
        for batch in self.ledger.batches(fleet=contract.fleet, is_current=True):
            by_month[batch.month] += in_core(stored.get(batch.batch_id, []))
        return dict(by_month)

    def _daily_files(self, contract: Contract) -> dict[str, list[StoredFile]]:
        months = self.ledger.core_months(fleet=contract.fleet)
        return {month.source_month: month.mart_files for month in months}

    def _write_views(self) -> None:
        try:
            write_views_file(self._worker.settings, self._contracts.values())
        except (OSError, TaxiError, duckdb.Error) as error:
            self._worker.reporter.warn(
                f"{self._folder.views.name} keeps its earlier views ({first_line(error)}). Close "
                "any program that has it open; the next load tries again."
            )


def _rows_in(path: Path) -> int:
    try:
        return int(pq.read_metadata(path).num_rows)
    except (OSError, pa.ArrowException):
        raise TaxiError(f"{path} is {'damaged' if path.exists() else 'missing'}.") from None
