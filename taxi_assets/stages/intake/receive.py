"""Taking a file in: through inspection and the landing zone to Bronze, or else to quarantine."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from taxi_assets.contracts.catalog import DEFAULT_FLEET, load_entities
from taxi_assets.contracts.entity import Entity
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal, TaxiError, first_line
from taxi_assets.ledger.records import ImportFile, LoggedStep
from taxi_assets.ledger.states import FileState
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import utc_now
from taxi_assets.readers import limits
from taxi_assets.readers.naming import fits_pattern, named_fleet
from taxi_assets.runtime.worker import Worker
from taxi_assets.sources.inbox import pack_parts
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt
from taxi_assets.stages.intake.entities import EntityAdmission
from taxi_assets.stages.intake.inspection import FileInspector
from taxi_assets.stages.intake.landing_folders import (
    Inspection,
    LandingFolders,
    bronze_path,
    landing_path,
)
from taxi_assets.stages.intake.refusals import abandon, changed_in_bronze, refuse
from taxi_assets.stages.intake.registration import Admission, Registration, Seen, rollback_note
from taxi_assets.stages.intake.trips import TripsAdmission
from taxi_assets.storage.files import link_or_copy, remove, sha256_of
from taxi_assets.warehouse.base import StageStore


@dataclass(frozen=True)
class Intake:
    worker: Worker
    warehouse: StageStore
    contracts: dict[str, Contract]

    @property
    def ledger(self) -> Ledger:
        return self.warehouse.ledger

    @cached_property
    def folders(self) -> LandingFolders:
        return LandingFolders(self.worker.settings)

    def receive(self, arrival: Arrival) -> Receipt:
        """Everything works on a private copy, so the original may change or go meanwhile."""
        copy = self.worker.scratch.new_folder() / "source"
        try:
            try:
                _take_copy(arrival, copy)
            except Refusal as refusal:
                return self.record_absence(arrival, refusal)
            entry = self._registration(arrival, copy)
            with self.worker.locks.file(str(entry.file_hash)):
                receipts = [self._take_in(entry, copy)]
                for other in self._for_other_fleets(arrival, receipts[0]):
                    receipts.append(self._take_in(self._registration(other, copy), copy))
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

    def entity_of(self, arrival: Arrival) -> Entity | None:
        """The one that its source names or, for a file, the one whose pattern its name fits."""
        if arrival.fleet:
            return None
        if name := arrival.origin.get("source_name"):
            return self._entities.get(name)
        fitting = [
            entity
            for entity in self._entities.values()
            if entity.source_type == "file"
            and fits_pattern(arrival.name, entity.file_name_pattern or "")
        ]
        # The longest pattern is the most particular.
        return max(fitting, key=lambda entity: len(str(entity.file_name_pattern)), default=None)

    @cached_property
    def _entities(self) -> dict[str, Entity]:
        return load_entities(self.worker.settings.contracts_dir)

    def _registration(self, arrival: Arrival, copy: Path | None) -> Registration:
        fleet = arrival.fleet or named_fleet(arrival.name, self.contracts) or DEFAULT_FLEET
        size, file_hash = (copy.stat().st_size, sha256_of(copy)) if copy else (None, None)
        if entity := self.entity_of(arrival):
            arrival = replace(arrival, origin=arrival.origin | {"source_name": entity.name})
        contract = entity or self.contracts[fleet]
        return Registration(self.worker, self.ledger, arrival, contract, size, file_hash)

    def _take_in(self, entry: Registration, copy: Path) -> Receipt:
        admission: Admission = (
            EntityAdmission(entry, copy, entry.contract)
            if isinstance(entry.contract, Entity)
            else TripsAdmission(entry, copy, self.warehouse, self.contracts)
        )
        try:
            seen = admission.seen_in_full()
        except Refusal as refusal:
            return self._refuse_unread(entry, copy, refusal)
        if seen:
            return self._skip(entry, copy, seen)
        entry.start()
        try:
            return self._admit(entry, admission)
        except BaseException as error:
            with suppress(TaxiError):  # if the server or the storage is down, a later step does it
                for batch in entry.batches:
                    abandon(self.ledger, self.worker.settings, batch, first_line(error))
            raise

    def _admit(self, entry: Registration, admission: Admission) -> Receipt:
        ledger, inspector, arrival = self.ledger, admission.inspector, entry.arrival
        try:
            if arrival.expected_hash not in (None, entry.file_hash):
                raise changed_in_bronze(arrival.path)
            shares, values = admission.inspect()
        except Refusal as refusal:
            found = Inspection(inspector.schema, inspector.passed, [], refusal)
            return refuse(self.worker, ledger, entry.contract, entry.batches, inspector.copy, found)
        warnings = sorted({one.issue_description for share in shares for one in share.findings})
        file = self._put_in_bronze(entry, inspector, warnings, values)
        admission.store()
        with ledger.transaction():  # only now does it count as being in Bronze
            took = (utc_now() - file.imported_at).total_seconds()
            file = ledger.move_file(
                file, FileState.BRONZE_PROCESSED, finished_at=utc_now(), duration_seconds=took
            )
            for share in shares:
                batch = share.batch
                ledger.add_findings(batch.batch_id, share.findings)
                ledger.log_step(batch.batch_id, LoggedStep.READ_FILE, batch.started_at, share.rows)
            batches = admission.accept()
            self.folders.write_manifest(file)  # before the commit, so that a kill leaves none out
        for warning in warnings:
            self.worker.reporter.warn(f"{file.file_name}: {warning}")
        return Receipt(arrival.name, batches, batch_id=shares[0].batch.batch_id)

    def _put_in_bronze(
        self,
        entry: Registration,
        inspector: FileInspector,
        warnings: list[str],
        values: dict[str, Any],
    ) -> ImportFile:
        file, source = self.ledger.import_of(entry.batches[0]), inspector.source
        found = Inspection(source.schema, [*inspector.passed, "volume"], warnings)
        self.folders.land(file, inspector.copy, found)
        file = self.ledger.move_file(
            file,
            FileState.LANDING_WRITTEN,
            FileState.READY_FOR_BRONZE,
            landing_path=landing_path(file),
            bronze_path=bronze_path(
                entry.contract, source.schema, str(file.file_hash), source.suffix
            ),
            warning_count=len(warnings),
            **values,
        )
        self.folders.keep_in_bronze(file)
        return file

    def _skip(self, entry: Registration, copy: Path, seen: Seen) -> Receipt:
        """Skip a file whose bytes are already loaded, being loaded, or were replaced."""
        batch = (seen.batches + seen.replaced)[0]
        kept = self.folders.in_bronze(self.ledger.import_of(batch))
        if kept and not (kept.exists() and sha256_of(kept) == entry.file_hash):
            link_or_copy(copy, kept)
            self.worker.reporter.info(f"Restored the copy of {entry.arrival.name} in Bronze.")
        entry.contract = self.contracts.get(batch.fleet, entry.contract)
        if not seen.batches and (note := rollback_note(self.ledger, batch)):
            self.worker.reporter.warn(note)  # its source will go on offering it
            entry.record_skip(seen.replaced)
            return Receipt(entry.arrival.name, batch_id=batch.batch_id)
        if not seen.batches:
            command = f"taxi reprocess {batch.batch_id} {entry.arrival.options.flags}".strip()
            refusal = Refusal(
                Cause.SEEN_BEFORE,
                f"It is the file of batch {batch.batch_id}, which batch "
                f"{batch.replaced_by_batch_id} replaced.",
                f"To bring it back, run `{command}`.",
            )
            return self._refuse_unread(entry, copy, refusal)
        entry.record_skip(seen.batches)
        return Receipt(entry.arrival.name, seen.batches, batch_id=batch.batch_id)

    def _refuse_unread(self, entry: Registration, copy: Path | None, refusal: Refusal) -> Receipt:
        entry.start()
        found = Inspection(None, [], [], refusal)
        return refuse(self.worker, self.ledger, entry.contract, entry.batches, copy, found)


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
