"""The files that the stages store for a fleet's batches. The ledger says which of them count.

raw       a batch's rows before typing, unless they are a whole Parquet file in Bronze
clean     its valid rows, typed, without repeats; in one file or two
repeats   its valid rows whose key an earlier line has
rejected  its other rows, typed as far as they can be, with their reasons and their text
changes   its rows that update or delete others, if its source has a key
mends     the rejected rows of other batches that its rows mend
marks     its clean rows that core sees otherwise: as duplicates, or as reversed or not
core      its clean rows with the marks applied; with no marks, the clean files serve
daily     a month's totals
"""

import json
import os
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import StoredFile
from taxi_assets.settings import Settings
from taxi_assets.storage.files import (
    bytes_if_there,
    files_below,
    has_parquet_footer,
    link_or_copy,
    name_below,
    remove,
    sha256_of,
    write_json,
)
from taxi_assets.storage.objects import ObjectPath, Place

# How long a file outlives its use, for queries that are still reading it.
GRACE_SECONDS = 15 * 60
_UNUSED = "unused.json"  # when each such file was first seen to be out of use
MARK_COLUMNS = {
    "trip_id": "BIGINT",
    "is_duplicate": "BOOLEAN",
    "duplicate_of": "BIGINT",
    "is_reversed": "BOOLEAN",
}


class Damaged(TaxiError):
    def __init__(self, path: Place) -> None:
        super().__init__(f"{path} is missing or damaged. Run `taxi verify --repair`.")
        self.path = path


def typed_columns(contract: Contract) -> dict[str, str]:
    """The columns that files of typed rows can have, with DuckDB's types."""
    return (
        dict.fromkeys(("trip_id", "batch_id", "source_raw_id"), "BIGINT")
        | {"source_month": "VARCHAR"}
        | {name: column.duckdb_type for name, column in contract.columns.items()}
        | dict.fromkeys(contract.zone_sources, "INT")
        | {"quality_flags": "VARCHAR"}
        | {"is_reversed": "BOOLEAN", "loaded_at": "TIMESTAMP", "duplicate_of": "BIGINT"}
        | dict.fromkeys(("rejection_reason", "rejected_text"), "VARCHAR")
    )


def stages_home(settings: Settings, fleet: str) -> Place:
    """SQL Server's are only a cache, and must not mix with an embedded warehouse's."""
    folder = "work/sqlserver" if settings.ledger_kind == "sqlserver" else "warehouse/stages"
    return settings.store / folder / fleet


def in_core(files: Collection[StoredFile]) -> list[StoredFile]:
    """Of a current batch's files, those that hold its trips in core."""
    return of_kind(files, "core") or of_kind(files, "clean")


def of_kind(files: Iterable[StoredFile], *kinds: str) -> list[StoredFile]:
    return [file for file in files if file.kind in kinds]


