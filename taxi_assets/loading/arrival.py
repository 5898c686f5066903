"""What goes into intake, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.sources.inbox import Found


class Options(BaseModel):
    """What the user overruled or asked for. Kept on record in ops.BatchControl.options."""

    model_config = ConfigDict(frozen=True)

    force: bool = False  # past the gate
    add: bool = False
    replace: int | None = None
    max_rows: int | None = None
    waived: tuple[Cause, ...] = ()  # by a release from quarantine
    rebuild: bool = False  # these bytes were loaded before, and are wanted again
    expected_to_replace: tuple[int, ...] = ()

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
    path: Path
    name: str
    options: Options = field(default_factory=Options)
    fleet: str | None = None  # else the name or the header tells
    is_ours: bool = False  # a download or a kept copy: linked, where a user's file is copied
    in_inbox: Found | None = None
    folder: Found | None = None
    # Values for landing.ImportFile that say where it came from, in place of the defaults.
    origin: dict[str, Any] = field(default_factory=dict)
    # For a file from Bronze: its hash, its months as first routed, and those that are wanted now.
    expected_hash: str | None = None
    months: Sequence[str] = ()
    only_months: Sequence[str] = ()
    # For reprocessing: the batches to build again, each with its own options.
    parents: tuple[tuple[Batch, Options], ...] = ()


def origin_of(file: ImportFile) -> dict[str, Any]:
    """Where a file first came from, for when it is read again."""
    names: tuple[str, ...] = (
        "file_path",
        "source_system",
        "domain",
        "entity",
        "source_type",
        "load_type",
        "etag",
    )
    names += ("source_name", "source_details", "watermark_start", "watermark_end")
    return {name: getattr(file, name) for name in names}


@dataclass(frozen=True)
class Receipt:
    name: str
    waiting: list[Batch] = field(default_factory=list)  # read, and ready for their month's run
    already_loaded: list[Batch] = field(default_factory=list)
    refusal: Refusal | None = None
    quarantined: bool = False
    batch_id: int | None = None  # under which the ledger has this arrival

    @property
    def batches(self) -> list[Batch]:
        return self.waiting + self.already_loaded

    @property
    def problem(self) -> str:
        verdict = "is quarantined" if self.quarantined else "was not loaded"
        record = f" (batch {self.batch_id})" if self.batch_id else ""
        return f"{self.name} {verdict}{record}. {self.refusal}"
