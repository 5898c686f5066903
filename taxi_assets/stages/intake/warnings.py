"""What is odd about a file that can still be read: its columns, and its size."""

from statistics import median

from taxi_assets.contracts.model import FLEET_NAME, Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, Finding
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import shift
from taxi_assets.readers.header import Header

UNKNOWN_COLUMN = "unknown_column"
UNUSUAL_VOLUME = "unusual_volume"
_NEARBY = 3
_USUAL_RATIO = 2


def check_drift(ledger: Ledger, contract: Contract, header: Header) -> None:
    """Raise a refusal if the contract does not allow the file's columns."""
    release = "or run `taxi quarantine release {batch}` to load it as it is."
    strict = contract.on_schema_drift == "quarantine" or not contract.allow_schema_evolution
    if header.unknown and strict:
        raise Refusal(
            Cause.SCHEMA_DRIFT,
            f"It has columns that the contract does not: {', '.join(header.unknown)}.",
            f"Add them to {contract.fleet}.yaml and reprocess it, {release}",
        )
    if contract.allow_schema_evolution:
        return
    for last in ledger.batches(fleet=contract.fleet, is_current=True)[-1:]:
        if changed := set(ledger.import_of(last).contract_columns) ^ (
            set(header.positions) - {FLEET_NAME}
        ):
            raise Refusal(
                Cause.SCHEMA_DRIFT,
                f"Its columns differ from those of batch {last.batch_id}, the last loaded, in: "
                f"{', '.join(sorted(changed))}.",
                f"Set allow_schema_evolution in {contract.fleet}.yaml and reprocess it, {release}",
            )


def warnings_for(
    ledger: Ledger, contract: Contract, header: Header, batch: Batch, rows: int
) -> list[Finding]:
    watermark = ledger.import_of(batch).source_details.get("watermark_column")
    table = contract.tables["raw"]
    found = [
        Finding(
            UNKNOWN_COLUMN,
            "WARNING",
            f"The column {name[:200]!r} is not in the contract, so only Bronze keeps it.",
            rows,
            table,
            name[:200],
        )
        for name in header.unknown
        if name != watermark
    ]
    if batch.is_whole_month:
        month = tables.batches.c.source_month
        near = month.between(shift(batch.month, -_NEARBY), shift(batch.month, _NEARBY))
        neighbours = ledger.batches(
            near,
            month != batch.month,
            fleet=batch.fleet,
            is_current=True,
            is_official=True,
            is_partial=False,
        )
        usual = median(other.rows for other in neighbours) if neighbours else rows
        if not 1 / _USUAL_RATIO <= rows / usual <= _USUAL_RATIO:
            message = f"It has {rows:,} rows, where nearby months have about {usual:,.0f}."
            found.append(Finding(UNUSUAL_VOLUME, "WARNING", message, rows, table))
    return found