@dataclass(frozen=True)
class StageFiles:
    folder: Path
    contract: Contract
    # Where the files are kept, if `folder` only has copies of those that this step has used.
    storage: ObjectPath | None = None

    @classmethod
    def at(cls, home: Place, contract: Contract, for_copies: Path) -> "StageFiles":
        if isinstance(home, Path):
            return cls(home, contract)
        return cls(for_copies / contract.fleet, contract, home)

    @property
    def home(self) -> Place:
        return self.storage or self.folder

    def place(self, file: StoredFile) -> Place:
        return self.home / file.kind / file.name

    def path(self, file: StoredFile) -> Path:
        """The file's path on this disk. A file in object storage is downloaded first."""
        path = self.folder / file.kind / file.name
        if self.storage and not path.exists():
            link_or_copy(self.place(file), path)
        return path

    def nearest(self, file: StoredFile) -> Place:
        """For reading a little of it: its copy on this disk, if there is one."""
        path = self.folder / file.kind / file.name
        return path if path.exists() else self.place(file)

    def keep(self, kind: str, owner: int | str, written: Path, rows: int) -> StoredFile:
        """Store a file from scratch space. It counts once the ledger lists it."""
        digest = sha256_of(written)
        file = StoredFile(kind, f"{owner}-{digest[:12]}.parquet", digest, rows)
        path = self.folder / file.kind / file.name
        link_or_copy(written, path)
        written.unlink()
        path.touch()
        if self.storage:
            link_or_copy(path, self.place(file))
        return file

    def write(
        self, db: sql.Duck, scratch: Path, kind: str, owner: int | str, query: str
    ) -> StoredFile:
        written = scratch / f"{kind}.parquet"
        return self.keep(kind, owner, written, sql.write_parquet(db, query, written))

    def write_by_batch(
        self, db: sql.Duck, scratch: Path, kind: str, batch_ids: Sequence[int], query: str
    ) -> list[tuple[int, StoredFile]]:
        """The query has `batch_id`. DuckDB holds all the rows of several batches in memory."""
        if len(batch_ids) == 1:
            return [(batch_ids[0], self.write(db, scratch, kind, batch_ids[0], query))]
        copy = sql.render("duckdb/write_parquet", query=query, target=scratch / kind, by="batch_id")
        return [
            (
                owner := int(written["partition_keys"]["batch_id"]),
                self.keep(kind, owner, Path(written["filename"]), written["count"]),
            )
            for written in sql.records(db, copy)
        ]

    def are_there(self, files: Iterable[StoredFile]) -> bool:
        """Check quickly that none is missing or cut short. `taxi verify` reads every byte."""
        return all(is_whole(self.place(file)) for file in files)

    def scan(self, files: Iterable[StoredFile], only: Collection[str] = ()) -> str:
        """A relation over files of typed rows. With `only` some columns, it is planned sooner."""
        columns = typed_columns(self.contract)
        wanted = {name: kind for name, kind in columns.items() if name in (only or columns)}
        return sql.scan(map(self.path, files), wanted)

    def scan_marks(self, files: Iterable[StoredFile]) -> str:
        return sql.scan(map(self.path, of_kind(files, "marks")), MARK_COLUMNS)


def is_whole(path: Place) -> bool:
    """Object storage never shows half a file."""
    return path.exists() and (not isinstance(path, Path) or has_parquet_footer(path))


def damage_to(path: Place, sha256: str | None) -> str | None:
    if not path.is_file():
        return "is missing"
    return None if sha256_of(path) == sha256 else "has changed"


def discard(damaged: Place) -> None:
    """Emptied first, so that it cannot pass for whole under its other name, in a Delta table."""
    if isinstance(damaged, Path) and damaged.suffix == ".parquet" and damaged.exists():
        os.truncate(damaged, 0)
    remove(damaged)


def sweep(folder: Place, needed: Collection[Place], under_way: Collection[int] = ()) -> None:
    """Remove the other files below a folder, once they have been out of use for their grace.

    The batches that are `under_way` have files that the ledger does not list yet.
    """
    note, now, kept = folder / _UNUSED, time.time(), {}
    try:
        unused_since = dict(json.loads(bytes_if_there(note) or "{}"))
    except (ValueError, TypeError):
        unused_since = {"damaged": now}  # their grace begins anew
    of_those_batches = tuple(f"{batch_id}-" for batch_id in under_way)
    for path in files_below(folder):
        if path == note or path in needed or path.name.startswith(of_those_batches):
            continue
        name = name_below(folder, path)
        kept[name] = unused_since.get(name, now)
        # Windows refuses while a reader has one open; the next sweep takes it.
        with suppress(FileNotFoundError, PermissionError):
            if time.time() - max(kept[name], path.stat().st_mtime) >= GRACE_SECONDS:
                path.unlink()
                del kept[name]
    if kept != unused_since:
        write_json(note, kept) if kept else note.unlink(missing_ok=True)
