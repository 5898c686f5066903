"""Marts: the daily totals of core, and the days on which most trips are missing."""

from dataclasses import asdict, dataclass
from datetime import date
from statistics import median

from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import CoreMonth
from taxi_assets.months import days_of, utc_now
from taxi_assets.runtime.locks import Locks
from taxi_assets.stages.fleet_months import refresh_fleet_months
from taxi_assets.warehouse.base import Warehouse

# Christmas and blizzards keep about 40% of a usual day; lost data leaves far less.
HOLE_SHARE = 0.25
_TOO_FEW_TO_TELL = 100


def refresh_marts(
    locks: Locks, warehouse: Warehouse, contract: Contract, month: str
) -> list[CoreMonth]:
    """Total this month, and any other that has changed in core. Returns them all."""
    ledger = warehouse.ledger
    with locks.core(contract.fleet):
        due = [
            one
            for one in ledger.core_months(fleet=contract.fleet)
            if one.source_month == month or one.mart_version != one.data_version
        ]
        refresh_fleet_months(locks, warehouse)
        for one in due:
            with warehouse.total_by_day(contract, one.source_month) as files:
                stored = list(map(asdict, files))
                ledger.update_core_month(contract.fleet, one.source_month, mart_files=stored)
            ledger.update_core_month(
                contract.fleet, one.source_month, mart_version=one.data_version
            )
    return due


@dataclass(frozen=True)
class DailyVolume:
    trips: dict[date, int]  # for every day of the month that is over
    is_whole_month: bool  # a sample or a trial has holes by nature

    @classmethod
    def of(cls, warehouse: Warehouse, contract: Contract, month: str) -> "DailyVolume":
        counted = warehouse.daily_trips(contract, month)
        days = [day for day in days_of(month) if day < utc_now().date()]
        whole = any(b.is_whole_month for b in warehouse.ledger.current(contract.fleet, month))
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
