"""Asking for a batch to be taken out. Its trips leave when its month's core step next runs."""

from collections.abc import Sequence

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import read_month
from taxi_assets.ledger.records import Batch, LoggedStep
from taxi_assets.ledger.states import WITH_ROWS, BatchState
from taxi_assets.ledger.store import Ledger, user
from taxi_assets.months import utc_now

_WITHOUT_ROWS = (BatchState.REFUSED, BatchState.ABANDONED)


def choose_to_unload(
    ledger: Ledger, ids: Sequence[int], contract: Contract, months: Sequence[str]
) -> list[Batch]:
    """The named batches, and each month's batches that have rows or need attention.

    One that is unloaded already is chosen again, so that a repeat finishes what a kill has left.
    """
    batches = []
    for batch in map(ledger.batch, ids):
        if batch.state in _WITHOUT_ROWS:  # its file is given up in every month
            batches += ledger.in_state(*_WITHOUT_ROWS, import_file_id=batch.import_file_id)
        else:
            _refuse_unless_it_can_go(ledger, batch)
            batches.append(batch)
    for month in months:
        state = read_month(ledger, contract, month)
        with_rows = [batch for batch in state.batches if batch.state in WITH_ROWS]
        unloaded = [batch for batch in state.batches if batch.unloaded_at]
        batches += with_rows or [batch for batch in unloaded if needs_a_run(batch)][-1:]
        turned_away = [p.batch for p in state.problems if p.batch.state in _WITHOUT_ROWS]
        batches += turned_away or ([] if with_rows else unloaded[-1:])
    return list({batch.batch_id: batch for batch in batches}.values())


def needs_a_run(batch: Batch) -> bool:
    """Whether it has or had rows, which only a run of its month takes from readers."""
    return batch.state not in _WITHOUT_ROWS


def give_up(ledger: Ledger, batch: Batch) -> None:
    """For a batch that has no rows. Its file stays where it is, and needs no more attention."""
    with ledger.transaction():
        if ledger.lock_batch(batch).unloaded_at:
            return
        ledger.update_batch(batch.batch_id, unloaded_at=utc_now())
        ledger.log_step(
            batch.batch_id, LoggedStep.UNLOAD, utc_now(), message=f"Given up by {user()}."
        )


def _refuse_unless_it_can_go(ledger: Ledger, batch: Batch) -> None:
    if batch.state in WITH_ROWS:
        return
    its_file = {"file_hash": batch.file_hash, "fleet": batch.fleet}
    for later in ledger.in_state(*WITH_ROWS, source_month=batch.source_month, **its_file):
        if later.batch_id > batch.batch_id:
            raise TaxiError(
                f"Batch {batch.batch_id} has no rows in the warehouse, but its file has, as batch "
                f"{later.batch_id}. To take that out, run `taxi unload {later.batch_id}`."
            )
    if not (batch.unloaded_at and needs_a_run(batch)):
        raise TaxiError(
            f"Batch {batch.batch_id} has no rows in the warehouse. See `taxi status "
            f"{batch.batch_id}`."
        )


def request_unload(ledger: Ledger, batch: Batch) -> None:
    """The caller holds the month's lock. A rebuild of the batch that is under way goes too."""
    _refuse_unless_it_can_go(ledger, batch)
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
