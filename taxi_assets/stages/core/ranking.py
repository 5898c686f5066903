"""Which copy of a trip stays, and on which columns two files' rows are compared.

Nothing here depends on the order of arrival, except between versions of one file.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from taxi_assets.contracts.model import Contract
from taxi_assets.stages.staging.staged_batch import StagedBatch


@dataclass(frozen=True, eq=False)
class BatchPart:
    """Either a batch's rows with a pickup in its own month, or its others (its *strays*)."""

    staged: StagedBatch
    is_stray: bool
    is_leaving: bool  # only compared to count the trips that leave with it
    was_added: bool  # with --add, so only an exact copy is a duplicate
    disjoint_source: str | None  # names a source whose extracts never share a row

    @property
    def id(self) -> int:
        return self.staged.batch.batch_id * 2 + self.is_stray

    @property
    def precision_ms(self) -> int:
        return self.staged.facts.precision_ms

    @property
    def is_official(self) -> bool:
        return self.staged.batch.is_official

    @property
    def standing(self) -> tuple[bool, bool, bool, int]:
        """A sort key. The copy with the lowest stays in core."""
        return self.is_leaving, not self.is_official, self.is_stray, self.precision_ms

    @property
    def kind(self) -> tuple[object, ...]:
        """Parts of one kind are compared on the same columns, so one query serves them all."""
        columns = self.staged.facts.columns
        return *self.standing, self.staged.batch.is_partial, self.was_added, -len(columns), *columns

    @property
    def rank(self) -> tuple[object, ...]:
        batch = self.staged.batch
        return self.kind, -batch.rows, batch.file_hash, batch.source_month, batch.batch_id


@dataclass(frozen=True)
class Comparison:
    sides: list[list[BatchPart]]  # the best first
    columns: list[str]
    precision_ms: int
    with_rejected: bool = False  # a better side's rejected copy also keeps a row out
    without_key: bool = False


def comparisons(contract: Contract, parts: Sequence[BatchPart]) -> Iterator[Comparison]:
    """The comparisons to make, in order. Each skips the duplicates that earlier ones found."""
    ranked = sorted(parts, key=lambda part: part.rank)
    keyed = [part for part in ranked if contract.has_key(part.staged.facts.columns)]
    yield from _between_versions(contract, keyed)
    kinds = grouped(keyed, lambda part: part.kind)
    for alike in kinds:
        yield _by_key(contract, [[part] for part in alike])
    for better, worse in combinations(kinds, 2):
        yield _by_key(contract, [better, worse], with_rejected=_overrules(better[0], worse[0]))
    yield from _without_key(ranked, keyed)


def shared_columns(names: Iterable[str], parts: Sequence[BatchPart]) -> list[str]:
    return [name for name in names if all(name in part.staged.facts.columns for part in parts)]


def grouped(
    parts: Iterable[BatchPart], key: Callable[[BatchPart], Hashable]
) -> list[list[BatchPart]]:
    groups: dict[Hashable, list[BatchPart]] = {}
    for part in parts:
        groups.setdefault(key(part), []).append(part)
    return list(groups.values())


def _between_versions(contract: Contract, keyed: list[BatchPart]) -> Iterator[Comparison]:
    judged = [part for part in keyed if not (part.was_added or part.is_official)]
    for versions in grouped(judged, lambda part: part.staged.batch.source_file_name.lower()):
        versions.sort(key=lambda part: (part.standing, -part.staged.batch.arrival_id))
        is_counting = versions[-1].is_leaving
        sides = [[part] for part in versions]
        yield _by_key(contract, sides, with_amounts=False, with_rejected=not is_counting)


def _by_key(
    contract: Contract,
    sides: list[list[BatchPart]],
    *,
    with_amounts: bool = True,
    with_rejected: bool = False,
) -> Comparison:
    parts = [part for side in sides for part in side]
    if any(part.was_added for part in parts):
        return Comparison(sides, list(contract.key_columns), 1)
    columns = shared_columns(contract.key_columns, parts)
    if not with_amounts or any(part.is_official for part in parts):
        columns = [name for name in columns if not _is_an_amount(contract, name)]
    return Comparison(sides, columns, max(part.precision_ms for part in parts), with_rejected)


def _without_key(ranked: list[BatchPart], keyed: list[BatchPart]) -> Iterator[Comparison]:
    """Compare each keyless file with all better ones together, as a sample can span several."""
    judged = [part for part in ranked if not part.was_added]
    better: list[BatchPart] = []
    for side in grouped(judged, lambda part: (part.kind, part.disjoint_source or part.id)):
        source = side[0].disjoint_source
        rivals = [part for part in better if not source or part.disjoint_source != source]
        for others in grouped(rivals, lambda part: part.kind):
            if side[0] not in keyed or others[0] not in keyed:
                both = [others[0], side[0]]
                yield Comparison(
                    [others, side],
                    shared_columns(side[0].staged.facts.columns, both),
                    max(part.precision_ms for part in both),
                    with_rejected=_overrules(*both),
                    without_key=True,
                )
        better += side


def _overrules(better: BatchPart, worse: BatchPart) -> bool:
    """Whether `better` knows more of a trip, and so may reject what `worse` lets through."""
    knows_more = better.is_official > worse.is_official or better.precision_ms < worse.precision_ms
    return knows_more and not worse.is_leaving


def _is_an_amount(contract: Contract, name: str) -> bool:
    measures_the_way = name in (contract.roles.distance, *contract.primary_key_when_present)
    return contract.columns[name].kind == "decimal" and not measures_the_way
