"""Matching a file's column names to a contract's columns."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from taxi_assets.contracts import added_columns
from taxi_assets.contracts.model import FLEET_NAME, Contract, plain_name
from taxi_assets.errors import Cause, Refusal

# What pandas, R and spreadsheets call the row numbers they add.
_INDEX_COLUMN = re.compile(r"|index|unnamed\d+|indexlevel\d+|level0|x|x1|1|row|rownumber")
_LIKE_A_PICKUP_TIME = re.compile(r"(pickup|^pu)(date|time|stamp|dt|ts|at)*$")
_LIKE_A_TOTAL = re.compile(r"total|amount|price|cost|paid|revenue|basefare")
_NAMES_SHOWN = 40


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
    positions: dict[str, int]  # of each contract column that the file has, and of FLEET_NAME
    unknown: list[str]
    copies: dict[str, list[int]] = field(default_factory=dict)  # of the columns that it has twice

    @property
    def with_copies(self) -> "Header":
        """For a reader, to which each copy is one more column."""
        copies = {copy_name(at): at for positions in self.copies.values() for at in positions}
        return Header(self.positions | copies, self.unknown)


def copy_name(position: int) -> str:
    return f"_copy_{position}"


def known_names(names: Sequence[str], contract: Contract) -> int:
    return len({*map(plain_name, names)} & contract.columns_by_spelling.keys())


def best_fitting(names: Sequence[str], contracts: Iterable[Contract]) -> list[Contract]:
    """The contracts that know most of the names; of those, the ones that lack no column."""
    plain = [plain_name(name) for name in names]

    def fit(contract: Contract) -> tuple[int, bool]:
        known = {contract.columns_by_spelling.get(name, "") for name in plain} - {""}
        return known_names(names, contract), not _missing(known, contract)

    def likeness(contract: Contract) -> tuple[int, bool]:
        spellings = " ".join(contract.columns_by_spelling)
        return sum(len(name) > 2 and name in spellings for name in plain), False

    contracts = list(contracts)
    # With no pickup the file is refused anyway. Short names then show whose columns to ask for.
    has_pickup = any(c.roles.pickup in map(c.columns_by_spelling.get, plain) for c in contracts)
    scores = [(fit if has_pickup else likeness)(contract) for contract in contracts]
    return [c for c, score in zip(contracts, scores, strict=True) if score == max(scores)]


def fleet_column(names: Sequence[str], contract: Contract) -> int | None:
    """The position of the column that names each row's fleet."""
    plain = [plain_name(name) for name in names]
    return next((plain.index(name) for name in contract.fleet_words if name in plain), None)


def match_header(names: Sequence[str], contract: Contract) -> Header:
    positions: dict[str, int] = {}
    copies: dict[str, list[int]] = {}
    spellings = _spellings(names, contract)
    for position, name in enumerate(names):
        column = spellings.get(plain_name(name))
        if column in positions:
            copies.setdefault(column, []).append(position)
        elif column:
            positions[column] = position
    if missing_columns(names, contract):
        raise lacking_columns(names, contract)
    if (at := fleet_column(names, contract)) is not None:
        positions[FLEET_NAME] = at
    return Header(positions, _unknown(names, contract), copies)


def missing_columns(names: Sequence[str], contract: Contract) -> list[str]:
    spellings = _spellings(names, contract)
    return _missing({spellings.get(plain_name(name), "") for name in names}, contract)


def lacking_columns(names: Sequence[str], contract: Contract) -> Refusal:
    """The refusal of a header without the required columns. Aliases mend only some of those."""
    missing, unknown = missing_columns(names, contract), _unknown(names, contract)
    listed = [name.strip()[:60] for name in names if name.strip()]
    found = ", ".join(listed[:_NAMES_SHOWN]) + (" and more" if len(listed) > _NAMES_SHOWN else "")
    lacks = f"It lacks required columns: {'; '.join(missing)}. It has: {found}."

    def may_be_there(pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(plain_name(name)) for name in unknown)

    no_pickup = contract.roles.pickup in missing and not may_be_there(_LIKE_A_PICKUP_TIME)
    if no_pickup and len(unknown) * 2 > len(listed):
        return Refusal(
            Cause.SCHEMA,
            f"These do not look like TLC trips. Its columns are: {found}.",
            "Check that it is the right file. Another dataset needs a contract of its own: see "
            "docs/reference/contracts.md.",
        )
    if set(contract.roles.revenue) & set(missing) and not may_be_there(_LIKE_A_TOTAL):
        return Refusal(
            Cause.SCHEMA,
            f"This layout has no totals, so the rules cannot be applied. {lacks}",
            f"Load the TLC's months instead, such as `taxi load latest --fleet {contract.fleet}`.",
        )
    return Refusal(
        Cause.SCHEMA,
        lacks,
        f"Export it with them. If it has them under other names, add those as aliases in "
        f"{contract.fleet}.yaml and run `taxi quarantine release {{batch}}`.",
    )


def _spellings(names: Sequence[str], contract: Contract) -> dict[str, str]:
    """The contract's spellings, and those that stand in where this file lacks a column."""
    spellings = contract.columns_by_spelling
    present = {spellings.get(plain_name(name)) for name in names}
    absent = contract.columns.keys() - present
    stand_ins = {
        spelling: name
        for name, column in contract.columns.items()
        if column.filled_from and name in absent
        for spelling, source in spellings.items()
        if source == column.filled_from
    }
    mixed = _mixed_aliases(names, contract)
    return {alias: name for alias, name in mixed.items() if name in absent} | spellings | stand_ins


def _mixed_aliases(names: Sequence[str], contract: Contract) -> dict[str, str]:
    if fleet_column(names, contract) is None:
        return {}
    aliases = contract.fleet_signs.mixed_aliases
    return {plain_name(alias): name for name in aliases for alias in aliases[name]}


def _unknown(names: Sequence[str], contract: Contract) -> list[str]:
    known = {*contract.columns_by_spelling, *contract.fleet_words, *_mixed_aliases(names, contract)}
    return [
        name.strip()
        for name in names
        if plain_name(name) not in known
        and not (_INDEX_COLUMN.fullmatch(plain_name(name)) or name.startswith(added_columns.PREFIX))
    ]


def _missing(present: set[str], contract: Contract) -> list[str]:
    excused = () if contract.has_key(present) else contract.no_key_without
    missing = [name for name in contract.required_columns if name not in {*present, *excused}]
    groups = contract.required_any_of
    if groups and not any(present.issuperset(group) for group in groups):
        missing.append(", or else ".join(" and ".join(group) for group in groups))
    return missing
