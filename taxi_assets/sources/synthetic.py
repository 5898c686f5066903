"""Synthetic yellow months in the TLC's layout, with the faults that real months have."""

import io
import zipfile
from pathlib import Path

from taxi_assets import sql
from taxi_assets.months import days_of
from taxi_assets.sources.tlc.base import MONTHLY_REPORT_FILE, ZONE_LOOKUP, ZONE_SHAPES
from taxi_assets.storage.files import replacing

_FAREBOX_OF_A_TRIP = 22.6  # dollars, on average


def write_synthetic_month(target: Path, month: str, rows: int, seed: int = 0) -> None:
    """The same arguments give the same trips."""
    query = sql.render("duckdb/synthetic_month", month=month, rows=rows, seed=seed)
    with replacing(target) as partial, sql.connect() as db:
        db.execute(f"COPY ({query}) TO {sql.literal(partial)} (FORMAT parquet, COMPRESSION zstd)")


def write_synthetic_reference(trip_data: Path, rows: dict[str, int]) -> None:
    """Beside a mirror's folder of trips. `rows` has the size of each of its yellow months."""
    zones = [f"{n},Borough {n % 5 + 1},Synthetic zone {n},Yellow" for n in range(1, 266)]
    a_day = {month: count // len(days_of(month)) for month, count in rows.items()}
    report = [f"{month},Yellow,{n},{n * _FAREBOX_OF_A_TRIP:.0f}" for month, n in a_day.items()]
    for name, lines in (
        (ZONE_LOOKUP, ["LocationID,Borough,Zone,service_zone", *zones]),
        (MONTHLY_REPORT_FILE, ["Month/Year,License Class,Trips Per Day,Farebox Per Day", *report]),
    ):
        with replacing((trip_data / name).resolve()) as partial:
            partial.write_text("\n".join(lines) + "\n", "utf-8")
    _write_squares((trip_data / ZONE_SHAPES).resolve())


def _write_squares(target: Path) -> None:
    """Zones 1 to 263 as squares of 0.02 degrees, in rows of 19 from 74.2 west, 40.5 north."""
    import pyproj
    import shapefile

    parts = {kind: io.BytesIO() for kind in ("shp", "dbf")}
    with shapefile.Writer(**parts) as writer:
        writer.field("LocationID", "N")
        for number in range(263):
            x, y = -74.2 + number % 19 * 0.02, 40.5 + number // 19 * 0.02
            writer.poly([[(x, y), (x, y + 0.02), (x + 0.02, y + 0.02), (x + 0.02, y), (x, y)]])
            writer.record(number + 1)
    with replacing(target) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr("taxi_zones.prj", pyproj.CRS(4326).to_wkt())
        for kind, content in parts.items():
            archive.writestr(f"taxi_zones.{kind}", content.getvalue())
