"""What is odd about a file that can still be read: its columns, and its size."""

from statistics import median
from typing import Any

from taxi_assets.contracts.model import FLEET_NAME, Contract, VolumeRule
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, Finding, ImportFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import shift
from taxi_assets.readers.header import Header
from taxi_assets.stages.intake.arrival import Options

UNKNOWN_COLUMN = "unknown_column"
UNUSUAL_VOLUME = "unusual_volume"
_NEARBY = 3
_USUAL_RATIO = 2


def check_drift(ledger: Ledger, contract: Contract, header: Header, unknown: list[str]) -> None:
    """Raise a refusal if the contract does not allow the file's columns."""
    release = "or run `taxi quarantine release {batch}` to load it as it is."
    if unknown and contract.forbids_new_columns:
        raise Refusal(
            Cause.SCHEMA_DRIFT,
            f"It has columns that the contract does not: {', '.join(unknown)}.",
            f"Add them to {contract.fleet}.yaml and reprocess it, {release}",
        )
    if contract.allow_schema_evolution:
        return
    for last in ledger.batches(fleet=contract.fleet, is_current=True, last=1):
        if changed := set(ledger.import_of(last).contract_columns) ^ (
            set(header.positions) - {FLEET_NAME}
        ):
            raise Refusal(
                Cause.SCHEMA_DRIFT,
                f"Its columns differ from those of batch {last.batch_id}, the last loaded, in: "
                f"{', '.join(sorted(changed))}.",
                f"Set allow_schema_evolution in {contract.fleet}.yaml and reprocess it, {release}",
            )


def unknown_columns(header: Header, source_details: dict[str, Any]) -> list[str]:
    """Without a source's key and watermark, which its own contract names."""
    named = [source_details.get("watermark_column"), *source_details.get("key", ())]
    return [name for name in header.unknown if name not in named]


def column_warnings(unknown: list[str], rows: int, table: str) -> list[Finding]:
    return [
        Finding(
            UNKNOWN_COLUMN,
            "WARNING",
            f"The column {name[:200]!r} is not in the contract, so only Bronze keeps it.",
            rows,
            table,
            name[:200],
        )
        for name in unknown
    ]


def rows_of_nearby_months(ledger: Ledger, batch: Batch) -> list[int]:
    """The sizes of nearby months' official files, to compare an official file with."""
    if not batch.is_whole_month:
        return []
    month = tables.batches.c.source_month
    neighbours = ledger.batches(
        month.between(shift(batch.month, -_NEARBY), shift(batch.month, _NEARBY)),
        month != batch.month,
        fleet=batch.fleet,
        is_current=True,
        is_official=True,
        is_partial=False,
    )
    return [other.rows for other in neighbours]


def rows_of_earlier_arrivals(ledger: Ledger, file: ImportFile) -> list[int]:
    """The sizes of a source's last files. Increments vary too much to be compared."""
    if not file.source_name or not (file.source_type == "file" or file.load_type == "full"):
        return []
    in_bronze = tables.imports.c.bronze_path.is_not(None)
    earlier = ledger.imports(
        in_bronze, source_name=file.source_name, parent_batch_id=None, last=_NEARBY
    )
    return [other.row_count or 0 for other in earlier]


def check_volume(
    rule: VolumeRule, rows: int, others: list[int], options: Options, table: str
) -> list[Finding]:
    """A warning, or a refusal if the contract asks for that. `others` are usual numbers of rows."""
    said = None
    if expected := rule.expected_rows:
        if rows < expected.min:
            said = f"It has {rows:,} rows, where the contract expects at least {expected.min:,}."
        elif rows > (expected.max or rows):
            said = f"It has {rows:,} rows, where the contract expects at most {expected.max:,}."
    elif others and not rows / _USUAL_RATIO <= median(others) <= rows * _USUAL_RATIO:
        said = f"It has {rows:,} rows, where files like it have about {median(others):,.0f}."
    if not said or options.max_rows:
        return []
    is_waived = Cause.VOLUME in options.waived or options.rebuild
    if rule.on_unusual_volume == "quarantine" and not is_waived:
        next_step = "If it is complete and right, run `taxi quarantine release {batch}`."
        raise Refusal(Cause.VOLUME, said, next_step)
    return [Finding(UNUSUAL_VOLUME, "WARNING", said, rows, table)]
