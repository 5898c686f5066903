"""Changes and previews as paragraphs and tables, for the terminal and for the UI alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.changes import Change

if TYPE_CHECKING:
    from taxi_assets.operations.preview import Preview
    from taxi_assets.operations.rule_changes import RuleChange

_MOST_IN_FULL = 3
_LONGEST_VALUE = 40
_NOT_IN_JSON = ("swap_id", "data_version")


@dataclass(frozen=True)
class Table:
    headers: list[str]
    rows: list[list[object]]
    right: Sequence[bool] = ()  # the columns of text that are aligned like numbers


Block = str | Table


def as_json(change: Change) -> dict[str, Any]:
    """The columns of ops.CoreChange, with shorter names for the month and the three counts."""
    short = {f"trips_{kind}": kind for kind in ("added", "removed", "changed")}
    short["source_month"] = "month"
    return {
        short.get(name, name): float(value) if isinstance(value, Decimal) else value
        for name, value in vars(change).items()
        if name not in _NOT_IN_JSON
    }


def preview_as_json(preview: "Preview") -> dict[str, Any]:
    everything = [*preview.changes, *preview.held]
    return {
        "ok": not (preview.errors or preview.held),
        **{
            kind: sum(getattr(change, f"trips_{kind}") for change in everything)
            for kind in ("added", "removed", "changed")
        },
        "changes": [as_json(one) | {"held": one in preview.held} for one in everything],
        "rules": [vars(rule) for rule in preview.rules],
        "errors": preview.errors,
    }


def in_brief(changes: Sequence[Change]) -> Table:
    """A line for each."""
    headers = ["month", "version", "cause", "added", "removed", "changed", "trips", "revenue"]
    rows: list[list[object]] = []
    for one in changes:
        _, revenue, share = one.totals.get("revenue", ("", "", ""))
        counts = [one.trips_added, one.trips_removed, one.trips_changed, one.trips_after]
        rows.append([one.source_month, one.version, one.cause, *counts, revenue, share])
    return Table([*headers, "by"], rows, [False, True, False, *[True] * 6])


def figures(change: Change) -> Iterator[Block]:
    columns = f" ({change.columns_in_words})" if change.changed_columns else ""
    yield (
        f"Trips added: {change.trips_added:,}. Removed: {change.trips_removed:,}. Changed: "
        f"{change.trips_changed:,}{columns}."
    )
    rows: list[list[object]] = [[name, *said] for name, said in change.totals.items()]
    yield Table(["", "before", "after", "by"], rows, [False, True, True, True])


def samples(change: Change, contract: Contract) -> Iterator[Block]:
    roles = contract.roles
    ride = [roles.pickup, roles.dropoff, roles.vendor]
    if pairs := change.samples.get("changed"):
        rows: list[list[object]] = []
        for pair in pairs:
            before, after = pair["before"], pair["after"]
            trip = [_line(before), _line(after), after.get(roles.pickup)]
            for name in (n for n in after if n != "trip_id" and before[n] != after[n]):
                rows.append([*trip, name, _value(before[name]), _value(after[name])])
                trip = [None] * len(trip)
        yield "Some of the changed trips, each with its batch and row:"
        yield Table(["was", "is", roles.pickup, "column", "before", "after"], rows)
    shown = [*ride, roles.pickup_zone, roles.dropoff_zone, roles.distance, *roles.revenue[:1]]
    for kind in ("removed", "added"):
        if trips := change.samples.get(kind):
            names = [name for name in shown if name and name in trips[0]]
            yield f"Some of the {kind} trips:"
            rows = [[_line(trip), *(_value(trip[name]) for name in names)] for trip in trips]
            yield Table(["batch:row", *names], rows)


def of_preview(preview: "Preview", contracts: dict[str, Contract]) -> Iterator[Block]:
    everything = sorted([*preview.changes, *preview.held], key=lambda c: (c.fleet, c.source_month))
    if len(everything) > _MOST_IN_FULL:
        yield in_brief(everything)
    # Of many months, the one that changes most stands for the rest.
    largest = sorted(everything, key=lambda c: -(c.trips_removed + c.trips_changed))[:1]
    for change in largest if len(everything) > _MOST_IN_FULL else everything:
        yield f"{change.fleet} {change.source_month}: {change.description}"
        yield from figures(change)
        yield from samples(change, contracts[change.fleet])
    yield from _of_rules(preview.rules)
    for change in (one for one in everything if one.over_limit):
        verdict = "would be held" if change in preview.held else "would go ahead as asked"
        yield f"{change.source_month} {verdict}: the change {change.over_limit}."
    if not (everything or preview.errors):
        yield "No month would change."


def _of_rules(rules: Sequence["RuleChange"]) -> Iterator[Block]:
    if not rules:
        return
    yield "Rows that break each rule, or have each flag:"
    rows: list[list[object]] = [
        [one.rule, one.rows_before, one.rows_after, "edited" if is_edited else None, one.fleet]
        for one in rules
        for is_edited in [one.condition_before != one.condition_after]
    ]
    yield Table(["rule", "before", "after", "condition", "fleet"], rows)
    for rule in rules:
        for kind, found in rule.samples.items():
            verb = "now break" if kind == "now_breaking" else "no longer break"
            condition = rule.condition_after or rule.condition_before
            yield f"Some of the rows that {verb} {rule.rule} ({condition}):"
            yield Table([*found[0]], [[_value(value) for value in row.values()] for row in found])


def _line(trip: dict[str, Any]) -> str:
    return "{}:{}".format(*divmod(trip["trip_id"], sql.TRIP_ID_STRIDE))


def _value(value: object) -> str:
    return "NULL" if value is None else str(value)[:_LONGEST_VALUE]
