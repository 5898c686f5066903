"""What keeps an installation healthy by itself: daily cleaning, and the watchdog."""

import dagster as dg

from taxi_assets.defs.alerting import send_alerts
from taxi_assets.defs.resources import Session
from taxi_assets.defs.runs import fail_dead_runs
from taxi_assets.loading.recovery import open_pipeline
from taxi_assets.operations.retention import expire_landing_copies
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings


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


def watchdog(settings: Settings) -> dg.SensorDefinition:
    @dg.sensor(
        name="watchdog",
        minimum_interval_seconds=min(30, settings.sensor_interval_seconds),
        default_status=dg.DefaultSensorStatus.RUNNING,
        description=(
            "Fails runs and batches whose process died, and sends alerts. It starts no runs."
        ),
    )
    def tick(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        dead = fail_dead_runs(context.instance, settings)
        sent = send_alerts(context.instance, settings, Reporter(context.log))
        with open_pipeline(settings):  # which is what recovers
            return dg.SkipReason(f"Dead runs failed: {dead}. Alerts sent: {sent}.")

    return tick
