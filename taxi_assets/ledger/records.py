"""The ledger's rows as Python values, and the words they may hold."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from taxi_assets.ledger.states import WAITING, BatchState


class LoggedStep(StrEnum):
    START_BATCH = "StartBatch"
    READ_FILE = "ReadFile"
    INSERT_LANDING = "InsertLanding"
    CLEAN_DATA = "CleanData"
    REJECT_INVALID = "RejectInvalid"
    DEDUPLICATE = "Deduplicate"
    LOAD_CORE = "LoadCore"
    FINISH_BATCH = "FinishBatch"
    # These are not part of a load.
    UNLOAD = "Unload"
    ACCEPT = "Accept"


class Stage(StrEnum):
    """The stages that store something for each batch."""

    LANDING = "landing"
    STAGING = "staging"
    CORE = "core"


# The finding of a batch with coordinates that was staged before the zones' shapes were fetched.
NO_ZONES = "no_zones"
SUMMARY_COUNTS = ("read", "rejected", "duplicate", "loaded")


@dataclass(frozen=True)
class Batch:
    """A batch is one file's rows for one month. This is its row of ops.BatchControl."""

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
    pickup_months: dict[str, list[int]]  # with the days on which it has pickups
    rows_cleared: str | None
    worker_id: str | None
    state: BatchState
    arrival_id: int

    @property
    def is_waiting(self) -> bool:
        return self.state in WAITING

    @property
    def has_arrived(self) -> bool:
        """Whether its load is complete: it is in core or, if it is not trips, in Bronze."""
        return self.is_current or self.state == BatchState.KEPT

    @property
    def month(self) -> str:
        """Its month. Only a batch of trips whose file has been read has one."""
        assert self.source_month, f"batch {self.batch_id} has no month"
        return self.source_month

    @property
    def rows(self) -> int:
        return self.count("read")

    @property
    def is_whole_month(self) -> bool:
        """Whether it is all of the month's official file."""
        return self.is_official and not self.is_partial

    @property
    def pickup_days(self) -> set[tuple[str, int]]:
        return {(month, day) for month, days in self.pickup_months.items() for day in days}

    def shares_a_day_with(self, other: "Batch") -> bool:
        """If not, the two have no trip in common, however they were saved."""
        return not self.pickup_days.isdisjoint(other.pickup_days)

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
class StoredFile:
    """A file that a stage wrote. It never changes; its name has the start of its hash."""

    kind: str
    name: str
    sha256: str
    rows: int


@dataclass(frozen=True)
class StageOutput:
    """What a stage stored for a batch: a row of ops.StageOutput."""

    files: list[StoredFile]
    facts: dict[str, Any]


@dataclass(frozen=True)
class CoreMonth:
    """A month as core has it: a row of ops.CoreMonth."""

    fleet: str
    source_month: str
    trips: int
    data_version: str  # a digest of its trips, without their ids
    reported_version: str | None  # the last one that Dagster was told of
    mart_version: str | None  # the one that the marts were made from
    mart_files: list[StoredFile]
    measured: dict[str, Any] | None  # this and the next are verdict.py's
    acceptance: dict[str, Any] | None

    @property
    def is_behind(self) -> bool:
        """Whether the run that last changed it has yet to finish."""
        return not self.data_version == self.reported_version == self.mart_version


@dataclass(frozen=True)
class Finding:
    """Something wrong with a batch's rows or file: a row of ops.DataQualityIssue."""

    rule_name: str
    severity: str
    issue_description: str
    affected_rows: int
    table_name: str
    column_name: str | None = None
    details: dict[str, Any] | None = None  # of a rule or a flag: its vendors, and sample rows

    @property
    def is_a_rejection(self) -> bool:
        return bool(self.details) and self.severity == "ERROR"
