"""A team's own definitions, with the taxi pipeline merged in. See docs/python.md."""

from pathlib import Path

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq

import taxi_assets
from taxi_assets import TaxiWarehouse


class ReportFolder(dg.ConfigurableResource[None]):
    """Stands for the team's own warehouse."""

    path: str

    def write(self, name: str, table: pa.Table) -> None:
        Path(self.path).mkdir(parents=True, exist_ok=True)
        pq.write_table(table, Path(self.path, f"{name}.parquet"))


# `eager()` would watch only the latest month, and would also follow a run that changed nothing.
trips_changed = dg.AutomationCondition.any_deps_match(dg.AutomationCondition.data_version_changed())


@dg.asset(
    deps=[dg.AssetKey(["core", "trip"])],
    partitions_def=taxi_assets.monthly_partitions("yellow"),
    automation_condition=trips_changed,
    group_name="reports",
)
def tips_by_payment_type(
    context: dg.AssetExecutionContext, taxi_warehouse: TaxiWarehouse, warehouse: ReportFolder
) -> None:
    """A month's trips and tips for each way of paying."""
    month = context.partition_key
    tips = taxi_warehouse.query(
        f"""
        SELECT payment_type, count(*) AS trips, sum(tip_amount) AS tips
        FROM core.Trip
        WHERE source_month = '{month}' AND is_reversed = 0
        GROUP BY payment_type
        """
    )
    warehouse.write(f"tips_{month}", tips)


defs = dg.Definitions.merge(
    taxi_assets.build_defs(),
    dg.Definitions(
        assets=[tips_by_payment_type],
        sensors=[
            dg.AutomationConditionSensorDefinition(
                "refresh_reports",
                target=dg.AssetSelection.groups("reports"),
                default_status=dg.DefaultSensorStatus.RUNNING,
            )
        ],
        resources={"warehouse": ReportFolder(path="reports")},
        executor=dg.multiprocess_executor.configured({"max_concurrent": 2}),
    ),
)
