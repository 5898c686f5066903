"""The landing step: it takes in what the run asks for, and lands the month's new batches."""

from taxi_assets.defs import checks
from taxi_assets.defs.config import LandingConfig
from taxi_assets.defs.month_step import ROWS, Events, MonthStep, Result, files_version
from taxi_assets.defs.reference import fetch_missing_reference
from taxi_assets.defs.resources import TaxiTlc
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.quality import Quality
from taxi_assets.ledger.states import WITH_ROWS
from taxi_assets.stages.core.unload import request_unload
from taxi_assets.stages.intake.conflicts import check_options_are_met
from taxi_assets.stages.intake.from_tlc import last_version
from taxi_assets.stages.intake.month_requests import (
    batches_of_month,
    batches_to_rebuild,
    receive_for_month,
    receive_paths,
    still_blocked,
)
from taxi_assets.stages.intake.reprocess import reprocess
from taxi_assets.stages.landing import land_month

ASSETS = {
    "raw": "Every row of the month's files, as text, with its line number. Takes what waits in the "
    "inbox and the TLC's file when it is new or changed, and keeps each file in Bronze."
}


def run(step: MonthStep, config: LandingConfig, tlc: TaxiTlc) -> Events:
    with step.lock():
        take_in(step, config, tlc)
        land_month(*step.stage_arguments, force=config.force)
    if unpublished := step.problems.not_published():
        # With no output the later steps are skipped, and so are the rules' checks.
        step.context.log.warning(unpublished.message)
        yield from step.announce(
            [Result("raw", "", {}, [checks.files_accepted([unpublished])])], None
        )
        return
    step.problems.require_batches("Put a file for it in the inbox, or let it be fetched.")
    yield from step.report(results(step))


def results(step: MonthStep) -> list[Result]:
    quality = Quality(step.ledger, step.problems.standing_batches())
    files = [
        {"batch": b.batch_id, "file": b.source_file_name, "rows": b.rows, "partial": b.is_partial}
        for b in quality.batches
    ]
    metadata = {ROWS: quality.total("landed"), "files": checks.table(files)}
    its_checks = checks.landing_results(quality, step.problems.of_files())
    return [Result("raw", files_version(quality.batches, ""), metadata, its_checks)]


def take_in(step: MonthStep, config: LandingConfig, tlc: TaxiTlc) -> None:
    """The caller holds the month's lock."""
    ledger, contract, month, intake = step.ledger, step.contract, step.month, step.step.intake
    options = config.options()
    named = batches_of_month(ledger, config.unload or config.batches, contract.fleet, month)
    if config.unload:
        for batch in named:
            request_unload(ledger, batch)
    elif config.reprocess or named:
        if not (batches := named or batches_to_rebuild(ledger, contract, month)):
            raise TaxiError(f"{month} has no batch to reprocess. Materialize it without that.")
        reprocess(intake, batches, config.reason, options)
    elif config.paths:
        receive_paths(intake, config.paths, options, None)
    else:
        _take_what_is_new(step, config, tlc)
    if step.context.run.parent_run_id:  # its files may have been mended where they are kept
        reprocess(intake, step.problems.kept_out_earlier(), "Its run was executed again.")


def _take_what_is_new(step: MonthStep, config: LandingConfig, tlc: TaxiTlc) -> None:
    ledger, contract, month, intake = step.ledger, step.contract, step.month, step.step.intake
    options, worker = config.options(), step.step.worker
    client = tlc.client(worker.settings, worker.reporter) if config.fetch else None
    receipts = receive_for_month(intake, client, contract, month, options, config.inbox_files)
    if options.force:
        receipts += reprocess(
            intake, still_blocked(ledger, contract, month), config.reason, options
        )
    if not receipts:
        batches = ledger.in_state(*WITH_ROWS, fleet=contract.fleet, source_month=month)
        check_options_are_met(options, batches)
    has_answered = client and not any(receipt.refusal for receipt in receipts)
    if has_answered and last_version(ledger, contract.fleet, month):
        # Reference data is optional, so its download is not retried.
        once = tlc.client(worker.settings.for_a_tick, worker.reporter)
        fetch_missing_reference(step.context, step.step, once, contract, month)
