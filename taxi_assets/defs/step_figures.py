"""The batches that a step reports on, and why it fails when there are none."""

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs.step import Step
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import read_month
from taxi_assets.ledger.problems import problem_of
from taxi_assets.ledger.quality import Quality
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import BatchState
from taxi_assets.stages.core.expected import expected_batches
from taxi_assets.stages.run_problems import (
    blocked_in_run,
    failure_for,
    has_work_left,
    refused_in_run,
)


def expected_figures(step: Step, contract: Contract, month: str, next_step: str) -> Quality:
    """The figures of the batches that the month is to have."""
    blocked = blocked_in_run(step.warehouse.ledger, contract, month, step.worker.run_id)
    batches = expected_batches(step.worker, step.warehouse, contract, month, blocked)
    return _figures(step, contract, month, batches, f"Nothing has landed for {month}. {next_step}")


def figures_in_core(step: Step, contract: Contract, month: str) -> Quality:
    ledger = step.warehouse.ledger
    batches = ledger.current(contract.fleet, month)
    is_empty = not (batches or has_work_left(ledger, contract.fleet, month))
    if is_empty and (blocked := blocked_in_run(ledger, contract, month, step.worker.run_id)):
        raise failure_for([problem_of(ledger, batch) for batch in blocked])
    nothing = f"Core has nothing for {month}. Materialize the assets above this one first."
    return _figures(step, contract, month, batches, nothing)


def _figures(
    step: Step, contract: Contract, month: str, batches: list[Batch], if_none: str
) -> Quality:
    ledger = step.warehouse.ledger
    if not (batches or has_work_left(ledger, contract.fleet, month)):
        if refused := refused_in_run(ledger, step.worker.run_id):
            raise failure_for(refused)
        state = read_month(ledger, contract, month)
        # A month that is being emptied is materialized with no rows, so that others follow it.
        if not (state.was_emptied or state.current):
            raise failure_for(state.kept_out) if state.kept_out else TaxiError(if_none)
    return Quality(ledger, batches)


def fail_for_files_kept_out(
    context: dg.AssetExecutionContext, step: Step, unless: str | None = None
) -> None:
    """Fail the run for its bad files, but only in its last step, once the good files are in.

    `unless` names the next step. If the run has that step, the failure is left to it.
    """
    planned = context.run.step_keys_to_execute or [node.name for node in context.job_def.nodes]
    if unless not in planned:
        ledger, run_id = step.warehouse.ledger, context.run.run_id
        blocked = ledger.of_run(run_id, BatchState.BLOCKED)
        problems = refused_in_run(ledger, run_id, only_files=True)
        if problems := problems + [problem_of(ledger, batch) for batch in blocked]:
            raise failure_for(problems)
