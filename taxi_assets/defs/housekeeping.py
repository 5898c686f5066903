"""What keeps an installation healthy by itself: cleaning, the watchdog, and rebuilding months."""

from collections.abc import Sequence
from contextlib import closing, suppress

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.alerting import send_alerts
from taxi_assets.defs.choice import chosen_contracts
from taxi_assets.defs.data_folder import check_tick
from taxi_assets.defs.jobs import AssetJob, month_request
from taxi_assets.defs.month_states import Differences, states_job
from taxi_assets.defs.resources import TaxiWarehouse
from taxi_assets.defs.runs import months_under_way, unfinished_runs
from taxi_assets.defs.step import open_step
from taxi_assets.defs.waiting import after_a_failure, each_of, failures_of
from taxi_assets.defs.watchdog import fail_dead_runs
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import Month, awaiting_zones, read_account, read_month
from taxi_assets.ledger.problems import Kind
from taxi_assets.months import utc_now
from taxi_assets.operations.alerts import channels_down
from taxi_assets.operations.retention import clean
from taxi_assets.operations.retries import Retries
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.warehouse.connect import open_ledger


@dg.op
def expire_landing(context: dg.OpExecutionContext, taxi_warehouse: TaxiWarehouse) -> None:
    """Removes landing copies that are past the contract's retention and safe in Bronze."""
    with open_step(context, taxi_warehouse) as step:
        cleaning = clean(step.worker.settings, step.worker.locks, step.warehouse, step.contracts)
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


def watchdog(interval_seconds: int, jobs: Sequence[AssetJob]) -> dg.SensorDefinition:
    @dg.sensor(
        name="watchdog",
        jobs=[*jobs, states_job],
        minimum_interval_seconds=min(30, interval_seconds),
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Fails this project's runs whose process died, sends its alerts, keeps the "
        "state of each month up to date in the UI, and rebuilds months that wait for zones.",
    )
    def tick(context: dg.SensorEvaluationContext, taxi_warehouse: TaxiWarehouse) -> dg.SensorResult:
        settings = taxi_warehouse.settings()
        sent = send_alerts(context.instance, settings, Reporter(context.log))
        contracts = chosen_contracts(settings)
        dead = fail_dead_runs(context.instance, settings, contracts.values())
        check_tick(context, settings)  # only now, so that refused runs are still alerted
        requests = [
            dg.RunRequest(job_name=job, tags={names.MONTH_TAG: month} if month else {})
            for job, _, month in Differences(context.instance, settings).runs_needed
        ]
        retries = Retries.model_validate_json(context.cursor or "{}")
        for_zones, waits = _runs_for_zones(context.instance, settings, contracts, retries)
        if requests or for_zones:
            return dg.SensorResult([*requests, *for_zones], cursor=retries.model_dump_json())
        if down := channels_down(settings):
            raise dg.Failure(" ".join(down))
        said = f"Dead runs failed: {dead}. Alerts sent: {sent}. {each_of(waits)}"
        return dg.SensorResult(skip_reason=said.strip())

    return tick


def _runs_for_zones(
    instance: dg.DagsterInstance,
    settings: Settings,
    contracts: dict[str, Contract],
    retries: Retries,
) -> tuple[list[dg.RunRequest], list[str]]:
    """The runs for the months that wait for zones, and why the others get none."""
    requests, waits = [], []
    # If the ledger cannot be read, the alerts say why.
    with suppress(TaxiError), closing(open_ledger(settings)) as ledger:
        months = {f"{b.fleet} {b.month}": b for b in awaiting_zones(ledger, settings)}
        retries.keep_only(months)
        runs = unfinished_runs(instance) if months else []
        for name, batch in months.items():
            contract = contracts.get(batch.fleet)
            if not contract or batch.month in months_under_way(runs, contract):
                continue
            if retries.try_now(name, str(batch.batch_id), utc_now()):
                requests.append(
                    month_request(contract, batch.month, priority=0, fetch=False, inbox_files=[])
                )
            else:
                causes = failures_of(read_month(ledger, contract, batch.month))
                waits.append(f"The rebuild with zones of {after_a_failure(name, retries, causes)}")
    return requests, waits


def out_of_date_sensor(interval_seconds: int, jobs: Sequence[AssetJob]) -> dg.SensorDefinition:
    @dg.sensor(
        jobs=jobs,
        minimum_interval_seconds=min(60, interval_seconds),
        description="Rebuilds from Bronze each month that was built with an earlier contract.",
    )
    def out_of_date_months(
        context: dg.SensorEvaluationContext, taxi_warehouse: TaxiWarehouse
    ) -> dg.SensorResult:
        retries = Retries.model_validate_json(context.cursor or "{}")
        settings = taxi_warehouse.settings()
        check_tick(context, settings)
        contracts = chosen_contracts(settings)
        runs = unfinished_runs(context.instance)
        busy = {fleet: months_under_way(runs, contract) for fleet, contract in contracts.items()}
        with closing(open_ledger(settings)) as ledger:
            months = read_account(ledger, contracts).months
        stale = {f"{one.fleet} {one.month}": one for one in months if one.is_out_of_date}
        held = {name: one for name, one in stale.items() if _rebuild_is_held(one, contracts)}
        stale = {name: one for name, one in stale.items() if name not in held}
        retries.keep_only(stale)
        requests, waits, rebuilding = [], [], []
        for name, one in stale.items():
            contract = contracts[one.fleet]
            if one.month in busy[one.fleet]:
                rebuilding.append(name)
            elif retries.try_now(name, contract.hash, utc_now()):
                # With no priority, so that a new month need not wait behind years of them.
                requests.append(
                    month_request(contract, one.month, priority=0, fetch=False, inbox_files=[])
                )
            else:
                waits.append(after_a_failure(name, retries, failures_of(one)))
        waits += [f"Held: {name}. {one.kept_out[-1].message}" for name, one in held.items()]
        waits += [f"Being rebuilt: {', '.join(rebuilding)}."] if rebuilding else []
        why_not = each_of(waits) or "No month is out of date."
        return dg.SensorResult(requests, None if requests else why_not, retries.model_dump_json())

    return out_of_date_months


def _rebuild_is_held(month: Month, contracts: dict[str, Contract]) -> bool:
    """Trying again would only hold it again."""
    today, in_core = contracts[month.fleet].hash, {batch.arrival_id for batch in month.current}
    return any(
        one.kind == Kind.QUARANTINED and one.batch.contract_hash == today
        for one in month.kept_out
        if one.batch.arrival_id in in_core
    )
