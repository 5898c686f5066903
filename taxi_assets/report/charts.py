"""The report's charts over time, as Plotly figures. The page adds the colours of its theme."""

import html
import math
from collections import Counter
from datetime import timedelta
from itertools import cycle
from typing import Any

from taxi_assets.months import bounds, consecutive
from taxi_assets.report.figures import FleetFigures

Figure = dict[str, Any]
_BLUE, _PALE, _RED = "#4878dd", "rgba(72, 120, 221, 0.4)", "#dd4b40"  # legible in both themes
_OPERATOR_COLOURS = (_BLUE, "#d9679f", "#e0a92a", "#3aa57a", "#8a6fd1", "#8b95a5", _RED)
_DAYS_WITHOUT_AVERAGE = 400
_DAYS_AVERAGED = 28
_LONGEST_GAP_IN_A_CHART = 3  # months


def _figure(traces: list[Figure], height: int, x: Figure, y: Figure, **layout: Any) -> Figure:
    axis = {"zeroline": False, "automargin": True, "ticklabelstandoff": 5, "fixedrange": True}
    x = x | {"showgrid": False, "tickangle": 0}
    common = {"showlegend": False, "height": height, "margin": {"l": 8, "r": 28, "t": 8, "b": 8}}
    return {"data": traces, "layout": common | {"xaxis": axis | x, "yaxis": axis | y} | layout}


def rule_share(fleet: FleetFigures, codes: tuple[str, ...], tolerance: float) -> Figure:
    """A bar for each month that is loaded, however far apart they are."""
    months = list(fleet.months)
    shares = [fleet.share(month, codes) for month in months]
    trace = {
        "type": "bar",
        "x": months,
        "y": shares,
        "hovertemplate": "%{x}: %{y:.3%}<extra></extra>",
    }
    colours = [_RED if share and share > tolerance else _BLUE for share in shares]
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": tolerance, "y1": tolerance}
    return _figure(
        [trace | {"marker": {"color": colours}}],
        130,
        {"type": "category", "dtick": math.ceil(len(months) / 4)},
        {"tickformat": ".2~%", "nticks": 4, "range": [0, 1.15 * max(tolerance, 1e-4, *shares)]},
        shapes=[line | {"line": {"color": _RED, "width": 1, "dash": "dash"}}],
        bargap=0.3 if len(months) < 40 else 0,
    )


def daily_volumes(fleet: FleetFigures) -> dict[str, Figure]:
    """A chart for each stretch of months, by its title. They share one scale."""
    highest = 1.05 * max(1, *fleet.daily_trips.values())
    return {
        " to ".join(dict.fromkeys((run[0], run[-1]))): _daily_volume(fleet, run, highest)
        for run in consecutive(fleet.months, _LONGEST_GAP_IN_A_CHART)
    }


def _daily_volume(fleet: FleetFigures, months: list[str], highest: float) -> Figure:
    first, after = bounds(months[0])[0], bounds(months[-1])[1]
    trips = [fleet.daily_trips.get(first + timedelta(n)) for n in range((after - first).days)]
    is_long = len(trips) > _DAYS_WITHOUT_AVERAGE
    line = {"type": "scatter", "mode": "lines", "x0": str(first), "dx": 86_400_000}
    thick = {"color": _BLUE, "width": 2}
    each_day = {
        "name": "Each day",
        "y": trips,
        "line": {"color": _PALE, "width": 1} if is_long else thick,
        "hovertemplate": "%{x|%a %d %b %Y}: %{y:,}<extra></extra>",
    }
    average = {"name": "Four-week average", "line": thick, "hoverinfo": "skip"}
    return _figure(
        [line | each_day, *([line | average | {"y": _averages(trips)}] if is_long else [])],
        220,
        {"type": "date", "nticks": 6, "tickformat": "%b<br>%Y" if len(months) > 3 else "%e %b"},
        {"range": [0, highest], "tickformat": "~s"},
        showlegend=is_long,
        legend={"orientation": "h", "y": 1, "yanchor": "bottom"},
    )


def market_share(months: dict[str, Counter[str]]) -> Figure:
    """The largest operator is at the bottom."""
    operators = [name for name, _ in sum(months.values(), Counter[str]()).most_common()]
    traces = [
        {
            "type": "bar",
            "name": html.escape(operator),  # Plotly reads tags in a name
            "x": list(months),
            "y": [trips[operator] / (trips.total() or 1) for trips in months.values()],
            "marker": {"color": colour},
            "hovertemplate": "%{x}: %{y:.1%}",
        }
        for operator, colour in zip(operators, cycle(_OPERATOR_COLOURS))
    ]
    return _figure(
        traces,
        260,
        {"type": "category", "dtick": math.ceil(len(months) / 6)},
        {"tickformat": ".0%", "range": [0, 1]},
        barmode="stack",
        bargap=0.3 if len(months) < 40 else 0,
        showlegend=True,
        legend={"orientation": "h", "y": 1, "yanchor": "bottom", "traceorder": "normal"},
    )


def _averages(trips: list[int | None]) -> list[int | None]:
    half, averages = _DAYS_AVERAGED // 2, []
    for at, own in enumerate(trips):
        around = [count for count in trips[max(0, at - half) : at + half] if count is not None]
        averages.append(None if own is None else sum(around) // len(around))
    return averages


def compact(number: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{letter}"
    return f"{number:.0f}"
