"""Writing a query's rows as Parquet, CSV or Delta, to a disk or to object storage.

DuckDB writes the rows aside. They get their final name only once they are whole.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from duckdb import DuckDBPyRelation

from taxi_assets import sql
from taxi_assets.errors import TaxiError
from taxi_assets.operations.reading import exact_values, inert_name, inert_text, querying
from taxi_assets.runtime.scratch import folder_aside
from taxi_assets.settings import Settings
from taxi_assets.storage.files import move_whole
from taxi_assets.storage.objects import Place
from taxi_assets.warehouse.shared_views import ALL_TRIPS

if TYPE_CHECKING:
    from taxi_assets.operations.delta_export import DeltaExport
    from taxi_assets.operations.delta_files import Part

# Of mart.AllTrips. A server tells wider types, and not always the same ones.
_NUMBER_TYPES = {
    "trip_duration_minutes": "DECIMAL(14, 2)",
    **dict.fromkeys(("pickup_zone_id", "dropoff_zone_id", "passenger_count"), "INTEGER"),
    "distance": "DECIMAL(18, 3)",
    **dict.fromkeys(("fare", "tips", "revenue", "congestion_surcharge"), "DECIMAL(18, 2)"),
    **dict.fromkeys(("cbd_congestion_fee", "airport_fee", "tolls", "driver_pay"), "DECIMAL(18, 2)"),
    "wait_minutes": "DECIMAL(14, 2)",
}


def trips_query(fleets: Sequence[str], months: Sequence[str]) -> str:
    conditions = [
        f"{column} IN ({', '.join(map(sql.literal, values))})"
        for column, values in (("fleet", fleets), ("source_month", months))
        if values
    ]
    return f"SELECT * FROM {ALL_TRIPS} WHERE {' AND '.join(conditions) or '1 = 1'}"


def export_file(
    settings: Settings,
    query: str,
    target: Place,
    form: str,
    *,
    overwrite: bool,
    is_users_query: bool,
) -> int:
    """Returns the number of rows."""
    check_target(settings, target, overwrite=overwrite)
    with _rows(settings, query, is_users_query) as (db, rows):
        return write_rows(db, rows, target, form)


def check_target(settings: Settings, target: Place, *, overwrite: bool) -> None:
    _refuse_our_own(settings, target)
    if target.exists() and not overwrite:
        raise TaxiError(f"{target} exists. Name another place, or add --overwrite.")


def write_rows(db: sql.Duck, rows: DuckDBPyRelation, target: Place, form: str) -> int:
    with folder_aside(target.parent if isinstance(target, Path) else None) as folder:
        count = _copy(
            db, _for_a_spreadsheet(rows) if form == "csv" else rows, folder / "rows", form
        )
        if isinstance(target, Path):
            move_whole(folder / "rows", target)
        else:
            target.put(folder / "rows")
    return count


def export_table(
    settings: Settings,
    query: str,
    table: "DeltaExport",
    *,
    expected: "Mapping[Part, int]",
    is_users_query: bool,
) -> tuple[int, str]:
    """Returns the number of rows, and a note on what the table kept."""
    _refuse_our_own(settings, table.place)
    with _rows(settings, query, is_users_query) as (db, rows):
        # SQL Server's rows are a stream, which can be read only once.
        return table.write(db, rows, expected, can_reread=settings.ledger_kind != "sqlserver")


@contextmanager
def _rows(
    settings: Settings, query: str, is_users_query: bool
) -> Iterator[tuple[sql.Duck, DuckDBPyRelation]]:
    with querying(settings, query, settings.memory_limit_mb) as (db, rows):
        db.execute(f"SET preserve_insertion_order = {is_users_query}")
        if settings.ledger_kind == "sqlserver" and not is_users_query:
            casts = ", ".join(f"{name}::{kind} AS {name}" for name, kind in _NUMBER_TYPES.items())
            rows = rows.project(f"* REPLACE ({casts})")
        yield db, rows


def _refuse_our_own(settings: Settings, target: Place) -> None:
    ours = [settings.store / name for name in ("warehouse", "work", "landing", "quarantine")]
    for folder in (*ours, settings.bronze):
        if folder in (target.resolve(), *target.resolve().parents):
            raise TaxiError(f"{folder} is the pipeline's own. Export to another place.")


def _copy(db: sql.Duck, rows: DuckDBPyRelation, file: Path, form: str) -> int:
    rows.create_view("exported")
    options = f"FORMAT {form}, USE_TMP_FILE false"
    return int(sql.one_row(db, f"COPY exported TO {sql.literal(file)} ({options})")[0])


def _for_a_spreadsheet(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    fields = []
    for value, name, kind in zip(exact_values(rows), rows.columns, rows.types, strict=True):
        is_text = kind.id == "varchar"
        fields.append(
            f"{inert_text(value) if is_text else value} AS {sql.identifier(inert_name(name))}"
        )
    return rows.project(", ".join(fields))
