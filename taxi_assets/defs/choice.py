"""The *choice* of a team's definitions: which fleets they have, and what their keys begin with.

The `taxi` command must launch the same assets. So the definitions leave their choice in Dagster's
history, among the dynamic partitions of no asset, where data_folder.py keeps its marks too.
"""

import json

import dagster as dg

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.settings import Settings

_CHOICES = "taxi_choices"


def placed_contracts(settings: Settings) -> dict[str, Contract]:
    """Every fleet's, with the prefix of its assets' keys."""
    contracts = load_contracts(settings.contracts_dir)
    if not (prefix := settings.key_prefix_parts):
        return contracts
    return {
        fleet: one.model_copy(update={"key_prefix": prefix}) for fleet, one in contracts.items()
    }


def chosen_contracts(settings: Settings) -> dict[str, Contract]:
    """Those of the fleets that have assets."""
    contracts = placed_contracts(settings)
    if unknown := [fleet for fleet in settings.chosen_fleets if fleet not in contracts]:
        raise TaxiError(
            f"`fleets`, or TAXIPIPELINE_FLEETS, names {', '.join(unknown)}. Choose from: "
            f"{', '.join(contracts)}."
        )
    return {fleet: contracts[fleet] for fleet in settings.chosen_fleets or contracts}


def record_choice(instance: dg.DagsterInstance, settings: Settings, location: str | None) -> None:
    """Each code location keeps one. While none has chosen anything, there is no record."""
    own = json.dumps([settings.key_prefix, settings.fleets, location])
    recorded = instance.get_dynamic_partitions(_CHOICES)
    if own not in recorded and (recorded or settings.key_prefix or settings.fleets):
        instance.add_dynamic_partitions(_CHOICES, [own])
        for earlier in (one for one in recorded if json.loads(one)[2] == location):
            instance.delete_dynamic_partition(_CHOICES, earlier)


def following_the_record(instance: dg.DagsterInstance, settings: Settings) -> Settings:
    """With the newest choice on record, as far as the settings make none."""
    for newest in instance.get_dynamic_partitions(_CHOICES)[-1:]:
        prefix, fleets, _ = json.loads(newest)
        return settings.choosing(settings.fleets or fleets, settings.key_prefix or prefix)
    return settings
