"""The tables of a few hundred rows, which are always written whole."""

from dataclasses import dataclass
from typing import Any

from taxi_assets.warehouse.columns import ZONE_COLUMNS, TableColumn

Row = dict[str, Any]


@dataclass(frozen=True)
class SmallTable:
    name: str
    key: list[str]
    columns: list[TableColumn]

    @property
    def types(self) -> dict[str, str]:
        return {column.name: column.type for column in self.columns}


def _rows_with_sums(kind: str, prefix: str, which: str) -> list[TableColumn]:
    return [
        TableColumn(kind, "BIGINT", which),
        TableColumn(f"{prefix}revenue", "DECIMAL(18,2)", "Their dollars, less what flags spoil"),
        TableColumn(f"{prefix}distance", "DECIMAL(18,3)", "Their miles, less what flags spoil"),
    ]


# For each kind of row that core's facts have: its count in FleetMonth, and its sums' prefix.
ROW_KINDS = {
    "trip": ("trips", "", "Trips in core that were not reversed"),
    "reversed": ("reversed_trips", "reversed_", "Trips in core that a negative row cancels"),
    "duplicate": ("duplicates", "duplicate_", "Valid rows whose trip another row supplies"),
    "outdated": ("outdated_rows", "outdated_", "Rows that their source updated or deleted"),
    "real_ride": ("rejected_real_rides", "real_ride_", "Rides that a rule rejected all the same"),
    "rejected": ("other_rejects", "other_reject_", "The other rejected rows"),
}

# The columns of the TLC's monthly report, each named as in its header.
REPORTED_FIGURES = {
    **dict.fromkeys(("trips_per_day", "farebox_per_day", "unique_drivers"), "BIGINT"),
    **dict.fromkeys(("unique_vehicles", "vehicles_per_day"), "BIGINT"),
    **dict.fromkeys(
        ("avg_days_vehicles_on_road", "avg_hours_per_day_per_vehicle"), "DECIMAL(12,2)"
    ),
    **dict.fromkeys(("avg_days_drivers_on_road", "avg_hours_per_day_per_driver"), "DECIMAL(12,2)"),
    "avg_minutes_per_trip": "DECIMAL(12,2)",
    "percent_of_trips_paid_with_credit_card": "DECIMAL(12,2)",
    "trips_per_day_shared": "BIGINT",
}

ZONES = SmallTable("reference.TaxiZone", ["location_id"], ZONE_COLUMNS)
MONTHLY_REPORT = SmallTable(
    "reference.TlcMonthlyReport",
    ["report_month", "license_class"],
    [
        TableColumn("report_month", "CHAR(7)", "The month"),
        TableColumn("license_class", "VARCHAR(60)", "Such as Yellow, or FHV - High Volume"),
        *(
            TableColumn(name, kind, f"The report's {name.replace('_', ' ')}")
            for name, kind in REPORTED_FIGURES.items()
        ),
    ],
)
FLEET_MONTHS = SmallTable(
    "mart.FleetMonth",
    ["fleet", "source_month"],
    [
        TableColumn("fleet", "VARCHAR(20)", "The fleet"),
        TableColumn("source_month", "CHAR(7)", "The month that its files belong to"),
        TableColumn("rows_read", "BIGINT", "The sum of the six counts that follow"),
        *(column for kind in ROW_KINDS.values() for column in _rows_with_sums(*kind)),
        TableColumn("flagged_trips", "BIGINT", "Those of `trips` that have a flag"),
        TableColumn("undated_trips", "BIGINT", "Those of `trips` that the daily mart leaves out"),
        TableColumn("revenue_left_out", "DECIMAL(18,2)", "The dollars of `trips` that flags spoil"),
        TableColumn("distance_left_out", "DECIMAL(18,3)", "The miles of `trips` that flags spoil"),
        TableColumn("tlc_reported_trips", "BIGINT", "The TLC's trips a day, times the days"),
        TableColumn("farebox", "DECIMAL(18,2)", "Revenue without tips, by the day of the pickup"),
        TableColumn("tlc_reported_farebox", "BIGINT", "The TLC's farebox a day, times the days"),
        TableColumn("state", "VARCHAR(20)", "As in `taxi status`, such as loaded or quarantined"),
        TableColumn("verdict", "VARCHAR(20)", "whole, unconfirmed, incomplete or sample"),
        TableColumn("reason", "TEXT", "Why it has that verdict"),
    ],
)
SMALL_TABLES = (ZONES, MONTHLY_REPORT, FLEET_MONTHS)
