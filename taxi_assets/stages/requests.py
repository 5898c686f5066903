"""Doing what a run, or a preview, asks for before any month is landed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from taxi_assets.contracts.catalog import contract_of, load_entities
from taxi_assets.contracts.model import Contract
from taxi_assets.contracts.source import Source
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import read_account
from taxi_assets.ledger.problems import can_be_forced
from taxi_assets.ledger.states import WITH_ROWS
from taxi_assets.sources.inbox import Found, relative_name
from taxi_assets.sources.tlc.base import Tlc
from taxi_assets.stages.core.rollback import request_rollback
from taxi_assets.stages.core.unload import request_unload
from taxi_assets.stages.intake.arrival import FLAGS, Options, Receipt
from taxi_assets.stages.intake.conflicts import check_options_are_met
from taxi_assets.stages.intake.from_inbox import receive_from_inbox
from taxi_assets.stages.intake.from_source import extract_source
from taxi_assets.stages.intake.month_requests import (
    batches_of_month,
    batches_to_rebuild,
    receive_for_month,
    receive_paths,
    to_force,
)
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.stages.intake.reprocess import reprocess


@dataclass(frozen=True)
class Request:
    """The fields of a step's config, which defs/config.py describes."""

    options: Options = field(default_factory=Options)
    paths: Sequence[str] = ()
    inbox_files: Sequence[str] | None = None
    batches: Sequence[int] = ()
    reason: str = ""
    # Of a month's run:
    fetch: bool = False
    reprocess: bool = False
    unload: Sequence[int] = ()
    rollback: int | None = None
    # Of the intake job:
    fleet: str | None = None
    entity: str | None = None
    release: bool = False
    # Of a source's job:
    window: str | None = None

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Request":
        options = Options.asked(**{name: config[name] for name in FLAGS if name in config})
        return cls(options, **{f.name: config[f.name] for f in fields(cls) if f.name in config})

    @property
    def takes_what_is_new(self) -> bool:
        is_for_batches = self.unload or self.reprocess or self.batches or self.rollback is not None
        return not (is_for_batches or self.paths)


def take_in_for_month(
    intake: Intake, contract: Contract, month: str, request: Request, tlc: Tlc | None
) -> list[Receipt]:
    """The caller holds the month's lock."""
    ledger, options = intake.ledger, request.options
    named = batches_of_month(ledger, request.unload or request.batches, contract.fleet, month)
    if request.rollback is not None:
        request_rollback(intake, contract, month, request.rollback)
        return []
    if request.unload:
        for batch in named:
            request_unload(ledger, batch)
        return []
    if request.reprocess or named:
        if not (batches := named or batches_to_rebuild(ledger, contract, month)):
            raise TaxiError(f"{month} has no batch to reprocess. Materialize it without that.")
        return reprocess(intake, batches, request.reason, options)
    if request.paths:
        return receive_paths(intake, request.paths, options, None)
    receipts = receive_for_month(intake, tlc, contract, month, options, request.inbox_files)
    if options.force:
        receipts += reprocess(intake, to_force(ledger, contract, month), request.reason, options)
    if not receipts:
        batches = ledger.in_state(*WITH_ROWS, fleet=contract.fleet, source_month=month)
        check_options_are_met(options, batches)
    return receipts


def take_in_files(intake: Intake, request: Request) -> list[Receipt]:
    """`paths`, or `batches` again, or else what waits in the inbox."""
    settings, options, fleet = intake.worker.settings, request.options, request.fleet
    contract_of(fleet, settings.contracts_dir)  # which must exist
    if request.entity and request.entity not in load_entities(settings.contracts_dir):
        raise TaxiError(f"There is no entity {request.entity!r}. See docs/reference/sources.md.")

    def is_wanted(found: Found) -> bool:
        name = relative_name(found.path, settings.inbox)
        return request.inbox_files is None or name in request.inbox_files

    if request.batches:
        batches = map(intake.ledger.batch, request.batches)
        return reprocess(
            intake, [*batches], request.reason, options, release=request.release, fleet=fleet
        )
    if request.paths:
        return receive_paths(intake, request.paths, options, fleet, request.entity)
    return receive_from_inbox(intake, is_wanted, options, fleet)


def take_in_from_source(intake: Intake, source: Source, request: Request) -> list[Receipt]:
    """With `force`, an earlier extract that is blocked or held goes ahead too."""
    options, ledger = request.options, intake.ledger
    if not source.fleet:
        options.refuse_for_entity(source.name)
    receipts = list(extract_source(intake, source, options, request.window))
    if options.force and not (receipts and source.load_type == "full"):
        held = [
            problem.batch
            for problem in read_account(ledger, intake.contracts).problems
            if can_be_forced(ledger, problem)
            and ledger.import_of(problem.batch).source_name == source.name
        ]
        receipts += reprocess(intake, held, "Its source was loaded with force.", options)
    if not receipts:
        check_options_are_met(options, ledger.of_source(source.name))
    return receipts
