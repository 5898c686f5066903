"""The files that are compared: how closely two must agree, and which copy of a trip stays."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import Batch
from taxi_assets.months import bounds
from taxi_assets.stages.core.pairing import EMPTY, Compared, Mask, Numbers, Rows, grain
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.staging.staged_batch import StagedBatch


class Way(IntEnum):
    """How rows are paired. The stricter ways go first."""

    EQUAL_KEY = 1
    AGREEING_KEY = 2
    WITHOUT_AMOUNTS = 3  # which corrections change
    WITHOUT_KEY = 4


@dataclass(frozen=True, eq=False)
class ComparedFile:
    """The batches of one arrival. No two of its rows are ever taken for copies of each other."""

    batches: Sequence[StagedBatch]
    increment_of: str | None = None  # a source whose extracts never share a row

    @property
    def first(self) -> Batch:
        return self.batches[0].batch

    @cached_property
    def columns(self) -> set[str]:
        return {name for one in self.batches for name in one.facts.columns}

    @cached_property
    def was_added(self) -> bool:
        return any(Options.of(one.batch).add for one in self.batches)

    @cached_property
    def mends(self) -> bool:
        return any(one.files("mends") for one in self.batches)

    def has_name_of(self, other: "ComparedFile") -> bool:
        return self.first.source_file_name.lower() == other.first.source_file_name.lower()

    def is_declared_apart_from(self, other: "ComparedFile") -> bool:
        """`--add` answers for the files that were there before, and for the TLC's at any time."""
        earlier, later = sorted((self, other), key=lambda file: file.first.arrival_id)
        return later.was_added or (earlier.was_added and later.first.is_official)

    def is_of_one_series_with(self, other: "ComparedFile") -> bool:
        """Increments of one source, and the TLC's months, are never copies of each other."""
        if self.increment_of:
            return self.increment_of == other.increment_of
        are_official = self.first.is_official and other.first.is_official
        return are_official and self.first.month != other.first.month


def ways_between(contract: Contract, one: ComparedFile, other: ComparedFile) -> list[Way]:
    has_key = contract.has_key(one.columns) and contract.has_key(other.columns)
    mends = one.mends or other.mends
    if one.is_declared_apart_from(other) and not mends:
        return [Way.EQUAL_KEY] if has_key else []
    if not has_key:
        if one.increment_of and one.is_of_one_series_with(other):
            return []
        return [Way.EQUAL_KEY, Way.WITHOUT_KEY] if mends else [Way.WITHOUT_KEY]
    may_correct = one.first.is_official or other.first.is_official or one.has_name_of(other)
    return [Way.EQUAL_KEY, Way.AGREEING_KEY, *([Way.WITHOUT_AMOUNTS] if may_correct else [])]


def is_an_amount(contract: Contract, name: str) -> bool:
    measures_the_way = name in (contract.roles.distance, *coordinates(contract))
    return contract.columns[name].kind == "decimal" and not measures_the_way


def coordinates(contract: Contract) -> tuple[str, ...]:
    return (*(contract.roles.pickup_point or ()), *(contract.roles.dropoff_point or ()))


class Ranking:
    """Nothing here depends on the order of arrival, except between versions of one file."""

    def __init__(self, files: Sequence[ComparedFile]) -> None:
        named = [
            (one.batch, file, place, one.batch.source_file_name.lower())
            for place, file in enumerate(files)
            for one in file.batches
        ]
        versions = Counter((name, batch.month) for batch, _, _, name in named)
        entries = [
            (batch, file, place, name, versions[name, batch.month] > 1)
            for batch, file, place, name in sorted(named, key=lambda entry: entry[0].batch_id)
        ]
        self._batch_ids = np.array([batch.batch_id for batch, *_ in entries])
        self._file = np.array([place for _, _, place, *_ in entries])
        self._name = _ranks([(name,) for _, _, _, name, _ in entries])
        self._is_official = np.array([batch.is_official for batch, *_ in entries])
        self._is_never_overruled: Mask = np.array([file.was_added for _, file, *_ in entries])
        self._month = np.array([bounds(batch.month) for batch, *_ in entries], "datetime64[us]")
        self._standing = _ranks(
            [(-batch.arrival_id * file.mends, not batch.is_official) for batch, file, *_ in entries]
        )
        self._version = _ranks(
            [
                (batch.month, 0, name, -batch.arrival_id) if has_versions else (batch.month, 1)
                for batch, _, _, name, has_versions in entries
            ]
        )
        self._content = _ranks(
            [
                (b.is_partial, file.was_added, -len(file.columns), -b.rows, b.file_hash, b.batch_id)
                for b, file, *_ in entries
            ]
        )

    def files_of(self, trip_ids: Numbers) -> Numbers:
        """The place of each row's file among the compared files."""
        return self._file[self._batches_of(trip_ids)]

    def preference(self, rows: Rows, compared: Compared) -> Numbers:
        """Of a trip's copies, the one with the lowest number is the best."""
        batch = self._batches_of(rows["trip_id"])
        pickup, (first, after) = rows[compared.pickup], self._month.view(np.int64).T
        score = self._standing[batch]
        for criterion in (
            (pickup < first[batch]) | (pickup >= after[batch]),
            _coarseness(rows, compared),
            self._version[batch],
            sum((rows[name] == EMPTY for name in compared.names), np.zeros_like(batch)),
            self._content[batch],
        ):
            score = score * (int(criterion.max(initial=0)) + 1) + criterion
        return score

    def overrules(self, rejected: Rows, valid: Rows, compared: Compared) -> Mask:
        """Whether each better, rejected copy knows more of its trip, and so keeps it out."""
        better, worse = (self._batches_of(rows["trip_id"]) for rows in (rejected, valid))
        knows_more: Mask = (
            (self._is_official[better] > self._is_official[worse])
            | (_coarseness(rejected, compared) < _coarseness(valid, compared))
            | (self._name[better] == self._name[worse])
        )
        return knows_more & ~self._is_never_overruled[worse]

    def _batches_of(self, trip_ids: Numbers) -> Numbers:
        return np.searchsorted(self._batch_ids, trip_ids // sql.TRIP_ID_STRIDE)


def _coarseness(rows: Rows, compared: Compared) -> Numbers:
    first, *others = (grain(rows[name], is_time=True) for name in compared.times)
    return sum(others, first)


def _ranks(keys: Sequence[tuple[object, ...]]) -> Numbers:
    place = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return np.array([place[key] for key in keys])
