"""Synthetic yellow months in the TLC's layout, with the faults that real months have."""

from pathlib import Path

from taxi_assets import sql
from taxi_assets.files import replacing


def write_synthetic_month(target: Path, month: str, rows: int, seed: int = 0) -> None:
    """The same arguments give the same trips."""
    query = sql.render("duckdb/synthetic_month", month=month, rows=rows, seed=seed)
    with replacing(target) as partial, sql.connect() as db:
        db.execute(f"COPY ({query}) TO {sql.literal(partial)} (FORMAT parquet, COMPRESSION zstd)")


def write_synthetic_zones(target: Path) -> None:
    lines = [
        f"{number},Borough {number % 5 + 1},Synthetic zone {number},Yellow\n"
        for number in range(1, 266)
    ]
    with replacing(target) as partial:
        partial.write_text("LocationID,Borough,Zone,service_zone\n" + "".join(lines), "utf-8")
