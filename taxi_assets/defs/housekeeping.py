"""The daily job that expires landing copies."""

import dagster as dg

from taxi_assets.defs.resources import Session
from taxi_assets.loading.retention import expire_landing_copies


@dg.op
def expire_landing(context: dg.OpExecutionContext, warehouse: dg.ResourceParam[Session]) -> None:
    """Removes landing copies that are past the contract's retention and safe in Bronze."""
    cleaning = expire_landing_copies(warehouse.pipeline)
    for file in cleaning.kept:
        context.log.warning(f"Kept {file.landing_path}: Bronze does not have its bytes.")
    context.add_output_metadata({"expired": len(cleaning.expired), "kept": len(cleaning.kept)})


@dg.job(description="The same as `taxi clean`.")
def clean_landing() -> None:
    expire_landing()


daily_cleaning = dg.ScheduleDefinition(
    name="daily_cleaning",
    job=clean_landing,
    cron_schedule="17 3 * * *",
    execution_timezone="America/New_York",
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
