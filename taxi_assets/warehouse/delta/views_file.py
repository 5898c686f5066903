"""taxi.duckdb and its listings. It has only views, since a reader of it locks its writers out."""

import hashlib
import json
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.settings import Settings
from taxi_assets.storage.files import (
    PARTIAL_SUFFIX,
    bytes_if_there,
    replacing,
    sha256_of,
    shipped,
    write_whole,
)
from taxi_assets.warehouse.catalog import SHARED_TABLES
from taxi_assets.warehouse.delta.folder import ViewsFolder, WarehouseFolder
from taxi_assets.warehouse.delta.table import Snapshot
from taxi_assets.warehouse.delta.views import (
    Entry,
    FleetViews,
    Views,
    comment_on_views,
    create_view,
)
from taxi_assets.warehouse.shared_views import CODE_TABLES

_SECONDS_TO_OPEN_A_LISTING = 60  # for a query that has found it


def list_stages(folder: ViewsFolder, fleet: str, entries: Sequence[Entry]) -> None:
    listing = folder.stages_listing(fleet)
    for parent in (folder.path, listing.parent):
        for left_by_a_kill in parent.glob(f".*{PARTIAL_SUFFIX}*"):
            left_by_a_kill.unlink()
    text = "".join(json.dumps(entry) + "\n" for entry in entries).encode()
    if text != bytes_if_there(listing):
        write_whole(listing, text)


def list_table(folder: ViewsFolder, table: str, snapshot: Snapshot) -> None:
    """A listing never changes, so a query sees one version of the table, whole."""
    listings = folder.table_listings(table)
    if not is_listed(folder, table, snapshot):
        number = max((int(path.stem) + 1 for path in listings.glob("*.jsonl")), default=0)
        write_whole(listings / f"{number:012}.jsonl", _listing(snapshot))
    for old, successor in pairwise(sorted(listings.glob("*.jsonl"))):
        with suppress(PermissionError):  # Windows refuses while a reader has it open
            is_due = time.time() - successor.stat().st_mtime >= _SECONDS_TO_OPEN_A_LISTING
            if is_due or not _is_json(old):
                old.unlink()
    for left_by_a_kill in listings.glob(f".*{PARTIAL_SUFFIX}"):
        left_by_a_kill.unlink()


def is_listed(folder: ViewsFolder, table: str, snapshot: Snapshot) -> bool:
    listings = sorted(folder.table_listings(table).glob("*.jsonl"))
    if not listings:
        return snapshot.version < 0
    return listings[-1].read_bytes() == _listing(snapshot) and all(map(_is_json, listings[:-1]))


def _listing(snapshot: Snapshot) -> bytes:
    return json.dumps({"files": sorted(p.rpartition("/")[2] for p in snapshot.files)}).encode()


def _is_json(path: Path) -> bool:
    with suppress(ValueError):
        return bool(json.loads(path.read_bytes()))
    return False


def write_views_file(
    settings: Settings, tables: WarehouseFolder, contracts: Collection[Contract]
) -> None:
    """The views find new files by themselves, so this only writes when a definition changes."""
    folder, views = ViewsFolder(settings), Views(settings, tables, lasting=True)
    fleets = [FleetViews(views, contract) for contract in contracts]
    sources = [*shipped("sql").glob("duckdb/views/*"), *shipped("sql").glob("*.sql")]
    templates = [path.read_bytes() for path in sorted(sources)]
    inputs = [
        settings.data_dir,
        settings.bronze,
        templates,
        SHARED_TABLES,
        CODE_TABLES,
        [(f.contract, f.layouts) for f in fleets],
    ]
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()
    if _stamp(folder)[0] != digest or _missing(folder):
        folder.no_lines.touch()
        _create_views(folder, digest, views, contracts)


def _create_views(
    folder: ViewsFolder, digest: str, views: Views, contracts: Collection[Contract]
) -> None:
    with replacing(folder.views) as file, sql.connect(file=file) as db:
        with replacing(folder.no_rows) as no_rows:
            sql.write_parquet(db, "SELECT 0::BIGINT AS batch_id WHERE false", no_rows)
        db.begin()
        for table, query in views.queries(contracts).items():
            create_view(db, table, query())
        comment_on_views(db, [FleetViews(views, one).contract for one in contracts])
        db.commit()
    stamp = [digest, sha256_of(folder.views), sha256_of(folder.no_rows)]
    _stamp_file(folder).write_text(" ".join(stamp))


def damaged_views(folder: ViewsFolder) -> list[Path]:
    stamped = zip((folder.views, folder.no_rows), _stamp(folder)[1:], strict=True)
    return _missing(folder) or [path for path, digest in stamped if sha256_of(path) != digest]


def _missing(folder: ViewsFolder) -> list[Path]:
    return [path for path in (folder.views, folder.no_rows, folder.no_lines) if not path.exists()]


def _stamp(folder: ViewsFolder) -> list[str]:
    """A digest of what the views were made from, and the hashes of the files."""
    words = bytes_if_there(_stamp_file(folder)).decode(errors="replace").split()
    return words if len(words) == 3 else ["", "", ""]


def _stamp_file(folder: ViewsFolder) -> Path:
    return folder.views.with_name(f".{folder.views.name}.sha256")
