"""The landing step: it takes in what the run asks for, and lands the month's new batches."""

from taxi_assets.defs import checks
from taxi_assets.defs.config import LandingConfig
from taxi_assets.defs.month_step import ROWS, Events, MonthStep, Result, files_version
from taxi_assets.defs.reference import fetch_missing_reference
from taxi_assets.defs.resources import TaxiTlc
from taxi_assets.defs.runs import seen_by_the_tick
from taxi_assets.ledger.quality import Quality
from taxi_assets.stages.intake.from_tlc import last_version
from taxi_assets.stages.intake.reprocess import reprocess
from taxi_assets.stages.landing import land_month
from taxi_assets.stages.requests import take_in_for_month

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
    contract, month, intake, request = step.contract, step.month, step.step.intake, config.request()
    worker = step.step.worker
    asks_the_tlc = request.fetch and request.takes_what_is_new
    client = tlc.client(worker.settings, worker.reporter) if asks_the_tlc else None
    if client:
        client.last_seen = seen_by_the_tick(step.context.run)
    receipts = take_in_for_month(intake, contract, month, request, client)
    has_answered = client and not any(receipt.refusal for receipt in receipts)
    if has_answered and last_version(step.ledger, contract.fleet, month):
        # Reference data is optional, so its download is not retried.
        once = tlc.client(worker.settings.for_a_tick, worker.reporter)
        fetch_missing_reference(step.context, step.step, once, contract, month)
    if step.context.run.parent_run_id:  # its files may have been mended where they are kept
        reprocess(intake, step.problems.kept_out_earlier(), "Its run was executed again.")
