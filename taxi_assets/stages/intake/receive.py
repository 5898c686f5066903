"""Taking a file in: through inspection and the landing zone to Bronze, or else to quarantine."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from taxi_assets.contracts.files import DEFAULT_FLEET
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal, TaxiError, first_line
from taxi_assets.files import link_or_copy, remove, sha256_of
from taxi_assets.ledger.contracts import put_in_force
from taxi_assets.ledger.records import Batch, Stage, Step
from taxi_assets.ledger.states import BatchState, FileState
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import utc_now
from taxi_assets.object_storage import Place
from taxi_assets.readers import limits
from taxi_assets.readers.naming import is_official, named_fleet
from taxi_assets.readers.source_file import no_rows
from taxi_assets.sources.inbox import pack_parts
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt
from taxi_assets.stages.intake.inspection import Inspector
from taxi_assets.stages.intake.landed_rows import MonthRows
from taxi_assets.stages.intake.landing_folders import (
    Inspection,
    LandingFolders,
    bronze_path,
    landing_path,
)
from taxi_assets.stages.intake.recovery import abandon
from taxi_assets.stages.intake.refusals import not_current, refuse
from taxi_assets.stages.intake.registration import Registration
from taxi_assets.stages.intake.seen import Seen, seen_before
from taxi_assets.stages.intake.warnings import check_drift, warnings_for
from taxi_assets.warehouse.base import Warehouse
from taxi_assets.worker import Worker


@dataclass(frozen=True)
class Intake:
    worker: Worker
    warehouse: Warehouse
    contracts: dict[str, Contract]

    @property
    def ledger(self) -> Ledger:
        return self.warehouse.ledger

    @property
    def folders(self) -> LandingFolders:
        return LandingFolders(self.worker.settings)

    def receive(self, arrival: Arrival) -> Receipt:
        """Everything works on a private copy, so the original may change or go meanwhile."""
        copy = self.worker.new_folder() / "source"
        try:
            try:
                _take_copy(arrival, copy)
            except Refusal as refusal:
                return self.record_absence(arrival, refusal)
            entry = self._registration(arrival, copy)
            with self.worker.lock_file(str(entry.file_hash)):
                receipts = [self._receive_copy(entry, copy)]
                for other in self._for_other_fleets(arrival, receipts[0]):
                    receipts.append(self._receive_copy(self._registration(other, copy), copy))
            batches = [batch for receipt in receipts for batch in receipt.batches]
            refused = next((receipt for receipt in receipts if receipt.refusal), None)
            return refused or replace(receipts[0], batches=batches)
        finally:
            remove(copy.parent)

    def _for_other_fleets(self, arrival: Arrival, receipt: Receipt) -> list[Arrival]:
        """A mixed file is received once for each fleet. A rebuild is of one fleet's rows only."""
        if not receipt.batches or arrival.options.fleets:
            return []
        fleets = Options.of(receipt.batches[0]).fleets or {}
        options = arrival.options.but(fleets=fleets, replace=None)
        return [
            replace(arrival, fleet=fleet, options=options, parents=())
            for fleet in fleets
            if fleet != receipt.batches[0].fleet and fleet in self.contracts
        ]

    def record_absence(self, arrival: Arrival, refusal: Refusal) -> Receipt:
        """Put on record that a file was asked for and could not be had."""
        return self._refuse_unread(self._registration(arrival, None), None, refusal)

    def _registration(self, arrival: Arrival, copy: Path | None) -> Registration:
        fleet = arrival.fleet or named_fleet(arrival.name, self.contracts) or DEFAULT_FLEET
        size, file_hash = (copy.stat().st_size, sha256_of(copy)) if copy else (None, None)
        return Registration(
            self.worker, self.ledger, arrival, self.contracts[fleet], size, file_hash
        )

    def _receive_copy(self, entry: Registration, copy: Path) -> Receipt:
        arrival = entry.arrival
        seen = seen_before(
            self.ledger,
            str(entry.file_hash),
            arrival.fleet,
            arrival.options.max_rows,
            is_official(arrival.name, entry.contract),
        )
        if arrival.options.rebuild:
            up_to_date = [b for b in seen.batches if b.contract_hash == entry.contract.hash]
            seen = Seen(batches=[batch for batch in up_to_date if batch.is_waiting])
        seen.months = [*arrival.months] or seen.months
        wanted = [m for m in seen.missing_months if m in (arrival.only_months or seen.months)]
        if seen.months and not wanted:
            return self._skip(entry, copy, seen)
        entry.start()
        try:
            receipt = self._inspect(entry, copy, seen.months, wanted)
        except BaseException as error:
            with suppress(TaxiError):  # if the server or the storage is down, a later step does it
                for batch in entry.batches:
                    abandon(self.ledger, self.worker.settings, batch, first_line(error))
            raise
        return (
            receipt if receipt.refusal else replace(receipt, batches=seen.batches + receipt.batches)
        )

    def _skip(self, entry: Registration, copy: Path, seen: Seen) -> Receipt:
        """These bytes need no reading: they are loaded, on their way, or were replaced."""
        batch = (seen.batches + seen.replaced)[0]
        kept = self.folders.in_bronze(self.ledger.import_of(batch))
        if kept and not (kept.exists() and sha256_of(kept) == entry.file_hash):
            link_or_copy(copy, kept)
            self.worker.reporter.info(f"Restored the copy of {entry.arrival.name} in Bronze.")
        entry.contract = self.contracts.get(batch.fleet, entry.contract)
        if not seen.batches:
            refusal = Refusal(
                Cause.SEEN_BEFORE,
                f"It is the file of batch {batch.batch_id}, which batch "
                f"{batch.replaced_by_batch_id} replaced.",
                f"To bring it back, run `taxi reprocess {batch.batch_id}`.",
            )
            return self._refuse_unread(entry, copy, refusal)
        entry.record_skip(seen.batches)
        return Receipt(entry.arrival.name, seen.batches, batch_id=batch.batch_id)

    def _refuse_unread(self, entry: Registration, copy: Path | None, refusal: Refusal) -> Receipt:
        entry.start()
        found = Inspection(None, [], [], refusal)
        return refuse(self.worker, self.ledger, entry.contract, entry.batches, copy, found)

    def _inspect(
        self, entry: Registration, copy: Path, routed: list[str], wanted: list[str]
    ) -> Receipt:
        arrival, options = entry.arrival, entry.arrival.options
        inspector = Inspector(self.worker, copy, arrival.name, options, entry.contract, routed)
        try:
            if arrival.expected_hash not in (None, entry.file_hash):
                raise changed_in_bronze(arrival.path)
            try:
                inspector.open([entry.contract] if arrival.fleet else [*self.contracts.values()])
                self._check_contract(inspector)
                by_header = inspector.contract
                by_month = inspector.read(entry.batches[0].batch_id, self.contracts, arrival.fleet)
                if inspector.contract != by_header:
                    self._check_contract(inspector)
            finally:
                entry.describe(inspector)
            parts = [
                (entry.batch_for(month), part)
                for month, part in by_month.items()
                if month in (wanted or by_month)
            ]
            if not parts:
                raise no_rows()
            if options.replace and not any(Options.of(batch).replace for batch, _ in parts):
                raise not_current(options.replace, ", ".join(by_month))
        except Refusal as refusal:
            found = Inspection(inspector.schema, inspector.passed, [], refusal)
            return refuse(self.worker, self.ledger, entry.contract, entry.batches, copy, found)
        return Receipt(arrival.name, self._accept(inspector, parts), batch_id=parts[0][0].batch_id)

    def _check_contract(self, inspector: Inspector) -> None:
        put_in_force(self.ledger, inspector.contract)
        if Cause.SCHEMA_DRIFT not in inspector.options.waived and not inspector.options.rebuild:
            check_drift(self.ledger, inspector.contract, inspector.header)

    def _accept(self, inspector: Inspector, parts: list[tuple[Batch, MonthRows]]) -> list[Batch]:
        ledger, folders, contract = self.ledger, self.folders, inspector.contract
        file, schema = ledger.import_of(parts[0][0]), inspector.source.schema
        findings = [
            warnings_for(ledger, contract, inspector.header, batch, part.count)
            for batch, part in parts
        ]
        warnings = sorted({one.issue_description for some in findings for one in some})
        passed = [*inspector.passed, "volume"]
        folders.land(file, inspector.copy, Inspection(schema, passed, warnings))
        file = ledger.move_file(
            file,
            FileState.LANDING_WRITTEN,
            FileState.READY_FOR_BRONZE,
            landing_path=landing_path(file),
            bronze_path=bronze_path(contract, schema, str(file.file_hash), inspector.source.suffix),
            months=inspector.months,
            row_count=inspector.row_count,
            warning_count=len(warnings),
        )
        folders.write_manifest(file)
        folders.keep_in_bronze(file)
        outputs = [part.store(self.warehouse.files(contract), batch) for batch, part in parts]
        accepted = []
        with ledger.transaction():
            took = (utc_now() - file.imported_at).total_seconds()
            file = ledger.move_file(
                file, FileState.BRONZE_PROCESSED, finished_at=utc_now(), duration_seconds=took
            )
            for (batch, part), output, found in zip(parts, outputs, findings, strict=True):
                self._close_earlier_tries(batch)
                ledger.set_output(batch, Stage.LANDING, output)
                ledger.add_findings(batch.batch_id, found)
                ledger.log_step(batch.batch_id, Step.READ_FILE, batch.started_at, part.count)
                read = {"total_rows_read": part.count, "pickup_months": part.pickup_days}
                accepted.append(ledger.move_batch(batch, BatchState.ACCEPTED, None, **read))
        folders.write_manifest(file)
        for warning in warnings:
            self.worker.reporter.warn(f"{inspector.name}: {warning}")
        return accepted

    def _close_earlier_tries(self, batch: Batch) -> None:
        """Those of the same bytes that did not reach core."""
        for other in self.ledger.batches(
            file_hash=batch.file_hash, fleet=batch.fleet, source_month=batch.month, is_current=False
        ):
            if other.batch_id != batch.batch_id and batch.is_partial <= other.is_partial:
                overtake(self.ledger, other, batch)


