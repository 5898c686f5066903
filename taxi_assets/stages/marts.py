"""Marts: the daily totals of core, and each month's account and verdict."""

from dataclasses import asdict

from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import CoreMonth
from taxi_assets.runtime.locks import Locks
from taxi_assets.stages.fleet_months import refresh_fleet_months
from taxi_assets.warehouse.base import Warehouse


def refresh_marts(
    locks: Locks, warehouse: Warehouse, contract: Contract, month: str
) -> list[CoreMonth]:
    """Total this month, and any other that has changed in core. Returns them all."""
    ledger, fleet = warehouse.ledger, contract.fleet
    with locks.core(fleet):
        due = [
            one
            for one in ledger.core_months(fleet=fleet)
            if one.source_month == month or one.mart_version != one.data_version
        ]
        for one in due:
            with warehouse.total_by_day(contract, one.source_month) as files:
                ledger.update_core_month(fleet, one.source_month, mart_files=[*map(asdict, files)])
        refresh_fleet_months(locks, warehouse, {(fleet, one.source_month) for one in due})
        for one in due:  # last, so that the next run finishes after a kill
            ledger.update_core_month(fleet, one.source_month, mart_version=one.data_version)
    return due
