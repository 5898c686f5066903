"""The sensor that follows the TLC, and a monthly schedule for those who prefer one."""

from collections.abc import Sequence
from contextlib import closing

import dagster as dg
from pydantic import RootModel

from taxi_assets.contracts.model import Contract
from taxi_assets.defs.alerting import send_alerts
from taxi_assets.defs.jobs import Job, month_request
from taxi_assets.defs.runs import months_under_way, unfinished_runs
from taxi_assets.months import utc_now
from taxi_assets.operations.watch import WatchState, fetched_versions, watch
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.tlc.connect import open_tlc
from taxi_assets.warehouse.connect import open_ledger

_Cursor = RootModel[dict[str, WatchState]]


def tlc_sensor(
    settings: Settings, contracts: Sequence[Contract], jobs: Sequence[Job]
) -> dg.SensorDefinition:
    @dg.sensor(
        jobs=jobs,
        minimum_interval_seconds=settings.sensor_interval_seconds,
        description="Loads each new or republished month of "
        f"{', '.join(c.fleet for c in contracts)}, beginning with the latest. "
        "TAXIPIPELINE_SENSOR_FLEETS chooses the fleets.",
    )
    def tlc_months(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        cursor = _Cursor.model_validate_json(context.cursor or "{}")
        runs = unfinished_runs(context.instance)
        tlc = open_tlc(settings.for_a_tick, Reporter(context.log))
        requests, notes, idle = [], [], {}
        with closing(open_ledger(settings)) as ledger:
            for contract in contracts:
                state = cursor.root.setdefault(contract.fleet, WatchState())
                running = months_under_way(runs, contract)
                found = watch(ledger, tlc, contract, state, running, utc_now())
                requests += [month_request(contract, month) for month in found.due]
                notes.append(f"{contract.fleet}: {found.explanation}")
                if state.since and not (found.due or running):
                    idle[contract.fleet] = state.since
        send_alerts(context.instance, settings, Reporter(context.log), followed=idle)
        return dg.SensorResult(
            requests, None if requests else " ".join(notes), cursor.model_dump_json()
        )

    return tlc_months


def monthly_schedule(settings: Settings, contract: Contract, job: Job) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=f"monthly_{contract.fleet}",
        job=job,
        cron_schedule="0 6 5-7 * *",  # three days, in case the TLC is out of reach on one
        execution_timezone="America/New_York",
        description="Loads what the TLC has published since the last month fetched. Use this or "
        "the sensor tlc_months.",
    )
    def monthly(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        running = months_under_way(unfinished_runs(context.instance), contract)
        with closing(open_ledger(settings)) as ledger:
            state = WatchState(since=max(fetched_versions(ledger, contract.fleet), default=None))
            found = watch(
                ledger,
                open_tlc(settings.for_a_tick, Reporter()),
                contract,
                state,
                running,
                utc_now(),
            )
        requests = [month_request(contract, m).with_replaced_attrs(run_key=m) for m in found.due]
        return requests or dg.SkipReason(found.explanation)

    return monthly
