"""The columns of a fleet's four tables, which both warehouses have in this order."""

from dataclasses import dataclass

from taxi_assets.contract import Contract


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
        TableColumn("trip_duration_minutes", "DECIMAL(14,2)", "Dropoff less pickup"),
        TableColumn("row_hash", "BINARY(32)", "SHA-256 of the typed key"),
        TableColumn("is_duplicate", "BIT", "An earlier line or another batch has this trip"),
        TableColumn("rejection_rule", "CHAR(4)", "The first rule broken"),
        TableColumn("rejection_reason", "TEXT", "Every rule broken, with its meaning"),
        TableColumn("loaded_at", "DATETIME2(3)", "When its batch entered core, UTC"),
    )
}
_AS_TEXT = "batch_id raw_id source_line_number malformed_line *"
_LAYOUTS = {
    "raw": f"{_AS_TEXT} source_month",
    "clean": "batch_id raw_id * trip_duration_minutes row_hash is_duplicate source_month",
    "rejected": f"{_AS_TEXT} rejection_rule rejection_reason source_month",
    "core": "trip_id batch_id source_raw_id source_month * trip_duration_minutes row_hash loaded_at",
}


def table_columns(contract: Contract, layer: str) -> list[TableColumn]:
    own = [
        TableColumn(name, column.type if layer in ("clean", "core") else "TEXT", column.description)
        for name, column in contract.columns.items()
    ]
    names = _LAYOUTS[layer].split()
    return [column for name in names for column in (own if name == "*" else [_ADDED[name]])]
