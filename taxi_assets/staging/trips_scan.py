"""SQL that reads trips files (see trips_file.py)."""

from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.months import bounds


def scan(files: str, columns: dict[str, str]) -> str:
    """A relation over Parquet files, named by SQL, in which a column that a file lacks is NULL."""
    return sql.render("duckdb/scan", files=files, columns=columns)


def scan_trips(contract: Contract, files: str) -> str:
    columns = dict.fromkeys(("batch_id", "raw_id"), "BIGINT")
    columns |= {name: column.duckdb_type for name, column in contract.columns.items()}
    columns |= dict.fromkeys(("rejection_reason", "rejected_text", "unknown_words"), "VARCHAR")
    return scan(files, columns)


def file_list(*paths: Path) -> str:
    return f"[{', '.join(map(sql.file_literal, paths))}]"


def trips_in(contract: Contract, *paths: Path) -> str:
    return scan_trips(contract, file_list(*paths))


def valid_trips(contract: Contract, *paths: Path) -> str:
    return f"SELECT * FROM {trips_in(contract, *paths)} WHERE rejection_reason IS NULL"


def picked_up_in(contract: Contract, month: str) -> str:
    pickup = sql.identifier(contract.roles.pickup)
    first, after = bounds(month)
    return f"({pickup} >= TIMESTAMP '{first}' AND {pickup} < TIMESTAMP '{after}')"


def parquet(*paths: Path) -> str:
    return f"read_parquet({file_list(*paths)}, hive_partitioning = false)"
