"""The marts that serve all fleets. No step makes them, so they are *virtual* assets."""

import warnings
from collections.abc import Sequence

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import lineage, names
from taxi_assets.warehouse.catalog import SHARED_TABLES
from taxi_assets.warehouse.shared_views import ALL_TRIPS, ZONE_MONTHS
from taxi_assets.warehouse.small_tables import FLEET_MONTHS


def shared_marts(contracts: Sequence[Contract]) -> list[dg.AssetSpec]:
    earliest = min(contracts, key=lambda contract: contract.first_month)
    all_trips = names.table_key(ALL_TRIPS, earliest.key_prefix)
    above = {
        ALL_TRIPS: [names.asset_key(contract, "core") for contract in contracts],
        ZONE_MONTHS: [all_trips],
        FLEET_MONTHS.name: [names.asset_key(contract, "months") for contract in contracts],
    }
    columns = {
        ALL_TRIPS: lineage.of_all_trips(contracts),
        ZONE_MONTHS: lineage.of_zone_months(all_trips),
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Virtual assets.*", dg.PreviewWarning)
        warnings.filterwarnings("ignore", ".*allow_nonexistent.*", dg.BetaWarning)
        # A fleet that began later has no earlier months.
        same_month = dg.TimeWindowPartitionMapping(allow_nonexistent_upstream_partitions=True)
        return [
            dg.AssetSpec(
                names.table_key(table.name, earliest.key_prefix),
                description=table.description,
                deps=[dg.AssetDep(key, partition_mapping=same_month) for key in above[table.name]],
                group_name="all_fleets",
                kinds={"sql"},
                partitions_def=names.monthly(earliest),
                metadata=names.table_metadata(table.name, table.columns)
                | columns.get(table.name, {}),
                is_virtual=True,
            )
            for table in SHARED_TABLES
            if table.name in above
        ]


def month_changed() -> dg.AutomationCondition[dg.AssetKey]:
    """For a monthly asset below ours: it holds for exactly the months whose data has changed.

    `eager()` would watch only the latest month, and would also follow a run that changed nothing.
    """
    changed = dg.AutomationCondition.data_version_changed()
    condition = dg.AutomationCondition.any_deps_match(changed).resolve_through_virtual()
    return condition.with_label("month_changed")
