"""Batches that one run has read, and that wait for their month's own run."""

from collections.abc import Callable, Sequence

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs.jobs import month_request
from taxi_assets.defs.runs import months_under_way
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import ImportFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.loading.arrival import Receipt
from taxi_assets.months import utc_now
from taxi_assets.operations.retries import Retries


def leave_waiting(context: dg.OpExecutionContext, receipts: Sequence[Receipt]) -> None:
    """End the step that read them. It fails if a file was refused."""
    context.add_output_metadata({"batches": [b.batch_id for r in receipts for b in r.waiting]})
    if problems := [receipt.problem for receipt in receipts if receipt.refusal]:
        raise TaxiError(" ".join(problems))


def requests_for_waiting(
    ledger: Ledger,
    contracts: dict[str, Contract],
    runs: Sequence[dg.DagsterRun],
    retries: Retries,
    is_mine: Callable[[ImportFile], bool],
) -> list[dg.RunRequest]:
    waiting = ledger.waiting(is_partial=False, worker_id=None, total_rows_landed=None)
    months = {
        f"{batch.fleet} {batch.month}": batch
        for batch in waiting + ledger.interrupted()
        if batch.fleet in contracts and is_mine(ledger.import_of(batch))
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
        if name not in busy and retries.try_now(name, str(batch.file_hash), utc_now())
    ]
