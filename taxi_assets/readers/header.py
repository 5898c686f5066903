"""Matching a file's column names to a contract's columns."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from taxi_assets.contracts.model import Contract, plain_name
from taxi_assets.errors import Cause, Refusal

# What pandas, R and spreadsheets call the row numbers they add.
_INDEX_COLUMN = re.compile(r"|index|unnamed\d+|indexlevel\d+|level0|x|x1|1|row|rownumber")


@dataclass(frozen=True)
class Schema:
    """A file's columns as it names and types them."""

    names: tuple[str, ...]
    types: tuple[str, ...]

    @property
    def snapshot(self) -> list[dict[str, str]]:
        return [{"name": n, "type": t} for n, t in zip(self.names, self.types, strict=True)]

    @property
    def hash(self) -> str:
        return hashlib.sha256(json.dumps(self.snapshot).encode()).hexdigest()


@dataclass(frozen=True)
class Header:
    positions: dict[str, int]  # of each contract column that the file has
    unknown: list[str]


def known_count(names: Sequence[str], contract: Contract) -> int:
    return sum(plain_name(name) in contract.columns_by_spelling for name in names)


def closest_contract(names: Sequence[str], contracts: Iterable[Contract]) -> Contract:
    """The contract that knows most of the names, among those whose required columns are there."""

    def fit(contract: Contract) -> tuple[int, bool]:
        present = {contract.columns_by_spelling.get(plain_name(name), "") for name in names}
        return known_count(names, contract), not _missing(present, contract)

    return max(contracts, key=fit)


def match_header(names: Sequence[str], contract: Contract) -> Header:
    positions: dict[str, int] = {}
    unknown = []
    for position, name in enumerate(names):
        column = contract.columns_by_spelling.get(plain_name(name))
        if column in positions:
            raise Refusal(
                Cause.SCHEMA,
                f"Its columns {names[positions[column]]!r} and {name!r} both stand for {column}.",
                "Remove one of them and load it again.",
            )
        if column:
            positions[column] = position
        elif not _INDEX_COLUMN.fullmatch(plain_name(name)):
            unknown.append(name.strip())
    if missing := _missing(set(positions), contract):
        raise Refusal(
            Cause.SCHEMA,
            f"It lacks required columns: {'; '.join(missing)}.",
            f"Export it with them. If it has them under other names, add those as aliases in "
            f"{contract.fleet}.yaml and run `taxi quarantine release {{batch}}`.",
        )
    return Header(positions, unknown)


def _missing(present: set[str], contract: Contract) -> list[str]:
    missing = [name for name in contract.required_columns if name not in present]
    groups = contract.required_any_of
    if groups and not any(present.issuperset(group) for group in groups):
        missing.append(", or else ".join(" and ".join(group) for group in groups))
    return missing
