"""The lakehouse. The stages' files are its tables, and the ledger says which count.

It is on a disk with a SQLite ledger, or in object storage with one in PostgreSQL. A change is made
in the ledger first, and then published for readers. Publishing can be repeated, so the next step
finishes it after a kill.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.ledger.records import Batch, Stage, StoredFile
from taxi_assets.ledger.session import SessionLedger, SessionLocks
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.to_duckdb import listing_entries
from taxi_assets.ledger.version import damaged_ledger, ledger_path
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.runtime.worker import Worker
from taxi_assets.storage.files import bytes_if_there, remove, sha256_of
from taxi_assets.storage.in_place import open_in_place
from taxi_assets.storage.objects import Place
from taxi_assets.warehouse.base import REPAIR, Counts, Damage, Warehouse
from taxi_assets.warehouse.catalog import described_tables
from taxi_assets.warehouse.delta import damage
from taxi_assets.warehouse.delta.folder import ViewsFolder, WarehouseFolder
from taxi_assets.warehouse.delta.opening import mark_ledger, read_mark
from taxi_assets.warehouse.delta.table import DeltaFolder, Wanted
from taxi_assets.warehouse.delta.views import DAILY_COLUMNS
from taxi_assets.warehouse.delta.views_file import (
    is_listed,
    list_stages,
    list_table,
    write_views_file,
)
from taxi_assets.warehouse.small_tables import FLEET_MONTHS, SMALL_TABLES, Row, SmallTable
from taxi_assets.warehouse.stage_files import (
    Damaged,
    StageFiles,
    in_core,
    of_kind,
    stages_home,
    typed_columns,
)

_NOT_IN_CORE = ("duplicate_of", "rejection_reason", "rejected_text")


class Lakehouse(Warehouse):
    serves_stage_files = True

    def __init__(self, worker: Worker, ledger: Ledger, contracts: dict[str, Contract]) -> None:
        self.ledger = ledger
        self._worker = worker
        self.contracts = contracts
        self._folder = WarehouseFolder(worker.settings)
        self._views = None if worker.settings.storage_url else ViewsFolder(worker.settings)
        self._copies = worker.scratch.new_folder()  # of stage files that are in object storage
        with ExitStack() as opened:
            opened.callback(ledger.close)
            if isinstance(ledger, SessionLedger):
                worker.locks.shared = locks = SessionLocks(ledger)
                opened.enter_context(locks.working(worker.id))
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def files(self, contract: Contract) -> StageFiles:
        home = stages_home(self._worker.settings, contract.fleet)
        return StageFiles.at(home, contract, self._copies)

    def land(self, contract: Contract, batch: Batch, read_rows: Callable[[], RawRows]) -> int:
        output = self.ledger.output(batch, Stage.LANDING)
        return self._raw_rows(contract, batch, output.files if output else [])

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
        self.publish_core(contract, always=bool(changed or leaving))

    def publish_core(self, contract: Contract, *, always: bool = False) -> None:
        """The caller holds core's lock."""
        columns = {n: kind for n, kind in typed_columns(contract).items() if n not in _NOT_IN_CORE}
        for name in contract.columns.keys() - contract.core_columns.keys():
            del columns[name]
        if not contract.reversals:  # its files lack it, and another engine would read NULL
            del columns["is_reversed"]
        with self._worker.locks.named("publish"):
            mark_ledger(self._folder, self.ledger)
        table = self._folder.table(name := contract.tables["core"])
        months = self.ledger.core_months(fleet=contract.fleet)
        if any(one.mart_version for one in months) and table.snapshot().version < 0:
            self._worker.reporter.warn(f"{table.path} has lost its log, and with it its history.")
        wanted = self._wanted(contract, self._core_files(contract))
        self._publish(name, wanted, columns, contract.model_dump_json(), always=always)

    def _wanted(self, contract: Contract, stored: damage.FilesByMonth) -> dict[str, list[Wanted]]:
        files = self.files(contract)
        return {
            month: [
                Wanted(one.name, files.place(one), files.nearest(one)) for one in some if one.rows
            ]
            for month, some in stored.items()
        }

    def _publish(
        self,
        name: str,
        wanted: Mapping[str, Sequence[Wanted]],
        columns: dict[str, str],
        note: str | None = None,
        *,
        always: bool = False,
    ) -> None:
        # The ledger answers only for as long as the session lasts that holds this worker's locks.
        confirm_lock = partial(self.ledger.select, sa.select(1))
        table = self._folder.table(name)
        described = (one for one in described_tables(self.contracts.values()) if one.name == name)
        table.comments = next((one.comments for one in described), {})
        table.publish(wanted, columns, confirm_lock, note, always=always)
        self.list_table(name)

    def list_table(self, name: str) -> None:
        if self._views:
            list_table(self._views, name, self._folder.table(name).snapshot())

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
        wanted = self._wanted(contract, self._daily_files(contract))
        self._publish(contract.tables["daily"], wanted, DAILY_COLUMNS)

    def publish(self, contract: Contract) -> None:
        with self._worker.locks.named("publish"):
            mark_ledger(self._folder, self.ledger)
            if self._views:
                list_stages(
                    self._views, contract.fleet, listing_entries(self.ledger, contract.fleet)
                )
                self.write_views()

    def vacuum(self, contracts: Iterable[Contract]) -> None:
        locks, there = self._worker.locks, self._folder.table_names()
        owners = {c.tables[layer]: c.fleet for c in contracts for layer in ("core", "daily")}
        for name in (one for one in (*owners, *(t.name for t in SMALL_TABLES)) if one in there):
            with locks.core(owners[name]) if name in owners else locks.named("publish"):
                try:
                    self.list_table(name)  # after a kill, it may still name the files that go
                    self._folder.table(name).vacuum()
                except Damaged as error:
                    self._worker.reporter.warn(str(error))

    def recount(self, contract: Contract, batch: Batch) -> Counts:
        """Core is counted in the Delta table, as its readers see it."""
        files, table = self.files(contract), self._folder.table(contract.tables["core"])
        stored = self.ledger.files_of(batch)
        live = table.snapshot().names_by_month.get(batch.month, {})
        mine = [path for path, name in live.items() if name.startswith(f"{batch.batch_id}-")]

        def rows(*kinds: str) -> int:
            return sum(_rows_in(files.place(file)) for file in of_kind(stored, *kinds))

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
            landed=self._raw_rows(contract, batch, stored),
            rejected=rows("rejected"),
            cleaned=rows("clean", "repeats"),
            duplicate=duplicates,
            loaded=sum(_rows_in(table.path / path) for path in mine),
        )

    def _raw_rows(self, contract: Contract, batch: Batch, stored: Iterable[StoredFile]) -> int:
        """A whole Parquet file is in landing where it lies, in Bronze."""
        if raw := of_kind(stored, "raw"):
            return _rows_in(self.files(contract).place(raw[0]))
        return _rows_in(self._worker.settings.in_bronze(self.ledger.import_of(batch).bronze_path))

    def daily_totals(
        self, contract: Contract, month: str
    ) -> dict[date, tuple[int, Decimal | None]]:
        current = self.ledger.batches(fleet=contract.fleet, is_current=True)
        holders = {batch.month for batch in current if month in batch.pickup_months}
        files, by_month = self.files(contract), self._daily_files(contract)
        daily = [
            file for one in holders for file in by_month.get(one, ()) if files.are_there([file])
        ]
        totals = sql.scan(map(files.path, daily), DAILY_COLUMNS)
        with self._worker.scratch.duckdb() as (db, _):
            days = db.execute(
                f"SELECT pickup_date, sum(trips), sum(revenue - coalesce(tips, 0)) FROM {totals} "
                f"WHERE strftime(pickup_date, '%Y-%m') = {sql.literal(month)} GROUP BY ALL"
            )
            return {day: (trips, farebox) for day, trips, farebox in days.fetchall()}

    def rows_of(self, table: SmallTable) -> list[Row]:
        with suppress(Damaged):
            delta = self._folder.table(table.name)
            for path, file in delta.snapshot().files.items():
                content = bytes_if_there(delta.path / path)
                if hashlib.sha256(content).hexdigest().startswith(Path(file.name).stem):
                    return list(pq.ParquetFile(pa.BufferReader(content)).read().to_pylist())
        return []

    def replace_rows(self, table: SmallTable, rows: Sequence[Row]) -> None:
        with self._worker.scratch.duckdb() as (db, scratch), self._worker.locks.named("publish"):
            query = f"{sql.rows_query(rows, table.types)} ORDER BY ALL"
            sql.write_parquet(db, query, file := scratch / "rows.parquet")
            name = f"{sha256_of(file)[:16]}.parquet"
            for found in damage.in_small_table(self._folder.table(table.name), REPAIR):
                if found.path:
                    remove(found.path)  # so that it is written again
            self._publish(table.name, {"": [Wanted(name, file, file)]}, table.types)
            if self._views and not self._views.views.exists():
                self.write_views()

    def check_ledger(self) -> None:
        if self._worker.settings.ledger_kind == "sqlite":
            verdicts = [row[0] for row in self.ledger.select(sa.text("PRAGMA integrity_check"))]
            if verdicts != ["ok"]:
                path = ledger_path(self._worker.settings.data_dir)
                raise damaged_ledger(path, first_line(verdicts[0]))

    def find_damage(self, contract: Contract) -> list[Damage]:
        """The caller holds core's lock. Views follow a data folder that has moved."""
        with self._worker.locks.named("publish"):
            found = (
                [*damage.in_views(self._views, self.ledger, contract.fleet)] if self._views else []
            )
            if read_mark(self._folder) is None:
                found.append(Damage(self._folder.mark, None, "is missing or damaged"))
            for layer, wanted in (("core", self._core_files), ("daily", self._daily_files)):
                look = partial(damage.in_files, files=self.files(contract), wanted=wanted(contract))
                found += self._damage_in(contract.tables[layer], REPAIR, look)
            for table in SMALL_TABLES:
                repair = REPAIR if table == FLEET_MONTHS else damage.LOAD_ZONES
                found += self._damage_in(
                    table.name, repair, partial(damage.in_small_table, repair=repair)
                )
            if self._views and not found:
                self.write_views()
        return found

    def _damage_in(
        self, name: str, repair: str, in_files: Callable[[DeltaFolder], Iterator[Damage]]
    ) -> list[Damage]:
        table = WarehouseFolder(self._worker.settings).table(name)  # which reads its log afresh
        if found := damage.in_log(table, self._worker.reporter.warn, repair):
            return [found]
        if self._views and not is_listed(self._views, name, snapshot := table.snapshot()):
            mend = partial(list_table, self._views, name, snapshot)
            listings = self._views.table_listings(name)
            return [
                Damage(listings, None, "does not agree with its table", mend=mend),
                *in_files(table),
            ]
        return [*in_files(table)]

    def _core_files(self, contract: Contract) -> dict[str, list[StoredFile]]:
        stored = self.ledger.stored_files(contract.fleet)
        by_month: dict[str, list[StoredFile]] = defaultdict(list)
        for batch in self.ledger.batches(fleet=contract.fleet, is_current=True):
            by_month[batch.month] += in_core(stored.get(batch.batch_id, []))
        return dict(by_month)

    def _daily_files(self, contract: Contract) -> dict[str, list[StoredFile]]:
        months = self.ledger.core_months(fleet=contract.fleet)
        return {month.source_month: month.mart_files for month in months}

    def write_views(self) -> None:
        try:
            write_views_file(self._worker.settings, self._folder, self.contracts.values())
        except (OSError, TaxiError, duckdb.Error) as error:
            self._worker.reporter.warn(
                f"taxi.duckdb keeps its earlier views ({first_line(error)}). Close any program "
                "that has it open; the next load tries again."
            )


def _rows_in(path: Place) -> int:
    try:
        with open_in_place(path) as stream:
            return int(pq.read_metadata(stream).num_rows)
    except (OSError, pa.ArrowException):
        raise TaxiError(f"{path} is {'damaged' if path.exists() else 'missing'}.") from None
