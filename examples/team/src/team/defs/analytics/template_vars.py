import dagster as dg

import taxi_assets


@dg.template_var
def months() -> dg.PartitionsDefinition:
    return taxi_assets.monthly_partitions("yellow")


@dg.template_var
def month_changed() -> dg.AutomationCondition[dg.AssetKey]:
    return taxi_assets.month_changed()
