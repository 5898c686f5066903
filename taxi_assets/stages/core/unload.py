"""Asking for a batch to be taken out. Its trips leave when its month's core step next runs."""

from collections.abc import Sequence

from taxi_assets.account.months import read_month
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import Batch, LoggedStep
from taxi_assets.ledger.states import WITH_ROWS, BatchState
from taxi_assets.ledger.store import Ledger, user
from taxi_assets.months import utc_now

_WITHOUT_ROWS = (BatchState.REFUSED, BatchState.ABANDONED)


def choose_to_unload(
    ledger: Ledger, ids: Sequence[int], contract: Contract, months: Sequence[str]
) -> list[Batch]:
    """The named batches, and each month's batches that have rows or need attention."""
    batches = [ledger.batch(batch_id) for batch_id in ids]
    for batch in batches:
        if batch.unloaded_at or batch.state not in _WITHOUT_ROWS:
            _refuse_unless_it_has_rows(batch)
    for month in months:
        state = read_month(ledger, contract, month)
        batches += [batch for batch in state.batches if batch.state in WITH_ROWS]
        batches += [p.batch for p in state.problems if p.batch.state in _WITHOUT_ROWS]
    return list({batch.batch_id: batch for batch in batches}.values())


def give_up(ledger: Ledger, batch: Batch) -> None:
    """For a batch that has no rows. Its file stays where it is, and needs no more attention."""
    with ledger.transaction():
        ledger.update_batch(batch.batch_id, unloaded_at=utc_now())
        ledger.log_step(
            batch.batch_id, LoggedStep.UNLOAD, utc_now(), message=f"Given up by {user()}."
        )


def _refuse_unless_it_has_rows(batch: Batch) -> None:
    if batch.state not in WITH_ROWS:
        raise TaxiError(
            f"Batch {batch.batch_id} has no rows in the warehouse. See `taxi status "
            f"{batch.batch_id}`."
        )


def request_unload(ledger: Ledger, batch: Batch) -> None:
    """The caller holds the month's lock. A rebuild of the batch that is under way goes too."""
    _refuse_unless_it_has_rows(batch)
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
                ledger.log_step(one.batch_id, LoggedStep.UNLOAD, utc_now(), message=f"By {user()}.")
