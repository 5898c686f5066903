"""Holding the tables and Bronze against the ledger, and naming the repair for each difference."""

from collections.abc import Iterator, Sequence
from functools import partial

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.files import sha256_of
from taxi_assets.ledger.records import Batch
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.loading.reconcile import discrepancies
from taxi_assets.months import bounds
from taxi_assets.warehouse.reading import read_rows


def verify_month(pipeline: Pipeline, contract: Contract, month: str) -> Iterator[str]:
    """The caller holds the month. Duplicates are sought where its batches have pickups."""
    batches = pipeline.ledger.current(contract.fleet, month)
    for batch in batches:
        yield from _bronze(pipeline, batch)
        for what in discrepancies(pipeline, batch):
            yield f"Batch {batch.batch_id}: {what}. Repair: `taxi reprocess {batch.batch_id}`."
    try:
        yield from _as_readers_see_it(pipeline, contract, month, batches)
    except TaxiError as error:
        yield (
            f"{contract.tables['core']} cannot be read: {first_line(error)}. Repair: "
            "reprocess that file's batch."
        )


def _bronze(pipeline: Pipeline, batch: Batch) -> Iterator[str]:
    kept = pipeline.zone.in_bronze(pipeline.ledger.import_of(batch))
    if not (kept and kept.is_file() and sha256_of(kept) == batch.file_hash):
        state = "has changed" if kept and kept.is_file() else "is missing"
        yield (
            f"Batch {batch.batch_id}: its file in Bronze, {kept}, {state}. Repair: restore "
            f"it from a backup, or `taxi load` another copy of {batch.source_file_name}."
        )


def _as_readers_see_it(
    pipeline: Pipeline, contract: Contract, month: str, batches: Sequence[Batch]
) -> Iterator[str]:
    rows = partial(read_rows, pipeline.settings)
    core, pickup = contract.tables["core"], f'"{contract.roles.pickup}"'
    of_month = f"source_month = '{month}'"
    known = {batch.batch_id for batch in batches}
    for batch_id, count in rows(
        f"SELECT batch_id, COUNT(*) FROM {core} WHERE {of_month} GROUP BY batch_id"
    ):
        if batch_id not in known:
            yield (
                f"{core} has {count:,} rows of batch {batch_id}, which is not current. "
                f"Repair: DELETE FROM {core} WHERE batch_id = {batch_id}."
            )
    if not contract.primary_key:
        return
    # A trip and its copy began in the same month, whichever files they came from.
    months = {month, *(other for batch in batches for other in batch.pickup_months)}
    loaded = {b.month for b in pipeline.ledger.batches(fleet=contract.fleet, is_current=True)}
    key = ", ".join(f'"{name}"' for name in contract.key_columns)
    during = " OR ".join(
        f"({pickup} >= '{first}' AND {pickup} < '{after}')"
        for first, after in map(bounds, sorted(months - loaded | {month}))
    )
    twice = (
        f"SELECT MAX(batch_id) AS batch_id FROM {core} WHERE {during} GROUP BY {key} "
        "HAVING COUNT(*) > 1"
    )
    for batch_id, count in rows(
        f"SELECT batch_id, COUNT(*) FROM ({twice}) AS twice GROUP BY batch_id"
    ):
        yield f"{count:,} trips are in {core} more than once. Repair: `taxi reprocess {batch_id}`."
