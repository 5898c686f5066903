"""Asking for a batch to be taken out. Its trips leave when its month's core step next runs."""

from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import Batch, Step
from taxi_assets.ledger.states import WITH_ROWS, BatchState
from taxi_assets.ledger.store import Ledger, user
from taxi_assets.months import utc_now


def refuse_unless_it_has_rows(batch: Batch) -> None:
    if batch.state not in WITH_ROWS:
        raise TaxiError(
            f"Batch {batch.batch_id} has no rows in the warehouse. See `taxi status "
            f"{batch.batch_id}`."
        )


def request_unload(ledger: Ledger, batch: Batch) -> None:
    """The caller holds the month's lock. A rebuild of the batch that is under way goes too."""
    refuse_unless_it_has_rows(batch)
    with ledger.transaction():
        for one in ledger.in_state(
            *WITH_ROWS, arrival_id=batch.arrival_id, source_month=batch.month
        ):
            if one.batch_id < batch.batch_id or one.state == BatchState.UNLOADING:
                continue
            if one.is_current:
                ledger.move_batch(one, BatchState.UNLOADING)
            else:
                why = "Unloaded before it reached core."
                ledger.move_batch(one, BatchState.DROPPED, why, unloaded_at=utc_now())
                ledger.log_step(one.batch_id, Step.UNLOAD, utc_now(), message=f"By {user()}.")
