"""The sensor that follows the TLC, and a monthly schedule for those who prefer one."""

from collections.abc import Sequence
from contextlib import closing

import dagster as dg
from pydantic import RootModel

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.contracts.model import Contract
from taxi_assets.defs.alerting import send_alerts
from taxi_assets.defs.data_folder import check_tick
from taxi_assets.defs.jobs import AssetJob, month_request
from taxi_assets.defs.resources import TaxiTlc, TaxiWarehouse
from taxi_assets.defs.runs import months_under_way, unfinished_runs
from taxi_assets.ledger.month_state import Account, State, read_account
from taxi_assets.months import as_ranges, utc_now
from taxi_assets.operations.tlc_watch import Watch, WatchState, fetched_versions, watch
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.warehouse.connect import open_ledger

_CAUSES_GIVEN = 5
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
        check_tick(context, settings)
        cursor = _Cursor.model_validate_json(context.cursor or "{}")
        runs = unfinished_runs(context.instance)
        tlc = taxi_tlc.client(settings.for_a_tick, Reporter(context.log))
        requests, notes, idle = [], [], {}
        with closing(open_ledger(settings)) as ledger:
            account = read_account(ledger, load_contracts(settings.contracts_dir))
            found = Watch()
            for contract in contracts:
                state = cursor.root.setdefault(contract.fleet, WatchState())
                running = months_under_way(runs, contract)
                if found.is_down:  # waiting for it once for each fleet could outlast the tick
                    found = Watch(notes=["not asked, as the TLC is down"], is_down=True)
                else:
                    found = watch(ledger, tlc, contract, state, running, utc_now())
                requests += [month_request(contract, m, inbox_files=[]) for m in found.due]
                notes.append(_what_to_say(account, contract, found, running))
                if state.since and not (found.due or running):
                    idle[contract.fleet] = state.since
        send_alerts(context.instance, settings, Reporter(context.log), followed=idle)
        if requests:
            context.log.info(" ".join(notes))
        return dg.SensorResult(
            requests, None if requests else " ".join(notes), cursor.model_dump_json()
        )

    return tlc_months


def _what_to_say(account: Account, contract: Contract, found: Watch, running: set[str]) -> str:
    """The tick's message. Months with problems come first, since the UI cuts long text short."""
    troubled = [
        month
        for month in reversed(account.months)
        if month.fleet == contract.fleet
        and month.month not in (*running, *found.due)
        and (month.needs_attention or month.was_emptied)
    ]
    by_state: dict[State, list[str]] = {}
    for month in troubled:
        by_state.setdefault(month.state, []).insert(0, month.month)
    states = [f"{state}: {as_ranges(months)}." for state, months in sorted(by_state.items())]
    causes = [f"{one.month}: {one.explanation}" for one in troubled if one.problems][:_CAUSES_GIVEN]
    return " ".join([f"{contract.fleet}:", *states, *causes, found.explanation])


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
        settings = taxi_warehouse.settings()
        with closing(open_ledger(settings)) as ledger:
            state = WatchState(since=max(fetched_versions(ledger, contract.fleet), default=None))
            tlc = taxi_tlc.client(settings.for_a_tick, Reporter())
            found = watch(ledger, tlc, contract, state, running, utc_now())
            account = read_account(ledger, {contract.fleet: contract})
        requests = [
            month_request(contract, m, inbox_files=[]).with_replaced_attrs(run_key=m)
            for m in found.due
        ]
        return requests or dg.SkipReason(_what_to_say(account, contract, found, running))

    return monthly
