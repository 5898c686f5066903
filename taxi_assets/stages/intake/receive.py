"""Taking a file in: through inspection and the landing zone to Bronze, or else to quarantine."""

import os
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from taxi_assets.contracts.catalog import DEFAULT_FLEET, load_entities, load_sources
from taxi_assets.contracts.entity import Entity
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.contracts import record_contract_in_use
from taxi_assets.ledger.records import Batch, Finding, LoggedStep, Stage
from taxi_assets.ledger.states import BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.readers import limits
from taxi_assets.readers.naming import check_pattern, fits_pattern, is_official, named_fleet
from taxi_assets.readers.source_file import no_rows
from taxi_assets.runtime.worker import Worker
from taxi_assets.sources.inbox import pack_parts
from taxi_assets.stages.intake import conflicts
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt
from taxi_assets.stages.intake.entities import receive_for_entity
from taxi_assets.stages.intake.inspection import Inspector
from taxi_assets.stages.intake.landed_rows import MonthRows
from taxi_assets.stages.intake.landing_folders import (
    Inspection,
    LandingFolders,
)
from taxi_assets.stages.intake.oddities import (
    check_drift,
    check_volume,
    column_warnings,
    rows_of_earlier_arrivals,
    rows_of_nearby_months,
    unknown_columns,
)
from taxi_assets.stages.intake.refusals import changed_in_bronze, refuse
from taxi_assets.stages.intake.registration import Registration
from taxi_assets.stages.intake.seen import Seen, seen_before
from taxi_assets.stages.intake.to_bronze import (
    commit_bronze,
    on_record,
    put_in_bronze,
    restore_bronze,
)
from taxi_assets.storage.files import link_or_copy, remove, sha256_of
from taxi_assets.warehouse.base import Warehouse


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
        copy = self.worker.scratch.new_folder() / "source"
        try:
            try:
                _take_copy(arrival, copy)
            except Refusal as refusal:
                return self.record_absence(arrival, refusal)
            entry = self._registration(arrival, copy)
            with self.worker.locks.file(str(entry.file_hash)):
                if isinstance(entry.contract, Entity):
                    return self._receive_for_entity(entry, entry.contract, copy)
                receipts = [self._receive_copy(entry, copy)]
                for other in self._for_other_fleets(arrival, receipts[0]):
                    receipts.append(self._receive_copy(self._registration(other, copy), copy))
            batches = [batch for receipt in receipts for batch in receipt.batches]
            refused = next((receipt for receipt in receipts if receipt.refusal), None)
            return refused or replace(receipts[0], batches=batches)
        finally:
            remove(copy.parent)

    def _receive_for_entity(self, entry: Registration, entity: Entity, copy: Path) -> Receipt:
        if entity.source_type == "file" and not entry.arrival.parents:  # else its job has looked
            try:
                entry.arrival.options.refuse_for_entity(entity.name)
            except Refusal as refusal:
                return self._refuse_unread(entry, copy, refusal)
        return receive_for_entity(entry, entity, copy)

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

    def _receive_copy(self, entry: Registration, copy: Path) -> Receipt:
        live = conflicts.live_batches(self.ledger, entry.file_hash)
        try:
            seen = self._seen(entry, live)
        except Refusal as refusal:
            return self._refuse_unread(entry, copy, refusal)
        arrival, guess = entry.arrival, self.contracts[entry.contract.fleet]
        wanted = [m for m in seen.missing_months if m in (arrival.only_months or seen.months)]
        if seen.months and not wanted:
            return self._skip(entry, copy, seen)
        with on_record(entry):
            inspector = Inspector(
                self.worker, copy, arrival.name, arrival.options, guess, seen.months
            )
            receipt = self._inspect(entry, inspector, wanted, seen, live)
        return (
            receipt if receipt.refusal else replace(receipt, batches=seen.batches + receipt.batches)
        )

    def _seen(self, entry: Registration, live: list[Batch]) -> Seen:
        """What need not be read again. A batch that lacks an option of the arrival must be."""
        arrival, options = entry.arrival, entry.arrival.options
        if live and not (options.times or arrival.parents):  # a file keeps its clock
            options = options.but(times=Options.of(live[-1]).times)
            entry.arrival = arrival = replace(arrival, options=options)
        if live and arrival.fleet:
            fleets = options.fleets or Options.of(live[-1]).fleets
            conflicts.check_one_fleet(live, arrival.fleet, fleets)
        official = is_official(arrival.name, self.contracts[entry.contract.fleet])
        seen = seen_before(
            self.ledger, str(entry.file_hash), arrival.fleet, options.max_rows, official
        )
        if options.rebuild:
            up_to_date = [b for b in seen.batches if b.contract_hash == entry.contract.hash]
            seen = Seen(batches=[batch for batch in up_to_date if batch.is_waiting])
        seen.months = [*arrival.months] or seen.months
        if not seen.batches:
            return seen
        entry.contract = self.contracts.get(seen.batches[0].fleet, entry.contract)
        if not options.rebuild:
            conflicts.check_not_too_late(self.ledger, options, seen.batches)
        if options.replace and not seen.missing_months:
            self._check_replaceable(entry, seen.batches)
        lacking = [b for b in seen.batches if entry.options_for(b.month).unmet_by(b).flags]
        if lacking and not arrival.parents:
            entry.arrival = arrival.to_rebuild(lacking)
        if not all(map(options.has_the_clock_of, seen.batches)):
            return Seen()  # another clock can give other months
        return replace(seen, batches=[batch for batch in seen.batches if batch not in lacking])

    def _check_replaceable(self, entry: Registration, batches: list[Batch]) -> None:
        if batch_id := entry.arrival.options.replace:
            months = {batch.month for batch in batches}
            conflicts.check_replaceable(
                self.ledger, batch_id, entry.file_hash, entry.contract.fleet, months
            )

    def _skip(self, entry: Registration, copy: Path, seen: Seen) -> Receipt:
        """Skip a file whose bytes are already loaded, being loaded, or were replaced."""
        batch = (seen.batches + seen.replaced)[0]
        restore_bronze(entry, copy, batch)
        entry.contract = self.contracts.get(batch.fleet, entry.contract)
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

    def _inspect(
        self,
        entry: Registration,
        inspector: Inspector,
        wanted: list[str],
        seen: Seen,
        live: list[Batch],
    ) -> Receipt:
        arrival = entry.arrival
        try:
            if arrival.expected_hash not in (None, entry.file_hash):
                raise changed_in_bronze(arrival.path)
            try:
                inspector.open(
                    [inspector.contract] if arrival.fleet else [*self.contracts.values()]
                )
                self._check_contract(inspector, arrival)
                by_header = inspector.contract
                by_month = inspector.read(entry.batches[0].batch_id, self.contracts, arrival.fleet)
                if inspector.contract != by_header:
                    self._check_contract(inspector, arrival)
            finally:
                entry.describe(inspector)
            fleet, fleets = inspector.contract.fleet, inspector.options.fleets
            conflicts.check_fleet_is_named(arrival, fleets)
            conflicts.check_one_fleet(live, fleet, fleets)
            conflicts.check_one_clock(live, entry.arrival, fleet, by_month)
            parts = [
                (entry.batch_for(month), part)
                for month, part in by_month.items()
                if month in (wanted or by_month)
            ]
            if not parts:
                raise no_rows()
            self._check_replaceable(entry, [*entry.batches, *seen.batches])
            findings = [self._warnings(inspector, batch, part) for batch, part in parts]
        except Refusal as refusal:
            found = Inspection(inspector.schema, inspector.passed, [], refusal)
            return refuse(
                self.worker, self.ledger, entry.contract, entry.batches, inspector.copy, found
            )
        accepted = self._accept(entry, inspector, parts, findings)
        return Receipt(arrival.name, accepted, batch_id=parts[0][0].batch_id)

    def _check_contract(self, inspector: Inspector, arrival: Arrival) -> None:
        contract, options = inspector.contract, inspector.options
        record_contract_in_use(self.ledger, contract)
        if options.rebuild:
            return
        if Cause.NAME not in options.waived and not arrival.origin.get("source_name"):
            check_pattern(arrival.name, contract.file_name_pattern)
        if Cause.SCHEMA_DRIFT not in options.waived:
            unknown = unknown_columns(inspector.header, arrival.origin.get("source_details", {}))
            check_drift(self.ledger, contract, inspector.header, unknown)

    def _warnings(self, inspector: Inspector, batch: Batch, part: MonthRows) -> list[Finding]:
        """Raises a refusal for an odd number of rows, if the contract asks for that."""
        file, table = self.ledger.import_of(batch), inspector.contract.tables["raw"]
        source = load_sources(self.worker.settings.contracts_dir).get(file.source_name or "")
        unknown = unknown_columns(inspector.header, file.source_details)
        usual = rows_of_nearby_months(self.ledger, batch) or rows_of_earlier_arrivals(
            self.ledger, file
        )
        return column_warnings(unknown, part.count, table) + check_volume(
            source or inspector.contract, inspector.row_count, usual, inspector.options, table
        )

    def _accept(
        self,
        entry: Registration,
        inspector: Inspector,
        parts: list[tuple[Batch, MonthRows]],
        findings: list[list[Finding]],
    ) -> list[Batch]:
        ledger, source = self.ledger, inspector.source
        warnings = sorted({one.issue_description for some in findings for one in some})
        found = Inspection(source.schema, [*inspector.passed, "volume"], warnings)
        size = {"months": inspector.months, "row_count": inspector.row_count}
        file = put_in_bronze(entry, inspector.copy, source, found, **size)
        files = self.warehouse.files(inspector.contract)
        outputs = [part.store(files, batch) for batch, part in parts]
        accepted = []
        with commit_bronze(entry, file, found):
            for (batch, part), output, its_findings in zip(parts, outputs, findings, strict=True):
                self._close_earlier_tries(batch)
                ledger.set_output(batch, Stage.LANDING, output)
                ledger.add_findings(batch.batch_id, its_findings)
                ledger.log_step(batch.batch_id, LoggedStep.READ_FILE, batch.started_at, part.count)
                read = {"total_rows_read": part.count, "pickup_months": part.pickup_days}
                accepted.append(ledger.move_batch(batch, BatchState.ACCEPTED, None, **read))
        return accepted

    def _close_earlier_tries(self, batch: Batch) -> None:
        """Supersede the earlier batches of the same bytes that did not reach core."""
        for other in self.ledger.batches(
            file_hash=batch.file_hash, fleet=batch.fleet, source_month=batch.month, is_current=False
        ):
            if other.batch_id != batch.batch_id and batch.is_partial <= other.is_partial:
                supersede(self.ledger, other, batch)


def supersede(ledger: Ledger, earlier: Batch, later: Batch) -> None:
    """A batch that never reached core must not return, or ask for attention, after a later one.

    Call it inside a transaction.
    """
    earlier, successor = ledger.lock_batch(earlier), {"replaced_by_batch_id": later.batch_id}
    if earlier.is_waiting or earlier.state == BatchState.BLOCKED:
        ledger.move_batch(
            earlier, BatchState.DROPPED, f"Batch {later.batch_id} is newer.", **successor
        )
    elif earlier.failure and not earlier.replaced_by_batch_id:
        ledger.update_batch(earlier.batch_id, **successor)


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
