"""A rule's condition, which is DuckDB's SQL, as T-SQL with the same meaning.

The same text can mean different things: T-SQL's 1 / 2 is 0, and its 'a' equals 'A '. So DuckDB's
parser reads the condition, and only the constructs here are written out. Any other gives None.
"""

import json
import re
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from taxi_assets import sql
from taxi_assets.contracts.model import Contract

Node = dict[str, Any]

_COMPARISONS = {
    "COMPARE_EQUAL": "=",
    "COMPARE_NOTEQUAL": "<>",
    "COMPARE_LESSTHAN": "<",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
_DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_EXACT = "COLLATE Latin1_General_BIN2"


class _NoEquivalent(Exception):
    pass


class _Value(NamedTuple):
    text: str
    kind: str  # number, time or text; or null, which goes with any


def rules_as_t_sql(contract: Contract, columns: Collection[str]) -> dict[str, str | None]:
    """By code. `columns` are those of the contract's that the table has."""
    writer, found = _Writer(contract, columns), dict[str, str | None]()
    with sql.connect() as db:
        for code, rule in contract.rules.items():
            query = sql.literal(f"SELECT ({rule.reject_when}\n)")
            tree = json.loads(sql.one_row(db, f"SELECT json_serialize_sql({query})")[0])
            try:
                (node,) = tree["statements"][0]["node"]["select_list"]
                found[code] = writer.condition(node)
            except (_NoEquivalent, LookupError, ValueError):  # or the tree has another shape
                found[code] = None
    return found


class _Writer:
    def __init__(self, contract: Contract, columns: Collection[str]) -> None:
        pickup, dropoff = map(sql.bracketed, (contract.roles.pickup, contract.roles.dropoff))
        milliseconds = f"CAST(DATEDIFF_BIG(MILLISECOND, {pickup}, {dropoff}) AS FLOAT)"
        kinds = {"integer": "number", "decimal": "number"}
        self._columns = {
            name: _Value(sql.bracketed(name), kinds.get(column.kind, column.kind))
            for name, column in contract.columns.items()
            if name in columns
        } | {
            "duration_seconds": _Value(f"({milliseconds} / 1000)", "number"),
            "batch_month": _Value("CAST(source_month + '-01' AS DATETIME2(3))", "time"),
        }

    def condition(self, node: Node) -> str:
        kind, children = node["type"], node.get("children", [])
        if kind in ("CONJUNCTION_AND", "CONJUNCTION_OR"):
            word = f" {kind.removeprefix('CONJUNCTION_')} "
            return word.join(f"({self.condition(child)})" for child in children)
        if kind == "OPERATOR_NOT":
            return f"NOT ({self.condition(children[0])})"
        if kind in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
            words = kind.removeprefix("OPERATOR_").replace("_", " ")
            return f"{self._value(children[0]).text} {words}"
        if kind in _COMPARISONS:
            is_ordering = kind not in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL")
            left, right = self._compared([node["left"], node["right"]], ordered=is_ordering)
            return f"{left} {_COMPARISONS[kind]} {right}"
        if kind == "COMPARE_BETWEEN":
            parts = [node["input"], node["lower"], node["upper"]]
            return "{} BETWEEN {} AND {}".format(*self._compared(parts, ordered=True))
        if kind == "COMPARE_IN":
            one, *others = self._compared(children)
            return f"{one} IN ({', '.join(others)})"
        if kind in ("COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"):
            left, right = self._compared([node["left"], node["right"]])
            same = f"{left} = {right} OR ({left} IS NULL AND {right} IS NULL)"
            return f"CASE WHEN {same} THEN 1 ELSE 0 END = {int('NOT' in kind)}"
        if kind == "VALUE_CONSTANT" and node["literal"]["kind"] == "BOOLEAN":
            return f"1 = {int(node['literal']['text'] == 'true')}"
        raise _NoEquivalent

    def _compared(self, nodes: list[Node], *, ordered: bool = False) -> list[str]:
        texts, kind = self._alike(nodes)
        if kind != "text":
            return texts
        if ordered:
            raise _NoEquivalent
        return [f"({text} + N'|') {_EXACT}" for text in texts]  # or trailing spaces would not count

    def _alike(self, nodes: list[Node]) -> tuple[list[str], str]:
        """Values of one kind. Beside a time, a quoted constant is a time."""
        values = [self._value(node) for node in nodes]
        if any(value.kind == "time" for value in values):
            values = [
                _time(node) if value.kind == "text" else value
                for node, value in zip(nodes, values, strict=True)
            ]
        (kind,) = {value.kind for value in values} - {"null"}
        return [value.text for value in values], kind

    def _of_kind(self, kind: str, nodes: Iterable[Node]) -> list[str]:
        values = [self._value(node) for node in nodes]
        if any(value.kind != kind for value in values):
            raise _NoEquivalent
        return [value.text for value in values]

    def _value(self, node: Node) -> _Value:
        match node["type"]:
            case "COLUMN_REF":
                (name,) = node["column_names"]
                return self._columns[name.lower()]
            case "VALUE_CONSTANT":
                return _constant(node["literal"])
            case "OPERATOR_CAST" if node["type_expr"]["type_name"].upper() in ("TIMESTAMP", "DATE"):
                return _time(node["child"], node["type_expr"]["type_name"].upper() == "DATE")
            case "OPERATOR_COALESCE":
                texts, kind = self._alike(node["children"])
                return _Value(f"COALESCE({', '.join([*texts, 'NULL'])})", kind)
            case "FUNCTION":
                return self._function(node["function_name"].lower(), _arguments(node))
        raise _NoEquivalent

    def _function(self, name: str, arguments: list[Node]) -> _Value:
        if name in (*_DATE_PARTS, "dayofweek"):
            (time,) = self._of_kind("time", arguments)
            # Counted from a Sunday, since DATEPART's weekday depends on the login's language.
            weekday = f"((DATEDIFF(DAY, CAST('1900-01-07' AS DATE), {time}) % 7 + 7) % 7)"
            part = weekday if name == "dayofweek" else f"DATEPART({name.upper()}, {time})"
            return _Value(part, "number")
        if name in ("+", "-") and len(arguments) == 2 and (interval := _interval(arguments[1])):
            (time,) = self._of_kind("time", arguments[:1])
            unit, count = interval
            return _Value(f"DATEADD({unit}, {count if name == '+' else -count}, {time})", "time")
        match name, self._of_kind("number", arguments):
            case "abs" | "-", [one]:
                return _Value(f"ABS({one})" if name == "abs" else f"(- {one})", "number")
            case "+" | "-" | "*", [left, right]:
                return _Value(f"({left} {name} {right})", "number")
            case "/", [left, right]:
                return _Value(f"(CAST({left} AS FLOAT) / NULLIF({right}, 0))", "number")
        raise _NoEquivalent


def _arguments(function: Node) -> list[Node]:
    return [argument["expression"] for argument in function["arguments"]]


def _constant(literal: Node) -> _Value:
    kind, text = literal["kind"], literal.get("text", "")
    if kind == "NULL_LITERAL":
        return _Value("NULL", "null")
    if kind == "STRING" and text.isprintable():
        return _Value(f"N{sql.literal(text)}", "text")
    if kind != "STRING" and re.fullmatch(r"-?\d{0,18}\.?\d{0,9}(e-?\d{1,2})?", text):
        return _Value(text, "number")
    raise _NoEquivalent


def _time(constant: Node, only_the_day: bool = False) -> _Value:
    text = constant["literal"]["text"]
    time = datetime.fromisoformat(text[:10] if only_the_day else text)
    if time.tzinfo:
        raise _NoEquivalent
    return _Value(f"CAST('{time.isoformat()}' AS DATETIME2(6))", "time")


def _interval(node: Node) -> tuple[str, int] | None:
    """The parser turns `INTERVAL 2 HOUR` into `to_hours` of the number, inside some casts."""
    units = {f"to_{part}s": part.upper() for part in _DATE_PARTS}
    if not (unit := units.get(node.get("function_name", ""))):
        return None
    (node,) = _arguments(node)
    while node["type"] == "OPERATOR_CAST" or node.get("function_name") == "trunc":
        node = node.get("child") or _arguments(node)[0]
    return unit, int(node["literal"]["text"])
