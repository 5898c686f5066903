"""Telling times in UTC from New York's, by the hours at which the city is busy and quiet.

A label such as `Z` does not tell, because exports often add one without converting the time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from math import log

# Of 1,000 pickups, those in each hour from midnight: the mean of the TLC's yellow trips of February
# 2025 and its green trips of November 2025.
_WEEKDAY = (
    *(12, 6, 3, 3, 3, 5, 20, 44, 54, 54, 51, 49),
    *(50, 55, 57, 66, 66, 76, 79, 61, 58, 52, 45, 31),
)
_WEEKEND = (
    *(45, 35, 30, 27, 15, 8, 9, 15, 20, 31, 43, 48),
    *(55, 63, 59, 57, 66, 66, 70, 55, 52, 42, 50, 42),
)
_HOURS_BEHIND_UTC = (4, 5)  # in summer and in winter
_LEAST_ODDS = 1000
# A large file that fits neither clock would reach any odds through a slight leaning.
_LEAST_ODDS_FOR_EACH_PICKUP = 1.03

Rhythm = Callable[[datetime], int]  # how busy an hour should be


def seem_to_be_utc(pickups_by_hour: Mapping[datetime, int]) -> bool:
    """Whether UTC explains the pickups far better than any rhythm that local times could have."""
    # New Year's night is busy, and its morning is quiet.
    pickups = {h: n for h, n in pickups_by_hour.items() if (h.month, h.day) != (1, 1)}
    local: list[Rhythm] = [_usual, lambda holiday: _WEEKEND[holiday.hour], lambda _: 1]
    as_local = min(_misfit(pickups, rhythm) for rhythm in local)
    as_utc = min(_misfit(pickups, _seen_in_utc(hours)) for hours in _HOURS_BEHIND_UTC)
    # A random sample's misfit is about a half for each hour. More means that the pickups come in
    # clumps, as at the head of a TLC file, and so each of them proves less.
    clumping = max(1, 2 * as_utc / max(1, len(pickups)))
    needed = clumping * log(_LEAST_ODDS), sum(pickups.values()) * log(_LEAST_ODDS_FOR_EACH_PICKUP)
    return as_local - as_utc >= max(needed)


def _usual(hour: datetime) -> int:
    return (_WEEKEND if hour.weekday() >= 5 else _WEEKDAY)[hour.hour]


def _seen_in_utc(hours_behind: int) -> Rhythm:
    return lambda hour: _usual(hour - timedelta(hours=hours_behind))


def _misfit(pickups: Mapping[datetime, int], rhythm: Rhythm) -> float:
    """How badly a rhythm explains the spread of each day's pickups, as a log-likelihood ratio.

    An hour in which no day has a pickup may have been filtered out, so it is no evidence. Nor are
    those before the first pickup and after the last.
    """
    first, last = min(pickups, default=datetime.min), max(pickups, default=datetime.min)
    covered = {hour.hour for hour in pickups}
    by_day: defaultdict[date, Counter[datetime]] = defaultdict(Counter)
    for hour, count in pickups.items():
        by_day[hour.date()][hour] = count
    total = 0.0
    for day, counts in by_day.items():
        hours = (datetime(day.year, day.month, day.day, hour) for hour in covered)
        whole = sum(rhythm(hour) for hour in hours if first <= hour <= last)
        for hour, count in counts.items():
            total += count * log(count / (counts.total() * rhythm(hour) / whole))
    return total
