"""The states of a batch and of a file, and every move that is allowed between them."""

from enum import StrEnum


class BatchState(StrEnum):
    RECEIVED = "received"  # its file is being inspected
    ACCEPTED = "accepted"  # its file is in Bronze
    KEPT = "kept"  # it is not trips, so Bronze is its last stop
    LANDED = "landed"
    STAGED = "staged"
    CURRENT = "current"  # in core
    UNLOADING = "unloading"  # in core until its month's core step next runs
    REPLACED = "replaced"
    UNLOADED = "unloaded"
    BLOCKED = "blocked"  # by the gate; its staging rows stay readable
    REFUSED = "refused"  # its file was turned away, or there was no file
    ABANDONED = "abandoned"  # its process died before the file was in Bronze
    DROPPED = "dropped"  # superseded or unloaded before it reached core


_B = BatchState
BATCH_MOVES: dict[BatchState, set[BatchState]] = {
    _B.RECEIVED: {_B.ACCEPTED, _B.KEPT, _B.REFUSED, _B.ABANDONED},
    _B.KEPT: {_B.REPLACED},
    _B.ACCEPTED: {_B.LANDED, _B.REFUSED, _B.DROPPED},
    _B.LANDED: {_B.STAGED, _B.BLOCKED, _B.REFUSED, _B.DROPPED},
    _B.STAGED: {_B.CURRENT, _B.REFUSED, _B.DROPPED},
    _B.BLOCKED: {_B.DROPPED},
    _B.CURRENT: {_B.REPLACED, _B.UNLOADING},
    _B.UNLOADING: {_B.UNLOADED},
}
WAITING = (_B.ACCEPTED, _B.LANDED, _B.STAGED)  # the month's next run finishes these
IN_CORE = (_B.CURRENT, _B.UNLOADING)
WITH_ROWS = (*WAITING, *IN_CORE, _B.BLOCKED)  # the others leave nothing in the warehouse


class BatchStatus(StrEnum):
    """The C# tool's coarser words for a batch, which follow from its state."""

    STARTED = "STARTED"
    REPROCESSING = "REPROCESSING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"


# What ops.BatchControl.failure says in each state whose status is FAILED.
FAILURES = {
    _B.BLOCKED: "blocked",
    _B.REFUSED: "refused",
    _B.ABANDONED: "interrupted",
    _B.DROPPED: "superseded",
}


class FileState(StrEnum):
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


_F = FileState
# A file in Bronze can still be quarantined, by what staging or core finds in its rows.
FILE_MOVES: dict[FileState, set[FileState]] = {
    _F.RECEIVED: {_F.VALIDATING, _F.FAILED_VALIDATION},
    _F.VALIDATING: {_F.LANDING_WRITTEN, _F.FAILED_VALIDATION},
    _F.LANDING_WRITTEN: {_F.READY_FOR_BRONZE, _F.FAILED_VALIDATION},
    _F.READY_FOR_BRONZE: {_F.BRONZE_PROCESSED, _F.FAILED_VALIDATION},
    _F.FAILED_VALIDATION: {_F.QUARANTINED},
    _F.QUARANTINED: {_F.REPROCESS_REQUESTED},
    _F.BRONZE_PROCESSED: {_F.EXPIRED, _F.QUARANTINED, _F.REPROCESS_REQUESTED},
    _F.EXPIRED: {_F.QUARANTINED, _F.REPROCESS_REQUESTED},
    _F.REPROCESS_REQUESTED: {_F.REPROCESSED, _F.REPROCESS_REQUESTED, _F.QUARANTINED},
    _F.REPROCESSED: {_F.EXPIRED, _F.QUARANTINED, _F.REPROCESS_REQUESTED},
}
