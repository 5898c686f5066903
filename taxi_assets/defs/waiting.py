"""Asking for the runs of batches that have been read, and wait for their month."""

from collections.abc import Callable, Sequence

import dagster as dg

from taxi_assets.contract import Contract
from taxi_assets.defs.jobs import month_request
from taxi_assets.defs.runs import months_under_way
from taxi_assets.ledger.records import ImportFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.loading.gather import waiting_batches
from taxi_assets.loading.reprocess import interrupted
from taxi_assets.loading.retries import Retries
from taxi_assets.months import utc_now


def requests_for_waiting(
    ledger: Ledger,
    contracts: dict[str, Contract],
    runs: Sequence[dg.DagsterRun],
    retries: Retries,
    is_mine: Callable[[ImportFile], bool],
) -> list[dg.RunRequest]:
    waiting = waiting_batches(ledger, is_partial=False, worker_id=None, total_rows_landed=None)
    months = {
        f"{batch.fleet} {batch.month}": batch
        for batch in waiting + interrupted(ledger)
        if batch.fleet in contracts and is_mine(ledger.import_of(batch))
    }
    busy = {
        name
        for name in retries.attempts
        if name.partition(" ")[2] in months_under_way(runs, name.partition(" ")[0])
    }
    retries.keep_only({*months, *busy})
    return [
        month_request(contracts[batch.fleet], batch.month, fetch=False, inbox_files=[])
        for name, batch in sorted(months.items())
        if batch.month not in months_under_way(runs, batch.fleet)
        and retries.try_now(name, str(batch.file_hash), utc_now())
    ]
