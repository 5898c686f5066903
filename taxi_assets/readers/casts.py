"""The SQL that turns one raw column into its contract type.

Each cast tries the quick reading first. DuckDB evaluates the later branches of CASE and coalesce
only for the rows that need them, so clean files never pay for the forgiving ones.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from taxi_assets import sql
from taxi_assets.contracts.model import Column, Contract
from taxi_assets.readers.raw_rows import RawRows, SourceKind
from taxi_assets.readers.spelling import Spelling

# "Credit card", "credit_card" and "Credit-Card." are one word.
_BETWEEN_WORDS = r"[\s_,.-]+"


@dataclass(frozen=True)
class Cast:
    value: str
    unreadable: str | None = None  # true where a value is there but does not fit: T001
    unknown_word: str | None = None  # true where a coded column holds a word with no code
    first_try: str | None = None  # worked out once, for `value` to see as `"first NAME"`
    quick: str | None = None  # the same as `value` wherever it is not NULL


def casts_for(
    rows: RawRows, contract: Contract, spelling: Spelling, plain: Collection[str] = ()
) -> dict[str, Cast]:
    """A cast for each of the contract's columns that the rows have.

    Those in `plain` get only the quick reading, which is much sooner planned.
    """
    casts = {
        name: cast(
            name, column, rows.columns[name].kind, spelling, in_key=name in contract.key_columns
        )
        for name, column in contract.columns.items()
        if name in rows.columns
    }
    for name in plain:
        casts[name] = Cast(casts[name].quick or casts[name].value, first_try=casts[name].first_try)
    return casts | {
        name: replace(own, value=f"coalesce({own.value}, {casts[other].value})")
        for name, own in casts.items()
        if (other := contract.columns[name].filled_from) in casts
    }


def cast(
    name: str, column: Column, source: SourceKind, spelling: Spelling, *, in_key: bool = False
) -> Cast:
    """The raw value is `"raw NAME"`; the two conditions also see the typed one, as `NAME`."""
    raw, typed = sql.identifier(f"raw {name}"), sql.identifier(name)
    lost = f"{typed} IS NULL AND {raw} IS NOT NULL"
    if column.kind == "time" and source == "time":
        return Cast(_milliseconds(f"with_century(CAST({raw} AS TIMESTAMP))"))
    if column.kind in ("integer", "decimal") and source in ("integer", "decimal", "double"):
        missing = f" AND NOT isnan({raw})" if source == "double" else ""
        return Cast(_from_number(raw, column, source), f"({lost}{missing})")

    text = raw if source == "text" else f"CAST({raw} AS VARCHAR)"
    if column.kind == "time" and name in spelling.iso_times:
        return Cast(_milliseconds(f"CAST({text} AS TIMESTAMP)"))
    if column.kind == "time":
        return _time_from_text(text, sql.identifier(f"first {name}"), spelling)
    # CASE, since DuckDB may reorder the sides of an AND and run the slow one on every row.
    is_filled = f"NOT is_blank({text})"
    if empty := [sql.literal(word.upper()) for word, code in column.words.items() if code is None]:
        is_filled += f" AND upper(tidy({text})) NOT IN ({', '.join(empty)})"
    present = f"CASE WHEN {lost} THEN {is_filled} END"
    if column.kind == "text":
        if column.words:
            return Cast(_word(text, column), unknown_word=present, quick=_listed_word(text, column))
        fits = f"length(trim({text})) <= {column.max_length} AND NOT is_blank({text})"
        if in_key:  # row_hash is over ASCII, joined by bars
            fits += f" AND strlen({text}) = length({text}) AND NOT contains({text}, '|')"
        return Cast(f"CASE WHEN {fits} THEN trim({text}) END", present)
    quick, forgiving = _number_from_text(text, column, spelling)
    number = f"coalesce({quick}, CASE WHEN {text} IS NOT NULL THEN {forgiving} END)"
    if not column.words:
        return Cast(number, present, quick=quick)
    has_digit = f"regexp_matches({text}, '^\\W*\\d')"
    return Cast(
        f"coalesce({number}, {_word(text, column)})",
        unreadable=f"CASE WHEN {lost} THEN {has_digit} END",
        unknown_word=f"CASE WHEN {lost} THEN {is_filled} AND NOT {has_digit} END",
        quick=quick,
    )


def _milliseconds(time: str) -> str:
    return f"date_trunc('millisecond', {time})"


def _from_number(raw: str, column: Column, source: SourceKind) -> str:
    direct = f"try_cast({raw} AS {column.type})"
    if column.kind == "integer":
        return (
            direct if source == "integer" else f"CASE WHEN {raw} = trunc({raw}) THEN {direct} END"
        )
    if source != "double":
        return direct
    # The double nearest to 1.005 lies below it. Near a half, its shortest text decides.
    scaled = f"{raw} * 1e{column.scale}"
    return (
        f"CASE WHEN abs({scaled} - floor({scaled}) - 0.5) < 0.001 "
        f"THEN try_cast(CAST({raw} AS VARCHAR) AS {column.type}) ELSE {direct} END"
    )


def _number_from_text(text: str, column: Column, spelling: Spelling) -> tuple[str, str]:
    """The quick reading and the forgiving one."""

    def read(value: str) -> str:
        if column.kind == "decimal":
            return f"try_cast({value} AS {column.type})"
        # A cast straight to an integer would round 1.5.
        return _from_number(f"try_cast({value} AS DOUBLE)", column, "double")

    def read_once(value: str) -> str:
        """`read` repeats an integer's value, and each copy of a macro is slow to plan."""
        if column.kind == "decimal":
            return read(value)
        return f"list_transform([{value}], lambda number: {read('number')})[1]"

    if spelling.decimal_comma:
        with_point = "replace(" + text + ", ',', '.')"
        quick = f"CASE WHEN NOT contains({text}, '.') THEN {read(with_point)} END"
        return quick, read_once(f"comma_number({text})")
    return read(text), read_once(f"point_number({text})")


def _time_from_text(text: str, first_try: str, spelling: Spelling) -> Cast:
    # The quick reading takes 01-02-24 for the year 1.
    forgiving = f"any_time({text}, {sql.literal(spelling.date_order)})"
    quick = f"with_century({first_try})"
    return Cast(
        _milliseconds(f"coalesce({quick}, CASE WHEN {text} IS NOT NULL THEN {forgiving} END)"),
        first_try=spelling.quick_time.format(text=text),
        quick=_milliseconds(quick),
    )


def _listed_word(text: str, column: Column, *, tidied: bool = False) -> str:
    def spelt(word: str) -> str:
        return re.sub(_BETWEEN_WORDS, " ", word).rstrip() if tidied else word

    branches = " ".join(
        f"WHEN {sql.literal(spelt(word.upper()))} THEN {sql.literal(code)}"
        for word, code in column.words.items()
    )
    return f"CAST(CASE {text} {branches} END AS {column.duckdb_type})"


def _word(text: str, column: Column) -> str:
    tidied = f"regexp_replace(upper(tidy({text})), '[.,]0+$', '')"
    tidied = f"rtrim(regexp_replace({tidied}, '{_BETWEEN_WORDS}', ' ', 'g'))"
    listed = _listed_word("word", column, tidied=True)
    forgiving = f"list_transform([{tidied}], lambda word: {listed})[1]"
    return (
        f"coalesce({_listed_word(text, column)}, CASE WHEN {text} IS NOT NULL THEN {forgiving} END)"
    )
