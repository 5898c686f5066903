"""taxi.duckdb, which has only views: a reader of a DuckDB file locks its writers out."""

import hashlib
from collections.abc import Collection
from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.settings import Settings
from taxi_assets.storage.files import replacing, sha256_of, shipped
from taxi_assets.warehouse.delta.folder import WarehouseFolder
from taxi_assets.warehouse.delta.views import FleetViews, create_view, view_queries
from taxi_assets.warehouse.shared_views import CODE_TABLES
from taxi_assets.warehouse.small_tables import SMALL_TABLES


def write_views_file(settings: Settings, contracts: Collection[Contract]) -> None:
    """The views find new files by themselves, so this only writes when a definition changes."""
    folder = WarehouseFolder.of(settings.data_dir)
    fleets = [FleetViews(settings, contract, lasting=True) for contract in contracts]
    sources = [*shipped("sql").glob("duckdb/views/*"), *shipped("sql").glob("*.sql")]
    templates = [path.read_bytes() for path in sorted(sources)]
    inputs = [
        settings.data_dir,
        settings.bronze,
        templates,
        SMALL_TABLES,
        CODE_TABLES,
        [(f.contract, f.layouts) for f in fleets],
    ]
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()
    if _stamp(folder)[0] == digest and not _missing(folder):
        return
    for file in _small_tables(folder):
        file.touch()
    folder.no_lines.touch()
    _create_views(folder, digest, settings, contracts)


def _create_views(
    folder: WarehouseFolder, digest: str, settings: Settings, contracts: Collection[Contract]
) -> None:
    with replacing(folder.views) as file, sql.connect(file=file) as db:
        with replacing(folder.no_rows) as no_rows:
            sql.write_parquet(db, "SELECT 0::BIGINT AS batch_id WHERE false", no_rows)
        db.begin()
        for table, query in view_queries(settings, contracts, lasting=True).items():
            create_view(db, table, query())
        db.commit()
    stamp = [digest, sha256_of(folder.views), sha256_of(folder.no_rows)]
    _stamp_file(folder).write_text(" ".join(stamp))


def damaged_views(folder: WarehouseFolder) -> list[Path]:
    stamped = zip((folder.views, folder.no_rows), _stamp(folder)[1:], strict=True)
    return _missing(folder) or [path for path, digest in stamped if sha256_of(path) != digest]


def _missing(folder: WarehouseFolder) -> list[Path]:
    needed = (folder.views, folder.no_rows, folder.no_lines, *_small_tables(folder))
    return [path for path in needed if not path.exists()]


def _small_tables(folder: WarehouseFolder) -> list[Path]:
    return [folder.small_table(table).path for table in SMALL_TABLES]


def _stamp(folder: WarehouseFolder) -> list[str]:
    """A digest of what the views were made from, and the hashes of the files."""
    path = _stamp_file(folder)
    words = path.read_text(errors="replace").split() if path.exists() else []
    return words if len(words) == 3 else ["", "", ""]


def _stamp_file(folder: WarehouseFolder) -> Path:
    return folder.views.with_name(f".{folder.views.name}.sha256")
