"""The columns of the tables of trips, zones and totals, the same in both warehouses."""

from dataclasses import dataclass

from taxi_assets.contracts.model import Contract


@dataclass(frozen=True)
class TableColumn:
    name: str
    type: str
    description: str


_ADDED = {
    column.name: column
    for column in (
        TableColumn("trip_id", "BIGINT", "batch_id * 1,000,000,000 + source_raw_id"),
        TableColumn("batch_id", "BIGINT", "The row of ops.BatchControl that brought it"),
        TableColumn("raw_id", "BIGINT", "The row's position in its file, from 1"),
        TableColumn("source_raw_id", "BIGINT", "Its raw_id in landing"),
        TableColumn("source_line_number", "BIGINT", "Its line in the file; its row, for Parquet"),
        TableColumn("malformed_line", "TEXT", "The whole line, if it could not be split"),
        TableColumn("source_month", "CHAR(7)", "The month that its file belongs to"),
        TableColumn("trip_duration_minutes", "DECIMAL(14,2)", "True across the clock changes"),
        TableColumn("pickup_zone_id", "INT", "The file's zone, or else the one around its point"),
        TableColumn("dropoff_zone_id", "INT", "The file's zone, or else the one around its point"),
        TableColumn("quality_flags", "VARCHAR(255)", "The codes of its flags; NULL if it has none"),
        TableColumn("row_hash", "BINARY(32)", "SHA-256 of the typed key"),
        TableColumn("is_duplicate", "BIT", "An earlier line or another batch has this trip"),
        TableColumn("duplicate_of", "BIGINT", "The trip_id of the copy that was preferred"),
        TableColumn("is_reversed", "BIT", "A rejected, negative row cancels it"),
        TableColumn("rejection_rule", "CHAR(4)", "The first rule broken"),
        TableColumn("rejection_reason", "TEXT", "Every rule broken, with its meaning"),
        TableColumn("loaded_at", "DATETIME2(3)", "When its batch was loaded, UTC"),
    )
}
_AS_TEXT = "batch_id raw_id source_line_number malformed_line *"
_DERIVED = "trip_duration_minutes row_hash"
_LATER = "pickup_zone_id dropoff_zone_id quality_flags"  # last, as an upgrade adds them
_LAYOUTS = {
    "raw": f"{_AS_TEXT} source_month",
    "clean": f"batch_id raw_id * {_DERIVED} is_reversed is_duplicate source_month duplicate_of "
    + _LATER,
    "rejected": f"{_AS_TEXT} rejection_rule rejection_reason source_month",
    "core": f"trip_id batch_id source_raw_id source_month * {_DERIVED} is_reversed loaded_at "
    + _LATER,
}

ZONE_COLUMNS = [
    TableColumn("location_id", "INT", "The id that trips refer to"),
    TableColumn("borough", "TEXT", "The zone's borough"),
    TableColumn("zone", "TEXT", "The zone's name"),
    TableColumn("service_zone", "TEXT", "Which taxis may pick up there"),
]
DAILY_TOTALS = [
    TableColumn("pickup_date", "DATE", "The day of the pickup, whichever month's file has it"),
    TableColumn("pickup_location_id", "INT", "The trips' pickup_zone_id"),
    TableColumn("trips", "BIGINT", "Trips in core that were not reversed, and whose date is sound"),
    TableColumn("revenue", "DECIMAL(18,2)", "Dollars charged, without what flags spoil"),
    TableColumn("distance", "DECIMAL(18,3)", "Miles, without what flags spoil"),
    TableColumn("tips", "DECIMAL(18,2)", "Their recorded tips"),
]


def table_columns(contract: Contract, layer: str) -> list[TableColumn]:
    if layer == "daily":
        return DAILY_TOTALS[:2] + ZONE_COLUMNS[1:3] + DAILY_TOTALS[2:]
    own = [
        TableColumn(name, column.type if layer in ("clean", "core") else "TEXT", column.description)
        for name, column in (contract.core_columns if layer == "core" else contract.columns).items()
    ]
    absent = {"pickup_zone_id", "dropoff_zone_id"} - contract.zone_sources.keys()
    absent |= set() if contract.reversals or layer == "core" else {"is_reversed"}
    names = [name for name in _LAYOUTS[layer].split() if name not in absent]
    return [column for name in names for column in (own if name == "*" else [_ADDED[name]])]