def overtake(ledger: Ledger, earlier: Batch, later: Batch) -> None:
    """A batch that never reached core must not return, or ask for attention, after a later one."""
    successor = {"replaced_by_batch_id": later.batch_id}
    if earlier.is_waiting or earlier.state == BatchState.BLOCKED:
        ledger.move_batch(
            earlier, BatchState.DROPPED, f"Batch {later.batch_id} is newer.", **successor
        )
    elif earlier.failure and not earlier.replaced_by_batch_id:
        ledger.update_batch(earlier.batch_id, **successor)


def changed_in_bronze(path: Place) -> Refusal:
    return Refusal(
        Cause.BAD_REQUEST,
        f"Its copy in Bronze, {path}, is missing or no longer has the hash on record.",
        "Restore it from a backup, or load the original file again.",
    )


def _take_copy(arrival: Arrival, copy: Path) -> None:
    path = arrival.path
    try:
        if arrival.folder:
            pack_parts(arrival.folder, copy)
            return
        if not path.is_file():
            problem = (
                "It holds no file to load." if path.exists() else f"There is no file at {path}."
            )
            raise Refusal(Cause.MISSING, problem, "Check the path and try again.")
        limits.enforce(path.stat().st_size, limits.FILE_BYTES, "bytes")
        if isinstance(path, Path) and not (arrival.is_ours and os.access(path, os.R_OK)):
            shutil.copyfile(path, copy)  # a link can be made even to a file that cannot be read
        else:
            link_or_copy(path, copy)
    except (PermissionError, FileNotFoundError) as error:
        problem = f"It cannot be read: {error.strerror}."
        raise Refusal(Cause.MISSING, problem, "Check its permissions and try again.") from None
