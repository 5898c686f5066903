"""What a month will be made of once core has run: for the figures of landing and staging."""

from contextlib import suppress

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import WAITING, BatchState
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.core.distinct_trips import DistinctTrips
from taxi_assets.warehouse.base import Warehouse


def expected_batches(
    worker: Worker, warehouse: Warehouse, contract: Contract, month: str, blocked: list[Batch]
) -> list[Batch]:
    """`blocked` are counted as if they could enter, so that the checks show what blocked them."""
    here = {"fleet": contract.fleet, "source_month": month}
    batches = warehouse.ledger.in_state(BatchState.CURRENT, **here)
    coming = sorted(
        warehouse.ledger.in_state(*WAITING, **here) + blocked, key=lambda b: b.arrival_id
    )
    if len(batches + coming) < 2 or not coming:
        return batches + coming
    with worker.scratch.duckdb() as (db, scratch):
        replacement = DistinctTrips(worker, warehouse, contract, db, scratch).replacement()
        for batch in coming:
            replaced = []
            with suppress(TaxiError):  # core will say so
                replaced = replacement.by([batch], batches)
            batches = [other for other in batches if other not in replaced] + [batch]
    return batches
