"""The embedded warehouse: Parquet files for trips, SQLite for the ledger."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import duckdb

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.files import link_or_copy, replacing, write_json
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.sqlite import open_sqlite_ledger
from taxi_assets.locks import Worker, exclusive
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.staging.marts import daily_totals
from taxi_assets.staging.trips_scan import parquet, picked_up_in, trips_in, valid_trips
from taxi_assets.warehouse.base import (
    HAS_ROWS,
    Counts,
    Load,
    Warehouse,
    heirs_of,
    sharing_pickup_days,
)
from taxi_assets.warehouse.folder import Entry, FleetFolder, is_whole
from taxi_assets.warehouse.views import (
    VIEWS_FILE,
    no_rows_file,
    views_have_moved,
    write_views_file,
    zones_file,
)


class EmbeddedWarehouse(Warehouse):
    name = "embedded"

    def __init__(
        self, settings: Settings, contracts: dict[str, Contract], worker: Worker, reporter: Reporter
    ) -> None:
        self.ledger = open_sqlite_ledger(settings.data_dir)
        self._settings = settings
        self._contracts = contracts
        self._reporter = reporter
        self._views_are_written = False
        self._aside = ThreadPoolExecutor(1)
        self._db = sql.connect(worker.new_folder(), settings.memory_limit_mb)
        if not no_rows_file(settings).exists():
            zones_file(settings).touch()
            with self._views_lock(), replacing(no_rows_file(settings)) as partial:
                sql.write_parquet(self._db, "SELECT 0::BIGINT AS batch_id WHERE false", partial)
        if views_have_moved(settings):
            self._write_views()

    def insert_landing(self, load: Load) -> int:
        folder, rows = self._folder(load.contract), load.raw_rows
        with self.core_lock(load.contract):
            if rows.is_text_file:
                link_or_copy(rows.path, folder.file("text", load.batch.batch_id))
            else:
                layout = rows.path.parent.parent
                description = {
                    "folder": layout.relative_to(self._settings.bronze).as_posix(),
                    "columns": {name: found.expression for name, found in rows.columns.items()},
                }
                write_json(folder.layout_file(layout.name), description)
        self._views_are_written = True
        self._aside.submit(self._write_views)
        return self._count(rows.query)

    def clean(self, load: Load) -> int:
        folder, batch_id = self._folder(load.contract), load.batch.batch_id
        with self.core_lock(load.contract):
            link_or_copy(load.prepared.trips, folder.file("trips", batch_id))
            link_or_copy(load.prepared.strays, folder.file("strays", batch_id))
            link_or_copy(load.prepared.repeats, folder.file("repeats", batch_id))
            link_or_copy(load.prepared.reversed, folder.file("reversed", batch_id))
        return self._count(f"FROM {trips_in(load.contract, folder.file('trips', batch_id))}")

    def reject(self, load: Load) -> int:
        # The reader has judged the rows, and the two staging views divide its file between them.
        return load.prepared.description.summary.rejected

    def core_lock(self, contract: Contract) -> AbstractContextManager[None]:
        return exclusive(self._settings.data_dir, f"core-{contract.fleet}")

    def deduplicate(self, load: Load, leaving: Sequence[Batch]) -> int:
        contract, prepared = load.contract, load.prepared
        count = self._mark_duplicates(contract, load.batch, self.staying(contract, leaving))
        as_read = prepared.daily if count == prepared.description.repeats else None
        self._write_daily(contract, _next(load.batch), as_read)
        return count

    @contextmanager
    def swap(
        self, contract: Contract, entering: Batch | None, leaving: Sequence[Batch]
    ) -> Iterator[dict[int, int]]:
        after = {batch.batch_id: batch for batch in self.staying(contract, leaving)}
        # One that has lost a file gets its trips back when it is rebuilt itself.
        folder, heirs = self._folder(contract), heirs_of(leaving, list(after.values()))
        touched = [batch for batch in heirs if not folder.lost_files(batch.batch_id)]
        if entering:
            after[entering.batch_id] = _next(entering)
        duplicates = {}
        for batch in touched:
            count = self._mark_duplicates(contract, batch, list(after.values()))
            if count != batch.total_rows_duplicate:
                after[batch.batch_id], duplicates[batch.batch_id] = _next(batch), count
                self._write_daily(contract, _next(batch), None)
        with self.ledger.transaction():
            for batch_id in (*duplicates, *([entering.batch_id] if entering else ())):
                self.ledger.update_batch(batch_id, revision=after[batch_id].revision)
            yield duplicates
        self._publish(contract)
        for batch in leaving:
            folder.remove_damaged(batch.batch_id)
        if entering and not self._views_are_written:
            self._write_views()

    def settle(self, contract: Contract) -> None:
        with self.core_lock(contract):
            self._publish(contract)

    def recount(self, contract: Contract, batch: Batch) -> Counts:
        folder = self._folder(contract)
        trips, raw = folder.file("trips", batch.batch_id), folder.file("text", batch.batch_id)
        if not raw.exists():
            raw = self._settings.bronze / str(self.ledger.import_of(batch).bronze_path)
        daily = folder.file("daily", batch.batch_id, batch.revision)
        for path in (*folder.lost_files(batch.batch_id), raw, daily):
            if not is_whole(path):
                raise TaxiError(f"{path} is {'damaged' if path.exists() else 'missing'}.")
        landed = self._count(f"FROM {parquet(raw)}")
        rows, rejected = sql.one_row(
            self._db, f"SELECT count(*), count(rejection_reason) FROM {trips_in(contract, trips)}"
        )
        marks = self._marks(contract, [batch])
        duplicate = self._count(f"FROM {parquet(*marks)}") if marks else 0
        loaded = self._count(self._loaded(contract, [batch], [trips]))
        return Counts(landed, rejected, rows - rejected, duplicate, loaded)

    def valid_trips(self, db: sql.Duck, contract: Contract, batch: Batch, scratch: Path) -> str:
        return valid_trips(contract, self._folder(contract).file("trips", batch.batch_id))

    def daily_trips(self, contract: Contract, month: str) -> dict[date, int]:
        folder = self._folder(contract)
        holders = [b for b in self.staying(contract) if month in b.pickup_months]
        paths = (folder.file("daily", batch.batch_id, batch.revision) for batch in holders)
        if not (files := list(filter(is_whole, paths))):
            return {}
        days = self._db.execute(
            f"SELECT pickup_date, sum(trips) FROM {parquet(*files)} "
            f"WHERE strftime(pickup_date, '%Y-%m') = '{month}' GROUP BY ALL"
        )
        return dict(days.fetchall())

    def replace_zones(self, zones: Sequence[dict[str, Any]]) -> None:
        with self._views_lock(), replacing(zones_file(self._settings)) as partial:
            partial.write_text("".join(json.dumps(zone) + "\n" for zone in zones), "utf-8")
        self._write_views()

    def close(self) -> None:
        self._aside.shutdown()
        self._db.close()
        super().close()

    # Duplicates

    def _already_in_core(self, contract: Contract, batch: Batch, core: list[Batch]) -> list[str]:
        """Queries, one a pickup month, for the batch's rows that another batch has in core."""
        folder, queries = self._folder(contract), []
        # A batch that has lost its trips has none in core, and must not stop another's repair.
        neighbours = [
            other
            for other in sharing_pickup_days(batch, core)
            if contract.key_columns and is_whole(folder.file("trips", other.batch_id))
        ]

        def holding(month: str, holder: Batch) -> Path:
            strays = folder.file("strays", holder.batch_id)
            use_strays = holder.month != month and is_whole(strays)
            return strays if use_strays else folder.file("trips", holder.batch_id)

        for month in batch.pickup_months:
            if others := [other for other in neighbours if month in other.pickup_months]:
                in_month = f" AND {picked_up_in(contract, month)}"
                theirs = self._loaded(contract, others, [holding(month, o) for o in others])
                shared = sql.render(
                    "duckdb/shared_trips",
                    mine=valid_trips(contract, holding(month, batch)) + in_month,
                    theirs=theirs + in_month,
                    key=contract.key_columns,
                    pickup=contract.roles.pickup,
                )
                queries.append(f"({shared})")
        return queries

    def _mark_duplicates(self, contract: Contract, batch: Batch, core: list[Batch]) -> int:
        """Write the batch's next revision: its rows that have a twin above them or in `core`."""
        repeats = self._folder(contract).file("repeats", batch.batch_id)
        twins = [f"FROM {parquet(repeats)}", *self._already_in_core(contract, batch, core)]
        return self._mark(contract, _next(batch), " UNION ".join(twins))

    def _mark(self, contract: Contract, batch: Batch, raw_ids: str) -> int:
        """Write the duplicates of this revision of the batch. Having none takes no file."""
        target = self._folder(contract).file("duplicates", batch.batch_id, batch.revision)
        self._db.execute(f"CREATE OR REPLACE TEMP TABLE marks AS {raw_ids}")
        count = self._count("FROM marks")
        if count or target.exists():
            self._write_revision(batch, "marks", target)
        return count

    def _write_daily(self, contract: Contract, batch: Batch, ready: Path | None) -> None:
        folder = self._folder(contract)
        left_out = [folder.file("reversed", batch.batch_id), *self._marks(contract, [batch])]
        totals = daily_totals(contract, folder.file("trips", batch.batch_id), *left_out)
        target = folder.file("daily", batch.batch_id, batch.revision)
        self._write_revision(batch, parquet(ready) if ready else f"({totals})", target)

    def _write_revision(self, batch: Batch, rows: str, target: Path) -> None:
        owner = f"{batch.batch_id}::BIGINT AS batch_id, {batch.revision}::BIGINT AS revision"
        with replacing(target) as partial:
            sql.write_parquet(self._db, f"SELECT {owner}, * FROM {rows}", partial)

    def _marks(self, contract: Contract, batches: Sequence[Batch]) -> list[Path]:
        folder = self._folder(contract)
        paths = (folder.file("duplicates", batch.batch_id, batch.revision) for batch in batches)
        return list(filter(is_whole, paths))

    def _loaded(self, contract: Contract, batches: Sequence[Batch], paths: Sequence[Path]) -> str:
        """A query, ending in a WHERE clause, for the rows of `paths` that are not duplicates."""
        rows = f"{trips_in(contract, *paths)} AS trips"
        if marks := self._marks(contract, batches):
            rows += f" ANTI JOIN {parquet(*marks)} AS marks USING (batch_id, raw_id)"
        return f"SELECT trips.* FROM {rows} WHERE rejection_reason IS NULL"

    # The catalog

    def _publish(self, contract: Contract) -> None:
        folder, shown = self._folder(contract), self.ledger.batches(HAS_ROWS, fleet=contract.fleet)
        folder.publish(
            [_entry(batch, folder) for batch in shown if batch.total_rows_landed is not None],
            in_progress={batch.batch_id for batch in shown if batch.is_open},
        )

    def _write_views(self) -> None:
        try:
            with self._views_lock():
                write_views_file(self._settings, self._contracts.values())
        except (OSError, duckdb.Error) as error:
            self._reporter.warn(
                f"{VIEWS_FILE} keeps its earlier views ({first_line(error)}). Close any program "
                "that has it open; the next load tries again."
            )

    def _views_lock(self) -> AbstractContextManager[None]:
        """For the files at the top of the warehouse."""
        return exclusive(self._settings.data_dir, "views")

    def _folder(self, contract: Contract) -> FleetFolder:
        return FleetFolder.of(self._settings.data_dir, contract.fleet)

    def _count(self, query: str) -> int:
        return int(sql.one_row(self._db, f"SELECT count(*) FROM ({query})")[0])


def _next(batch: Batch) -> Batch:
    return replace(batch, revision=batch.revision + 1)


def _entry(batch: Batch, folder: FleetFolder) -> Entry:
    staged = batch.total_rows_cleaned is not None
    return {
        "batch_id": batch.batch_id,
        "revision": batch.revision,
        "layer": "core" if batch.is_current else "staging" if staged else "landing",
        "source_month": batch.source_month,
        "loaded_at": str(batch.finished_at) if batch.is_current else None,
        "bronze_hash": None if folder.file("text", batch.batch_id).exists() else batch.file_hash,
    }
