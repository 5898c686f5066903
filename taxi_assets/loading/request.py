"""Answering a request for a month: deciding what to land, and landing it."""

from collections.abc import Sequence

from taxi_assets.errors import TaxiError
from taxi_assets.loading.arrival import Options, Receipt
from taxi_assets.loading.gather import gather_month, gathering, read_again
from taxi_assets.loading.month import MonthLoad
from taxi_assets.loading.reprocess import by_file, reprocess
from taxi_assets.sources.tlc.base import Tlc


def land_what_is_new(
    load: MonthLoad, tlc: Tlc | None, options: Options, inbox_files: Sequence[str] | None
) -> None:
    _land(load, gather_month(load.pipeline, tlc, load.contract, load.month, options, inbox_files))


def land_again(load: MonthLoad, batch_ids: Sequence[int], reason: str, options: Options) -> None:
    """Reprocess the batches named, or else the month's current ones."""
    batches = [load.pipeline.ledger.batch(batch_id) for batch_id in batch_ids]
    for batch in batches:
        if (batch.fleet, batch.source_month) != (load.contract.fleet, load.month):
            raise TaxiError(
                f"Batch {batch.batch_id} belongs to {batch.fleet} {batch.source_month}. "
                f"Launch that partition, or run `taxi reprocess {batch.batch_id}`."
            )
    files = by_file(batches or load.current())
    _land(load, [reprocess(load.pipeline, parents, reason, options) for parents in files])


def take_up_interrupted(load: MonthLoad) -> None:
    """For a run that begins below landing, as one does that is re-executed from its failure."""
    if load.began_at_landing:
        return
    pipeline, fleet = load.pipeline, load.contract.fleet
    with gathering(pipeline, fleet, load.month):
        receipts = list(read_again(pipeline, fleet=fleet, source_month=load.month))
    load.problems += [receipt.problem for receipt in receipts if receipt.refusal]
    if batch_ids := [batch.batch_id for receipt in receipts for batch in receipt.waiting]:
        load.resume(batch_ids)


def _land(load: MonthLoad, receipts: Sequence[Receipt]) -> None:
    load.problems += [receipt.problem for receipt in receipts if receipt.refusal]
    load.land([batch.batch_id for receipt in receipts for batch in receipt.waiting])
    if load.outlook():
        for problem in load.problems:
            load.pipeline.reporter.warn(problem)
