"""Printing: results to stdout, all else to stderr. Text from files cannot steer a terminal."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING

import click

from taxi_assets.errors import for_the_demo

if TYPE_CHECKING:
    from taxi_assets.operations.accounts import Block

IS_DEMO = "taxi.is_demo"  # in the `meta` of Click's context
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def say(text: str = "") -> None:
    click.echo(printable(text))


def as_typed(message: str) -> str:
    """So that its commands act on the data folder that this command does."""
    context = click.get_current_context(silent=True)
    return for_the_demo(message) if context and context.meta.get(IS_DEMO) else message


def advise(message: str) -> None:
    say(as_typed(message))


def note(text: str) -> None:
    click.echo(printable(as_typed(text)), err=True)


def error(text: str) -> None:
    note(f"error: {text}")


def say_json(content: object) -> None:
    click.echo(json.dumps(content, indent=2, default=str))


def as_size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


def say_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[bool] = ()
) -> None:
    """Numbers are aligned to the right, as are the columns marked so."""
    from tabulate import tabulate

    table = list(rows)
    right = right or [
        any(isinstance(row[at], int | Decimal) for row in table) for at in range(len(headers))
    ]
    cells = [[_cell(value) for value in row] for row in table]
    alignment = ["right" if flag else "left" for flag in right] if table else None
    say(
        tabulate(
            cells, [printable(name) for name in headers], disable_numparse=True, colalign=alignment
        )
    )


def say_blocks(blocks: Iterable["Block"]) -> None:
    """A table follows its sentence directly, and a blank line comes before each other block."""
    last = None
    for block in blocks:
        if last is not None and not (isinstance(last, str) and last.endswith(":")):
            say()
        say(block) if isinstance(block, str) else say_table(block.headers, block.rows, block.right)
        last = block


def say_fields(fields: dict[str, object]) -> None:
    width = max(map(len, fields))
    for name, value in fields.items():
        if value is not None:
            say(f"{name:<{width}}  {_cell(value)}")


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "" if value is None else printable(str(value)).replace("\n", "\\n")
