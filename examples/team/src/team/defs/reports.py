"""An asset in Python, which queries the warehouse through the pipeline's resource."""

from pathlib import Path

import dagster as dg
import pyarrow.parquet as pq

import taxi_assets


@dg.asset(
    deps=[dg.AssetKey(["nyc", "core", "trip"])],
    partitions_def=taxi_assets.monthly_partitions("yellow"),
    automation_condition=taxi_assets.month_changed(),
    group_name="reports",
)
def tips_by_payment_type(
    context: dg.AssetExecutionContext, taxi_warehouse: taxi_assets.TaxiWarehouse
) -> None:
    """A month's yellow trips and tips for each way of paying."""
    month = context.partition_key
    tips = taxi_warehouse.query(
        f"""
        SELECT payment_type, count(*) AS trips, sum(tip_amount) AS tips
        FROM core.Trip
        WHERE source_month = '{month}' AND is_reversed = 0
        GROUP BY payment_type
        """
    )
    Path("reports").mkdir(exist_ok=True)
    pq.write_table(tips, f"reports/tips_{month}.parquet")


refresh_reports = dg.AutomationConditionSensorDefinition(
    "refresh_reports",
    target=dg.AssetSelection.groups("reports"),
    default_status=dg.DefaultSensorStatus.RUNNING,
)
