"""Converting the files of format 0001. Every batch and trip keeps its id.

The new files are written beside the old ones, and one transaction of the ledger switches over. The
old files go last, so after a kill at any point the next command simply goes on.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.contracts import lacks_override, record
from taxi_assets.ledger.records import Batch, Stage, StageOutput
from taxi_assets.ledger.states import IN_CORE, BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.readers.raw_rows import RawRows, SourceColumn
from taxi_assets.runtime.worker import Worker
from taxi_assets.settings import Settings
from taxi_assets.stages.core.batch_trips import NO_MARKS, BatchTrips, apply_marks, data_version
from taxi_assets.stages.intake.inspection import LandingFacts
from taxi_assets.stages.marts import refresh_marts
from taxi_assets.stages.staging.sorting import sort_rows
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.storage.files import link_or_copy, remove
from taxi_assets.upgrades.traces import unfinished_fleets
from taxi_assets.warehouse.delta.store import Lakehouse
from taxi_assets.warehouse.stage_files import StageFiles, typed_columns

# The last two tell that a fleet's upgrade is unfinished.
_OLD_FILES = (
    *("text", "repeats", "reversed", "strays", "duplicates", "daily", "layouts"),
    *("trips", "catalog.jsonl"),
)


def remove_old_files(worker: Worker, warehouse: Lakehouse, contracts: dict[str, Contract]) -> None:
    """Each fleet's go once its new tables are published."""
    folder = worker.settings.data_dir / "warehouse"
    for fleet in unfinished_fleets(folder):
        if contract := contracts.get(fleet):
            with worker.locks.core(fleet):
                warehouse.publish_core(contract)
            refresh_marts(worker.locks, warehouse, contract, "")
            warehouse.publish(contract)
        elif warehouse.ledger.batches(fleet=fleet, is_current=True):
            raise _contract_is_needed(fleet)
        for name in _OLD_FILES:
            remove(folder / fleet / name)
        with suppress(OSError):
            (folder / fleet).rmdir()
    remove(worker.settings.data_dir / "work" / "embedded")


def convert(
    worker: Worker,
    warehouse: Lakehouse,
    contracts: dict[str, Contract],
    revisions: dict[int, int],
) -> None:
    ledger = warehouse.ledger
    batches = ledger.in_state(*IN_CORE, BatchState.BLOCKED)
    for fleet, newest in {batch.fleet: batch for batch in batches if batch.is_current}.items():
        if fleet not in contracts or lacks_override(contracts[fleet], newest.contract_hash):
            raise _contract_is_needed(fleet)
        record(ledger, contracts[fleet])
    months: dict[tuple[str, str], list[BatchTrips]] = {}
    with worker.reporter.progress("Upgrading", len(batches), " batches") as advance:
        for batch in (batch for batch in batches if batch.fleet in contracts):
            old = _OldBatch(worker.settings, warehouse.files(contracts[batch.fleet]), batch)
            duplicates = old.path("duplicates", f"-{revisions[batch.batch_id]}")
            if _is_readable(old.path("trips")) and (
                _is_readable(duplicates) or not duplicates.exists()
            ):
                with worker.scratch.duckdb() as (db, scratch):
                    trips = old.convert(ledger, db, scratch, duplicates)
                months.setdefault((batch.fleet, batch.month), []).extend(filter(None, [trips]))
            else:
                worker.reporter.warn(
                    f"The files of batch {batch.batch_id} are missing or damaged. Run `taxi verify "
                    "--repair` to make them again from Bronze."
                )
            advance(1)
    for (fleet, month), of_month in months.items():
        if of_month:
            version, count = data_version(of_month), sum(one.facts.trips for one in of_month)
            ledger.update_core_month(
                fleet, month, trips=count, data_version=version, reported_version=version
            )


@dataclass(frozen=True)
class _OldBatch:
    """Format 0001 kept all of a batch's rows, typed and judged, in one file."""

    settings: Settings
    files: StageFiles
    batch: Batch

    def path(self, kind: str, suffix: str = "") -> Path:
        return self._folder / kind / f"{self.batch.batch_id}{suffix}.parquet"

    def convert(
        self, ledger: Ledger, db: sql.Duck, scratch: Path, duplicates: Path
    ) -> BatchTrips | None:
        batch = self.batch
        if landing := self._landing(ledger, scratch):
            ledger.set_output(batch, Stage.LANDING, landing)
        loaded_at = batch.finished_at or batch.started_at
        (output,) = sort_rows(db, scratch, self.files, [batch], self, loaded_at, {}).values()
        staged = StagedBatch(batch, output)
        ledger.set_output(batch, Stage.STAGING, staged.output)
        ledger.update_batch(batch.batch_id, pickup_months=staged.pickup_months)
        if not batch.is_current:
            return None
        marks = NO_MARKS
        if duplicates.exists():
            marks = (
                "SELECT trip_id, true AS is_duplicate, NULL::BIGINT AS duplicate_of, false AS "
                f"is_reversed FROM {self.files.scan(staged.files('clean'))} WHERE source_raw_id IN "
                f"(FROM {sql.scan([duplicates], {'raw_id': 'BIGINT'})})"
            )
        (trips,) = apply_marks(db, scratch, self.files, [(staged, marks, None)], write_trips=True)
        ledger.set_output(batch, Stage.CORE, trips.output)
        return trips

    def only(self, names: Collection[str]) -> str:
        return self.judged()

    def judged(self, where: str = "true") -> str:
        contract = self.files.contract
        known = typed_columns(contract)
        present = (*pq.read_schema(self.path("trips")).names, contract.roles.dropoff)
        columns = {name: known[name] for name in contract.columns if name in present}
        verdicts = dict.fromkeys(("rejection_reason", "rejected_text", "unknown_words"), "VARCHAR")
        rows = sql.scan([self.path("trips")], {"raw_id": "BIGINT"} | columns | verdicts)
        return f"FROM {rows} WHERE {where}"

    def _landing(self, ledger: Ledger, scratch: Path) -> StageOutput | None:
        file, stored = ledger.import_of(self.batch), []
        layout = self._folder / "layouts" / f"{Path(str(file.bronze_path)).parts[-3]}.json"
        if _is_readable(self.path("text")):
            link_or_copy(self.path("text"), scratch / "raw")
            stored = [self.files.keep("raw", self.batch.batch_id, scratch / "raw", self.batch.rows)]
            columns = RawRows.of_text_columns(scratch, file.contract_columns).columns
        elif str(file.bronze_path).endswith(".parquet") and not self.path("text").exists():
            try:
                expressions = json.loads(layout.read_bytes())["columns"]
            except (FileNotFoundError, ValueError):
                return None
            columns = {name: SourceColumn(text, "text") for name, text in expressions.items()}
        else:
            return None
        facts = LandingFacts(columns=columns, spelling=None)
        return StageOutput(stored, facts.model_dump(mode="json"))

    @property
    def _folder(self) -> Path:
        return self.settings.data_dir / "warehouse" / self.batch.fleet


def _is_readable(path: Path) -> bool:
    """Format 0001 kept no hashes of these files, so only reading one can show damage."""
    try:
        with pq.ParquetFile(path) as file:
            return bool(sum(map(len, file.iter_batches())) == file.metadata.num_rows)
    except PermissionError:
        raise
    except (OSError, pa.ArrowException):
        return False


def _contract_is_needed(fleet: str) -> TaxiError:
    return TaxiError(
        f"The warehouse must be upgraded, and {fleet} was loaded with a contract that is not here. "
        "Set TAXIPIPELINE_CONTRACTS_DIR to the folder that has it, and run the command again."
    )
