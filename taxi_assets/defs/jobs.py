"""The job that takes one month of a fleet through all of its assets."""

import dagster as dg
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from taxi_assets.contract import Contract
from taxi_assets.defs import names


def load_job(contract: Contract) -> UnresolvedAssetJobDefinition:
    return dg.define_asset_job(
        names.job_name(contract),
        selection=[names.asset_key(contract, layer) for layer in names.layers(contract)],
        description=f"Takes a month of {contract.title} trips from file or TLC to core and the marts.",
        run_tags={names.FLEET_TAG: contract.fleet},
    )
