"""Whose trips a file holds: by its header, then its name, and row by row where a column says."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from taxi_assets import sql
from taxi_assets.contracts.model import FLEET_NAME, Contract, plain_name
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers.header import best_fitting, fleet_column, known_names, missing_columns
from taxi_assets.readers.naming import named_fleet
from taxi_assets.readers.raw_rows import RawRows

_VALUE = f"CAST({FLEET_NAME} AS VARCHAR)"


# A file's fleets, the largest first, each with the ways in which the file writes it.
Fleets = dict[str, list[str]]


def rows_of(fleet: str, fleets: Fleets) -> str:
    """SQL that picks one fleet's rows of a mixed file. Each row belongs to exactly one."""
    listed = ", ".join(map(sql.literal, fleets[fleet]))
    # A malformed line has no values. The largest fleet takes it, to reject it once.
    return f"coalesce({_VALUE} IN ({listed}), {fleet == next(iter(fleets))})"


def choose_contract(
    names: Sequence[str], file_name: str, contracts: Collection[Contract]
) -> tuple[Contract, str]:
    """The contract to read it with, and why. If a column names the fleet, `fleets_in` decides."""
    fitting, why = _fitting(names, file_name, contracts)
    first = fitting[0]
    if (
        len(fitting) > 1
        and not missing_columns(names, first)
        and fleet_column(names, first) is None
    ):
        raise _ambiguous(fitting)
    return first, why


def fleets_in(
    db: sql.Duck,
    rows: RawRows,
    names: Sequence[str],
    file_name: str,
    contracts: Collection[Contract],
    chosen: Contract | None = None,
) -> Fleets:
    """`contracts` are all that there are; `chosen`, from `--fleet`, stands in for the header's."""
    fitting = [chosen] if chosen else _fitting(names, file_name, contracts)[0]
    by_fleet = {contract.fleet: contract for contract in contracts}
    counts: Counter[str] = Counter()
    values: dict[str, list[str]] = {}
    strange: Counter[str | None] = Counter()
    at = fleet_column(names, fitting[0])
    if at is not None and FLEET_NAME in rows.columns:
        words = {fleet: fleet for fleet in by_fleet} | fitting[0].fleet_words[plain_name(names[at])]
        query = (
            f"SELECT {_VALUE}, count(*) FROM ({rows.query}) WHERE malformed_line IS NULL "
            "GROUP BY 1 ORDER BY 1"
        )
        for value, count in db.execute(query).fetchall():
            if (fleet := words.get(_word(value or ""))) in by_fleet:
                counts[fleet] += count
                values.setdefault(fleet, []).append(value)
            else:
                strange[value] = count
        if sum(count for value, count in strange.items() if value) > counts.total():
            counts.clear()  # it is about something else, such as the colour of the car
        possible = {*counts, *(contract.fleet for contract in fitting)}
        if strange and counts and len(possible) > 1:
            raise _unknown_fleet(names[at], next(iter(strange)), sorted(counts))
    if not counts and len(fitting) > 1:
        raise _ambiguous(fitting)
    return {fleet: values[fleet] for fleet, _ in counts.most_common()} or {fitting[0].fleet: []}


def _fitting(
    names: Sequence[str], file_name: str, contracts: Collection[Contract]
) -> tuple[list[Contract], str]:
    """The fleets that the file may belong to, and what shows it. One extra column shows nothing."""
    if len(contracts) == 1:
        return [*contracts], "as was given"
    best = best_fitting(names, contracts)
    possible = _possible(names, best, contracts) or best
    most = known_names(names, best[0])
    close = [one for one in possible if known_names(names, one) >= most - 1] or best
    by_fleet = {contract.fleet: contract for contract in (*close, *possible)}
    named = by_fleet.get(named_fleet(file_name, by_fleet) or "")
    if named and named not in close:
        return [*close, named], ""
    if len(close) == 1:
        return close, "by its columns"
    if named:
        return [named], "by its name, since its columns could be another fleet's"
    plain = {plain_name(name) for name in names}
    told = [
        contract
        for contract in best
        if any(
            fleet == contract.fleet and plain.issuperset(map(plain_name, sign.split("+")))
            for sign, fleet in contract.fleet_signs.telltale_names.items()
        )
    ]
    return told or close, "by its columns"


def _possible(
    names: Sequence[str], best: list[Contract], contracts: Collection[Contract]
) -> list[Contract]:
    """The fleets that lack no column. One that the best fit requires is no extra to the others."""
    first = best[0]
    own = (first.roles.vendor,) if missing_columns(names, first) else first.required_columns

    def has_the_same(other: Contract) -> bool:
        shared = [name for name in names if plain_name(name) in other.columns_by_spelling]
        return _columns(shared, first) >= _columns(names, first) & set(own)

    others = [one for one in contracts if one not in best and has_the_same(one)]
    return [one for one in (*best, *others) if not missing_columns(names, one)]


def _columns(names: Sequence[str], contract: Contract) -> set[str | None]:
    return {contract.columns_by_spelling.get(plain_name(name)) for name in names}


def _word(value: str) -> str:
    """A code may have been saved as 1.0. Any other number stays as it is: -1 is not 1."""
    number = re.fullmatch(r"(-?\d+(?:[.,]\d+?)??)(?:[.,]0+)?", value.strip())
    return number[1] if number else plain_name(value)


def _ambiguous(fitting: Sequence[Contract]) -> Refusal:
    fleets = [contract.fleet for contract in fitting]
    commands = [f"`taxi quarantine release {{batch}} --fleet {fleet}`" for fleet in fleets]
    return Refusal(
        Cause.AMBIGUOUS,
        f"Its columns fit {' and '.join(fleets)} trips, and its name does not settle which.",
        f"Run {' or '.join(commands)}.",
    )


def _unknown_fleet(column: str, value: str | None, fleets: Sequence[str]) -> Refusal:
    written = f"the value {value[:60]!r}, which names no fleet" if value else "an empty value"
    next_step = "Correct or remove those rows, and load it again."
    if value:
        next_step += " Or list the value under fleet_signs in yellow.yaml, and release it."
    if len(fleets) == 1:
        next_step += (
            f" If all are {fleets[0]} trips, run "
            f"`taxi quarantine release {{batch}} --fleet {fleets[0]}`."
        )
    problem = f"Its column {column!r} has {written}, beside {' and '.join(fleets)} trips."
    return Refusal(Cause.AMBIGUOUS, problem, next_step)
