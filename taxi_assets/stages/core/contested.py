"""Reading only the rows that could have a copy, or a reversal, in another file.

Those have their pickup in the same minute, or in the next if a time was rounded. So only
*contested* minutes are read: those near which two files have a pickup. Most months have a few
dozen, or none.
"""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from taxi_assets import sql
from taxi_assets.contracts.model import MALFORMED, UNREADABLE, Contract
from taxi_assets.stages.core.pairing import EMPTY, MINUTE, Numbers, Rows, take
from taxi_assets.stages.core.ranking import coordinates
from taxi_assets.stages.staging.staged_batch import (
    MINUTES_IN_A_DAY,
    StagedBatch,
    is_negative,
    pickup_minute,
)
from taxi_assets.warehouse.stage_files import StageFiles

_MOST_STRETCHES = 8
_ROWS_IN_A_PORTION = 350_000
_MOST_PORTIONS = 24  # each may have to read the files whole


def contested_minutes(
    contract: Contract,
    wanted: Collection[StagedBatch],
    others: Collection[StagedBatch],
    outdated: Numbers,
) -> Numbers:
    """The minutes, since 1970, in which a `wanted` batch may share a trip."""
    everyone = [*wanted, *others]
    if len(everyone) < 2:
        return outdated
    # Each minute also stands for the next, to which its pickups may have been rounded.
    reached = [np.union1d(one.minutes, one.minutes + 1) for one in everyone]
    shared = _in_two(reached, len(wanted))
    found = [outdated, shared, shared - 1]
    keyless = [one for one in everyone if not contract.has_key(one.facts.columns)]
    if keyless:  # what chance explains is judged on whole days
        days = _in_two([one.days for one in everyone], len(wanted))
        days = np.intersect1d(days, np.concatenate([one.days for one in keyless]))
        found.append(np.add.outer(days * MINUTES_IN_A_DAY, np.arange(MINUTES_IN_A_DAY)).ravel())
    return np.unique(np.concatenate(found))


def has_a_pickup_in(staged: StagedBatch, minutes: Numbers) -> bool:
    return bool(np.isin(staged.minutes, minutes).any())


def in_portions(batches: Sequence[StagedBatch], minutes: Numbers) -> list[Numbers]:
    """The minutes, divided so that each portion's rows fit in memory."""
    expected = sum(one.batch.rows * np.isin(one.minutes, minutes).mean() for one in batches)
    count = min(_MOST_PORTIONS, math.ceil(expected / _ROWS_IN_A_PORTION), len(minutes))
    return np.array_split(minutes, count) if count else []


def read_rows(
    db: sql.Duck,
    files: StageFiles,
    batches: Sequence[StagedBatch],
    minutes: Numbers,
    columns: Collection[str],
) -> Rows:
    """The rows of these minutes, with `trip_id`, `is_rejected` and `is_negative` too."""
    contract = files.contract
    opposite = contract.reversals.opposite if contract.reversals else ()
    needed, stretches = {"trip_id", "rejection_reason", *columns, *opposite}, []
    for first, after in _stretches(minutes):
        holders = (b for b in batches if ((b.minutes >= first) & (b.minutes < after)).any())
        stored = [file for one in holders for file in one.files("clean", "rejected", "mends")]
        stretches.append((files.scan(stored, needed), first * MINUTE, after * MINUTE))
    query = sql.render(
        "duckdb/contested_rows",
        stretches=stretches,
        has_gaps=minutes[-1] - minutes[0] >= len(minutes),
        columns={name: contract.columns[name] for name in columns},
        coordinates=coordinates(contract),
        pickup=sql.identifier(contract.roles.pickup),
        minute=pickup_minute(contract),
        is_negative=is_negative(contract),
        unreadable=(UNREADABLE, MALFORMED),
    )
    with sql.another_connection(db) as reader:  # so that several threads can read
        table = (
            reader.register("portion", pa.table({"minute": minutes})).sql(query).to_arrow_table()
        )
    rows = {name: _as_numbers(table[name]) for name in table.column_names}
    is_useless = rows.pop("is_unreadable") > rows["is_negative"]
    return take(rows, ~is_useless) if is_useless.any() else rows


def _as_numbers(column: pa.ChunkedArray) -> Numbers:
    values = column.combine_chunks()
    if pa.types.is_decimal(values.type):  # of at most 18 digits, so the lower 64 bits are all
        halves = np.frombuffer(values.buffers()[1], np.int64, 2 * len(values))
        return np.where(values.is_null().to_numpy(zero_copy_only=False), EMPTY, halves[::2])
    return np.asarray(values.cast(pa.int64()).fill_null(EMPTY))


def _in_two(sets: list[Numbers], wanted: int) -> Numbers:
    """The numbers that two or more sets have, of which one is among the first `wanted`."""
    numbers, holders = np.unique(np.concatenate(sets), return_counts=True)
    return np.intersect1d(numbers[holders > 1], np.concatenate([numbers[:0], *sets[:wanted]]))


def _stretches(minutes: Numbers) -> list[tuple[int, int]]:
    """A few ranges that cover the minutes, so that DuckDB can pass over the rest of each file."""
    gaps = np.diff(minutes)
    widest = np.argsort(-gaps)[: _MOST_STRETCHES - 1]
    edges = [0, *sorted(widest[gaps[widest] > MINUTES_IN_A_DAY] + 1), len(minutes)]
    return [(int(minutes[start]), int(minutes[end - 1]) + 1) for start, end in pairwise(edges)]
