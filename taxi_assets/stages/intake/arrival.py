"""What goes into intake, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from taxi_assets.errors import Cause, Refusal, WrongCall
from taxi_assets.ledger.problems import Kind, describe
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.readers.fleets import Fleets
from taxi_assets.sources.inbox import Found
from taxi_assets.storage.objects import Place

_ORIGIN = (
    *("file_path", "source_system", "domain", "entity", "source_type", "load_type", "etag"),
    *("source_name", "source_details", "watermark_start", "watermark_end"),
)
FLAGS = ("force", "add", "replace", "max_rows", "times")


class Options(BaseModel):
    """The options that a file is loaded with. They are kept in ops.BatchControl.options."""

    model_config = ConfigDict(frozen=True)

    force: bool = False  # go ahead, though the gate blocks the file or its change is large
    past_gate: bool = False  # an earlier batch of the file was forced
    add: bool = False
    replace: int | None = None
    max_rows: int | None = None
    times: Literal["local", "utc"] | None = None
    fleets: Fleets | None = None  # what was found in a file with a column that names the fleet
    waived: tuple[Cause, ...] = ()  # by a release from quarantine
    rebuild: bool = False  # these bytes were loaded before, and are wanted again
    # A rollback sets these two: the month's version that comes back, and the batches that leave.
    restores: int | None = None
    takes_out: tuple[int, ...] = ()
    rolled_back_to: int | None = None  # on a batch that a rollback unloads, with none to restore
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

    @classmethod
    def asked(cls, **given: Any) -> "Options":
        """From the command, the launchpad or Python. Raises if they make no sense."""
        if given.get("times") not in (None, "utc", "local"):
            raise WrongCall(f"`times` is {given['times']!r}. Choose utc or local.")
        for name in ("replace", "max_rows"):
            if given.get(name) is not None and given[name] < 1:
                raise WrongCall(f"`{name}` is {given[name]}. It must be 1 or more.")
        options = cls(**given)
        if options.add and options.replace:
            raise WrongCall("Give --add or --replace, not both.")
        if options.replace and options.max_rows:
            raise WrongCall("A --max-rows trial replaces nothing, so it cannot go with --replace.")
        return options

    def overruled_by(self, asked: "Options") -> "Options":
        """A new choice between adding and replacing cancels the earlier one."""
        choice = {"add": asked.add, "replace": asked.replace} if asked.add or asked.replace else {}
        return self.but(**asked.model_dump(exclude_defaults=True) | choice)

    @property
    def goes_ahead(self) -> bool:
        """Whether someone has asked for its change to the month, however large that is."""
        is_named = self.replace or self.restores is not None
        return bool(self.force or is_named or Cause.LARGE_CHANGE in self.waived)

    @property
    def for_a_rebuild(self) -> "Options":
        """Going ahead with one change is no leave for the next, which a sensor may start."""
        return self.but(
            force=False,
            past_gate=self.past_gate or self.force,
            waived=tuple(cause for cause in self.waived if cause != Cause.LARGE_CHANGE),
            restores=None,
            takes_out=(),
            rolled_back_to=None,
        )

    def has_the_clock_of(self, batch: Batch) -> bool:
        return (self.times == "utc") == (Options.of(batch).times == "utc")

    def unmet_by(self, batch: Batch) -> "Options":
        """Those of a user's options that would change something if the batch were built again."""
        own = Options.of(batch)
        return Options(
            force=self.force and not (own.force or batch.has_arrived),
            add=self.add and not own.add,
            replace=None if self.replace == own.replace else self.replace,
            max_rows=None if self.max_rows == own.max_rows else self.max_rows,
            times=None if self.has_the_clock_of(batch) else self.times,
        )

    @property
    def flags(self) -> str:
        """A user's options as the command takes them, such as `--add --times utc`."""
        given = {name: value for name, value in self.record.items() if name in FLAGS}
        return " ".join(
            f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}")
            for name, value in given.items()
        )

    def refuse_for_entity(self, name: str) -> None:
        if self.flags:
            raise Refusal(
                Cause.BAD_REQUEST,
                f"{name} is an entity, whose files are kept as they came and stop at Bronze.",
                f"Leave out {self.flags}.",
            )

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

    def to_rebuild(self, batches: Sequence[Batch]) -> "Arrival":
        """For bytes that came again with new options: as if their batches were reprocessed."""
        asked = self.options.but(rebuild=True, replace=None)
        own = [Options.of(batch).for_a_rebuild.overruled_by(asked) for batch in batches]
        # What a batch in core was to replace is gone.
        own = [
            o.but(replace=None) if b.is_current else o for b, o in zip(batches, own, strict=True)
        ]
        return replace(
            self,
            name=batches[0].source_file_name,
            options=own[0].but(replace=self.options.replace),
            fleet=batches[0].fleet,
            parents=tuple(zip(batches, own, strict=True)),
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
        return bool(self.batches or self.quarantined or was_replaced or not self.refusal)

    @property
    def problem(self) -> str:
        kind = Kind.QUARANTINED if self.quarantined else Kind.FAILED
        return describe(kind, self.name, self.batch_id, str(self.refusal))
