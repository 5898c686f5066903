"""One month's batches on their way through landing, staging and core."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal, TaxiError, first_line
from taxi_assets.files import remove
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, BatchStatus, Failure, Finding, Step
from taxi_assets.ledger.store import user
from taxi_assets.loading.arrival import Options
from taxi_assets.loading.landing_folders import Inspection
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.loading.placement import Placement
from taxi_assets.loading.recovery import interrupt, recover
from taxi_assets.loading.refusals import refuse
from taxi_assets.locks import exclusive
from taxi_assets.months import utc_now
from taxi_assets.warehouse.base import Load


@contextmanager
def holding_month(pipeline: Pipeline, contract: Contract, month: str) -> Iterator["MonthLoad"]:
    """Two loads of one month never interleave."""
    waited = []

    def on_wait() -> None:
        waited.append(True)
        pipeline.reporter.info(f"Waiting for another load of {contract.fleet} {month} to finish.")

    with exclusive(pipeline.settings.data_dir, f"month-{contract.fleet}-{month}", on_wait):
        if waited:
            recover(pipeline)  # it may have finished by dying
        yield MonthLoad(pipeline, contract, month)


@dataclass
class MonthLoad:
    pipeline: Pipeline
    contract: Contract
    month: str
    blocked: list[Batch] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # files that this load did not take
    began_at_landing: bool = False

    def land(self, batch_ids: Sequence[int]) -> None:
        self.began_at_landing = True
        self._land(batch_ids)

    def resume(self, batch_ids: Sequence[int]) -> None:
        """Make up the steps that an earlier run had done for these batches' files."""
        self._land(batch_ids)
        self.stage()

    def _land(self, batch_ids: Sequence[int]) -> None:
        for batch in self.waiting():
            if batch.batch_id in batch_ids and batch.total_rows_landed is None:
                with self._working_on(batch) as load:
                    started = utc_now()
                    rows = self.pipeline.warehouse.insert_landing(load)
                    with self.pipeline.ledger.transaction():
                        self._log(batch, Step.INSERT_LANDING, started, rows)
                        self.pipeline.ledger.update_batch(batch.batch_id, total_rows_landed=rows)
        self.pipeline.warehouse.settle(self.contract)

    def stage(self) -> None:
        for batch in self.waiting():
            if batch.total_rows_landed is not None and batch.total_rows_cleaned is None:
                with self._working_on(batch) as load:
                    self._stage(load)
        self.pipeline.warehouse.settle(self.contract)

    def publish(self) -> None:
        """Load into core what passed the gate. Raises if the month is not as it was asked for."""
        published = False
        for batch in self.waiting():
            if batch.total_rows_cleaned is not None and self._refreshed(batch).is_open:
                with self._working_on(batch) as load:
                    published |= self._publish(load)
        if published or (self.began_at_landing and self.current()):
            return
        # Core alone, in a run of its own: the verdict on record holds.
        last = self.pipeline.ledger.batches(
            fleet=self.contract.fleet, source_month=self.month, unloaded_at=None
        )[-1:]
        if last and last[0].failure == Failure.BLOCKED:
            raise TaxiError(f"{last[0].source_file_name}: {last[0].error_message}")
        if not self.current():
            nothing = (
                f"Nothing is staged for {self.month}. Materialize the assets above this one first."
            )
            raise TaxiError(" ".join(self.problems) or nothing)

    def waiting(self) -> list[Batch]:
        return self.pipeline.ledger.waiting(fleet=self.contract.fleet, source_month=self.month)

    def current(self) -> list[Batch]:
        return self.pipeline.ledger.current(self.contract.fleet, self.month)

    def outlook(self) -> list[Batch]:
        """The batches that would make up the month if those in hand were loaded."""
        in_hand = [b for b in self.waiting() if b.total_rows_landed is not None] + self.blocked
        leaving = {gone for batch in in_hand for gone in Options.of(batch).expected_to_replace}
        return [batch for batch in self.current() if batch.batch_id not in leaving] + in_hand

    def _stage(self, load: Load) -> None:
        batch, ledger, warehouse = load.batch, self.pipeline.ledger, self.pipeline.warehouse
        description = load.prepared.description
        started = utc_now()
        typed = warehouse.clean(load)
        cleaned_at = utc_now()
        rejected = warehouse.reject(load)
        expected = (batch.rows, batch.rows, description.summary.rejected)
        if (batch.total_rows_landed, typed, rejected) != expected:
            raise TaxiError(
                f"Batch {batch.batch_id} does not add up. The reader has {batch.rows:,} rows with "
                f"{expected[2]:,} rejected; the warehouse landed {batch.total_rows_landed:,}, "
                f"typed {typed:,} and rejected {rejected:,}. Check that each rule in the contract "
                "means the same in DuckDB and in the warehouse."
            )
        findings = description.summary.findings(self.contract)
        objection = self.contract.gate.objection(description.file_rows, description.file_rejected)
        forced = Options.of(batch).force
        if objection:
            verdict = "Loaded by force, although" if forced else "Kept out of core:"
            table = self.contract.tables["core"]
            findings.append(Finding("gate", "ERROR", f"{verdict} {objection}.", rejected, table))
        with ledger.transaction():
            ledger.log_step(batch.batch_id, Step.CLEAN_DATA, started, typed, finished_at=cleaned_at)
            self._log(batch, Step.REJECT_INVALID, cleaned_at, rejected)
            ledger.add_findings(batch.batch_id, findings)
            ledger.update_batch(
                batch.batch_id, total_rows_rejected=rejected, total_rows_cleaned=typed - rejected
            )
            if objection and not forced:
                broken = description.summary.broken
                worst = max(broken, key=lambda code: broken[code].rows, default=None)
                mostly = f", most for {worst} ({self.contract.reasons[worst]})" if worst else ""
                message = (
                    f"The gate kept it out of core: {objection}{mostly}. See "
                    f"{self.contract.tables['rejected']}; to load its valid rows anyway, run "
                    f"`taxi reprocess {batch.batch_id} --force`."
                )
                ledger.fail_batch(batch.batch_id, Failure.BLOCKED, message)
                self.blocked.append(self._refreshed(batch))

    def _publish(self, load: Load) -> bool:
        pipeline, batch = self.pipeline, load.batch
        ledger, warehouse = pipeline.ledger, pipeline.warehouse
        started, scratch = utc_now(), pipeline.worker.new_folder()
        try:
            placement = Placement(pipeline, self.contract, batch, load.prepared, scratch)
            leaving = placement.batches_to_replace()
        except Refusal as refusal:
            copy = pipeline.zone.kept_copy(ledger.import_of(batch))
            self.problems.append(
                refuse(pipeline, [batch], copy, Inspection(None, [], [], refusal)).problem
            )
            warehouse.settle(self.contract)
            return False
        with warehouse.core_lock(self.contract):
            duplicate = warehouse.deduplicate(load, leaving)
            self._log(batch, Step.DEDUPLICATE, started, duplicate)
            started = utc_now()
            with warehouse.swap(self.contract, batch, leaving) as duplicates:
                self._record_counts(duplicates | {batch.batch_id: duplicate})
                for gone in leaving:
                    ledger.update_batch(
                        gone.batch_id, is_current=False, replaced_by_batch_id=batch.batch_id
                    )
                self._overtake_earlier_tries(batch)
                self._log(batch, Step.LOAD_CORE, started, self._refreshed(batch).total_rows_loaded)
                replaced = ", ".join(str(gone.batch_id) for gone in leaving)
                outcome = f"Replaced batch {replaced}." if leaving else f"Added to {self.month}."
                ledger.complete_batch(batch.batch_id, outcome)
        if leaving:
            warehouse.settle(self.contract)
        return True

    def unload(self, batch: Batch) -> None:
        ledger, warehouse = self.pipeline.ledger, self.pipeline.warehouse
        batch = self._refreshed(batch)
        with (
            warehouse.core_lock(self.contract),
            warehouse.swap(self.contract, None, [batch] if batch.is_current else []) as duplicates,
        ):
            self._record_counts(duplicates)
            ledger.fail_batch(
                batch.batch_id, Failure.SUPERSEDED, "Unloaded before it reached core."
            )
            ledger.update_batch(batch.batch_id, is_current=False, unloaded_at=utc_now())
            ledger.log_step(
                batch.batch_id, Step.UNLOAD, utc_now(), batch.total_rows_loaded, f"By {user()}."
            )
        warehouse.settle(self.contract)

    def _record_counts(self, duplicates: dict[int, int]) -> None:
        for batch_id, duplicate in duplicates.items():
            loaded = tables.batches.c.total_rows_cleaned - duplicate
            self.pipeline.ledger.update_batch(
                batch_id, total_rows_duplicate=duplicate, total_rows_loaded=loaded
            )

    def _overtake_earlier_tries(self, batch: Batch) -> None:
        """An older version that never got in must not come back later and replace this one."""
        ledger = self.pipeline.ledger
        if not batch.is_whole_month or Options.of(batch).add:
            return
        for other in ledger.batches(
            tables.batches.c.batch_id < batch.batch_id,
            tables.batches.c.batch_status != BatchStatus.COMPLETED,
            fleet=batch.fleet,
            source_month=batch.month,
            is_official=True,
            replaced_by_batch_id=None,
            worker_id=None,
        ):
            if other.file_hash != batch.file_hash and Options.of(batch).rebuild:
                continue  # rebuilding an old file says nothing against a newer one
            ledger.fail_batch(
                other.batch_id, Failure.SUPERSEDED, f"Batch {batch.batch_id} is newer."
            )
            ledger.update_batch(other.batch_id, replaced_by_batch_id=batch.batch_id)

    @contextmanager
    def _working_on(self, batch: Batch) -> Iterator[Load]:
        pipeline = self.pipeline
        batch = pipeline.ledger.update_batch(
            batch.batch_id, worker_id=pipeline.worker.id, dagster_run_id=pipeline.run_id
        )
        prepared = pipeline.prepared(batch)
        try:
            if batch.contract_hash != self.contract.hash:
                raise TaxiError("The contract changed during the load. Load the month again.")
            in_bronze = pipeline.settings.bronze / str(pipeline.ledger.import_of(batch).bronze_path)
            yield Load(
                self.contract, batch, prepared, prepared.raw_rows(in_bronze), pipeline.reporter
            )
        except BaseException as error:
            interrupt(pipeline, batch, first_line(error), getattr(error, "number", None))
            raise
        if not self._refreshed(batch).is_open:
            remove(prepared.folder)

    def _log(self, batch: Batch, step: Step, started: datetime, rows: int | None) -> None:
        self.pipeline.ledger.log_step(batch.batch_id, step, started, rows)

    def _refreshed(self, batch: Batch) -> Batch:
        return self.pipeline.ledger.batch(batch.batch_id)
