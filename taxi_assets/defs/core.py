"""The core step: it swaps the month's staged batches in, and recounts them."""

from dataclasses import replace
from typing import Any

from taxi_assets.defs import checks, landing, staging
from taxi_assets.defs.changes import change_metadata
from taxi_assets.defs.month_step import ROWS, Events, MonthStep, Result
from taxi_assets.ledger.changes import changes
from taxi_assets.ledger.month_state import read_month
from taxi_assets.ledger.quality import Quality
from taxi_assets.ledger.records import SUMMARY_COUNTS
from taxi_assets.stages.core.month import Movement, load_core
from taxi_assets.warehouse.base import discrepancies
from taxi_assets.warehouse.catalog import LAYERS

ASSETS = {"core": LAYERS["core"]}


def run(step: MonthStep) -> Events:
    reported = {batch.batch_id for batch in step.problems.standing_batches()}
    movement = load_core(*step.stage_arguments)
    step.problems.require_core()
    if reported != {batch.batch_id for batch in step.problems.standing_batches()}:
        # It has replaced or held batches, so the checks above it are about other rows now.
        yield from step.announce([*landing.results(step), *staging.results(step)], None)
    yield from step.report(results(step, movement))
    yield from announce_changes(step)


def announce_changes(step: MonthStep) -> Events:
    """Tell Dagster of each other month that has changed, and note that it knows of them all."""
    for one in step.ledger.core_months(fleet=step.contract.fleet):
        if one.reported_version != one.data_version:
            if one.source_month != step.month:
                other = replace(step, month=one.source_month)
                yield from other.announce(results(other), f"Changed by the run of {step.month}.")
            step.ledger.update_core_month(
                one.fleet, one.source_month, reported_version=one.data_version
            )


def results(step: MonthStep, movement: Movement | None = None) -> list[Result]:
    ledger, contract, warehouse = step.ledger, step.contract, step.step.warehouse
    with step.step.worker.locks.core(contract.fleet):
        quality = Quality(ledger, ledger.current(contract.fleet, step.month))
        wrong = {b.batch_id: discrepancies(warehouse, contract, b) for b in quality.batches}
        version = step.core_version()
    # The marts come next, so their being behind is nothing to report.
    state = read_month(ledger, contract, step.month).apart_from_marts()
    metadata: dict[str, Any] = {ROWS: quality.total("loaded"), "state": str(state.state)}
    metadata |= {f"rows_{name}": quality.total(name) for name in SUMMARY_COUNTS}
    if movement:
        metadata |= movement.figures
    for change in changes(ledger, fleet=contract.fleet, source_month=step.month, last=1):
        metadata |= change_metadata(change, contract)
    return [
        Result("core", version, metadata, [checks.reconciliation(wrong), checks.month_state(state)])
    ]
