"""The embedded warehouse's tables, as DuckDB views over its files."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.files import PARTIAL_SUFFIX, replacing
from taxi_assets.settings import Settings
from taxi_assets.staging.trips_scan import scan, scan_trips
from taxi_assets.warehouse.columns import DAILY_TOTALS, ZONES_TABLE
from taxi_assets.warehouse.folder import FleetFolder

VIEWS_FILE = "taxi.duckdb"
_TOTALS = {column.name: column.type for column in DAILY_TOTALS}


def view_queries(settings: Settings, contracts: Iterable[Contract]) -> dict[str, Callable[[], str]]:
    """Each table's name, with a function that writes its query."""
    return {ZONES_TABLE: partial(_zones, settings)} | {
        table: partial(_view, layer, settings, contract)
        for contract in contracts
        for layer, table in contract.tables.items()
    }


def zones_file(settings: Settings) -> Path:
    return settings.data_dir / "warehouse" / "zones.jsonl"


def no_rows_file(settings: Settings) -> Path:
    return settings.data_dir / "warehouse" / "no_rows.parquet"


def create_view(db: sql.Duck, table: str, query: str) -> None:
    db.execute(f"CREATE SCHEMA IF NOT EXISTS {table.partition('.')[0]}")
    db.execute(f"CREATE VIEW {table} AS {query}")


def write_views_file(settings: Settings, contracts: Iterable[Contract]) -> None:
    """The views find new files by themselves, so this only writes when a definition changes."""
    queries = {table: query() for table, query in view_queries(settings, contracts).items()}
    target = settings.data_dir / "warehouse" / VIEWS_FILE
    stamp, digest = _stamp(settings), _place(settings) + _digest(queries)
    for left_by_a_kill in target.parent.glob(f".*{PARTIAL_SUFFIX}*"):
        left_by_a_kill.unlink()
    if target.exists() and stamp.exists() and stamp.read_text() == digest:
        return
    with replacing(target) as file, sql.connect(file=file) as db:
        db.begin()
        for table, query in queries.items():
            create_view(db, table, query)
        db.commit()
    stamp.write_text(digest)


def views_have_moved(settings: Settings) -> bool:
    """The views name their files in full, so they do not follow a folder that is restored."""
    stamp = _stamp(settings)
    if not stamp.with_name(VIEWS_FILE).exists():
        return False
    return not (stamp.exists() and stamp.read_text().startswith(_place(settings)))


def _stamp(settings: Settings) -> Path:
    return settings.data_dir / "warehouse" / f".{VIEWS_FILE}.sha256"


def _place(settings: Settings) -> str:
    return _digest([str(settings.data_dir), str(settings.bronze)])


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _zones(settings: Settings) -> str:
    return sql.render("duckdb/views/zones", file=zones_file(settings))


def _view(layer: str, settings: Settings, contract: Contract) -> str:
    folder = FleetFolder.of(settings.data_dir, contract.fleet)
    no_rows = no_rows_file(settings)

    def files(kind: str) -> str:
        # DuckDB needs one file to learn even a schema that it is given.
        pattern = sql.file_literal(folder.path / kind, "*.parquet")
        return f"[{sql.file_literal(no_rows)}, {pattern}]" if no_rows.exists() else ""

    numbers = dict.fromkeys(("raw_id", "source_line_number"), "BIGINT")
    return sql.render(
        f"duckdb/views/{layer}",
        contract=contract,
        catalog=folder.catalog,
        trips=scan_trips(contract, files("trips")),
        duplicates=scan(
            files("duplicates"), dict.fromkeys(("batch_id", "revision", "raw_id"), "BIGINT")
        ),
        reversed=scan(files("reversed"), dict.fromkeys(("batch_id", "raw_id"), "BIGINT")),
        daily=scan(files("daily"), dict.fromkeys(("batch_id", "revision"), "BIGINT") | _TOTALS),
        zones=f"({_zones(settings)})",
        text=scan(
            files("text"),
            {"batch_id": "BIGINT"}
            | numbers
            | dict.fromkeys(("malformed_line", *contract.columns), "VARCHAR"),
        ),
        layouts=[
            layout | {"files": sql.file_literal(settings.bronze / layout["folder"], "*/*.parquet")}
            for layout in (folder.layouts() if layer == "raw" else ())
        ],
    )
