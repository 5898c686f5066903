"""Each chart of the report, as a Plotly figure."""

import calendar
import html
from datetime import timedelta
from typing import Any

from taxi_assets.months import month_range
from taxi_assets.report.figures import FleetFigures

Figure = dict[str, Any]
_BLUE, _PALE, _RED, _AMBER, _GRID = "#2f5fc4", "#a9bfee", "#c8372d", "#e3a008", "#e8ebf0"


def _figure(
    traces: list[Figure],
    height: int,
    x: Figure | None = None,
    y: Figure | None = None,
    **layout: Any,
) -> Figure:
    axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True, "ticklabelstandoff": 5}
    common = {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#39414f"},
        "showlegend": False,
    }
    sizes = {"height": height, "margin": {"l": 8, "r": 14, "t": 8, "b": 8}}
    return {
        "data": traces,
        "layout": common | sizes | {"xaxis": axis | (x or {}), "yaxis": axis | (y or {})} | layout,
    }


def _bars(
    labels: list[str], values: list[Any], texts: list[str], colours: object, height: int
) -> Figure:
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": values,
        "y": [html.escape(label, quote=False) for label in labels],
    }
    style = {
        "text": texts,
        "textposition": "auto",
        "hoverinfo": "skip",
        "marker": {"color": colours},
    }
    return _figure(
        [trace | style],
        height,
        {"visible": False},
        {"autorange": "reversed", "type": "category", "showgrid": False},
    )


def coverage(fleet: FleetFigures) -> Figure:
    years = [
        str(year) for year in range(int(min(fleet.months)[:4]), int(max(fleet.months)[:4]) + 1)
    ]
    grid = [[f"{year}-{number:02}" for number in range(1, 13)] for year in years]
    warned = {breach["month"] for breach in fleet.breaches}

    def state(month: str) -> int:
        return (
            0
            if month not in fleet.months
            else 3
            if month in warned
            else 1
            if month in fleet.incomplete
            else 2
        )

    colours = ["#f1f3f6", _PALE, _BLUE, _AMBER]
    trace = {
        "type": "heatmap",
        "x": list(calendar.month_abbr)[1:],
        "y": years,
        "z": [[state(month) for month in row] for row in grid],
        "text": [
            [compact(fleet.months[m]["loaded"]) if m in fleet.months else "" for m in row]
            for row in grid
        ],
        "texttemplate": "%{text}",
        "textfont": {"size": 11},
        "hoverinfo": "skip",
        "colorscale": [
            [(n + edge) / 4, colour] for n, colour in enumerate(colours) for edge in (0, 1)
        ],
    } | {"zmin": -0.5, "zmax": 3.5, "xgap": 2, "ygap": 2, "showscale": False}
    hidden = {"showgrid": False, "ticks": ""}
    return _figure(
        [trace],
        36 + 24 * len(years),
        hidden | {"side": "top"},
        hidden | {"autorange": "reversed", "type": "category"},
    )


def funnel(fleet: FleetFigures) -> Figure:
    read, loaded = fleet.total("read"), fleet.total("loaded")
    stages = {"Read": read, "Valid": fleet.total("cleaned"), "Loaded, without duplicates": loaded}
    if fleet.contract.reversals:
        stages["Counted, without reversals"] = fleet.mart_trips
    texts = [f"{rows:,}  ({rows / read:.2%})" for rows in stages.values()]
    return _bars(list(stages), list(stages.values()), texts, _BLUE, 16 + 44 * len(stages))


def rule_share(fleet: FleetFigures, codes: tuple[str, ...], tolerance: float) -> Figure:
    months = month_range(min(fleet.months), max(fleet.months))
    shares = [fleet.share(month, codes) if month in fleet.months else None for month in months]
    trace = {
        "type": "bar",
        "x": months,
        "y": shares,
        "hovertemplate": "%{x|%Y-%m}: %{y:.3%}<extra></extra>",
    }
    colours = [_RED if share and share > tolerance else _BLUE for share in shares]
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": tolerance, "y1": tolerance}
    step = next(n for n in (1, 2, 3, 6, 12, 24, 48, 96) if len(months) / n <= 5)
    return _figure(
        [trace | {"marker": {"color": colours}}],
        130,
        {
            "type": "date",
            "dtick": f"M{step}",
            "tickformat": "%Y" if step >= 12 else "%b %Y",
            "showgrid": False,
            "tickangle": 0,
        },
        {
            "tickformat": ".2~%",
            "nticks": 4,
            "range": [0, 1.15 * max(tolerance, 1e-4, *filter(None, shares))],
        },
        shapes=[line | {"line": {"color": _RED, "width": 1, "dash": "dash"}}],
        bargap=0.3 if len(months) < 40 else 0,
    )


def daily_volume(fleet: FleetFigures) -> Figure:
    first, last = min(fleet.daily_trips), max(fleet.daily_trips)
    days = [first + timedelta(n) for n in range((last - first).days + 1)]
    trips = [fleet.daily_trips.get(day) for day in days]
    line = {
        "type": "scatter",
        "mode": "lines",
        "x0": str(first),
        "dx": 86_400_000,
        "hovertemplate": "%{x|%a %d %b %Y}: %{y:,}<extra></extra>",
    }
    is_long = len(days) > 400
    traces = [
        line
        | {"y": trips, "line": {"color": _PALE if is_long else _BLUE, "width": 1 if is_long else 2}}
    ]
    if is_long:
        spans = [
            [n for n in trips[max(0, at - 14) : at + 14] if n is not None]
            for at in range(len(trips))
        ]
        means = [
            None if own is None else sum(span) // len(span)
            for own, span in zip(trips, spans, strict=True)
        ]
        traces.append(
            line
            | {
                "y": means,
                "hoverinfo": "skip",
                "hovertemplate": None,
                "line": {"color": _BLUE, "width": 2},
            }
        )
    return _figure(
        traces,
        260,
        {"type": "date", "showgrid": False},
        {"rangemode": "tozero", "tickformat": "~s"},
    )


def busiest_zones(fleet: FleetFigures) -> Figure:
    labels, trips = [name for name, _ in fleet.zones], [count for _, count in fleet.zones]
    return _bars(labels, trips, [compact(count) for count in trips], _BLUE, 16 + 23 * len(labels))


def step_times(seconds: dict[str, tuple[float, float]]) -> Figure:
    texts = [f"{usual:.2f} s (longest {longest:.2f} s)" for usual, longest in seconds.values()]
    return _bars(
        list(seconds),
        [usual for usual, _ in seconds.values()],
        texts,
        _BLUE,
        16 + 26 * len(seconds),
    )


def compact(number: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{letter}"
    return f"{number:.0f}"
