"""Putting the definitions together, for any settings."""

import dagster as dg

from taxi_assets.contract_files import load_contracts
from taxi_assets.defs.assets import fleet_assets
from taxi_assets.defs.housekeeping import clean_landing, daily_cleaning
from taxi_assets.defs.jobs import load_job
from taxi_assets.defs.resources import build_resources
from taxi_assets.defs.zones import taxi_zone, zones_job
from taxi_assets.settings import Settings


def build_defs(settings: Settings) -> dg.Definitions:
    contracts = load_contracts(settings.contracts_dir).values()
    return dg.Definitions(
        assets=[taxi_zone, *(asset for contract in contracts for asset in fleet_assets(contract))],
        jobs=[*map(load_job, contracts), zones_job, clean_landing],
        schedules=[daily_cleaning],
        resources=build_resources(settings),
        # A run holds its month's lock from step to step, and a process a step costs seconds each.
        executor=dg.in_process_executor,
    )
