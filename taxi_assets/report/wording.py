"""How the page writes numbers, and the messages that have commands in them."""

import re
from decimal import Decimal

from markupsafe import Markup, escape

from taxi_assets.errors import for_the_demo

Number = float | Decimal


def number(value: Number) -> str:
    return f"{value:,.0f}"


def compact(value: Number) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(float(value)) >= size * 0.9995:
            return f"{float(value) / size:.3g}{letter}"
    return f"{value:.0f}"


def dollars(amount: Number | None) -> str:
    if amount is None:
        return "n/a"
    return f"{'-' if round(amount) < 0 else ''}${abs(amount):,.0f}"


def percent(share: float) -> str:
    return "<0.01%" if 0 < share < 0.00005 else f"{share:.2%}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def message(text: str, *, is_demo: bool) -> Markup:
    """Escaped, since it can quote a file. What is between backticks becomes code."""
    escaped = str(escape(for_the_demo(text) if is_demo else text))
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escaped))
