"""What a load, a rebuild or an unload would do, found by doing it on a rehearsal warehouse."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.contracts.model import Contract
from taxi_assets.contracts.source import Source
from taxi_assets.errors import Cause
from taxi_assets.ledger import tables
from taxi_assets.ledger.changes import Change, changes
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import BatchState
from taxi_assets.operations.rule_changes import RuleChange, rule_changes
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.tlc.base import Tlc
from taxi_assets.stages.core.month import load_core
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.stages.landing import land_month
from taxi_assets.stages.requests import (
    Request,
    take_in_files,
    take_in_for_month,
    take_in_from_source,
)
from taxi_assets.stages.staging.month import stage_month
from taxi_assets.warehouse.rehearsal import rehearsing

# The commands in a refusal name a batch that exists only in the rehearsal.
_WITH_A_COMMAND = re.compile(r"(?:^|(?<=[.\n]))[^.\n]*`taxi [^`]*`(?:`[^`]*`|[^.\n])*\.?")


@dataclass
class Preview:
    changes: list[Change] = field(default_factory=list)  # that would be made
    held: list[Change] = field(default_factory=list)  # that would be held for their size
    rules: list[RuleChange] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # the files that would be kept out otherwise


@contextmanager
def previewing(settings: Settings, reporter: Reporter) -> Iterator["Previewer"]:
    with rehearsing(settings, reporter) as (worker, warehouse):
        yield Previewer(Intake(worker, warehouse, load_contracts(settings.contracts_dir)))


class Previewer:
    """Ask it for the work of each run in turn, and then for the `result`."""

    def __init__(self, intake: Intake) -> None:
        self._intake, self._ledger, self._found = intake, intake.ledger, Preview()
        self.settings, self._run_id = intake.worker.settings, intake.worker.run_id

    def month(self, contract: Contract, month: str, request: Request, tlc: Tlc | None) -> None:
        take_in_for_month(self._intake, contract, month, request, tlc if request.fetch else None)
        self._load(contract, month, force=request.options.force)

    def files(self, request: Request) -> None:
        take_in_files(self._intake, request)

    def source(self, source: Source, request: Request) -> None:
        take_in_from_source(self._intake, source, request)

    def result(self) -> Preview:
        taken = self._ledger.taken_in_by(self._run_id)
        for fleet, month in sorted({(b.fleet, b.month) for b in taken if b.is_waiting}):
            self._load(self._intake.contracts[fleet], month)
        own = self._ledger.batches(tables.batches.c.dagster_run_id == self._run_id)
        self._found.changes = changes(self._ledger, dagster_run_id=self._run_id)
        self._found.rules = rule_changes(self._intake, own)
        self._found.errors = [*dict.fromkeys(filter(None, map(self._why_kept_out, own)))]
        return self._found

    def _load(self, contract: Contract, month: str, *, force: bool = False) -> None:
        arguments = self._intake.worker, self._intake.warehouse, contract, month
        land_month(*arguments, force=force)
        stage_month(*arguments)
        self._found.held += load_core(*arguments).held

    def _why_kept_out(self, batch: Batch) -> str | None:
        if (
            batch.state not in (BatchState.REFUSED, BatchState.BLOCKED)
            or batch.replaced_by_batch_id
        ):
            return None
        if self._found.held and self._ledger.import_of(batch).cause == Cause.LARGE_CHANGE:
            return None
        why = _WITH_A_COMMAND.sub("", str(batch.error_message)).replace(" Core is unchanged.", "")
        if batch.state == BatchState.BLOCKED:
            why += " With force, the preview shows what its valid rows would do."
        return f"{batch.source_file_name} would not be loaded. {why.strip()}"
