"""Admitting a file of trips: which months are new, and a batch for each on its way to core."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from taxi_assets.contracts.catalog import load_sources
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.contracts import record_contract_in_use
from taxi_assets.ledger.records import Batch, Finding, ImportFile, Stage, StageOutput
from taxi_assets.ledger.states import IN_CORE, WAITING, BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.readers.naming import check_pattern, is_official
from taxi_assets.readers.source_file import no_rows
from taxi_assets.stages.intake import conflicts
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.inspection import Inspector, MonthRows
from taxi_assets.stages.intake.oddities import (
    check_drift,
    check_volume,
    column_warnings,
    rows_of_earlier_arrivals,
    rows_of_nearby_months,
    unknown_columns,
)
from taxi_assets.stages.intake.registration import Registration, Seen, Share, seen_before
from taxi_assets.warehouse.base import StageStore


class TripsAdmission:
    def __init__(
        self, entry: Registration, copy: Path, warehouse: StageStore, contracts: dict[str, Contract]
    ) -> None:
        self._entry, self._copy, self._ledger = entry, copy, entry.ledger
        self._warehouse, self._contracts = warehouse, contracts
        # The batches of these bytes that are in core, or on their way.
        self._live = self._ledger.in_state(*WAITING, *IN_CORE, file_hash=entry.file_hash)
        self._parts: list[tuple[Batch, MonthRows]] = []
        self._outputs: list[StageOutput] = []

    @cached_property
    def inspector(self) -> Inspector:
        entry, months = self._entry, self._seen.months
        name, options = entry.arrival.name, entry.arrival.options
        guess = self._contracts[entry.contract.fleet]
        return Inspector(entry.worker, self._copy, name, options, guess, months)

    def seen_in_full(self) -> Seen | None:
        if not self._seen.months or self._wanted_months:
            return None
        return self._seen

    def inspect(self) -> tuple[list[Share], dict[str, Any]]:
        entry, inspector, arrival = self._entry, self.inspector, self._entry.arrival
        try:
            inspector.open([inspector.contract] if arrival.fleet else [*self._contracts.values()])
            self._check_contract()
            by_header = inspector.contract
            by_month = inspector.read(entry.batches[0].batch_id, self._contracts, arrival.fleet)
            if inspector.contract != by_header:
                self._check_contract()
        finally:
            file = entry.describe(inspector)
        fleet, fleets = inspector.contract.fleet, inspector.options.fleets
        if (chosen := entry.worker.settings.chosen_fleets) and fleet not in chosen:
            raise Refusal(Cause.SCHEMA, *conflicts.not_chosen(fleet, chosen))
        conflicts.check_fleet_is_named(arrival, fleets)
        conflicts.check_one_fleet(self._live, fleet, fleets)
        conflicts.check_one_clock(self._live, entry.arrival, fleet, by_month)
        wanted = self._wanted_months or by_month
        self._parts = [(entry.batch_for(m), part) for m, part in by_month.items() if m in wanted]
        if not self._parts:
            raise no_rows()
        self._check_replaceable([*entry.batches, *self._seen.batches])
        shares = [Share(b, part.count, self._warnings(file, b, part)) for b, part in self._parts]
        return shares, {"months": inspector.months, "row_count": inspector.row_count}

    def store(self) -> None:
        files = self._warehouse.files(self.inspector.contract)
        self._outputs = [part.store(files, batch) for batch, part in self._parts]

    def accept(self) -> list[Batch]:
        accepted = [*self._seen.batches]
        for (batch, part), output in zip(self._parts, self._outputs, strict=True):
            self._close_earlier_tries(batch)
            self._ledger.set_output(batch, Stage.LANDING, output)
            read = {"total_rows_read": part.count, "pickup_months": part.pickup_days}
            accepted.append(self._ledger.move_batch(batch, BatchState.ACCEPTED, None, **read))
        return accepted

    @property
    def _wanted_months(self) -> list[str]:
        asked = self._entry.arrival.only_months or self._seen.months
        return [month for month in self._seen.missing_months if month in asked]

    @cached_property
    def _seen(self) -> Seen:
        """What need not be read again. A batch that lacks an option of the arrival must be."""
        entry, live = self._entry, self._live
        arrival, options = entry.arrival, entry.arrival.options
        if live and not (options.times or arrival.parents):  # a file keeps its clock
            options = options.but(times=Options.of(live[-1]).times)
            entry.arrival = arrival = replace(arrival, options=options)
        if live and arrival.fleet:
            fleets = options.fleets or Options.of(live[-1]).fleets
            conflicts.check_one_fleet(live, arrival.fleet, fleets)
        official = is_official(arrival.name, self._contracts[entry.contract.fleet])
        seen = seen_before(
            self._ledger, str(entry.file_hash), arrival.fleet, options.max_rows, official
        )
        if options.rebuild:
            up_to_date = [b for b in seen.batches if b.contract_hash == entry.contract.hash]
            seen = Seen(batches=[batch for batch in up_to_date if batch.is_waiting])
        seen.months = [*arrival.months] or seen.months
        if not seen.batches:
            return seen
        entry.contract = self._contracts.get(seen.batches[0].fleet, entry.contract)
        if not options.rebuild:
            conflicts.check_not_too_late(self._ledger, options, seen.batches)
        if options.replace and not seen.missing_months:
            self._check_replaceable(seen.batches)
        lacking = [b for b in seen.batches if entry.options_for(b.month).unmet_by(b).flags]
        if lacking and not arrival.parents:
            entry.arrival = arrival.to_rebuild(lacking)
        if not all(map(options.has_the_clock_of, seen.batches)):
            return Seen()  # another clock can give other months
        return replace(seen, batches=[batch for batch in seen.batches if batch not in lacking])

    def _check_replaceable(self, batches: list[Batch]) -> None:
        entry = self._entry
        if batch_id := entry.arrival.options.replace:
            months = {batch.month for batch in batches}
            conflicts.check_replaceable(
                self._ledger, batch_id, entry.file_hash, entry.contract.fleet, months
            )

    def _check_contract(self) -> None:
        inspector, arrival = self.inspector, self._entry.arrival
        contract, options = inspector.contract, inspector.options
        record_contract_in_use(self._ledger, contract)
        if options.rebuild:
            return
        if Cause.NAME not in options.waived and not arrival.origin.get("source_name"):
            check_pattern(arrival.name, contract.file_name_pattern)
        if Cause.SCHEMA_DRIFT not in options.waived:
            unknown = unknown_columns(inspector.header, arrival.origin.get("source_details", {}))
            check_drift(self._ledger, contract, inspector.header, unknown)

    def _warnings(self, file: ImportFile, batch: Batch, part: MonthRows) -> list[Finding]:
        """Raises a refusal for an odd number of rows, if the contract asks for that."""
        inspector, folder = self.inspector, self._entry.worker.settings.contracts_dir
        table = inspector.contract.tables["raw"]
        source = load_sources(folder).get(file.source_name) if file.source_name else None
        unknown = unknown_columns(inspector.header, file.source_details)
        usual = rows_of_nearby_months(self._ledger, batch) or rows_of_earlier_arrivals(
            self._ledger, file
        )
        return column_warnings(unknown, part.count, table) + check_volume(
            source or inspector.contract, inspector.row_count, usual, inspector.options, table
        )

    def _close_earlier_tries(self, batch: Batch) -> None:
        """Supersede the earlier batches of the same bytes that did not reach core."""
        for other in self._ledger.batches(
            file_hash=batch.file_hash, fleet=batch.fleet, source_month=batch.month, is_current=False
        ):
            if other.batch_id != batch.batch_id and batch.is_partial <= other.is_partial:
                supersede(self._ledger, other, batch)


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
