"""Whether the rows of two files agree because they are copies, or just by chance."""

from collections.abc import Callable
from dataclasses import dataclass
from math import sqrt

import numpy as np

from taxi_assets.stages.core.pairing import (
    EMPTY,
    MINUTE,
    Compared,
    Numbers,
    Rows,
    count_agreeing,
    hashed,
    take,
)

_DAY = 1440 * MINUTE
# Timetables repeat by the hour, but a short file would be moved out of the other's reach by that.
_MOVES = (5 * MINUTE, 60 * MINUTE)
_ROOM = 0.02  # real trips look alike somewhat more often than chance would have it
_FEW = 4
_SLOTS = (1 << 20) - 1  # small numbers can be looked up, where hashes would have to be sorted
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Evidence:
    """Counts for the file with fewer rows in the time that both cover. They add up over time."""

    rows: int = 0
    agreeing: int = 0
    by_chance: float = 0
    only_touch: bool = True  # one file ends as the other begins, like two pieces of one file

    @classmethod
    def of(cls, one: Rows, other: Rows, compared: Compared, vendor: str) -> "Evidence":
        one, other = _on_shared_days(one, other, compared.pickup, vendor)
        pickups = [rows[compared.pickup] for rows in (one, other)]
        if not len(pickups[0]):
            return cls()
        first, last = max(p.min() for p in pickups), min(p.max() for p in pickups)
        # Whole minutes may have been rounded, and so lie just outside the other file's time.
        covered = [(p > first - MINUTE) & (p < last + MINUTE) for p in pickups]
        if covered[0].sum() > covered[1].sum():
            one, other, covered = other, one, covered[::-1]
        fewer, count = take(one, covered[0]), int(covered[0].sum())
        # Chance is how often rows agree within a file or, if that is more, how often the smaller
        # file's still agree with the other's after being moved.
        among_themselves = _share_within(one, other, compared)
        moved = (count_agreeing(_moved(fewer, compared, by), other, compared) for by in _MOVES)
        return cls(
            count,
            count_agreeing(fewer, other, compared),
            max(among_themselves * count, *moved),
            bool(first >= last) and not any(some.all() for some in covered),
        )

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(
            self.rows + other.rows,
            self.agreeing + other.agreeing,
            self.by_chance + other.by_chance,
            self.only_touch and other.only_touch,
        )

    @property
    def is_above_chance(self) -> bool:
        return self._excess > 0

    @property
    def is_well_above_chance(self) -> bool:
        return self._excess > _ROOM * self.rows

    @property
    def is_full(self) -> bool:
        return self.agreeing >= NEARLY_ALL * self.rows > 0 and not self.only_touch

    @property
    def proves_copies(self) -> bool:
        """For rows with no key: whether chance explains next to none of those that agree."""
        if not (self.is_well_above_chance or self._excess > _FEW):
            return False
        odds = self.by_chance / (self.rows - self.by_chance)
        return (self.rows - self.agreeing) * odds <= _ROOM * self.agreeing

    @property
    def cannot_tell(self) -> bool:
        """For rows with no key: whether some may be copies, though nothing says which."""
        return not self.proves_copies and (self.is_well_above_chance or self.is_full)

    @property
    def _excess(self) -> float:
        """The agreeing rows beyond chance, and beyond four standard deviations of both counts."""
        variance = self.by_chance * max(0, 1 - self.by_chance / max(1, self.rows))
        return self.agreeing - self.by_chance - 4 * sqrt(2 * variance)


def _on_shared_days(one: Rows, other: Rows, pickup: str, vendor: str) -> tuple[Rows, Rows]:
    """The rows of each vendor's days that both files have, since others would dilute the shares."""
    by_vendor = all(vendor in rows and (rows[vendor] != EMPTY).all() for rows in (one, other))
    mine, theirs = (
        hashed([rows[pickup] // _DAY, *([rows[vendor]] if by_vendor else [])], len(rows[pickup]))
        for rows in (one, other)
    )
    mine, theirs = mine & _SLOTS, theirs & _SLOTS
    return take(one, np.isin(mine, theirs, kind="table")), take(
        other, np.isin(theirs, mine, kind="table")
    )


def _share_within(one: Rows, other: Rows, compared: Compared) -> float:
    """The share of rows that would find a partner in `other`, going by each file's own rows."""
    sides = [one, other]
    if any(2 * (rows[compared.pickup] % MINUTE == 0).mean() > 1 for rows in sides):
        sides = [_with_times(rows, compared, lambda t: t // MINUTE * MINUTE) for rows in sides]
    sizes = [len(rows[compared.pickup]) for rows in sides]
    agreeing = [count_agreeing(rows, None, compared) for rows in sides]
    pooled = sum(agreeing) / (sizes[0] ** 2 + sizes[1] ** 2) * sizes[1]
    return min(1, max(agreeing[1] / sizes[1], pooled))


def _with_times(rows: Rows, compared: Compared, change: Callable[[Numbers], Numbers]) -> Rows:
    return rows | {n: np.where(rows[n] == EMPTY, EMPTY, change(rows[n])) for n in compared.times}


def _moved(rows: Rows, compared: Compared, by: int) -> Rows:
    """The earlier half goes later and the later half earlier, to stay within the file's time."""
    pickup = rows[compared.pickup]
    shift = np.where(pickup < np.median(pickup) if len(pickup) else True, by, -by)
    return _with_times(rows, compared, lambda times: times + shift)
