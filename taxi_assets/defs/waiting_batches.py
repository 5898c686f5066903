"""Batches that one run has accepted, and that wait for their month's own run."""

from collections.abc import Callable, Sequence

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs.jobs import month_request
from taxi_assets.defs.runs import months_under_way
from taxi_assets.ledger.records import ImportFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import utc_now
from taxi_assets.operations.retries import Retries


def requests_for_waiting(
    ledger: Ledger,
    contracts: dict[str, Contract],
    runs: Sequence[dg.DagsterRun],
    retries: Retries,
    is_mine: Callable[[ImportFile], bool],
) -> list[dg.RunRequest]:
    # The run that is accepting a month's files may have more to come.
    under_way = {run.run_id for run in runs}
    months = {
        f"{batch.fleet} {batch.month}": batch
        for batch in ledger.waiting(is_partial=False)
        if batch.fleet in contracts
        and batch.dagster_run_id not in under_way
        and is_mine(ledger.import_of(batch))
    }
    busy = {
        f"{fleet} {month}"
        for fleet, contract in contracts.items()
        for month in months_under_way(runs, contract)
    }
    retries.keep_only({*months, *busy})
    return [
        month_request(contracts[batch.fleet], batch.month, fetch=False, inbox_files=[])
        for name, batch in sorted(months.items())
        if name not in busy and retries.try_now(name, str(batch.batch_id), utc_now())
    ]
