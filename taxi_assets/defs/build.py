"""Putting the definitions together, to stand alone or to merge with a team's own."""

import re
from collections.abc import Mapping

import dagster as dg

from taxi_assets.contracts.catalog import (
    DEFAULT_FLEET,
    contract_of,
    load_contracts,
    load_entities,
    load_sources,
)
from taxi_assets.defs import names
from taxi_assets.defs.assets import fleet_assets
from taxi_assets.defs.entities import entity_assets
from taxi_assets.defs.housekeeping import (
    clean_landing,
    daily_cleaning,
    out_of_date_sensor,
    watchdog,
)
from taxi_assets.defs.intake_sensors import inbox_sensor, source_sensor
from taxi_assets.defs.jobs import check_job, extract_job, intake_job, load_job
from taxi_assets.defs.month_states import states_job
from taxi_assets.defs.reference import taxi_zone, zones_job
from taxi_assets.defs.resources import TLC_KEY, WAREHOUSE_KEY, default_resources
from taxi_assets.defs.tlc_sensor import monthly_schedule, tlc_sensor
from taxi_assets.errors import TaxiError
from taxi_assets.settings import load_settings


def build_defs(resource_overrides: Mapping[str, object] | None = None) -> dg.Definitions:
    """Every asset, check, job, sensor and schedule, with no executor, logger or I/O manager.

    `resource_overrides` can give a `taxi_warehouse` or a `taxi_tlc` in place of the default one.
    """
    settings, overrides = load_settings(), dict(resource_overrides or {})
    if strange := overrides.keys() - {WAREHOUSE_KEY, TLC_KEY}:
        raise TaxiError(f"{', '.join(strange)}: the resources are {WAREHOUSE_KEY} and {TLC_KEY}.")
    contracts = load_contracts(settings.contracts_dir)
    given = overrides.get(WAREHOUSE_KEY)
    in_storage = bool(settings.storage_url or getattr(given, "storage_url", None))
    jobs = {
        fleet: load_job(contract, on_any_executor=in_storage)
        for fleet, contract in contracts.items()
    }
    checking = [check_job(contract) for contract in contracts.values()]
    followed = re.findall(r"\w+", settings.sensor_fleets.lower())
    if unknown := set(followed) - set(contracts):
        raise TaxiError(
            f"TAXIPIPELINE_SENSOR_FLEETS names {', '.join(unknown)}. Choose from: "
            f"{', '.join(contracts)}."
        )
    sources = load_sources(settings.contracts_dir).values()
    extracts = {source.name: extract_job(source) for source in sources}
    interval = settings.sensor_interval_seconds
    return dg.Definitions(
        assets=[
            taxi_zone,
            *(a for contract in contracts.values() for a in fleet_assets(contract)),
            *entity_assets(load_entities(settings.contracts_dir).values()),
        ],
        jobs=[
            *jobs.values(),
            *checking,
            *extracts.values(),
            zones_job,
            intake_job,
            states_job,
            clean_landing,
        ],
        sensors=[
            tlc_sensor(interval, [contracts[f] for f in followed], [jobs[f] for f in followed]),
            inbox_sensor(interval, contracts, [*jobs.values()]),
            out_of_date_sensor(interval, [*jobs.values()]),
            watchdog(interval, [*checking, *jobs.values()]),
            *(source_sensor(interval, s, extracts[s.name], contracts, jobs) for s in sources),
        ],
        schedules=[daily_cleaning, *(monthly_schedule(contracts[f], jobs[f]) for f in followed)],
        resources=default_resources(settings) | overrides,
    )


def monthly_partitions(fleet: str = DEFAULT_FLEET) -> dg.MonthlyPartitionsDefinition:
    """A fleet's months, as `YYYY-MM`, for assets downstream of its own."""
    return names.monthly(contract_of(fleet, load_settings().contracts_dir))
