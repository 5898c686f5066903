"""What goes into intake, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from taxi_assets.account.problems import Kind, describe
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.object_storage import Place
from taxi_assets.readers.fleets import Fleets
from taxi_assets.sources.inbox import Found

_ORIGIN = (
    *("file_path", "source_system", "domain", "entity", "source_type", "load_type", "etag"),
    *("source_name", "source_details", "watermark_start", "watermark_end"),
)


class Options(BaseModel):
    """The options that a file is loaded with. They are kept in ops.BatchControl.options."""

    model_config = ConfigDict(frozen=True)

    force: bool = False  # load the valid rows even if the gate blocks the file
    add: bool = False
    replace: int | None = None
    max_rows: int | None = None
    times: Literal["local", "utc"] | None = None
    fleets: Fleets | None = None  # what was found in a file with a column that names the fleet
    waived: tuple[Cause, ...] = ()  # by a release from quarantine
    rebuild: bool = False  # these bytes were loaded before, and are wanted again
    # A source sets these two.
    has_changes: bool = False  # some of its rows update or delete others: see added_columns.py
    # Set for events and increments, whose few bad rows must not hold up their source. The rows
    # go to this month if none has a readable pickup.
    fallback_month: str | None = None

    @classmethod
    def of(cls, batch: Batch) -> "Options":
        return cls.model_validate(batch.options)

    def but(self, **changes: Any) -> "Options":
        return self.model_copy(update=changes)

    @property
    def record(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


@dataclass(frozen=True)
class Arrival:
    """A file, or a folder of part files."""

    path: Place
    name: str
    options: Options = field(default_factory=Options)
    fleet: str | None = None  # else the header or the name tells
    is_ours: bool = False  # a download or a kept copy: linked, where a user's file is copied
    folder: Found | None = field(default=None, kw_only=True)  # if it is one of part files
    # Values for landing.ImportFile that say where it came from, in place of the defaults.
    origin: dict[str, Any] = field(default_factory=dict)
    # For a file from Bronze: its hash, its months as first routed, and those that are wanted now.
    expected_hash: str | None = None
    months: Sequence[str] = ()
    only_months: Sequence[str] = ()
    # For reprocessing: the batches to build again, each with its own options.
    parents: tuple[tuple[Batch, Options], ...] = ()

    @classmethod
    def of(cls, found: Found, options: Options, fleet: str | None) -> "Arrival":
        return cls(
            found.path, found.name, options, fleet, folder=found if found.is_folder else None
        )


def origin_of(file: ImportFile) -> dict[str, Any]:
    """Where a file first came from, for when it is read again."""
    return {name: getattr(file, name) for name in _ORIGIN}


@dataclass(frozen=True)
class Receipt:
    name: str
    batches: list[Batch] = field(default_factory=list)  # that have its rows, or soon will
    refusal: Refusal | None = None
    quarantined: bool = False
    batch_id: int | None = None  # under which the ledger has this arrival

    @property
    def is_kept(self) -> bool:
        """Whether Bronze or the quarantine has its bytes, so that another copy may go."""
        was_replaced = self.refusal and self.refusal.cause == Cause.SEEN_BEFORE
        return bool(self.batches or self.quarantined or was_replaced)

    @property
    def problem(self) -> str:
        kind = Kind.QUARANTINED if self.quarantined else Kind.FAILED
        return describe(kind, self.name, self.batch_id, str(self.refusal))
