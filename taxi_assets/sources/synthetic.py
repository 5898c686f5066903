"""Synthetic yellow months in the TLC's layout, with the faults that real months have."""

from pathlib import Path

from taxi_assets import sql
from taxi_assets.files import replacing


def write_synthetic_month(target: Path, month: str, rows: int, seed: int = 0) -> None:
    """The same arguments give the same trips."""
    query = sql.render("duckdb/synthetic_month", month=month, rows=rows, seed=seed)
    with replacing(target) as partial, sql.connect() as db:
        db.execute(f"COPY ({query}) TO {sql.literal(partial)} (FORMAT parquet, COMPRESSION zstd)")
