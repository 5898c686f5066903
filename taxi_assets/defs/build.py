"""Putting the definitions together, to stand alone or to merge with a team's own."""

from collections.abc import Mapping, Sequence

import dagster as dg

from taxi_assets.contracts.catalog import (
    DEFAULT_FLEET,
    contract_of,
    load_entities,
    load_sources,
)
from taxi_assets.defs import names
from taxi_assets.defs.assets import fleet_assets
from taxi_assets.defs.choice import chosen_contracts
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
from taxi_assets.defs.reference import reference_asset, zones_job
from taxi_assets.defs.resources import TLC_KEY, WAREHOUSE_KEY, default_resources, with_choice
from taxi_assets.defs.shared_marts import shared_marts
from taxi_assets.defs.tlc_sensor import monthly_schedule, tlc_sensor
from taxi_assets.errors import TaxiError
from taxi_assets.settings import load_settings, names_in


def build_defs(
    resource_overrides: Mapping[str, object] | None = None,
    *,
    fleets: Sequence[str] | None = None,
    key_prefix: str | Sequence[str] | None = None,
) -> dg.Definitions:
    """Every asset, check, job, sensor and schedule, with no executor, logger or I/O manager.

    `resource_overrides` can give a `taxi_warehouse` or a `taxi_tlc` in place of the default one.
    `fleets` and `key_prefix` default to their settings, and so to every fleet and no prefix.
    """
    settings, overrides = (
        load_settings().choosing(fleets, key_prefix),
        dict(resource_overrides or {}),
    )
    if strange := overrides.keys() - {WAREHOUSE_KEY, TLC_KEY}:
        raise TaxiError(f"{', '.join(strange)}: the resources are {WAREHOUSE_KEY} and {TLC_KEY}.")
    contracts, prefix = chosen_contracts(settings), settings.key_prefix_parts
    resources = default_resources(settings) | overrides
    if (fleets, key_prefix) != (None, None):
        resources[WAREHOUSE_KEY] = with_choice(resources[WAREHOUSE_KEY], settings)
    given = overrides.get(WAREHOUSE_KEY)
    in_storage = bool(settings.storage_url or getattr(given, "storage_url", None))
    jobs = {
        fleet: load_job(contract, on_any_executor=in_storage)
        for fleet, contract in contracts.items()
    }
    checking = [check_job(contract) for contract in contracts.values()]
    followed = names_in(settings.sensor_fleets) or settings.chosen_fleets or [DEFAULT_FLEET]
    if unknown := set(followed) - set(contracts):
        raise TaxiError(
            f"TAXIPIPELINE_SENSOR_FLEETS names {', '.join(unknown)}. Choose from: "
            f"{', '.join(contracts)}."
        )
    sources = [
        source
        for source in load_sources(settings.contracts_dir).values()
        if not source.fleet or source.fleet in contracts
    ]
    reference = reference_asset(prefix)
    extracts = {source.name: extract_job(source) for source in sources}
    interval = settings.sensor_interval_seconds
    return dg.Definitions(
        assets=[
            reference,
            *(
                a
                for contract in contracts.values()
                for a in fleet_assets(contract, with_lineage=True)
            ),
            *shared_marts([*contracts.values()]),
            *entity_assets(load_entities(settings.contracts_dir).values(), prefix),
        ],
        jobs=[
            *jobs.values(),
            *checking,
            *extracts.values(),
            zones_job(reference),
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
        resources=resources,
    )


def monthly_partitions(fleet: str = DEFAULT_FLEET) -> dg.MonthlyPartitionsDefinition:
    """A fleet's months, as `YYYY-MM`, for assets downstream of its own."""
    return names.monthly(contract_of(fleet, load_settings().contracts_dir))
