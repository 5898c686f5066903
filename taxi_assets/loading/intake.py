"""Taking a file in: through inspection and the landing zone to Bronze, or else to quarantine."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from taxi_assets.contracts.files import DEFAULT_FLEET
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.files import link_or_copy, remove, sha256_of
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, BatchStatus, ImportFile, State, Step
from taxi_assets.loading.arrival import Arrival, Options, Receipt
from taxi_assets.loading.inspection import Inspector
from taxi_assets.loading.landing_folders import Inspection, bronze_path, landing_path
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.loading.placement import Placement, not_current
from taxi_assets.loading.recovery import interrupt
from taxi_assets.loading.refusals import refuse
from taxi_assets.loading.seen import Seen, seen_before
from taxi_assets.loading.warnings import warnings_for
from taxi_assets.locks import exclusive
from taxi_assets.months import utc_now
from taxi_assets.readers import limits
from taxi_assets.readers.naming import is_official, named_fleet, named_month
from taxi_assets.sources.inbox import pack_parts, remove_from_inbox
from taxi_assets.staging.prepared import Prepared


def receive(pipeline: Pipeline, arrival: Arrival) -> Receipt:
    scratch = pipeline.worker.new_folder()
    try:
        return _Intake(pipeline, arrival, scratch).run()
    finally:
        remove(scratch)


def record_absence(pipeline: Pipeline, arrival: Arrival, refusal: Refusal) -> Receipt:
    """Put on record that a file was asked for and could not be had."""
    return _Intake(pipeline, arrival, pipeline.worker.scratch).refuse_unread(refusal, None)


class _Intake:
    def __init__(self, pipeline: Pipeline, arrival: Arrival, scratch: Path) -> None:
        self._pipeline = pipeline
        self._ledger = pipeline.ledger
        self._arrival = arrival
        self._scratch = scratch
        self._name = arrival.name.encode(errors="replace").decode()
        self._copy = scratch / "source"
        self._hash: str | None = None
        self._batches: list[Batch] = []
        self._first_is_taken = False
        fleet = named_fleet(self._name, pipeline.contracts) if not arrival.parents else None
        self._fleet = arrival.fleet
        self._contract: Contract = pipeline.contracts[self._fleet or fleet or DEFAULT_FLEET]

    def run(self) -> Receipt:
        arrival = self._arrival
        try:
            self._take_copy()
        except Refusal as refusal:
            if arrival.in_inbox and not arrival.path.exists():
                return Receipt(self._name)  # another load took it
            return self.refuse_unread(refusal, None)
        self._hash = sha256_of(self._copy)
        self._pipeline.turns.wait()
        with exclusive(self._pipeline.settings.data_dir, f"file-{self._hash[:2]}"):
            seen = seen_before(self._ledger, self._hash, arrival.options.max_rows)
            if arrival.options.rebuild:
                seen = Seen(waiting=seen.waiting)
            seen.months = [*arrival.months] or seen.months
            wanted = [m for m in seen.missing_months if m in (arrival.only_months or seen.months)]
            receipt = self._known(seen) if seen.months and not wanted else self._new(seen, wanted)
        kept = not receipt.refusal or receipt.refusal.cause != Cause.BAD_REQUEST
        done_with = kept and not arrival.options.max_rows
        if done_with and arrival.in_inbox:
            remove_from_inbox(arrival.in_inbox, self._pipeline.settings.inbox)
        return receipt

    def refuse_unread(self, refusal: Refusal, copy: Path | None) -> Receipt:
        self._start()
        return refuse(self._pipeline, self._batches, copy, Inspection(None, [], [], refusal))

    def _take_copy(self) -> None:
        """Everything else works on a private copy, so the original may change or go meanwhile."""
        path = self._arrival.path
        if self._arrival.folder:
            pack_parts(self._arrival.folder, self._copy)
            return
        if not path.is_file():
            problem = "It is not a file." if path.exists() else f"There is no file at {path}."
            raise Refusal(Cause.MISSING, problem, "Check the path and try again.")
        try:
            limits.enforce(path.stat().st_size, limits.FILE_BYTES, "bytes")
            (link_or_copy if self._arrival.is_ours else shutil.copyfile)(path, self._copy)
        except (PermissionError, FileNotFoundError) as error:
            problem = f"It cannot be read: {error.strerror}."
            raise Refusal(Cause.MISSING, problem, "Check its permissions and try again.") from None

    def _known(self, seen: Seen) -> Receipt:
        """These bytes need no reading: they are loaded, on their way, or were replaced."""
        batch = (seen.waiting + seen.current + seen.replaced)[0]
        kept = self._pipeline.zone.in_bronze(self._ledger.import_of(batch))
        if kept and not (kept.exists() and sha256_of(kept) == self._hash):
            link_or_copy(self._copy, kept)
            self._pipeline.reporter.info(f"Restored the copy of {self._name} in Bronze.")
        if batch in seen.replaced:
            refusal = Refusal(
                Cause.SEEN_BEFORE,
                f"It is the file of batch {batch.batch_id}, which batch "
                f"{batch.replaced_by_batch_id} replaced.",
                f"To bring it back, run `taxi reprocess {batch.batch_id}`.",
            )
            return self.refuse_unread(refusal, self._copy)
        self._contract = self._pipeline.contracts[batch.fleet]
        with self._ledger.transaction():
            self._ledger.move(
                self._add_import(batch.batch_id),
                State.VALIDATING,
                State.FAILED_VALIDATION,
                cause=Cause.SEEN_BEFORE,
                message=f"Skipped: batch {batch.batch_id} has the same bytes.",
                finished_at=utc_now(),
            )
            waiting = [
                self._ledger.update_batch(
                    other.batch_id, options=other.options | self._options_for(other.month).record
                )
                for other in seen.waiting
            ]
        return Receipt(self._name, waiting, seen.current, batch_id=batch.batch_id)

    def _new(self, seen: Seen, wanted: list[str]) -> Receipt:
        pipeline, arrival = self._pipeline, self._arrival
        file = self._start()
        inspector = Inspector(
            pipeline, self._copy, self._name, arrival.options, self._scratch, self._contract
        )
        inspector.months = seen.months
        try:
            try:
                self._check_hash()
                inspector.open([self._contract] if self._fleet else [*pipeline.contracts.values()])
                self._contract = inspector.contract
                parts = inspector.read(self._batches[0], wanted, self._batch_for)
                parts = [(self._placed(batch, part), part) for batch, part in parts]
                self._check_replace_applies(inspector.months)
            except Refusal as refusal:
                self._contract = inspector.contract
                self._describe(file, inspector)
                found = Inspection(inspector.schema, inspector.passed, [], refusal)
                return refuse(pipeline, self._batches, self._copy, found)
            waiting = self._accept(file, inspector, parts)
        except BaseException as error:
            for batch in self._batches:
                interrupt(pipeline, batch, first_line(error))
            raise
        return Receipt(self._name, seen.waiting + waiting, seen.current, batch_id=file.batch_id)

    def _check_hash(self) -> None:
        if self._arrival.expected_hash not in (None, self._hash):
            raise Refusal(
                Cause.BAD_REQUEST,
                f"Its copy in Bronze, {self._arrival.path}, no longer has the hash on record.",
                "Restore it from a backup, or load the original file again.",
            )

    def _check_replace_applies(self, months: list[str]) -> None:
        target = self._arrival.options.replace
        if target and not any(Options.of(batch).replace for batch in self._batches):
            raise not_current(target, ", ".join(sorted(months)))

    def _placed(self, batch: Batch, part: Prepared) -> Batch:
        """The batch as read. Its month may yet change, so its place is decided again in core."""
        summary = part.description.summary
        batch = replace(
            batch, total_rows_read=summary.rows, pickup_months=summary.valid_pickup_days
        )
        placement = Placement(self._pipeline, self._contract, batch, part, self._scratch)
        leaving = tuple(other.batch_id for other in placement.batches_to_replace())
        return replace(batch, options=Options.of(batch).but(expected_to_replace=leaving).record)

    def _accept(
        self, file: ImportFile, inspector: Inspector, parts: list[tuple[Batch, Prepared]]
    ) -> list[Batch]:
        ledger, zone, contract = self._ledger, self._pipeline.zone, self._contract
        whole, schema = inspector.whole_file, inspector.source.schema
        found = {
            batch.batch_id: warnings_for(ledger, contract, inspector.header, batch)
            for batch, _ in parts
        }
        warnings = sorted({one.issue_description for some in found.values() for one in some})
        file = self._describe(file, inspector)
        zone.land(file, self._copy, Inspection(schema, [*inspector.passed, "volume"], warnings))
        zone.write_rejections(
            file,
            {"table": contract.tables["rejected"]}
            | whole.model_dump(include={"rejected", "broken"}),
        )
        kept = bronze_path(contract, schema, str(self._hash), inspector.source.suffix)
        file = ledger.move(
            file,
            State.LANDING_WRITTEN,
            State.READY_FOR_BRONZE,
            landing_path=landing_path(file),
            bronze_path=kept,
            months=inspector.months,
            row_count=whole.rows,
            error_count=whole.rejected,
            warning_count=len(warnings),
        )
        zone.write_manifest(file)
        zone.keep_in_bronze(file)
        self._pipeline.work_folder.mkdir(parents=True, exist_ok=True)
        for batch, part in parts:
            part.folder.rename(self._pipeline.prepared(batch).folder)
        now = utc_now()
        with ledger.transaction():
            took = (now - file.imported_at).total_seconds()
            file = ledger.move(file, State.BRONZE_PROCESSED, finished_at=now, duration_seconds=took)
            waiting = [self._mark_read(batch) for batch, _ in parts]
            for batch_id, findings in found.items():
                ledger.add_findings(batch_id, findings)
        zone.write_manifest(file)
        for warning in warnings:
            self._pipeline.reporter.warn(f"{self._name}: {warning}")
        return waiting

    def _mark_read(self, batch: Batch) -> Batch:
        column = tables.batches.c
        earlier_tries = (
            (column.file_hash == batch.file_hash)
            & (column.source_month == batch.month)
            & (column.batch_status == BatchStatus.FAILED)
            & column.replaced_by_batch_id.is_(None)
        )
        if not batch.is_partial:
            self._ledger.update(tables.batches, earlier_tries, replaced_by_batch_id=batch.batch_id)
        self._ledger.log_step(batch.batch_id, Step.READ_FILE, batch.started_at, batch.rows)
        return self._ledger.update_batch(
            batch.batch_id,
            total_rows_read=batch.rows,
            pickup_months=batch.pickup_months,
            options=batch.options,
        )

    # The ledger's first rows

    def _start(self) -> ImportFile:
        with self._ledger.transaction():
            month = named_month(self._name)
            batch = self._start_batch(month if month in self._contract.months else None)
            file = self._ledger.move(self._add_import(batch.batch_id), State.VALIDATING)
            batch = self._ledger.update_batch(batch.batch_id, import_file_id=file.import_file_id)
        self._pipeline.turns.pass_on()
        self._batches = [batch]
        return file

    def _batch_for(self, month: str) -> Batch:
        first = self._batches[0]
        if self._first_is_taken:
            self._batches.append(self._start_batch(month, import_file_id=first.import_file_id))
        else:
            self._batches[0] = self._ledger.update_batch(first.batch_id, **self._values_for(month))
            self._first_is_taken = True
        return self._batches[-1]

    def _start_batch(self, month: str | None, **values: Any) -> Batch:
        return self._ledger.start_batch(
            source_file_name=self._name,
            batch_status=BatchStatus.REPROCESSING if self._arrival.parents else BatchStatus.STARTED,
            dagster_run_id=self._pipeline.run_id,
            file_hash=self._hash,
            is_partial=bool(self._arrival.options.max_rows),
            worker_id=self._pipeline.worker.id,
            **self._values_for(month) | values,
        )

    def _values_for(self, month: str | None) -> dict[str, Any]:
        parents = [parent for parent, _ in self._arrival.parents]
        parent = next(
            (p for p in parents if p.source_month == month), parents[0] if parents else None
        )
        return {
            "fleet": self._contract.fleet,
            "contract_hash": self._contract.hash,
            "source_month": month,
            "is_official": is_official(self._name, self._contract)
            and month == named_month(self._name),
            "options": self._options_for(month).record,
            "parent_batch_id": parent and parent.batch_id,
        }

    def _options_for(self, month: str | None) -> Options:
        for parent, own in self._arrival.parents:
            if parent.rows and parent.source_month == month:
                return own
        options = self._arrival.options
        fleet = self._contract.fleet
        if options.replace and not self._ledger.batches(
            batch_id=options.replace, fleet=fleet, source_month=month
        ):
            return options.but(replace=None)  # that batch is of another of the file's months
        return options

    def _add_import(self, batch_id: int) -> ImportFile:
        arrival, pipeline = self._arrival, self._pipeline
        values = {
            "batch_id": batch_id,
            "file_name": self._name,
            "file_path": str(arrival.path).encode(errors="replace").decode(),
            "file_size_bytes": self._copy.stat().st_size if self._hash else None,
            "file_hash": self._hash,
            "named_month": named_month(self._name),
            "trigger_type": pipeline.trigger,
            "execution_id": pipeline.execution_id,
            "source_details": {},
        }
        return self._ledger.add_import(**values | self._source_values(batch_id))

    def _describe(self, file: ImportFile, inspector: Inspector) -> ImportFile:
        """Put on record what the header told."""
        values = self._source_values(file.batch_id)
        if inspector.schema:
            values["schema_hash"] = inspector.schema.hash
        if "schema" in inspector.passed:
            values["contract_columns"] = list(inspector.header.positions)
        with self._ledger.transaction():
            self._ledger.update_batch(file.batch_id, fleet=self._contract.fleet)
            return self._ledger.move(file, **values)

    def _source_values(self, batch_id: int) -> dict[str, Any]:
        values = self._contract.model_dump(
            include={"fleet", "source_system", "domain", "entity", "source_type", "load_type"}
        )
        values |= self._arrival.origin
        return values | {"folder": self._pipeline.zone.free_folder(values, batch_id)}
