"""The job that takes one month of a fleet through all of its assets."""

import dagster as dg
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names

Job = UnresolvedAssetJobDefinition


def load_job(contract: Contract) -> Job:
    return dg.define_asset_job(
        names.job_name(contract),
        selection=names.asset_keys(contract),
        description=(
            f"Takes a month of {contract.title} trips from file or TLC to core and the marts."
        ),
    )


def month_request(contract: Contract, month: str, **landing: object) -> dg.RunRequest:
    """A run that goes ahead of any backfill's in the queue."""
    config = {"ops": {names.step_name(contract, "landing"): {"config": landing}}} if landing else {}
    return dg.RunRequest(
        job_name=names.job_name(contract),
        partition_key=month,
        run_config=config,
        tags={"dagster/priority": "5"},
    )
