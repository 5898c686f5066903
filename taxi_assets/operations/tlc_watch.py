"""Asking the TLC, in a few requests, which of a fleet's months need loading."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel, Field

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal
from taxi_assets.ledger import tables
from taxi_assets.ledger.states import WAITING, BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import month_range, shift
from taxi_assets.operations.retries import Retries
from taxi_assets.sources.tlc.base import Published, Tlc

_AHEAD = 4  # absent months in a row that end the search for new ones; normally there are two
_RECENT = 3  # loaded months that are checked for a new version every time
_ROTATING = 2  # older months that each tick checks, in rotation
_NO_VERSIONS = "the server sends no ETag or date, so only a change of size is noticed"


class WatchState(BaseModel):
    since: str | None = None  # the first month that is followed
    turn: int = 0
    retries: Retries = Field(default_factory=Retries)


@dataclass
class Watch:
    due: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # why other months are not
    is_down: bool = False

    @property
    def explanation(self) -> str:
        said = "; ".join(self.notes).rstrip(".")
        return said and f"{said[0].upper()}{said[1:]}."


@dataclass(frozen=True)
class Fetched:
    version: str
    size: int | None

    def is_still(self, found: Published) -> bool:
        """A server that tells no version may still tell the size."""
        return found.version == self.version if found.version else found.size in (None, self.size)


def fetched_versions(ledger: Ledger, fleet: str) -> dict[str, Fetched]:
    """For each month, the TLC's last version that was loaded, quarantined or blocked."""
    file, batch = tables.imports.c, tables.batches.c
    has_ended = batch.finished_at.is_not(None) & batch.state.not_in(
        (BatchState.ABANDONED, *WAITING)
    )
    rows = ledger.select(
        sa.select(file.named_month, file.etag, file.file_size_bytes, file.parent_batch_id)
        .join_from(tables.imports, tables.batches, file.batch_id == batch.batch_id)
        .where(file.fleet == fleet, file.etag.is_not(None), has_ended, ~batch.is_partial)
        .order_by(file.import_file_id)
    )
    versions: dict[str, Fetched] = {}
    for month, version, size, parent in rows:
        # A user who reprocesses an earlier version has not changed what the TLC serves.
        if not (parent and month in versions):
            versions[month] = Fetched(version, size)
    return versions


def watch(
    ledger: Ledger,
    tlc: Tlc,
    contract: Contract,
    state: WatchState,
    running: Collection[str],
    now: datetime,
) -> Watch:
    """Updates `state`. The first time, it begins with the latest month."""
    result = Watch()
    try:
        _look(fetched_versions(ledger, contract.fleet), tlc, contract, state, running, now, result)
    except Refusal as refusal:
        result.notes.append(f"the TLC is blocked or down: {refusal.problem}")
        result.is_down = True
    return result


def _look(
    fetched: dict[str, Fetched],
    tlc: Tlc,
    contract: Contract,
    state: WatchState,
    running: Collection[str],
    now: datetime,
    result: Watch,
) -> None:
    state.since = state.since or tlc.latest(contract)
    awaited = [m for m in month_range(state.since, shift(f"{now:%Y-%m}", -1)) if m not in fetched]
    loaded = sorted(fetched)
    newest = loaded[-1] if loaded else ""
    skipped = [month for month in awaited if month < newest]
    in_rotation = _in_rotation(loaded[:-_RECENT], state.turn, _ROTATING)
    # These months were published before. If all seem absent, the TLC is blocking us.
    expected = {*loaded[-_RECENT:], *in_rotation, *state.retries.attempts} or {state.since}
    to_ask = {*expected, *_in_rotation(skipped, state.turn, 1), *(m for m in awaited if m > newest)}
    state.turn += 1
    absent: list[str] = []
    pending = []
    for month in sorted(to_ask):
        if {shift(month, -back) for back in range(1, _AHEAD + 1)} <= set(absent) - expected:
            break
        found = tlc.look(contract, month)
        if found is None:
            absent.append(month)
            continue
        version = found.version or str(found.size)
        if not found.version and _NO_VERSIONS not in result.notes:
            result.notes.append(_NO_VERSIONS)
        if month in fetched and fetched[month].is_still(found):
            continue
        pending.append(month)
        if month in running:
            result.notes.append(f"{month} is being loaded")
        elif state.retries.try_now(month, version, now):
            result.due.append(month)
        else:
            again = state.retries.next_try(month, version)
            result.notes.append(
                f"{month} failed to load, and is tried again at {again:%Y-%m-%d %H:%M} UTC"
            )
    if expected <= set(absent) and not pending:
        result.notes.append(
            f"the TLC is blocked or down: it refuses even {max(expected)}, which it has published"
        )
        return
    state.retries.keep_only(pending)
    if unpublished := [month for month in absent if month in awaited and month > newest]:
        result.notes.append(f"{unpublished[0]} is not published yet")
    if not pending:
        result.notes.append(
            f"the TLC has nothing new up to {loaded[-1]}" if loaded else "nothing is new"
        )


def _in_rotation(months: list[str], turn: int, count: int) -> list[str]:
    return [months[(turn * count + n) % len(months)] for n in range(count if months else 0)]
