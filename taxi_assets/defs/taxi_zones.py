"""The zone lookup, which gives the marts their names."""

import hashlib
from typing import Any

import dagster as dg

from taxi_assets.defs import names
from taxi_assets.defs.resources import TaxiTlc, TaxiWarehouse
from taxi_assets.defs.schemas import table_metadata
from taxi_assets.defs.step import open_step
from taxi_assets.job_names import ZONES_JOB
from taxi_assets.stages.taxi_zones import load_zones
from taxi_assets.warehouse.columns import ZONE_COLUMNS, ZONES_TABLE


@dg.asset(
    key=names.table_key(ZONES_TABLE),
    group_name="reference",
    kinds={"csv"},
    metadata=table_metadata(ZONES_TABLE, ZONE_COLUMNS),
)
def taxi_zone(
    context: dg.AssetExecutionContext, taxi_warehouse: TaxiWarehouse, taxi_tlc: TaxiTlc
) -> dg.MaterializeResult[Any]:
    """The TLC's taxi zones, with their boroughs. Without it, the marts have ids but no names."""
    with open_step(context, taxi_warehouse) as step:
        tlc = taxi_tlc.client(taxi_warehouse, step.worker.reporter)
        zones = load_zones(step.worker, step.warehouse, tlc)
    return dg.MaterializeResult(
        metadata={"dagster/row_count": len(zones)},
        data_version=dg.DataVersion(hashlib.sha256(repr(zones).encode()).hexdigest()[:16]),
    )


zones_job = dg.define_asset_job(
    ZONES_JOB, [taxi_zone], description="The same as `taxi load zones`.", **names.OUR_JOB
)
