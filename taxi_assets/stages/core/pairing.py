"""Which rows of two files agree, allowing for what saving a file again can do to a row.

Each value has a *grain*: as written, on the whole second, on the whole minute, or empty. Two rows
agree if each of their columns is equal at the coarser of its two grains. So an empty value agrees
with any value, and a time on the whole minute with any time that was cut or rounded to it.

Rows are only ever compared through sorted hashes, so the work grows with their number and not with
the number of pairs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import numpy.typing as npt

Numbers = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]
# Columns of equal length. Times are microseconds, coordinates millionths, and text is its hash.
Rows = dict[str, Numbers]

EMPTY = np.iinfo(np.int64).min
_SECOND = 1_000_000
MINUTE = 60 * _SECOND
_STEP_BY_GRAIN = (1, _SECOND, MINUTE)
_EMPTY_GRAIN = len(_STEP_BY_GRAIN)
# Through float32, or rounded twice, a coordinate moves by under 8 millionths of a degree. Of five
# grids that are offset by so much, one has all four coordinates of both copies in the same cells.
_OFFSETS = range(0, 40, 8)
_CELL = 40


@dataclass(frozen=True)
class Compared:
    """The columns on which rows must agree."""

    times: tuple[str, ...]  # the pickup first, which is never empty
    coordinates: tuple[str, ...]
    others: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.times, *self.coordinates, *self.others)

    @property
    def pickup(self) -> str:
        return self.times[0]


def take(rows: Rows, which: Numbers | Mask) -> Rows:
    return {name: values[which] for name, values in rows.items()}


def joined(one: Rows, other: Rows) -> Rows:
    return {name: np.concatenate([values, other[name]]) for name, values in one.items()}


def hashed(columns: Iterable[Numbers], count: int) -> Numbers:
    mixed = np.zeros(count, np.uint64)
    for values in columns:
        mixed ^= values.view(np.uint64)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return mixed.view(np.int64)


def grain(values: Numbers, *, is_time: bool) -> Numbers:
    is_empty = values == EMPTY
    if not is_time:
        return np.where(is_empty, _EMPTY_GRAIN, 0)
    # Dividing by a constant is several times as fast as taking the remainder.
    whole = (values // _SECOND * _SECOND == values).astype(np.int64)
    whole += values // MINUTE * MINUTE == values
    return np.where(is_empty, _EMPTY_GRAIN, whole)


def blocks(rows: Rows, compared: Compared) -> Numbers:
    """A number for each row, which it shares with every row that it could agree with.

    This is one quick sort, and usually leaves nearly all rows with no partner to look for.
    """
    minute = rows[compared.pickup] // MINUTE
    if not (count := len(minute)):
        return minute
    minute -= minute.min()
    filled = (rows[name] for name in compared.others if rows[name].min() != EMPTY)
    # The hash, the minute and the row's place share one integer, which sorts fastest.
    place_bits, minute_bits = count.bit_length(), int(minute.max() + 1).bit_length()
    packed = (hashed(filled, count) << minute_bits | minute) << place_bits | np.arange(count)
    packed.sort()
    numbers = np.zeros(count, np.int64)
    numbers[packed[1:] & ((1 << place_bits) - 1)] = np.cumsum(np.diff(packed >> place_bits) > 1)
    return numbers


def near_each_other(one: Rows, other: Rows, compared: Compared) -> tuple[Numbers, Numbers]:
    """The places, on each side, of the rows that share a block with a row of the other side."""
    pickup, names = compared.pickup, compared.others
    if not (len(one[pickup]) and len(other[pickup])):
        return np.arange(0), np.arange(0)
    filled = [name for name in names if EMPTY not in (one[name].min(), other[name].min())]
    likeness = [hashed((rows[n] for n in filled), len(rows[pickup])) for rows in (one, other)]
    kept = _perhaps_in_both(likeness[0], likeness[1])
    both = {
        pickup: np.concatenate([one[pickup][kept[0]], other[pickup][kept[1]]]),
        "likeness": np.concatenate([likeness[0][kept[0]], likeness[1][kept[1]]]),
    }
    block = blocks(both, Compared((pickup,), (), ("likeness",)))
    mine, theirs = np.split(block, [len(kept[0])])
    return kept[0][_is_among(mine, theirs, len(block))], kept[1][
        _is_among(theirs, mine, len(block))
    ]


def equal_pairs(one: Rows, other: Rows, compared: Compared) -> tuple[Numbers, Numbers]:
    """The places of the rows that are equal in every column, copy for copy."""
    mine, theirs = (
        hashed((rows[name] for name in compared.names), len(rows[compared.pickup]))
        for rows in (one, other)
    )
    return _one_to_one(mine, theirs)


def agreeing_pairs(one: Rows, other: Rows, compared: Compared) -> tuple[Numbers, Numbers]:
    """The places of the rows that agree, copy for copy. Those that agree in more come first."""
    near = near_each_other(one, other, compared)
    one, other = take(one, near[0]), take(other, near[1])
    partner = np.full(len(near[0]), -1)
    is_taken = np.zeros(len(near[1]), bool)

    def accept(mine: Numbers, theirs: Numbers) -> None:
        partner[mine], is_taken[theirs] = theirs, True

    accept(*equal_pairs(one, other, compared))
    left = np.flatnonzero(partner < 0), np.flatnonzero(~is_taken)
    for mine, theirs, readings in _meetings(one, other, *left, compared):
        while readings:
            mine, theirs = mine[partner[mine] < 0], theirs[~is_taken[theirs]]
            if not (len(mine) and len(theirs)):
                break
            # A file was cut or rounded as a whole, so the reading that pairs most rows is its own.
            tried = {r: _one_to_one(r.of(one, mine), r.of(other, theirs)) for r in readings}
            best = max(tried, key=lambda reading: len(tried[reading][0]))
            accept(mine[tried[best][0]], theirs[tried[best][1]])
            readings = [r for r in readings if r is not best and len(tried[r][0])]
    paired = partner >= 0
    return near[0][paired], near[1][partner[paired]]


def count_agreeing(one: Rows, other: Rows | None, compared: Compared) -> int:
    """How many rows agree with any row of `other` or, without that, with another of their own."""
    is_itself = other is None
    if other is None:
        block = blocks(one, compared)
        one = other = take(one, np.bincount(block)[block] > 1)
    else:
        near = near_each_other(one, other, compared)
        one, other = take(one, near[0]), take(other, near[1])
    every = [np.arange(len(rows[compared.pickup])) for rows in (one, other)]
    found = np.zeros(len(every[0]), bool)
    for mine, theirs, readings in _meetings(one, other, every[0], every[1], compared):
        for reading in readings:
            keys, among = np.sort(reading.of(other, theirs)), reading.of(one, mine)
            partners = np.searchsorted(keys, among, "right") - np.searchsorted(keys, among)
            found[mine] |= partners > int(is_itself and mine[0] == theirs[0])
    return int(found.sum())


@dataclass(frozen=True, eq=False)
class _Reading:
    """One way to bring rows of different grains to equal values."""

    compared: Compared
    grains: dict[str, int]
    is_rounded: bool
    offset: int

    def of(self, rows: Rows, places: Numbers) -> Numbers:
        filled = (name for name, grain in self.grains.items() if grain != _EMPTY_GRAIN)
        return hashed((self._coarse(name, rows[name][places]) for name in filled), len(places))

    def _coarse(self, name: str, values: Numbers) -> Numbers:
        if name in self.compared.coordinates:
            return (values + self.offset) // _CELL
        step = _STEP_BY_GRAIN[self.grains[name]]
        return values if step == 1 else (values + step // 2 * self.is_rounded) // step


def _meetings(
    one: Rows, other: Rows, mine: Numbers, theirs: Numbers, compared: Compared
) -> Iterator[tuple[Numbers, Numbers, list[_Reading]]]:
    """Each set of rows of equal grains against each of the other side's, the finest first."""
    if not (len(mine) and len(theirs)):
        return
    both = product(_by_grains(one, mine, compared), _by_grains(other, theirs, compared))
    for (left, my_grains), (right, their_grains) in sorted(
        both, key=lambda pair: sum(map(max, pair[0][1], pair[1][1]))
    ):
        grains = dict(zip(compared.names, map(max, my_grains, their_grains), strict=True))
        times = len(compared.times)
        roundings = [False] if my_grains[:times] == their_grains[:times] else [False, True]
        has_coordinates = any(grains[name] != _EMPTY_GRAIN for name in compared.coordinates)
        ways = product(roundings, _OFFSETS if has_coordinates else [0])
        yield left, right, [_Reading(compared, grains, *way) for way in ways]


