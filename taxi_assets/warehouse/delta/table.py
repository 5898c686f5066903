"""An ordinary Delta table, whose data files are second names for files that the stages stored.

On a disk those are hard links, and in object storage copies. deltalake reads and writes the log.
"""

import json
import os
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import deltalake
from deltalake import transaction
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError

from taxi_assets.errors import TaxiError, first_line
from taxi_assets.storage.delta_lake import statistics, storage_options
from taxi_assets.storage.files import (
    PARTIAL_SUFFIX,
    files_below,
    flush,
    flush_folder,
    link_or_copy,
    name_below,
    remove,
)
from taxi_assets.storage.objects import Place, StorageError
from taxi_assets.warehouse.stage_files import Damaged, is_whole

PARTITION = "source_month"
# Each of our commits has these two, beside what Delta itself notes of it.
_NOTE, _FILE_COUNT = "taxi_assets", "taxi_assets_files"
_DELTA_TYPES = {
    "SMALLINT": "short",
    "INT": "integer",
    "BIGINT": "long",
    "VARCHAR": "string",
    "CHAR": "string",
    "TEXT": "string",
    "TIMESTAMP": "timestamp_ntz",
}
_TRIES = 3
Action = transaction.AddAction | transaction.RemoveAction


class LiveFile(NamedTuple):
    month: str  # empty in a table without partitions
    name: str  # of the stored file behind it
    size: int


class Wanted(NamedTuple):
    """A stored file that a table should have."""

    name: str
    place: Place
    nearest: Place  # the same, or a copy on this disk


@dataclass(frozen=True)
class Snapshot:
    version: int = -1  # of a table that has no log yet
    files: dict[str, LiveFile] = field(default_factory=dict)  # by their paths in the table
    columns: dict[str, str] = field(default_factory=dict)  # with Delta's types
    note: str | None = None  # what the writer last gave to describe the table

    @cached_property
    def names_by_month(self) -> dict[str, dict[str, str]]:
        """For each month, the stored file's name behind each live path."""
        months: dict[str, dict[str, str]] = {}
        for path, file in self.files.items():
            months.setdefault(file.month, {})[path] = file.name
        return months


