"""Putting the definitions together, for any settings."""

import re

import dagster as dg

from taxi_assets.contracts.files import load_contracts, load_sources
from taxi_assets.defs.assets import fleet_assets
from taxi_assets.defs.housekeeping import clean_landing, daily_cleaning, watchdog
from taxi_assets.defs.inbox_sensor import inbox_sensor, read_inbox
from taxi_assets.defs.jobs import load_job
from taxi_assets.defs.resources import build_resources
from taxi_assets.defs.source_sensor import extract_job, source_sensor
from taxi_assets.defs.tlc_sensor import monthly_schedule, tlc_sensor
from taxi_assets.defs.zones import taxi_zone, zones_job
from taxi_assets.errors import TaxiError
from taxi_assets.settings import Settings


def build_defs(settings: Settings) -> dg.Definitions:
    contracts = load_contracts(settings.contracts_dir)
    jobs = {fleet: load_job(contract) for fleet, contract in contracts.items()}
    followed = re.findall(r"\w+", settings.sensor_fleets.lower())
    if unknown := set(followed) - set(contracts):
        raise TaxiError(
            f"TAXIPIPELINE_SENSOR_FLEETS names {', '.join(unknown)}. Choose from: "
            f"{', '.join(contracts)}."
        )
    sources = load_sources(settings.contracts_dir).values()
    extracts = {source.name: extract_job(source) for source in sources}
    return dg.Definitions(
        assets=[taxi_zone, *(a for contract in contracts.values() for a in fleet_assets(contract))],
        jobs=[*jobs.values(), *extracts.values(), zones_job, read_inbox, clean_landing],
        sensors=[
            tlc_sensor(
                settings,
                [contracts[fleet] for fleet in followed],
                [jobs[fleet] for fleet in followed],
            ),
            inbox_sensor(settings, contracts, [*jobs.values()]),
            watchdog(settings),
            *(
                source_sensor(settings, s, contracts[s.fleet], extracts[s.name], jobs[s.fleet])
                for s in sources
            ),
        ],
        schedules=[
            daily_cleaning,
            *(monthly_schedule(settings, contracts[f], jobs[f]) for f in followed),
        ],
        resources=build_resources(settings),
        # A run holds its month's lock from step to step, and a process a step costs seconds each.
        executor=dg.in_process_executor,
    )
