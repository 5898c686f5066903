"""The zone lookup, which gives the marts their names."""

from typing import Any

import dagster as dg

from taxi_assets.defs import names
from taxi_assets.defs.resources import Session, explained
from taxi_assets.defs.schemas import table_metadata
from taxi_assets.loading.zones import load_zones
from taxi_assets.sources.tlc.base import Tlc
from taxi_assets.warehouse.columns import ZONE_COLUMNS, ZONES_TABLE


@dg.asset(
    key=names.table_key(ZONES_TABLE),
    group_name="reference",
    kinds={"csv"},
    metadata=table_metadata(ZONES_TABLE, ZONE_COLUMNS),
)
def taxi_zone(
    warehouse: dg.ResourceParam[Session], tlc: dg.ResourceParam[Tlc]
) -> dg.MaterializeResult[Any]:
    """The TLC's taxi zones, with their boroughs. Without it, the marts have ids but no names."""
    with explained():
        return dg.MaterializeResult(
            metadata={"dagster/row_count": load_zones(warehouse.pipeline, tlc)}
        )


zones_job = dg.define_asset_job(
    names.ZONES_JOB, [taxi_zone], description="The same as `taxi load zones`."
)