def _by_grains(rows: Rows, places: Numbers, compared: Compared) -> list[tuple[Numbers, list[int]]]:
    def grains(some: Numbers) -> Iterator[Numbers]:
        return (grain(rows[name][some], is_time=name in compared.times) for name in compared.names)

    pattern = hashed(grains(places), len(places))
    order = np.argsort(pattern, kind="stable")
    groups = np.split(places[order], np.flatnonzero(np.diff(pattern[order])) + 1)
    return [(group, [int(one[0]) for one in grains(group[:1])]) for group in groups]


def _perhaps_in_both(mine: Numbers, theirs: Numbers) -> tuple[Numbers, Numbers]:
    """The places of hashes whose lowest bits the other side has too. It spares the rest a sort."""
    slots = 1 << (16 * min(len(mine), len(theirs))).bit_length()
    mine, theirs = mine & (slots - 1), theirs & (slots - 1)
    return np.flatnonzero(_is_among(mine, theirs, slots)), np.flatnonzero(
        _is_among(theirs, mine, slots)
    )


def _is_among(numbers: Numbers, others: Numbers, limit: int) -> Mask:
    is_there = np.zeros(limit, bool)
    is_there[others] = True
    return is_there[numbers]


def _one_to_one(mine: Numbers, theirs: Numbers) -> tuple[Numbers, Numbers]:
    """The places of equal keys: the first of a key with the first, the second with the second."""
    my_order, their_order = _perhaps_in_both(mine, theirs)
    my_order = my_order[np.argsort(mine[my_order], kind="stable")]
    their_order = their_order[np.argsort(theirs[their_order], kind="stable")]
    mine, theirs = mine[my_order], theirs[their_order]
    copy_number = np.arange(len(mine)) - np.searchsorted(mine, mine)
    place = np.searchsorted(theirs, mine) + copy_number
    is_paired = place < np.searchsorted(theirs, mine, "right")
    return my_order[is_paired], their_order[place[is_paired]]
