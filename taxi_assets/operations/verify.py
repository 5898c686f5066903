"""Comparing the stored files and the tables with the ledger, and naming each repair."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from taxi_assets.contracts.catalog import DEFAULT_FLEET, load_contracts, load_entities
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.ledger.records import Batch, Stage
from taxi_assets.ledger.states import WITH_ROWS, BatchState
from taxi_assets.ledger.version import ledger_path
from taxi_assets.months import bounds
from taxi_assets.operations.reading import read_rows
from taxi_assets.operations.verify_arrivals import ArrivalFiles, Fault
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.runtime.worker import Worker, working
from taxi_assets.settings import Settings
from taxi_assets.stages.core.distinct_trips import DistinctTrips
from taxi_assets.storage.objects import Place
from taxi_assets.warehouse.base import REPAIR, Warehouse, discrepancies
from taxi_assets.warehouse.connect import open_ledger, open_warehouse
from taxi_assets.warehouse.stage_files import damage_to, discard

if TYPE_CHECKING:
    from taxi_assets.operations.verify_server import ServerRows


def verify_warehouse(
    settings: Settings,
    reporter: Reporter,
    only_fleet: str | None,
    only_months: Collection[str],
    *,
    mend: bool = False,
) -> tuple[int, list[Fault]]:
    """Returns how many months it verified, and what was wrong.

    With `mend`, it removes the damaged files that a problem's run then makes again.
    """
    contracts, verified = load_contracts(settings.contracts_dir), 0
    if settings.ledger_kind == "sqlite" and not ledger_path(settings.data_dir).exists():
        open_ledger(settings).close()  # which raises if there are trips; a writer would create it
        return 0, []
    with (
        working(settings, reporter) as worker,
        closing(open_warehouse(worker, contracts)) as warehouse,
    ):
        warehouse.check_ledger()
        ledger = warehouse.ledger
        verifier = _Verifier(worker, warehouse, ArrivalFiles(settings, reporter), mend)
        batches = ledger.in_state(*WITH_ROWS)
        with_rows = {batch.import_file_id for batch in batches + ledger.in_state(BatchState.KEPT)}
        entities = load_entities(settings.contracts_dir)
        files = [
            file
            for file in ledger.imports()
            if only_fleet in (None, file.fleet)
            and (not only_months or set(only_months) & set(file.months))
        ]
        with reporter.progress("Verifying Bronze", len(files), " files") as advance:
            for file in files:
                contract = entities.get(file.source_name or "") or contracts.get(
                    file.fleet, contracts[DEFAULT_FLEET]
                )
                has_rows = file.import_file_id in with_rows
                verifier.note(verifier.copies.problems(file, contract, has_rows))
                advance(1)
        places = {(batch.fleet, batch.month) for batch in batches}
        places |= {(one.fleet, one.source_month) for one in ledger.core_months()}
        for fleet in sorted({fleet for fleet, _ in places if only_fleet in (None, fleet)}):
            months = {month for its_fleet, month in places if its_fleet == fleet}
            months = months & set(only_months) if only_months else months
            if fleet not in contracts:
                what = f"{fleet} has trips, but no contract to verify them by."
                verifier.problems.append(Fault(what, "set TAXIPIPELINE_CONTRACTS_DIR"))
            elif months:
                verifier.fleet(contracts[fleet], sorted(months))
                verified += len(months)
    return verified, list({problem.what: problem for problem in verifier.problems}.values())


@dataclass
class _Verifier:
    worker: Worker
    warehouse: Warehouse
    copies: ArrivalFiles
    mend: bool
    problems: list[Fault] = field(default_factory=list)

    def note(self, problems: Iterator[Fault]) -> bool:
        """Returns whether there are any."""
        found = list(problems)
        for problem in found:
            if self.mend and problem.mend:
                problem.mend()
        self.problems += found
        return bool(found)

    def fleet(self, contract: Contract, months: list[str]) -> None:
        worker, fleet = self.worker, contract.fleet
        with worker.locks.core(fleet):
            is_damaged = self.note(self._published(contract, months))
        with worker.reporter.progress(f"Verifying {fleet}", len(months), " months") as advance:
            for month in months:
                with worker.locks.core(fleet), worker.locks.month(fleet, month):
                    is_damaged |= self.note(self._files(contract, month))
                advance(1)
        on_server = None
        if not self.warehouse.serves_stage_files:
            from taxi_assets.operations.verify_server import ServerRows

            on_server = ServerRows(worker, self.warehouse, contract)
        # Skip the counts if files are damaged, since queries of the table may then fail.
        for month in () if is_damaged else months:
            with worker.locks.core(fleet), worker.locks.month(fleet, month):
                if on_server:
                    self.note(self._on_server(on_server, month))
                self.note(self._rows(contract, month))

    def _published(self, contract: Contract, months: list[str]) -> Iterator[Fault]:
        # Any month's run publishes the files that serve all months, if it reaches core.
        current = self.warehouse.ledger.batches(fleet=contract.fleet, is_current=True)
        any_month = current[-1].month if current else months[-1]
        for damage in self.warehouse.find_damage(contract):
            what = f"{damage.path or f'{damage.month}:'} {damage.what}."
            if damage.repair != REPAIR:
                yield Fault(what, damage.repair, mend=damage.mend)
            elif damage.month in months:
                yield self._to_rebuild(contract, str(damage.month), what, damage.path)
            elif not damage.month:
                mend = damage.mend or (partial(discard, damage.path) if damage.path else None)
                yield Fault(what, mend=mend, run=(contract.fleet, any_month))

    def _files(self, contract: Contract, month: str) -> Iterator[Fault]:
        ledger, files = self.warehouse.ledger, self.warehouse.files(contract)
        here = {"fleet": contract.fleet, "source_month": month}
        are_served = self.warehouse.serves_stage_files
        stored = [file for one in ledger.core_months(**here) for file in one.mart_files]
        for batch in ledger.in_state(*WITH_ROWS, **here):
            stored += ledger.files_of(batch)
            if are_served and batch.is_current:
                for stage in (stage for stage in Stage if not ledger.output(batch, stage)):
                    what = f"Batch {batch.batch_id} has no files in {stage}."
                    yield self._to_rebuild(contract, month, what, None)
        for file in stored:
            path = files.place(file)
            if (are_served or path.exists()) and (damage_found := damage_to(path, file.sha256)):
                yield self._to_rebuild(contract, month, f"{path} {damage_found}.", path)

    def _to_rebuild(self, contract: Contract, month: str, what: str, path: Place | None) -> Fault:
        """A damaged file is removed only if Bronze can rebuild it."""
        ledger = self.warehouse.ledger
        batches = ledger.in_state(*WITH_ROWS, fleet=contract.fleet, source_month=month)
        if not all(self.copies.is_in_bronze(ledger.import_of(batch)) for batch in batches):
            return Fault(what, f"first mend the month's files in Bronze, then {REPAIR}")
        mend = partial(discard, path) if path else None
        return Fault(what, mend=mend, run=(contract.fleet, month))

    def _on_server(self, rows: "ServerRows", month: str) -> Iterator[Fault]:
        ledger, fleet = self.warehouse.ledger, rows.contract.fleet
        months = ledger.core_months(fleet=fleet, source_month=month)
        is_totalled = any(one.mart_version == one.data_version for one in months)
        for batch in ledger.current(fleet, month):
            name = f"{fleet} {month}: batch {batch.batch_id}"
            # Missing rows would also put every total out.
            found = discrepancies(self.warehouse, rows.contract, batch) or [*rows.faults(batch)]
            what = f"{name}: {'; '.join(found)}."
            if not found:
                if is_totalled and rows.mart_differs(batch):
                    yield Fault(f"{name}: the daily mart differs from core.", run=(fleet, month))
            elif self.copies.is_in_bronze(ledger.import_of(batch)):
                yield Fault(what, mend=partial(rows.restore, batch), run=(fleet, month))
            else:
                yield Fault(what, f"first mend its file in Bronze, then {REPAIR}")

    def _rows(self, contract: Contract, month: str) -> Iterator[Fault]:
        def problem(what: str, repair: str) -> Fault:
            run = (contract.fleet, month) if repair == REPAIR else None
            end = "" if what.endswith("\n") else "."
            return Fault(f"{contract.fleet} {month}: {what}{end}", repair, run=run)

        ledger, settings = self.warehouse.ledger, self.worker.settings
        batches = ledger.current(contract.fleet, month)
        for batch in batches if self.warehouse.serves_stage_files else ():
            if self.copies.is_in_bronze(ledger.import_of(batch)):  # landing may be counted there
                for what in discrepancies(self.warehouse, contract, batch):
                    repair = f"`taxi reprocess {batch.batch_id}`"
                    yield problem(f"batch {batch.batch_id}: {what}", repair)
        for one in ledger.core_months(fleet=contract.fleet, source_month=month):
            if one.mart_version != one.data_version:
                yield problem("the marts are behind core", REPAIR)
        in_core = ledger.batches(fleet=contract.fleet, is_current=True)
        loaded = {batch.month for batch in in_core}
        try:
            for what, repair in self._look_alikes(contract, month, in_core):
                yield problem(what, repair)
        except TaxiError as error:
            yield problem(f"it cannot be audited: {first_line(error)}", "mend its files in Bronze")
        try:
            for what, repair in _as_readers_see_it(settings, contract, month, batches, loaded):
                yield problem(what, repair)
        except TaxiError as error:
            what = f"{contract.tables['core']} cannot be read: {first_line(error)}"
            yield problem(what, "`taxi verify` for all months")

    def _look_alikes(
        self, contract: Contract, month: str, in_core: Sequence[Batch]
    ) -> Iterator[tuple[str, str]]:
        """The audit that each new file gets, on the files that are in core already."""
        with self.worker.scratch.duckdb() as (db, scratch):
            distinct = DistinctTrips(self.worker, self.warehouse, contract, db, scratch)
            for doubt, can_be_matched in distinct.doubts_on_record(month, in_core):
                newer = max(doubt.files, key=lambda file: file.first.arrival_id)
                said, other = doubt.describe(db, distinct.files, newer)
                name = f"batch {newer.first.batch_id} ({newer.first.source_file_name})"
                its, others = (
                    " ".join(str(b.batch_id) for b in in_core if b.arrival_id == one.arrival_id)
                    for one in (newer.first, other)
                )
                choices = (
                    f"if it is a copy, `taxi unload {its}`; if it replaces that file, `taxi unload "
                    f"{others}`; if these are other trips, `taxi reprocess {its} --add`"
                )
                if newer.was_added:  # mended rows, which a rebuild links to their originals
                    choices = f"`taxi reprocess {its}`"
                yield f"{name} may double trips. {said}", REPAIR if can_be_matched else choices


def _as_readers_see_it(
    settings: Settings, contract: Contract, month: str, batches: Sequence[Batch], loaded: set[str]
) -> Iterator[tuple[str, str]]:
    """Query core for stray batches, and for duplicates in the months that these batches touch."""
    core, pickup = contract.tables["core"], f'"{contract.roles.pickup}"'
    by_batch = (
        f"SELECT batch_id, COUNT(*) FROM {core} WHERE source_month = '{month}' GROUP BY batch_id"
    )
    for batch_id, count in read_rows(settings, by_batch):
        if batch_id not in {batch.batch_id for batch in batches}:
            what = f"{core} has {count:,} rows of batch {batch_id}, which is not current"
            yield what, f"DELETE FROM {core} WHERE batch_id = {batch_id}"
    if not contract.primary_key:
        return
    # A trip and its copy began in the same month, whichever files they came from.
    months = {month, *(other for batch in batches for other in batch.pickup_months)}
    during = " OR ".join(
        f"({pickup} >= '{first}' AND {pickup} < '{after}')"
        for first, after in map(bounds, sorted(months - loaded | {month}))
    )
    has_key = " OR ".join(f'"{name}" IS NOT NULL' for name in contract.no_key_without) or "1 = 1"
    key = ", ".join(f'"{name}"' for name in contract.key_columns)
    twice = (
        f"SELECT MAX(batch_id) AS batch_id FROM {core} WHERE ({during}) AND ({has_key}) "
        f"GROUP BY {key} HAVING COUNT(*) > 1"
    )
    for batch_id, count in read_rows(
        settings, f"SELECT batch_id, COUNT(*) FROM ({twice}) AS twice GROUP BY batch_id"
    ):
        yield f"{count:,} trips are in {core} more than once", f"`taxi reprocess {batch_id}`"
