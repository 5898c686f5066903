"""Finding the rejected rows that a file mends.

An export of the rejected table has the columns `batch_id` and `raw_id`, which name each row's
original. The originals' values are stored with the mended batch, and the matcher takes them for
further copies of its trips. So a mended row stands for its original even after that turns valid.
"""

from collections.abc import Callable
from contextlib import suppress

from taxi_assets import sql
from taxi_assets.contracts.model import Contract, plain_name
from taxi_assets.errors import Refusal
from taxi_assets.ledger.records import Batch, StoredFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.inspection import Inspector
from taxi_assets.stages.intake.oddities import UNKNOWN_COLUMN
from taxi_assets.stages.intake.refusals import file_in_bronze
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.storage.files import link_or_copy
from taxi_assets.warehouse.base import StageStore

_ID_COLUMNS = {"original_batch": "batch_id", "original_row": "raw_id"}


def names_originals(ledger: Ledger, batch: Batch) -> bool:
    if batch.is_official:
        return False
    unknown = (f.column_name for f in ledger.findings([batch]) if f.rule_name == UNKNOWN_COLUMN)
    return {*map(plain_name, _ID_COLUMNS.values())} <= {plain_name(str(name)) for name in unknown}


def originals_of(
    worker: Worker,
    warehouse: StageStore,
    contract: Contract,
    batch: Batch,
    staged: Callable[[Batch], StagedBatch],
) -> str | None:
    """A query for the rejected rows that the batch names, each under its mended row's trip_id."""
    ledger = warehouse.ledger
    if not names_originals(ledger, batch):
        return None
    links = _links(worker, ledger, contract, batch)
    with worker.scratch.duckdb() as (db, _):
        named = {one for (one,) in db.execute(f"SELECT DISTINCT batch FROM ({links})").fetchall()}
    rejected: list[StoredFile] = []
    for other in ledger.batches(fleet=batch.fleet):
        if (
            other.batch_id in named
            and other.arrival_id < batch.arrival_id
            and other.count("rejected")
        ):
            with suppress(Refusal):  # its file has been purged
                rejected += staged(other).files("rejected")
    columns = ", ".join(map(sql.identifier, contract.columns))
    return (
        f"SELECT mended AS trip_id, {columns} FROM {warehouse.files(contract).scan(rejected)} "
        f"JOIN ({links}) ON batch = batch_id AND row = source_raw_id"
    )


def _links(worker: Worker, ledger: Ledger, contract: Contract, batch: Batch) -> str:
    """Landing keeps only the contract's columns, so the two ids are read from Bronze."""
    file, fields = ledger.import_of(batch), contract.model_dump()
    for name, header in _ID_COLUMNS.items():
        fields["columns"][name] = {"type": "TEXT", "aliases": [header]}
    with_ids = Contract.model_validate(fields)
    in_bronze = file_in_bronze(worker.settings, file)
    link_or_copy(in_bronze, copy := worker.scratch.new_folder() / "source")
    inspector = Inspector(worker, copy, file.file_name, Options.of(batch), with_ids, file.months)
    inspector.open([with_ids])
    parts = inspector.read(batch.batch_id, {contract.fleet: with_ids}, contract.fleet)
    # A spreadsheet may have turned 12 into 12.0.
    of_batch, row = (f"try_cast(try_cast({name} AS DOUBLE) AS BIGINT)" for name in _ID_COLUMNS)
    return (
        f"SELECT {batch.batch_id * sql.TRIP_ID_STRIDE}::BIGINT + raw_id AS mended, "
        f"{of_batch} AS batch, {row} AS row FROM ({parts[batch.month].rows.text_query})"
    )
