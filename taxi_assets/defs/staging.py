"""The staging step: it types and judges the month's landed batches."""

from taxi_assets.defs import checks
from taxi_assets.defs.month_step import ROWS, Events, MonthStep, Result, files_version
from taxi_assets.ledger.quality import Quality
from taxi_assets.stages.staging.month import stage_month
from taxi_assets.warehouse.catalog import LAYERS

ASSETS = {layer: LAYERS[layer] for layer in ("clean", "rejected")}
TOLERANCES = "tolerances_version"  # in the metadata; see month_states.py


def run(step: MonthStep) -> Events:
    with step.lock():
        stage_month(*step.stage_arguments)
    step.problems.require_batches("Materialize its landing asset first.")
    yield from step.report(results(step))


def results(step: MonthStep) -> list[Result]:
    contract, problems = step.contract, step.problems
    staged = [
        batch for batch in problems.standing_batches() if batch.total_rows_cleaned is not None
    ]
    quality = Quality(step.ledger, staged)
    by_rule = {f"rows_{code}": quality.breach(code).rows for code in contract.reasons}
    rejected, version = quality.total("rejected"), files_version(staged, contract.hash)
    clean = {
        ROWS: quality.total("cleaned"),
        "rejected_percent": round(100 * rejected / (quality.total("read") or 1), 4),
        **by_rule,
        TOLERANCES: checks.tolerances_version(contract),
    }
    its_checks = checks.staging_results(contract, quality, problems.state)
    return [
        Result("clean", version, clean, its_checks),
        Result("rejected", version, {ROWS: rejected, **by_rule}),
    ]
