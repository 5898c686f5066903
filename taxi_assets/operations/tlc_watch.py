"""Asking the TLC, in a few requests, which of a fleet's months need loading."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import sqlalchemy as sa
from pydantic import BaseModel, Field

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal
from taxi_assets.ledger import tables
from taxi_assets.ledger.month_state import Account
from taxi_assets.ledger.problems import Kind
from taxi_assets.ledger.states import WAITING, BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import as_ranges, month_range, shift
from taxi_assets.operations.retries import FIRST_DELAY, Retries
from taxi_assets.sources.tlc.base import Published, Tlc
from taxi_assets.stages.intake.from_tlc import ENDING

_AHEAD = 4  # absent months in a row that end the search for new ones; normally there are two
_RECENT = 3  # loaded months that are checked for a new version every time
_ROTATING = 2  # older months that each tick checks, in rotation
# With no ETag or date, only a download shows every change. Old months seldom have any.
_RECENT_DOWNLOAD, _OLD_DOWNLOAD = timedelta(days=7), timedelta(days=90)
_NO_VERSIONS = (
    "the server sends no ETag or date, so files are compared by their {} and are downloaded "
    "again now and then"
)


class WatchState(BaseModel):
    since: str | None = None  # the first month that is followed
    turn: int = 0
    retries: Retries = Field(default_factory=Retries)
    asked_at: datetime = datetime.min
    answer: str = ""

    def next_look(self, interval: timedelta) -> datetime:
        """Sooner than the interval, if a month is to be tried again by then."""
        times = [self.asked_at + interval]
        for month, made in self.retries.attempts.items():
            due = self.retries.next_try(month, made.version)
            # One that was due then found its run under way, or the TLC down. That wait grows too.
            later = self.asked_at + max(FIRST_DELAY, self.asked_at - made.last)
            times.append(due if due > self.asked_at else later)
        return min(times)


@dataclass
class Watch:
    due: dict[str, Published] = field(default_factory=dict)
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
    ending: str | None
    at: datetime
    is_in_core: bool

    def may_differ(self, found: Published, is_recent: bool, now: datetime) -> bool:
        if not found.is_still(self.version, self.size, self.ending):
            return True
        is_time = now - self.at > (_RECENT_DOWNLOAD if is_recent else _OLD_DOWNLOAD)
        return not found.version and self.is_in_core and is_time


def fetched_versions(ledger: Ledger, fleet: str) -> dict[str, Fetched]:
    """For each month, the TLC's last version that was loaded, quarantined or blocked."""
    file, batch = tables.imports.c, tables.batches.c
    has_ended = batch.finished_at.is_not(None) & batch.state.not_in(
        (BatchState.ABANDONED, *WAITING)
    )
    rows = ledger.select(
        sa.select(file.named_month, file.etag, file.file_size_bytes, file.parent_batch_id)
        .add_columns(file.source_details, file.imported_at, file.file_hash)
        .join_from(tables.imports, tables.batches, file.batch_id == batch.batch_id)
        .where(file.fleet == fleet, file.etag.is_not(None), has_ended, ~batch.is_partial)
        .order_by(file.import_file_id)
    )
    current = sa.select(batch.file_hash).filter_by(fleet=fleet, is_current=True, is_official=True)
    in_core = {file_hash for (file_hash,) in ledger.select(current)}
    versions: dict[str, Fetched] = {}
    for month, version, size, parent, details, at, file_hash in rows:
        # A user who reprocesses an earlier version has not changed what the TLC serves.
        if not (parent and month in versions):
            versions[month] = Fetched(version, size, details.get(ENDING), at, file_hash in in_core)
    return versions


def failed_months(account: Account, fleet: str, *kinds: Kind) -> set[str]:
    """Those whose whole file from the TLC has an open problem of these kinds."""
    batches = (problem.batch for problem in account.problems if problem.kind in kinds)
    return {batch.month for batch in batches if batch.fleet == fleet and batch.is_whole_month}


