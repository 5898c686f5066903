"""A Dagster project whose one asset does nothing, to show what Dagster itself takes."""

import dagster as dg

months = dg.MonthlyPartitionsDefinition("2009-01", fmt="%Y-%m")


@dg.asset(partitions_def=months)
def nothing() -> None:
    pass


defs = dg.Definitions(
    assets=[nothing],
    jobs=[dg.define_asset_job("load_yellow", [nothing], executor_def=dg.in_process_executor)],
)

if __name__ == "__main__":
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        dg.materialize([nothing], partition_key="2024-01", instance=instance)
