"""Which columns each column is made from, as the contracts say, for Dagster's catalog."""

from collections.abc import Iterable, Mapping, Sequence

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.warehouse.columns import table_columns
from taxi_assets.warehouse.shared_views import ALL_TRIPS_COLUMNS, ZONE_MONTHS_COLUMNS

Sources = Mapping[str, Iterable[str | None]]  # a column that is not listed keeps its name
_ABOVE = {"clean": "raw", "rejected": "raw", "core": "clean", "daily": "core"}


def of_layer(contract: Contract, layer: str) -> dict[str, object]:
    if not (above := _ABOVE.get(layer)):
        return {}
    wanted = [column.name for column in table_columns(contract, layer)]
    return _metadata(_found(contract, above, wanted, _sources(contract, layer)))


def of_all_trips(contracts: Sequence[Contract]) -> dict[str, object]:
    wanted = [column.name for column in ALL_TRIPS_COLUMNS]
    return _metadata(*(_found(one, "core", wanted, _in_all_trips(one)) for one in contracts))


def of_zone_months(all_trips: dg.AssetKey) -> dict[str, object]:
    other = {"trips": "trip_id", "other_charges": "revenue"}
    return _metadata(
        {
            column.name: [dg.TableColumnDep(all_trips, other.get(column.name, column.name))]
            for column in ZONE_MONTHS_COLUMNS
        }
    )


def _sources(contract: Contract, layer: str) -> Sources:
    roles = contract.roles

    def read_by(codes: Iterable[str]) -> list[str]:
        return [name for code in codes for name in contract.columns_in(code)]

    if layer == "clean":
        return {
            **{name: [name, column.filled_from] for name, column in contract.columns.items()},
            **{n: [zone, *(point or ())] for n, (zone, point) in contract.zone_sources.items()},
            **dict.fromkeys(("row_hash", "is_duplicate", "duplicate_of"), contract.key_columns),
            "trip_duration_minutes": [roles.pickup, roles.dropoff],
            "is_reversed": contract.reversals.opposite if contract.reversals else (),
            "quality_flags": read_by(contract.flags),
        }
    if layer == "rejected":
        return dict.fromkeys(("rejection_rule", "rejection_reason"), read_by(contract.rules))
    if layer == "core":
        return {"trip_id": ["batch_id", "raw_id"], "source_raw_id": ["raw_id"]}
    zones = dict.fromkeys(("pickup_location_id", "borough", "zone"), ("pickup_zone_id",))
    return {**_measures(contract), **zones, "pickup_date": [roles.pickup], "trips": ["trip_id"]}


def _measures(contract: Contract) -> Sources:
    roles = contract.roles
    return {"revenue": roles.revenue, "distance": [roles.distance], "tips": [roles.tips]}


def _in_all_trips(contract: Contract) -> Sources:
    roles, ends = contract.roles, ("pickup", "dropoff")
    return {
        **_measures(contract),
        **{f"{end}_{part}": [f"{end}_zone_id"] for end in ends for part in ("borough", "zone")},
        "operator": [roles.license or "dispatching_base_num"],
        "pickup_datetime": [roles.pickup],
        "dropoff_datetime": [roles.dropoff],
        "fare": [roles.fare],
        "vendor": ["vendor_id"],
        "tolls": ["tolls", "tolls_amount"],
        "wait_minutes": ["request_datetime", roles.pickup]
        * ("request_datetime" in contract.columns),
        "is_shared": ["shared_match_flag", "sr_flag"],
        "airport": [f"{end}_zone_id" for end in ends],
    }


def _found(
    contract: Contract, layer: str, wanted: Iterable[str], sources: Sources
) -> dict[str, list[dg.TableColumnDep]]:
    """Of each column's sources, those that this layer has."""
    key = names.asset_key(contract, layer)
    there = {one.name: dg.TableColumnDep(key, one.name) for one in table_columns(contract, layer)}
    return {
        name: [there[one] for one in dict.fromkeys(sources.get(name, [name])) if one in there]
        for name in wanted
    }


def _metadata(*parts: dict[str, list[dg.TableColumnDep]]) -> dict[str, object]:
    joined = {name: [dep for part in parts for dep in part[name]] for name in parts[0]}
    lineage = dg.TableColumnLineage({name: deps for name, deps in joined.items() if deps})
    return {"dagster/column_lineage": lineage}
