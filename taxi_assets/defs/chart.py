"""The small chart of a month's daily trips that the UI shows."""

import base64
from datetime import date

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 640, 190, 64, 26, 22


def daily_chart(trips: dict[date, int]) -> str:
    """Markdown with an SVG image. A charting library would add a second to every run."""
    most = max([1, *trips.values()])
    step, tall, base = (_WIDTH - _LEFT - 8) / 31, _HEIGHT - _TOP - _BOTTOM, _HEIGHT - _BOTTOM
    parts = [
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="6" fill="white"/>',
        f'<text x="{_LEFT}" y="15" font-weight="bold">Trips a day (weekends lighter)</text>',
    ]
    for share in (0, 0.5, 1):
        y = base - tall * share
        parts.append(f'<path d="M{_LEFT} {y}H{_WIDTH - 8}" stroke="#ddd"/>')
        parts.append(
            f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{most * share:,.0f}</text>'
        )
    for day, count in trips.items():
        x, height = _LEFT + step * (day.day - 1), tall * count / most
        colour = "#9db4e8" if day.weekday() >= 5 else "#3f66c6"
        parts.append(
            f'<rect x="{x + 2:.0f}" y="{base - height:.1f}" width="{step - 4:.0f}" '
            f'height="{height:.1f}" fill="{colour}"/>'
        )
        if day.day % 2:
            parts.append(
                f'<text x="{x + step / 2:.0f}" y="{base + 15}" '
                f'text-anchor="middle">{day.day}</text>'
            )
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'font-family="sans-serif" font-size="11" fill="#333">{"".join(parts)}</svg>'
    )
    return f"![Trips a day](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"