@dataclass(frozen=True)
class Lookout:
    ledger: Ledger
    tlc: Tlc
    contract: Contract
    account: Account
    running: Collection[str]
    now: datetime

    def watch(self, state: WatchState, also: Collection[str] = ()) -> Watch:
        """Updates `state`. The first time, it begins with the latest month."""
        result = Watch()
        try:
            self._look(state, also, result)
        except Refusal as refusal:
            result.notes.append(f"the TLC is blocked or down: {refusal}")
            result.is_down = True
        return result

    def _look(self, state: WatchState, also: Collection[str], result: Watch) -> None:
        fleet, last = self.contract.fleet, f"{self.now:%Y-%m}"
        fetched = fetched_versions(self.ledger, fleet)
        behind = failed_months(self.account, fleet, Kind.BEHIND)
        state.since = since = state.since or self.tlc.latest(self.contract, last)
        awaited = [m for m in month_range(since, shift(last, -1)) if m not in fetched]
        loaded = sorted(month for month in fetched if month <= last)
        newest, recent = max(loaded, default=""), loaded[-_RECENT:]
        skipped = [month for month in awaited if month < newest]
        in_rotation = _in_rotation(loaded[:-_RECENT], state.turn, _ROTATING)
        # These months were published before. If all seem absent, the TLC is blocking us.
        expected = {*recent, *in_rotation, *behind, *state.retries.attempts} or {since}
        to_ask = {*expected, *also, *_in_rotation(skipped, state.turn, 1)}
        to_ask.update(month for month in awaited if month > newest)
        state.turn += 1
        absent: list[str] = []
        pending = []
        for month in sorted(month for month in to_ask if month <= last):
            before = {shift(month, -back) for back in range(1, _AHEAD + 1)}
            if month > max(newest, since) and before <= set(absent) - expected:
                break
            if not (found := self.tlc.look(self.contract, month)):
                absent.append(month)
                continue
            compared = _NO_VERSIONS.format("size and last bytes" if found.ending else "size")
            if not found.version and compared not in result.notes:
                result.notes.append(compared)
            known = fetched.get(month)
            # If the TLC has gone back, it takes a run to record that the month is not behind.
            if not known or month in behind or known.may_differ(found, month in recent, self.now):
                pending.append(month)
                self._ask_for(month, found, state.retries, result)
        if expected <= set(absent) and not pending:
            result.notes.append(
                f"the TLC is blocked or down: it refuses even {max(expected)}, which it has "
                "published. Wait, or check TAXIPIPELINE_API_BASE_URL"
            )
            return
        state.retries.keep_only(pending)
        if gaps := [month for month in absent if month not in fetched and month < newest]:
            result.notes.append(f"the TLC does not offer {as_ranges(gaps)}")
        if unpublished := [month for month in absent if month in awaited and month > newest]:
            result.notes.append(f"{unpublished[0]} is not published yet")
        if not pending:
            result.notes.append(
                f"the TLC has nothing new up to {newest}" if loaded else "nothing is new"
            )

    def _ask_for(self, month: str, found: Published, retries: Retries, result: Watch) -> None:
        if month in self.running:
            result.notes.append(f"{month} is being loaded")
        elif retries.try_now(month, found.stamp, self.now):
            result.due[month] = found
            result.notes.append(f"a run was requested for {month}")
        else:
            why = self._cause_that_is_no_problem(month)
            result.notes.append(f"{month} failed to load{why}, and is {retries.when(month)}")

    def _cause_that_is_no_problem(self, month: str) -> str:
        """A tick lists the open problems anyway."""
        fleet = self.contract.fleet
        if month in failed_months(self.account, fleet, Kind.FAILED, Kind.BEHIND):
            return ""
        last = self.ledger.batches(fleet=fleet, source_month=month, last=1)
        why = (last and last[0].error_message) or "its last run has the cause"
        return f" ({why.rstrip('.')})"


def _in_rotation(months: list[str], turn: int, count: int) -> list[str]:
    return [months[(turn * count + n) % len(months)] for n in range(count if months else 0)]
