"""The sensor that rebuilds the months that an edit of their contract has left out of date."""

from collections.abc import Sequence
from contextlib import closing

import dagster as dg

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.defs.jobs import AssetJob, month_request
from taxi_assets.defs.resources import TaxiWarehouse
from taxi_assets.defs.runs import months_under_way, unfinished_runs
from taxi_assets.ledger.month_state import read_account
from taxi_assets.months import utc_now
from taxi_assets.operations.retries import Retries
from taxi_assets.warehouse.connect import open_ledger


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
        contracts = load_contracts(settings.contracts_dir)
        runs = unfinished_runs(context.instance)
        busy = {fleet: months_under_way(runs, contract) for fleet, contract in contracts.items()}
        with closing(open_ledger(settings)) as ledger:
            months = read_account(ledger, contracts).months
        stale = {f"{one.fleet} {one.month}": one for one in months if one.is_out_of_date}
        retries.keep_only(stale)
        requests = [
            # With no priority, so that a new month need not wait behind years of them.
            month_request(contract, one.month, priority=0, fetch=False, inbox_files=[])
            for name, one in stale.items()
            for contract in [contracts[one.fleet]]
            if one.month not in busy[one.fleet] and retries.try_now(name, contract.hash, utc_now())
        ]
        why_not = "No month is out of date."
        if stale:
            why_not = (
                f"Still out of date: {', '.join(stale)}. Each is being rebuilt, or waits for "
                "another try; `taxi status` has the cause of any failure."
            )
        return dg.SensorResult(requests, None if requests else why_not, retries.model_dump_json())

    return out_of_date_months
