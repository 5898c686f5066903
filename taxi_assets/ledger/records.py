"""The ledger's rows as Python values, and the words they may hold."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any


class BatchStatus(StrEnum):
    STARTED = "STARTED"
    REPROCESSING = "REPROCESSING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"


OPEN = (BatchStatus.STARTED, BatchStatus.REPROCESSING)


class Failure(StrEnum):
    REFUSED = "refused"  # inspection turned the file away, or there was no file
    BLOCKED = "blocked"  # the gate kept it out of core; its staging rows stay readable
    INTERRUPTED = "interrupted"  # no fault of the file; the month's next load takes it up again
    SUPERSEDED = "superseded"  # a later file for the month overtook it


class Step(StrEnum):
    START_BATCH = "StartBatch"
    READ_FILE = "ReadFile"
    INSERT_LANDING = "InsertLanding"
    CLEAN_DATA = "CleanData"
    REJECT_INVALID = "RejectInvalid"
    DEDUPLICATE = "Deduplicate"
    LOAD_CORE = "LoadCore"
    FINISH_BATCH = "FinishBatch"
    UNLOAD = "Unload"  # no part of a load


class State(StrEnum):
    """Where a file stands in the landing zone."""

    RECEIVED = "RECEIVED"
    VALIDATING = "VALIDATING"
    LANDING_WRITTEN = "LANDING_WRITTEN"
    FAILED_VALIDATION = "FAILED_VALIDATION"
    QUARANTINED = "QUARANTINED"
    READY_FOR_BRONZE = "READY_FOR_BRONZE"
    BRONZE_PROCESSED = "BRONZE_PROCESSED"
    EXPIRED = "EXPIRED"
    REPROCESS_REQUESTED = "REPROCESS_REQUESTED"
    REPROCESSED = "REPROCESSED"


# A file in Bronze can still be quarantined: its month may change before its turn comes.
LEGAL_MOVES: dict[State, set[State]] = {
    State.RECEIVED: {State.VALIDATING, State.FAILED_VALIDATION},
    State.VALIDATING: {State.LANDING_WRITTEN, State.FAILED_VALIDATION},
    State.LANDING_WRITTEN: {State.READY_FOR_BRONZE, State.FAILED_VALIDATION},
    State.READY_FOR_BRONZE: {State.BRONZE_PROCESSED, State.FAILED_VALIDATION},
    State.FAILED_VALIDATION: {State.QUARANTINED},
    State.QUARANTINED: {State.REPROCESS_REQUESTED},
    State.BRONZE_PROCESSED: {State.EXPIRED, State.QUARANTINED, State.REPROCESS_REQUESTED},
    State.EXPIRED: {State.QUARANTINED, State.REPROCESS_REQUESTED},
    State.REPROCESS_REQUESTED: {State.REPROCESSED, State.REPROCESS_REQUESTED, State.QUARANTINED},
    State.REPROCESSED: {State.EXPIRED, State.QUARANTINED, State.REPROCESS_REQUESTED},
}


SUMMARY_COUNTS = ("read", "rejected", "duplicate", "loaded")


@dataclass(frozen=True)
class Batch:
    """One file's rows for one month: a row of ops.BatchControl."""

    batch_id: int
    batch_guid: str
    source_file_name: str
    fleet: str
    source_month: str | None
    batch_status: str
    started_at: datetime
    finished_at: datetime | None
    total_rows_read: int | None
    total_rows_landed: int | None
    total_rows_cleaned: int | None
    total_rows_rejected: int | None
    total_rows_duplicate: int | None
    total_rows_loaded: int | None
    error_message: str | None
    created_by: str
    dagster_run_id: str | None
    contract_hash: str
    replaced_by_batch_id: int | None
    parent_batch_id: int | None
    import_file_id: int | None
    file_hash: str | None
    is_current: bool
    is_official: bool
    is_partial: bool
    failure: str | None
    unloaded_at: datetime | None
    options: dict[str, Any]
    pickup_months: dict[str, list[int]]  # with the days on which it has valid pickups
    revision: int
    rows_cleared: str | None
    worker_id: str | None

    @property
    def is_open(self) -> bool:
        return self.batch_status in OPEN

    @property
    def month(self) -> str:
        """The month of a batch whose file has been read; only a refused file can lack one."""
        assert self.source_month, f"batch {self.batch_id} has no month"
        return self.source_month

    @property
    def rows(self) -> int:
        return self.count("read")

    @property
    def is_whole_month(self) -> bool:
        """Whether it is all of the month's official file."""
        return self.is_official and not self.is_partial

    def shares_a_day_with(self, other: "Batch") -> bool:
        """If not, the two have no trip in common, however they were saved."""
        return any(
            not set(days).isdisjoint(other.pickup_months[month])
            for month, days in self.pickup_months.items()
            if month in other.pickup_months
        )

    def count(self, which: str) -> int:
        """Its rows read, landed, cleaned, rejected, duplicate or loaded so far."""
        return getattr(self, f"total_rows_{which}") or 0


@dataclass(frozen=True)
class ImportFile:
    """One arrival of a file: a row of landing.ImportFile."""

    import_file_id: int
    batch_id: int
    file_name: str
    file_path: str
    file_size_bytes: int | None
    file_hash: str | None
    row_count: int | None
    imported_at: datetime
    landing_status: str
    cause: str | None
    message: str | None
    fleet: str
    named_month: str | None
    months: list[str]
    source_system: str
    domain: str
    entity: str
    source_type: str
    load_type: str
    trigger_type: str
    execution_id: str
    source_name: str | None
    etag: str | None
    source_details: dict[str, Any]
    schema_hash: str | None
    contract_columns: list[str]
    folder: str
    landing_path: str | None
    bronze_path: str | None
    quarantine_path: str | None
    error_count: int
    warning_count: int
    watermark_start: str | None
    watermark_end: str | None
    finished_at: datetime | None
    duration_seconds: float | None
    created_by: str
    reprocess_reason: str | None
    parent_batch_id: int | None


@dataclass(frozen=True)
class Finding:
    """Something wrong with a batch's rows or file: a row of ops.DataQualityIssue."""

    rule_name: str
    severity: str
    issue_description: str
    affected_rows: int
    table_name: str
    column_name: str | None = None
    details: dict[str, Any] | None = None
