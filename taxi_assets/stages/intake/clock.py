"""Which clock a file's times follow.

Times with no zone are New York's. A label such as `Z` leaves two readings, because exports often
add one without converting the time. The city's quietest hours can tell the two apart.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, cached_property
from math import sqrt
from typing import Literal
from zoneinfo import ZoneInfo

from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers.source_file import is_noise

Times = Literal["local", "utc"]
ByHour = Mapping[datetime, int]

_NEW_YORK = ZoneInfo("America/New_York")
_NAMES: dict[str, tzinfo] = dict.fromkeys(("EST", "EDT", "ET"), _NEW_YORK)
_NAMES |= dict.fromkeys(("Z", "UTC", "GMT"), UTC)
_OFFSET = re.compile(r"([+-])(\d\d?):?(\d\d)?$")
_QUIETEST = 1  # of the day's eight stretches of three hours: from three to six in the morning
_BEYOND_CHANCE = 3.3  # standard deviations, which chance passes once in 2,000 times


@dataclass(frozen=True)
class Clock:
    times: Times | None = None  # if somebody has said
    decision: str | None = None
    warning: str | None = None

    @classmethod
    def given(cls, times: Times, by: str) -> "Clock":
        what = "converted to New York's" if times == "utc" else "taken as written"
        return cls(times, f"times are {what}, {by}")


@dataclass(frozen=True)
class ZoneLabels:
    """A file's pickups in each hour as it is written, by their label. `""` is no label."""

    pickups: Mapping[str, ByHour] = field(default_factory=dict)

    def choose_clock(self, standing: Clock, *, is_official: bool) -> Clock:
        """For a file that came with no `--times`. `standing` is the contract's or the setting's."""
        doubtful, rows = self._doubtful, self._rows
        label = max(doubtful, key=lambda one: sum(doubtful[one].values()), default="")
        count = sum(sum(hours.values()) for hours in doubtful.values())
        if not count or (count < rows and is_noise(count, rows)):
            return self._as_new_yorks(count, label, is_official)
        written, converted = _both_readings(doubtful)
        if is_official and not _shows(converted, written):
            return Clock(None, f"times are New York's, like all the TLC's, though labelled {label}")
        unlabelled = sum(self.pickups.get("", {}).values())
        if standing.times == "local" or (standing.times and is_noise(unlabelled, rows)):
            return standing
        if _shows(written, converted):
            why = "since they are quietest from 3 to 6 as written"
            return Clock(None, f"times are New York's, though labelled {label}, {why}")
        which = "Its times are" if count == rows else f"{count:,} of its {rows:,} pickups are"
        raise Refusal(
            Cause.AMBIGUOUS,
            f"{which} labelled {label}. Exports often add that to New York's times, but its busy "
            "and quiet hours do not show that this one did.",
            "Run `taxi quarantine release {batch} --times utc` to convert them, or with "
            "`--times local` to take them as written. To answer for every such file, set "
            "TAXIPIPELINE_ZONED_TIMES, or `times` in a source's contract."
            if is_noise(unlabelled, rows)
            else "Load the rows with a label and those without as two files or, if all are New "
            "York's, run `taxi quarantine release {batch} --times local`.",
        )

    def zones_to_convert_from(self) -> dict[str, str]:
        """Each label that does not mean UTC, with its zone. An offset is counted from UTC."""
        zones = {label: _zone(label) for label in self.pickups if label}
        for label, zone in zones.items():
            if zone is None:
                raise Refusal(
                    Cause.AMBIGUOUS,
                    f"Its times are labelled {label[:60]!r}, which is no known zone.",
                    "Export them in UTC, or in New York's time, and load it again.",
                )
        return {
            label: zone.key if isinstance(zone, ZoneInfo) else "UTC"
            for label, zone in zones.items()
            if zone != UTC
        }

    @cached_property
    def _rows(self) -> int:
        return sum(sum(hours.values()) for hours in self.pickups.values())

    @cached_property
    def _doubtful(self) -> dict[str, ByHour]:
        """The pickups whose label would move them. New York's own offset does not."""
        moved = {
            label: {hour: n for hour, n in hours.items() if _in_new_york(hour, label) != hour}
            for label, hours in self.pickups.items()
            if label
        }
        return {label: hours for label, hours in moved.items() if hours}

    def _as_new_yorks(self, ignored: int, label: str, is_official: bool) -> Clock:
        if ignored:
            return Clock(None, f"times are New York's, with the {ignored:,} labelled {label}")
        if any(self.pickups):
            return Clock(None, "times are New York's, as they are labelled")
        written, converted = _both_readings({"UTC": self.pickups.get("", {})})
        if is_official or not (all(written) and _is_quieter(converted, written)):
            return Clock()
        return Clock(
            decision="times are New York's, since they have no zone, though their rhythm is odd",
            warning="Its times are taken as New York's, but it is busier from 3 to 6 in the "
            "morning than a few hours later. If they are UTC, load it again with `--times utc`.",
        )


def _both_readings(pickups: Mapping[str, ByHour]) -> tuple[list[int], list[int]]:
    """The pickups in each three hours of the day: as written, and as their labels say."""
    written, converted = Counter[int](), Counter[int]()
    for label, hours in pickups.items():
        for hour, count in hours.items():
            written[hour.hour // 3] += count
            converted[(_in_new_york(hour, label) or hour).hour // 3] += count
    return [written[at] for at in range(8)], [converted[at] for at in range(8)]


def _shows(reading: list[int], other: list[int]) -> bool:
    """A file of only some hours, such as a shift or a shuttle, would seem quiet in the rest."""
    return 0 < reading[_QUIETEST] == min(reading) and _is_quieter(reading, other)


def _is_quieter(reading: list[int], other: list[int]) -> bool:
    few, many = reading[_QUIETEST], other[_QUIETEST]
    return many >= 2 * few and many - few > _BEYOND_CHANCE * sqrt(many + few)


def _in_new_york(hour: datetime, label: str) -> datetime | None:
    zone = _zone(label)
    if zone is None or not datetime.min.year < hour.year < datetime.max.year:
        return None
    return hour.replace(tzinfo=zone).astimezone(_NEW_YORK).replace(tzinfo=None)


@cache
def _zone(label: str) -> tzinfo | None:
    try:
        if offset := _OFFSET.search(label):
            sign, hours, minutes = offset.groups("0")
            return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
        return _NAMES.get(label.upper()) or ZoneInfo(label)
    except (KeyError, ValueError, OSError):
        return None
