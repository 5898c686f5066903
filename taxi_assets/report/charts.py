"""The report's charts over time, most as Plotly figures. The page adds its theme's colours."""

import html
import math
from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta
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
_SMALLEST_IN_A_CHART = 0.05  # a month's busiest day, as a share of the chart's


def _figure(traces: list[Figure], height: int, x: Figure, y: Figure, **layout: Any) -> Figure:
    axis = {"zeroline": False, "automargin": True, "ticklabelstandoff": 5, "fixedrange": True}
    x = x | {"showgrid": False, "tickangle": 0}
    common = {"showlegend": False, "height": height, "margin": {"l": 8, "r": 28, "t": 8, "b": 8}}
    return {"data": traces, "layout": common | {"xaxis": axis | x, "yaxis": axis | y} | layout}


def rule_share(fleet: FleetFigures, codes: tuple[str, ...], tolerance: float) -> Figure:
    """A bar for each month that is loaded, however far apart they are."""
    months = [one.name for one in fleet.loaded]
    shares = [sum(one.by_code[code] for code in codes) / (one.rows or 1) for one in fleet.loaded]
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
    """A chart for each stretch of months, by its title. Each has its own scale."""
    stretches = _stretches({one.name: max(one.days.values()) for one in fleet.loaded})
    return {
        " to ".join(dict.fromkeys((run[0], run[-1]))): _daily_volume(fleet, run)
        for run in sorted(stretches)
    }


def _stretches(peaks: dict[str, int]) -> list[list[str]]:
    """Months that would look empty beside their neighbours get a stretch of their own."""
    found = []
    for run in consecutive(peaks, _LONGEST_GAP_IN_A_CHART):
        least = _SMALLEST_IN_A_CHART * max(peaks[month] for month in run)
        large = [month for month in run if peaks[month] >= least]
        found += consecutive(large, _LONGEST_GAP_IN_A_CHART)
        found += _stretches({month: peaks[month] for month in run if peaks[month] < least})
    return found


def day_bars(days: Mapping[date, int], highest: int) -> str:
    """An SVG path, with 10 units for each day of a month and 100 for its highest.

    A Plotly figure for every month would make a long history slow to open.
    """
    return "".join(
        f"M{day.day * 10 - 5} 100v-{max(1, 100 * trips // (highest or 1))}"
        for day, trips in days.items()
    )


def _daily_volume(fleet: FleetFigures, months: list[str]) -> Figure:
    first, after = bounds(months[0])[0], bounds(months[-1])[1]
    trips = [fleet.daily_trips.get(first + timedelta(n)) for n in range((after - first).days)]
    highest = 1.05 * max(1, *(count or 0 for count in trips))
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
        220 if is_long else 170,
        {"type": "date", "nticks": 6, "tickformat": "%b<br>%Y" if len(months) > 3 else "%e %b"},
        {"range": [0, highest], "tickformat": "~s", "dtick": 1 if highest < 5 else None},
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
