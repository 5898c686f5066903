"""A month's trips day by day, and the days on which most of them are missing."""

from dataclasses import dataclass
from datetime import date
from statistics import median

from taxi_assets.loading.month import MonthLoad
from taxi_assets.months import days_of, utc_now

# Christmas and blizzards keep about 40% of a usual day; lost data leaves far less.
HOLE_SHARE = 0.25
_TOO_FEW_TO_TELL = 100


@dataclass(frozen=True)
class DailyVolume:
    trips: dict[date, int]  # for every day of the month that is over
    is_whole_month: bool  # a sample or a trial has holes by nature

    @classmethod
    def of(cls, load: MonthLoad) -> "DailyVolume":
        counted = load.pipeline.warehouse.daily_trips(load.contract, load.month)
        days = [day for day in days_of(load.month) if day < utc_now().date()]
        whole = any(batch.is_whole_month for batch in load.current())
        return cls(dict.fromkeys(days, 0) | dict(sorted(counted.items())), whole)

    @property
    def holes(self) -> list[str]:
        busy = [trips for trips in self.trips.values() if trips]
        usual = median(busy) if busy else 0
        if not self.is_whole_month or usual < _TOO_FEW_TO_TELL:
            return []
        return [
            f"{day} has {trips:,} trips, {trips / usual:.0%} of the usual {usual:,.0f}."
            for day, trips in self.trips.items()
            if trips < HOLE_SHARE * usual
        ]