class DeltaFolder:
    def __init__(self, path: Place, keep_days: int) -> None:
        self.path, self.log, self._keep_days = path, path / "_delta_log", keep_days
        self.comments: dict[str, str] = {}  # for the columns that a commit creates
        self._table: deltalake.DeltaTable | None = None
        self._known = Snapshot()

    @property
    def properties(self) -> dict[str, str]:
        return {
            "delta.checkpointInterval": "10",
            "delta.enableExpiredLogCleanup": "false",
            "delta.deletedFileRetentionDuration": f"interval {self._keep_days} days",
        }

    def snapshot(self, version: int | None = None) -> Snapshot:
        """The newest version, by default. Asking again reads only the commits that are new."""
        is_known = self._table and version is None
        if is_known and not self._commit_file(self._known.version + 1).exists():
            return self._known
        table, self._table = self._table, None
        try:
            if table and version is None:
                table.update_incremental()
            elif not (table := self._open(version)):
                return Snapshot()
            if table.version() != self._known.version:
                self._known = self._read(table)
        except (DeltaError, FileNotFoundError, ValueError):
            raise Damaged(self.log) from None
        except OSError as error:
            any(self.log.iterdir())  # our own client words most causes better
            raise StorageError(f"{self.path} cannot be read: {first_line(error)}.") from None
        self._table = table
        return self._known

    def _commit_file(self, version: int) -> Place:
        return self.log / f"{version:020}.json"

    def _open(self, version: int | None) -> deltalake.DeltaTable | None:
        self._known = Snapshot()
        opening = partial(deltalake.DeltaTable, str(self.path), version, storage_options(self.path))
        with suppress(TableNotFoundError):
            return opening()
        # Its log may be damaged, or its first commit may have come just now.
        return opening() if any(self.log.glob("[0-9]*[nt]")) else None

    def _read(self, table: deltalake.DeltaTable) -> Snapshot:
        adds, files = table.get_add_actions(flatten=True), {}
        if adds.num_rows:
            month = f"partition.{PARTITION}"
            months = adds[month].to_pylist() if month in adds.column_names else [""] * adds.num_rows
            found = zip(
                adds["path"].to_pylist(), months, adds["size_bytes"].to_pylist(), strict=True
            )
            files = {p: LiveFile(m, p.rpartition("/")[2].partition("_")[2], s) for p, m, s in found}
        # Delta cannot tell a commit that has lost some of its lines. The number of files does.
        # `history` could answer with a commit that came after this version.
        lines = self._commit_file(table.version()).read_bytes().splitlines()
        infos = (json.loads(line).get("commitInfo") for line in lines if b'"commitInfo"' in line)
        newest: dict[str, Any] = next(filter(None, infos), {})
        if not lines or newest.get(_FILE_COUNT, len(files)) != len(files):
            raise Damaged(self.log)
        ours = [newest] if _FILE_COUNT in newest else table.history()
        note = next((one.get(_NOTE) for one in ours if one.keys() & {_NOTE, _FILE_COUNT}), None)
        columns = {one.name: str(getattr(one.type, "type", "")) for one in table.schema().fields}
        return Snapshot(table.version(), files, columns, note)

    def publish(
        self,
        wanted: Mapping[str, Sequence[Wanted]],
        columns: dict[str, str],
        confirm_lock: Callable[[], object],
        note: str | None = None,
        *,
        always: bool = False,
    ) -> None:
        """Make `wanted` the files of each month, in one commit. `columns` has DuckDB's types.

        A commit takes the version after the one that was read, or fails. So a writer that loses
        its lock after `confirm_lock` cannot commit over its successor, if that commits `always`.
        """
        types = {n: _DELTA_TYPES.get(k.partition("(")[0], k.lower()) for n, k in columns.items()}
        for tries_left in reversed(range(_TRIES)):
            before = self.snapshot()
            added, removed = self._changes(before, wanted, types)
            is_described_anew = before.columns and (types, note) != (before.columns, before.note)
            if not (added or removed or is_described_anew or always):
                return
            confirm_lock()
            try:
                self._commit(before, types, note, added, removed, "" not in wanted)
                return
            except _Overtaken:
                if not tries_left:
                    raise

    def _changes(
        self, before: Snapshot, wanted: Mapping[str, Sequence[Wanted]], types: dict[str, str]
    ) -> tuple[list[transaction.AddAction], list[str]]:
        sizes, present = self.sizes() if before.files else {}, before.names_by_month
        added, removed = [], []
        for month in sorted({*present, *wanted}):
            needed = {file.name: file for file in wanted.get(month, ())}
            live = present.get(month, {})
            sound = {
                name: path
                for path, name in live.items()
                if name in needed and sizes.get(path) == before.files[path].size
            }
            new = [file for name, file in needed.items() if name not in sound]
            # Else the month stays as it is, until its files are made again.
            if all(is_whole(file.nearest) for file in new):
                removed += sorted(live.keys() - set(sound.values()))
                added += [self._link(month, file, types) for file in new]
        if not before.columns.items() <= types.items():
            # Only an overwrite can drop or retype a column, and it removes every file.
            for path in (before.files.keys() & sizes.keys()) - set(removed):
                month, name, _ = before.files[path]
                added.append(self._link(month, Wanted(name, *[self.path / path] * 2), types))
            removed = [*before.files]
        return added, removed

    def _link(self, month: str, file: Wanted, columns: Collection[str]) -> transaction.AddAction:
        """A path is never used twice, so no version of the table can find other bytes there."""
        path = f"{PARTITION}={month}/" if month else ""
        path += f"{uuid.uuid4().hex[:8]}_{file.name}"
        link_or_copy(file.place, self.path / path)
        return add_action(path, month, file.nearest, columns)

    def _commit(
        self,
        before: Snapshot,
        types: dict[str, str],
        note: str | None,
        added: list[transaction.AddAction],
        removed: Collection[str],
        has_months: bool,
    ) -> None:
        comments = {name: {"comment": said} for name, said in self.comments.items()}
        fields = [
            deltalake.Field(name, kind, metadata=comments.get(name))  # type: ignore[arg-type]
            for name, kind in types.items()
        ]
        schema, partitions = deltalake.Schema(fields), [PARTITION] if has_months else None
        noted = noting(note, len(before.files) + len(added) - len(removed))
        with self.committing() as table:
            if not table:
                transaction.create_table_with_add_actions(
                    str(self.path), schema, added, "error", partitions,
                    configuration=self.properties, storage_options=storage_options(self.path),
                    commit_properties=noted,
                )  # fmt: skip
                return
            actions: list[Action] = [*added]
            mode = "append" if before.columns.items() <= types.items() else "overwrite"
            if mode == "append":
                if new := [one for one in fields if one.name not in before.columns]:
                    as_before = noting(before.note, len(before.files))
                    table.alter.add_columns(new, commit_properties=as_before)
                actions += [transaction.RemoveAction(path, True, _now()) for path in removed]
                schema = table.schema()
            table.create_write_transaction(
                actions, mode, schema, partitions, commit_properties=noted
            )

    @contextmanager
    def committing(self) -> Iterator[deltalake.DeltaTable | None]:
        """Yields the table as the last snapshot found it, or None if that found none."""
        version = self._known.version if self._table else -1
        try:
            yield self._table
        except (DeltaError, OSError) as error:
            is_taken = isinstance(error, CommitFailedError) or "already exists" in str(error)
            raise (_Overtaken if is_taken else TaxiError)(
                f"{self.path} could not be changed: {first_line(error)}. If the disk is full, make "
                "room; otherwise run `taxi verify`. Then run the load again."
            ) from None
        if isinstance(log := self.log, Path) and log.exists():
            for number in range(version + 1, self.snapshot().version + 1):
                for written in log.glob(f"{number:020}.*[nt]"):
                    flush(written)
            flush_folder(log)

    def vacuum(self) -> None:
        """Remove the files that left the table longer ago than it keeps them. Hold its lock."""
        if (found := self.snapshot()).version >= 0:
            self.set_properties()
            with self.committing() as table:
                assert table
                noted = noting(found.note, len(found.files))
                noted.max_commit_retries = None  # its second commit follows its first
                table.vacuum(24 * self._keep_days, False, full=True, commit_properties=noted)
        for file in files_below(self.path) if isinstance(self.path, Path) else ():
            if file.name.endswith((PARTIAL_SUFFIX, ".tmp")) or "#" in file.name:  # left by a kill
                remove(file)

    def set_properties(self) -> None:
        found = self.snapshot()
        with self.committing() as table:
            if table and not self.properties.items() <= table.metadata().configuration.items():
                noted = noting(found.note, len(found.files))
                table.alter.set_table_properties(self.properties, commit_properties=noted)

    def sizes(self) -> dict[str, int]:
        """Of all its data files, live or not, by their paths in the table."""
        found = {}
        for file in files_below(self.path):
            if not (path := name_below(self.path, file)).startswith("_"):
                with suppress(FileNotFoundError):
                    found[path] = file.stat().st_size
        return found


class _Overtaken(TaxiError):
    """Another writer has taken the version that a commit was for."""


def add_action(
    path: str, month: str, content: Place, columns: Collection[str], *, is_new: bool = True
) -> transaction.AddAction:
    import pyarrow.parquet as pq  # which a query of the table does without

    from taxi_assets.storage.in_place import open_in_place

    with open_in_place(content) as stream:
        found = statistics(pq.read_metadata(stream), set(columns) - {PARTITION if month else ""})
        size = stream.seek(0, os.SEEK_END)
    return transaction.AddAction(
        path, size, {PARTITION: month} if month else {}, _now(), is_new, found
    )


def noting(note: str | None, file_count: int) -> transaction.CommitProperties:
    noted: dict[str, Any] = {_FILE_COUNT: file_count} | ({_NOTE: note} if note else {})
    return transaction.CommitProperties(noted, max_commit_retries=0)


def _now() -> int:
    return int(time.time() * 1000)
