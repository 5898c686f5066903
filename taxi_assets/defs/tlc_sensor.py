"""The sensor that follows the TLC, and a monthly schedule for those who prefer one."""

from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta

import dagster as dg
from pydantic import RootModel

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.alerting import send_alerts
from taxi_assets.defs.data_folder import check_tick
from taxi_assets.defs.jobs import AssetJob, month_request
from taxi_assets.defs.resources import TaxiTlc, TaxiWarehouse
from taxi_assets.defs.runs import months_under_way, tag_of_version, unfinished_runs
from taxi_assets.defs.waiting import each_of
from taxi_assets.ledger.month_state import Account, Month, State, read_account
from taxi_assets.ledger.problems import Kind
from taxi_assets.months import as_ranges, month_range, utc_now
from taxi_assets.operations.tlc_watch import (
    Lookout,
    Watch,
    WatchState,
    failed_months,
    fetched_versions,
)
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.warehouse.connect import open_ledger

_TICK_SECONDS = 60  # most ticks only check whether it is time to ask, or to try a month again
_FAILED_MONTHS_ASKED = 24  # by one tick of a schedule, which has a minute
_Cursor = RootModel[dict[str, WatchState]]


def tlc_sensor(
    interval_seconds: int, contracts: Sequence[Contract], jobs: Sequence[AssetJob]
) -> dg.SensorDefinition:
    interval = timedelta(seconds=interval_seconds)

    @dg.sensor(
        jobs=jobs,
        minimum_interval_seconds=min(_TICK_SECONDS, interval_seconds),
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
        runs, now = unfinished_runs(context.instance), utc_now()
        tlc = taxi_tlc.client(settings.for_a_tick, Reporter(context.log))
        requests, notes, idle, is_down = [], [], {}, False
        with closing(open_ledger(settings)) as ledger:
            account = read_account(ledger, load_contracts(settings.contracts_dir))
            for contract in contracts:
                state = cursor.root.setdefault(contract.fleet, WatchState())
                running, found = months_under_way(runs, contract), Watch()
                # A preview in the UI counts as a first tick too.
                if context.is_first_tick_since_sensor_start or now >= state.next_look(interval):
                    if is_down:  # waiting for it once for each fleet could outlast the tick
                        found = Watch(notes=["not asked, as the TLC is down"], is_down=True)
                    else:
                        found = Lookout(ledger, tlc, contract, account, running, now).watch(state)
                    state.asked_at, state.answer, is_down = now, found.explanation, found.is_down
                    if state.since and not (found.due or running):
                        idle[contract.fleet] = state.since
                requests += _requests(contract, found)
                earlier = f"At {state.asked_at:%H:%M} UTC: " if state.asked_at != now else ""
                wrong = _what_is_wrong(account, contract, {*running, *found.due})
                again = f"The TLC is asked again at {state.next_look(interval):%H:%M} UTC."
                notes.append(f"{wrong} {earlier}{state.answer} {again}")
        if idle:
            send_alerts(context.instance, settings, Reporter(context.log), followed=idle)
        if requests:
            context.log.info(" ".join(notes))
        return dg.SensorResult(
            requests, None if requests else " ".join(notes), cursor.model_dump_json()
        )

    return tlc_months


def _requests(contract: Contract, found: Watch) -> list[dg.RunRequest]:
    return [
        request.with_replaced_attrs(tags={**request.tags, **tag_of_version(version)})
        for month, version in found.due.items()
        for request in [month_request(contract, month, inbox_files=[])]
    ]


def _what_is_wrong(account: Account, contract: Contract, under_way: set[str]) -> str:
    """How a tick's message begins, since the UI cuts long text short."""
    troubled = [
        month
        for month in reversed(account.months)
        if month.fleet == contract.fleet
        and month.month not in under_way
        and (month.needs_attention or month.was_emptied)
    ]
    by_label: dict[str, list[str]] = {}
    for month in troubled:
        by_label.setdefault(_label(month), []).append(month.month)
    labels = [f"{label}: {as_ranges(months)}." for label, months in sorted(by_label.items())]
    troubled.sort(key=lambda month: not month.problems)
    causes = each_of([f"{month.month}: {month.explanation}" for month in troubled])
    return " ".join([f"{contract.fleet}:", *labels, causes]).strip()


def _label(month: Month) -> str:
    """Its state, unless that would not show why it is listed."""
    if month.state != State.LOADED:
        return month.state
    return month.problems[-1].kind if month.problems else month.judgement.verdict


def monthly_schedule(contract: Contract, job: AssetJob) -> dg.ScheduleDefinition:
    name = f"monthly_{contract.fleet}"

    @dg.schedule(
        name=name,
        job=job,
        cron_schedule="0 6 5-7 * *",  # three days, in case the TLC is out of reach on one
        execution_timezone="America/New_York",
        description="Loads what the TLC has published since the last month fetched, and the "
        "months that failed. Use this or the sensor tlc_months.",
    )
    def monthly(
        context: dg.ScheduleEvaluationContext, taxi_warehouse: TaxiWarehouse, taxi_tlc: TaxiTlc
    ) -> list[dg.RunRequest] | dg.SkipReason:
        now = _time_of_tick(context)  # Dagster refuses a month that had not begun by then
        running = months_under_way(unfinished_runs(context.instance), contract)
        settings = taxi_warehouse.settings()
        with closing(open_ledger(settings)) as ledger:
            account = read_account(ledger, {contract.fleet: contract})
            fetched = fetched_versions(ledger, contract.fleet)
            newest = max((month for month in fetched if month <= f"{now:%Y-%m}"), default=None)
            if fetched and not newest:
                return dg.SkipReason(
                    f"This tick is before {min(fetched)}, the first month fetched."
                )
            # A schedule has no cursor. Its runs tell where it began, and the date whose turn it is.
            state = WatchState(since=newest, turn=3 * (12 * now.year + now.month) + now.day)
            owed = failed_months(account, contract.fleet, Kind.FAILED)
            if first := _first_month(context.instance, name):
                owed |= set(month_range(first, newest or f"{now:%Y-%m}")) - fetched.keys()
            tlc = taxi_tlc.client(settings.for_a_tick, Reporter())
            lookout = Lookout(ledger, tlc, contract, account, running, now)
            found = lookout.watch(state, sorted(owed)[-_FAILED_MONTHS_ASKED:])
        requests = [
            r.with_replaced_attrs(run_key=r.partition_key) for r in _requests(contract, found)
        ]
        said = f"{_what_is_wrong(account, contract, running)} {found.explanation}"
        return requests or dg.SkipReason(said)

    return monthly


def _time_of_tick(context: dg.ScheduleEvaluationContext) -> datetime:
    try:
        return context.scheduled_execution_time.astimezone(UTC).replace(tzinfo=None)
    except Exception:  # it has none outside the daemon and the UI, and that error is not exported
        return utc_now()


def _first_month(instance: dg.DagsterInstance, schedule: str) -> str | None:
    records = instance.get_run_records(dg.RunsFilter(tags={"dagster/schedule_name": schedule}))
    months = (record.dagster_run.tags.get(names.MONTH_TAG) for record in records)
    return min(filter(None, months), default=None)
