"""Every table that readers are meant to use, described once: for comments, assets and dbt."""

from collections.abc import Iterable
from dataclasses import dataclass

from taxi_assets.contracts.model import Contract
from taxi_assets.warehouse.columns import TableColumn, table_columns
from taxi_assets.warehouse.shared_views import (
    ALL_TRIPS,
    ALL_TRIPS_COLUMNS,
    ZONE_MONTHS,
    ZONE_MONTHS_COLUMNS,
)
from taxi_assets.warehouse.small_tables import FLEET_MONTHS, MONTHLY_REPORT, ZONES

LAYERS = {
    "raw": "Every row of the files, as text, with its line number.",
    "clean": "The rows that pass every rule, typed, with duplicates marked.",
    "rejected": "The rows that break a rule, as text, with every reason.",
    "core": "Each valid trip once. Readers see a month's old trips or its new ones, never a mix.",
    "daily": "Trips, revenue, distance and tips by day and pickup zone, less reversed trips and "
    "what flags spoil.",
}


@dataclass(frozen=True)
class DescribedTable:
    name: str  # such as core.Trip
    description: str
    columns: list[TableColumn]

    @property
    def comments(self) -> dict[str, str]:
        return {column.name: column.description for column in self.columns if column.description}


SHARED_TABLES = [
    DescribedTable(
        ALL_TRIPS,
        "Every fleet's trips under one set of columns, less reversed trips and what flags spoil.",
        ALL_TRIPS_COLUMNS,
    ),
    DescribedTable(
        ZONE_MONTHS,
        "Trips and the parts of their fares, by month, operator and pickup zone.",
        ZONE_MONTHS_COLUMNS,
    ),
    DescribedTable(
        FLEET_MONTHS.name,
        "Every row of each month accounted for, with its verdict and the TLC's own figures.",
        FLEET_MONTHS.columns,
    ),
    DescribedTable(ZONES.name, "The TLC's taxi zones, with their boroughs.", ZONES.columns),
    DescribedTable(MONTHLY_REPORT.name, "The TLC's own monthly figures.", MONTHLY_REPORT.columns),
]


def fleet_table(contract: Contract, layer: str) -> DescribedTable:
    return DescribedTable(contract.tables[layer], LAYERS[layer], table_columns(contract, layer))


def described_tables(contracts: Iterable[Contract]) -> list[DescribedTable]:
    found = []
    for contract in contracts:
        found += [fleet_table(contract, layer) for layer in contract.tables]
        if name := contract.other_core_name:
            core = fleet_table(contract, "core")
            found.append(DescribedTable(name, f"The same as {core.name}.", core.columns))
    return found + SHARED_TABLES


def commented_tables(contracts: Iterable[Contract]) -> list[DescribedTable]:
    """Landing and staging repeat core's columns, and a first load waits for each comment."""
    tables = described_tables(contracts)
    return [table for table in tables if not table.name.startswith(("landing.", "staging."))]
