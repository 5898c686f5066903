"""The record of what each swap did to a month. Each leaves the month in a new *version*.

Versions are numbered from 1. Version 0 is the month before its first change on record.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.store import Condition, Ledger, Row

_NAMES = tables.core_changes.c
_MOST_COLUMNS_SAID = 8


class ChangeCause(StrEnum):
    """If a swap has several causes, it gets the one that is listed first."""

    ROLLBACK = "rollback"
    RESTATED = "restated"  # a later official file replaced the month's
    CONTRACT = "contract"  # a file was rebuilt under another contract
    SOURCE = "source"  # a source updated or deleted rows, or gave them whole again
    REPLACED = "replaced"
    UNLOADED = "unloaded"
    REBUILT = "rebuilt"
    LOADED = "loaded"  # the month had no trips
    ADDED = "added"
    OTHER_MONTH = "other_month"  # which shares trips with this one
    REPAIR = "repair"


@dataclass(frozen=True)
class Change:
    """A row of ops.CoreChange, less its id; or one that would be, if the change were made."""

    fleet: str
    source_month: str
    version: int
    swap_id: str
    cause: str
    description: str
    trips_added: int
    trips_removed: int
    trips_changed: int
    changed_columns: dict[str, int]
    trips_before: int
    trips_after: int
    revenue_before: Decimal | None
    revenue_after: Decimal | None
    distance_before: Decimal | None
    distance_after: Decimal | None
    over_limit: str | None  # why it is large enough to be held, unless someone goes ahead
    restored_version: int | None
    batches_entered: list[int]
    batches_left: list[int]
    data_version: str
    samples: dict[str, list[dict[str, Any]]]  # under `added`, `removed` and `changed`
    changed_at: datetime
    created_by: str
    dagster_run_id: str | None

    @property
    def alters_trips(self) -> bool:
        figures = self.trips_added, self.trips_removed, self.trips_changed
        return any(figures) or self.revenue_before != self.revenue_after

    @property
    def totals(self) -> dict[str, tuple[str, str, str]]:
        """For trips, revenue and distance: the figure before, after, and its change in percent."""
        forms = {"trips": "{:,}", "revenue": "${:,.2f}", "distance": "{:,.0f} miles"}
        found = {}
        for name, form in forms.items():
            before, after = getattr(self, f"{name}_before"), getattr(self, f"{name}_after")
            if (before, after) != (None, None):
                share = f"{(after or 0) / before - 1:+.1%}" if before and before != after else ""
                found[name] = form.format(before or 0), form.format(after or 0), share
        return found

    @property
    def columns_in_words(self) -> str:
        counted = sorted(self.changed_columns.items(), key=lambda column: -column[1])
        said = [f"{name} in {count:,}" for name, count in counted]
        if len(said) > _MOST_COLUMNS_SAID:
            said[_MOST_COLUMNS_SAID:] = [f"{len(said) - _MOST_COLUMNS_SAID} more columns"]
        return ", ".join(said)

    @property
    def figures(self) -> str:
        """All of its figures, in a few sentences."""
        columns = f" ({self.columns_in_words})" if self.changed_columns else ""
        totals = "; ".join(
            f"{name} from {before} to {after}" + (f" ({share})" if share else "")
            if before != after
            else f"{name} still {after}"
            for name, (before, after, share) in self.totals.items()
        )
        return (
            f"Trips added: {self.trips_added:,}. Removed: {self.trips_removed:,}. Changed: "
            f"{self.trips_changed:,}{columns}. In all, {totals}."
        )


def record_change(ledger: Ledger, change: Change) -> None:
    ledger.insert(tables.core_changes, **asdict(change))


def changes(ledger: Ledger, *where: Condition, **equal: Any) -> list[Change]:
    """Those that match, oldest first. `last=N` gives only the newest few."""
    return [Change(*row[1:]) for row in ledger.rows(tables.core_changes, *where, **equal)]


def latest_version(ledger: Ledger, fleet: str, month: str) -> int:
    return next((c.version for c in changes(ledger, fleet=fleet, source_month=month, last=1)), 0)


def restatements(ledger: Ledger, *where: Condition, **equal: Any) -> list[Change]:
    """A republished file with the same trips restates nothing."""
    found = changes(ledger, *where, cause=ChangeCause.RESTATED, **equal)
    return [change for change in found if change.alters_trips]


def batches_at(ledger: Ledger, fleet: str, month: str, version: int) -> list[Batch]:
    """The fleet's batches in core, in every month, when this month last had that version."""
    everyone = ledger.batches(fleet=fleet)
    ids = {batch.batch_id for batch in everyone if batch.is_current}
    for entered, left in _swaps_since(ledger, fleet, month, version):
        ids = (ids - set(entered)) | set(left)
    return [batch for batch in everyone if batch.batch_id in ids]


def _swaps_since(ledger: Ledger, fleet: str, month: str, version: int) -> Iterator[Row]:
    """The batches that entered and left, newest first, back to the swap that ended this version."""
    ending = sa.select(_NAMES.swap_id).filter_by(
        fleet=fleet, source_month=month, version=version + 1
    )
    first = sa.select(sa.func.min(_NAMES.change_id)).where(_NAMES.swap_id.in_(ending))
    if first_id := ledger.select(first)[0][0]:
        yield from ledger.select(
            sa.select(_NAMES.batches_entered, _NAMES.batches_left)
            .where(_NAMES.fleet == fleet, _NAMES.change_id >= first_id)
            .order_by(_NAMES.change_id.desc())
        )
