"""What keeps an installation healthy by itself: daily cleaning, and the watchdog."""

import dagster as dg

from taxi_assets.contracts.files import load_contracts
from taxi_assets.defs import names
from taxi_assets.defs.alerting import send_alerts
from taxi_assets.defs.resources import TaxiWarehouse
from taxi_assets.defs.step import open_step
from taxi_assets.defs.watchdog import fail_dead_runs
from taxi_assets.operations.retention import clean
from taxi_assets.reporter import Reporter


@dg.op
def expire_landing(context: dg.OpExecutionContext, taxi_warehouse: TaxiWarehouse) -> None:
    """Removes landing copies that are past the contract's retention and safe in Bronze."""
    with open_step(context, taxi_warehouse) as step:
        cleaning = clean(step.worker, step.warehouse, step.contracts)
    for file in cleaning.kept:
        context.log.warning(f"Kept {file.landing_path}: Bronze does not have its bytes.")
    context.add_output_metadata({"expired": len(cleaning.expired), "kept": len(cleaning.kept)})


@dg.job(description="The same as `taxi clean`.", **names.OUR_JOB)
def clean_landing() -> None:
    expire_landing()


daily_cleaning = dg.ScheduleDefinition(
    name="daily_cleaning",
    job=clean_landing,
    cron_schedule="17 3 * * *",
    execution_timezone="America/New_York",
    default_status=dg.DefaultScheduleStatus.RUNNING,
)


def watchdog(interval_seconds: int) -> dg.SensorDefinition:
    @dg.sensor(
        name="watchdog",
        minimum_interval_seconds=min(30, interval_seconds),
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Fails this project's runs whose process died, and sends its alerts.",
    )
    def tick(context: dg.SensorEvaluationContext, taxi_warehouse: TaxiWarehouse) -> dg.SkipReason:
        settings = taxi_warehouse.settings()
        sent = send_alerts(context.instance, settings, Reporter(context.log))
        dead = fail_dead_runs(context.instance, load_contracts(settings.contracts_dir).values())
        return dg.SkipReason(f"Dead runs failed: {dead}. Alerts sent: {sent}.")

    return tick
