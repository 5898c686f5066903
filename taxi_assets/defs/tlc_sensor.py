"""The sensor that follows the TLC, and a monthly schedule for those who prefer one."""

from collections.abc import Sequence
from contextlib import closing

import dagster as dg
from pydantic import RootModel

from taxi_assets.contracts.model import Contract
from taxi_assets.defs.alerting import send_alerts
from taxi_assets.defs.jobs import AssetJob, month_request
from taxi_assets.defs.resources import TaxiTlc, TaxiWarehouse
from taxi_assets.defs.runs import months_under_way, unfinished_runs
from taxi_assets.months import utc_now
from taxi_assets.operations.watch import WatchState, fetched_versions, watch
from taxi_assets.reporter import Reporter
from taxi_assets.warehouse.connect import open_ledger

_Cursor = RootModel[dict[str, WatchState]]


def tlc_sensor(
    interval_seconds: int, contracts: Sequence[Contract], jobs: Sequence[AssetJob]
) -> dg.SensorDefinition:
    @dg.sensor(
        jobs=jobs,
        minimum_interval_seconds=interval_seconds,
        description="Loads each new or republished month of "
        f"{', '.join(c.fleet for c in contracts)}, beginning with the latest. "
        "TAXIPIPELINE_SENSOR_FLEETS chooses the fleets.",
    )
    def tlc_months(
        context: dg.SensorEvaluationContext, taxi_warehouse: TaxiWarehouse, taxi_tlc: TaxiTlc
    ) -> dg.SensorResult:
        settings = taxi_warehouse.settings()
        cursor = _Cursor.model_validate_json(context.cursor or "{}")
        runs = unfinished_runs(context.instance)
        tlc = taxi_tlc.client(taxi_warehouse, Reporter(context.log), for_a_tick=True)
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


def monthly_schedule(contract: Contract, job: AssetJob) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=f"monthly_{contract.fleet}",
        job=job,
        cron_schedule="0 6 5-7 * *",  # three days, in case the TLC is out of reach on one
        execution_timezone="America/New_York",
        description="Loads what the TLC has published since the last month fetched. Use this or "
        "the sensor tlc_months.",
    )
    def monthly(
        context: dg.ScheduleEvaluationContext, taxi_warehouse: TaxiWarehouse, taxi_tlc: TaxiTlc
    ) -> list[dg.RunRequest] | dg.SkipReason:
        running = months_under_way(unfinished_runs(context.instance), contract)
        with closing(open_ledger(taxi_warehouse.settings())) as ledger:
            state = WatchState(since=max(fetched_versions(ledger, contract.fleet), default=None))
            found = watch(
                ledger,
                taxi_tlc.client(taxi_warehouse, Reporter(), for_a_tick=True),
                contract,
                state,
                running,
                utc_now(),
            )
        requests = [month_request(contract, m).with_replaced_attrs(run_key=m) for m in found.due]
        return requests or dg.SkipReason(found.explanation)

    return monthly
