"""Recording that a file was not taken, and keeping its bytes in quarantine."""

from pathlib import Path

from taxi_assets.errors import Cause
from taxi_assets.ledger.records import LEGAL_MOVES, Batch, Failure, State
from taxi_assets.loading.arrival import Receipt
from taxi_assets.loading.landing_folders import Inspection, quarantine_path
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.months import utc_now

# Nothing is wrong with these files, or their bytes are in Bronze already.
_NOT_QUARANTINED = (Cause.SEEN_BEFORE, Cause.BAD_REQUEST)


def refuse(
    pipeline: Pipeline, batches: list[Batch], copy: Path | None, inspection: Inspection
) -> Receipt:
    """Fail the batches of one file. `copy` is its bytes, if they could be had."""
    assert inspection.refusal
    ledger, file = pipeline.ledger, pipeline.ledger.import_of(batches[0])
    refusal = inspection.refusal.for_batch(batches[0].batch_id)
    quarantined = copy is not None and refusal.cause not in _NOT_QUARANTINED
    values = {"cause": refusal.cause, "message": str(refusal), "finished_at": utc_now()}
    states = [State.FAILED_VALIDATION]
    if copy and quarantined:
        inspection = Inspection(inspection.schema, inspection.passed, inspection.warnings, refusal)
        pipeline.zone.quarantine(file, copy, inspection, pipeline.contracts[file.fleet])
        states.append(State.QUARANTINED)
        values["quarantine_path"] = quarantine_path(file)
    if State.FAILED_VALIDATION not in LEGAL_MOVES[State(file.landing_status)]:
        # It is in Bronze already, and may be in quarantine for another of its months.
        states = [] if file.landing_status == State.QUARANTINED else states[1:]
    with ledger.transaction():
        for batch in batches:
            ledger.fail_batch(batch.batch_id, Failure.REFUSED, str(refusal))
        took = (utc_now() - file.imported_at).total_seconds()
        file = ledger.move(
            file, *states, error_count=file.error_count + 1, duration_seconds=took, **values
        )
    pipeline.zone.write_manifest(file)
    return Receipt(
        file.file_name, refusal=refusal, quarantined=quarantined, batch_id=batches[0].batch_id
    )
