"""What every step opens for itself, and closes when it ends. Nothing passes between steps."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.choice import placed_contracts
from taxi_assets.defs.data_folder import check_step
from taxi_assets.defs.resources import TaxiWarehouse
from taxi_assets.defs.runs import is_wholly_ours
from taxi_assets.defs.watchdog import record_process, recording_worker
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.states import WAITING
from taxi_assets.ledger.store import Ledger
from taxi_assets.runtime.reporter import Stopped, reporter_for
from taxi_assets.runtime.worker import Worker, working
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.stages.intake.refusals import abandon_dead_intakes
from taxi_assets.stages.run_problems import FilesKeptOut
from taxi_assets.warehouse.base import Warehouse
from taxi_assets.warehouse.connect import open_warehouse

_TRIGGERS = {"sensor_name": "sensor", "schedule_name": "schedule", "backfill": "backfill"}


@dataclass(frozen=True)
class Step:
    worker: Worker
    warehouse: Warehouse
    contracts: dict[str, Contract]

    @property
    def intake(self) -> Intake:
        return Intake(self.worker, self.warehouse, self.contracts)


@contextmanager
def open_step(
    context: dg.AssetExecutionContext | dg.OpExecutionContext, resource: TaxiWarehouse
) -> Iterator[Step]:
    """Our own errors become the failure's description, where a stack trace would bury them."""
    run = context.run
    triggers = (trigger for tag, trigger in _TRIGGERS.items() if f"dagster/{tag}" in run.tags)
    trigger = next(triggers, run.tags.get(names.TRIGGER_TAG, "manual"))
    try:
        settings = resource.settings()
        contracts = placed_contracts(settings)
        is_watched = is_wholly_ours(run, contracts.values())
        if is_watched:
            record_process(context.instance, run)
        with (
            working(settings, reporter_for(context.log), run.run_id, trigger) as worker,
            closing(open_warehouse(worker, contracts)) as warehouse,
        ):
            check_step(context.instance, run, settings, warehouse.ledger)
            with recording_worker(context, worker) if is_watched else nullcontext():
                abandon_dead_intakes(warehouse.ledger, worker)
                with _noting_cancellation(warehouse.ledger, run.run_id):
                    yield Step(worker, warehouse, contracts)
    except (TaxiError, Stopped) as error:
        metadata = {names.IN_THE_LEDGER: True} if isinstance(error, FilesKeptOut) else None
        raise dg.Failure(str(error), metadata, allow_retries=False) from None


@contextmanager
def _noting_cancellation(ledger: Ledger, run_id: str) -> Iterator[None]:
    """A stage notes it only on the batch in hand. The run's others would read as being loaded."""
    try:
        yield
    except dg.DagsterExecutionInterruptedError as error:
        with suppress(TaxiError):
            for batch in ledger.in_state(*WAITING, dagster_run_id=run_id, error_message=None):
                ledger.record_interruption(batch, error)
        raise
