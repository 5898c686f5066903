"""The jobs: one takes a month of a fleet through its assets, and the others only take files in.

Batches that those others have accepted wait for their months' runs.
"""

from collections.abc import Iterable
from typing import Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.contracts.source import Source
from taxi_assets.defs import job_names, names
from taxi_assets.defs.changes import show_preview
from taxi_assets.defs.config import ExtractConfig, IntakeConfig
from taxi_assets.defs.entities import kept_in_this_run
from taxi_assets.defs.resources import TaxiWarehouse
from taxi_assets.defs.step import Step, open_step
from taxi_assets.stages.intake.arrival import Receipt
from taxi_assets.stages.requests import take_in_files, take_in_from_source
from taxi_assets.stages.run_problems import FilesKeptOut

AssetJob = Any  # Dagster does not export the type that `define_asset_job` returns


def load_job(contract: Contract, *, on_any_executor: bool = False) -> AssetJob:
    """With object storage, steps need no shared disk and use the deployment's own executor."""
    return dg.define_asset_job(
        job_names.load_job_name(contract.fleet),
        selection=names.asset_keys(contract),
        description=f"Takes a month of {contract.title} trips through to core and the marts.",
        **names.OUR_JOB | ({"executor_def": None} if on_any_executor else {}),
    )


def check_job(contract: Contract) -> AssetJob:
    return dg.define_asset_job(
        job_names.check_job_name(contract.fleet),
        selection=dg.AssetSelection.checks_for_assets(*names.asset_keys(contract)),
        description="Evaluates a month's checks as its tables stand, and changes nothing. It is "
        "launched for you when a failed run leaves checks that never ran showing as failed.",
        **names.OUR_JOB,
    )


def month_request(
    contract: Contract, month: str, priority: int = 5, **landing: object
) -> dg.RunRequest:
    """By default, a run that goes ahead of any backfill's in the queue."""
    step = job_names.step_name(contract.fleet, "landing")
    return dg.RunRequest(
        job_name=job_names.load_job_name(contract.fleet),
        partition_key=month,
        run_config={"ops": {step: {"config": landing}}} if landing else {},
        tags={"dagster/priority": str(priority)},
    )


@dg.op(name=job_names.INTAKE_STEP)
def take_files_in(
    context: dg.OpExecutionContext, config: IntakeConfig, taxi_warehouse: TaxiWarehouse
) -> None:
    """Takes in `paths`, or `batches` again, or else what waits in the inbox."""
    with open_step(context, taxi_warehouse) as step:
        request = config.request()
        if config.preview:
            show_preview(context, step, lambda previewer: previewer.files(request))
        else:
            _end_intake(context, step, take_in_files(step.intake, request))


@dg.job(
    name=job_names.INTAKE_JOB,
    description="Inspects files, keeps them in Bronze, and finds their fleets and months.",
    **names.OUR_JOB,
)
def intake_job() -> None:
    take_files_in()


@dg.op
def copy_from_embedded(context: dg.OpExecutionContext, taxi_warehouse: TaxiWarehouse) -> None:
    from taxi_assets.operations.copy_embedded import copy_embedded  # deltalake is slow to import

    with open_step(context, taxi_warehouse) as step:
        _end_intake(context, step, copy_embedded(step.intake, step.warehouse))


@dg.job(name=job_names.COPY_EMBEDDED_JOB, **names.OUR_JOB)
def copy_embedded_job() -> None:
    """Only `taxi db copy-embedded` has this one."""
    copy_from_embedded()


def extract_job(source: Source) -> dg.JobDefinition:
    @dg.op(name=job_names.extract_step_name(source.name))
    def extract(
        context: dg.OpExecutionContext, config: ExtractConfig, taxi_warehouse: TaxiWarehouse
    ) -> None:
        """Extracts what is new to Bronze."""
        with open_step(context, taxi_warehouse) as step:
            request = config.request()
            if config.preview:
                show_preview(context, step, lambda previewer: previewer.source(source, request))
            else:
                _end_intake(context, step, take_in_from_source(step.intake, source, request))

    @dg.job(
        name=job_names.extract_job_name(source.name),
        description=f"Extracts from the {source.source_type} source {source.name}.",
        **names.OUR_JOB,
    )
    def job() -> None:
        extract()

    return job


def _end_intake(context: dg.OpExecutionContext, step: Step, receipts: Iterable[Receipt]) -> None:
    """The step fails if a file was refused, once the others are in."""
    receipts = list(receipts)
    for kept in kept_in_this_run(step):
        context.log_event(kept)
    context.add_output_metadata({"batches": [b.batch_id for r in receipts for b in r.batches]})
    if refused := [receipt for receipt in receipts if receipt.refusal]:
        refused.sort(key=lambda receipt: not receipt.quarantined)
        raise FilesKeptOut(" ".join(receipt.problem for receipt in refused))
