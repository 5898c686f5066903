"""A Delta Lake table whose data files are second names for files that the stages stored.

The deltalake library writes each commit. The log is read here directly, which is much quicker
than importing it, and by the views in taxi.duckdb, since DuckDB has no Delta reader built in.
"""

import json
import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from taxi_assets.errors import TaxiError, first_line
from taxi_assets.ledger.records import StoredFile
from taxi_assets.storage.files import flush, flush_folder, link_or_copy, remove
from taxi_assets.warehouse.stage_files import Damaged, StageFiles, is_whole, start_grace, sweep

PARTITION = "source_month"
_NOTE = "taxi_assets"
_DELTA_TYPES = {
    "SMALLINT": "short",
    "INT": "integer",
    "BIGINT": "long",
    "VARCHAR": "string",
    "BOOLEAN": "boolean",
    "DATE": "date",
    "TIMESTAMP": "timestamp_ntz",
}
# The views read every commit, so none may expire. A checkpoint's damage could not be seen.
_PROPERTIES = {"delta.enableExpiredLogCleanup": "false", "delta.checkpointInterval": str(2**31 - 1)}


@dataclass
class Snapshot:
    paths: dict[str, int] = field(default_factory=dict)  # the live files, relative, with their rows
    columns: dict[str, str] = field(default_factory=dict)  # with Delta's types
    note: str | None = None  # what the writer last gave to describe the table
    commits: int = 0

    @cached_property
    def names_by_month(self) -> dict[str, dict[str, str]]:
        """For each month, the stored file's name behind each live path."""
        months: dict[str, dict[str, str]] = {}
        for path in self.paths:
            folder, _, name = path.partition("/")
            months.setdefault(folder.partition("=")[2], {})[path] = name.partition("_")[2]
        return months


@dataclass(frozen=True)
class DeltaFolder:
    path: Path

    @property
    def log(self) -> Path:
        return self.path / "_delta_log"

    def snapshot(self) -> Snapshot:
        found = Snapshot(commits=len(list(self.log.glob("*.json"))))
        for commit in map(self._commit_file, range(found.commits)):
            try:
                actions = [json.loads(line) for line in commit.read_bytes().splitlines()]
                found.note = actions[0]["commitInfo"].get(_NOTE, found.note)
                for action in actions:
                    _replay(found, action)
            except (FileNotFoundError, ValueError, LookupError, TypeError):
                raise Damaged(commit) from None
            if not found.columns:
                raise Damaged(commit)
        return found

    def is_latest(self, snapshot: Snapshot) -> bool:
        return not self._commit_file(snapshot.commits).exists()

    def _commit_file(self, number: int) -> Path:
        return self.log / f"{number:020}.json"

    def publish(
        self,
        files: StageFiles,
        wanted: Mapping[str, Sequence[StoredFile]],
        columns: dict[str, str],
        note: str | None = None,
    ) -> None:
        """Make `wanted` the files of each month, in one commit. `columns` has DuckDB's types."""
        try:
            before = self.snapshot()
        except Damaged:
            remove(self.log)
            before = Snapshot()
        present, added, removed = before.names_by_month, {}, []
        for month in sorted({*present, *wanted}):
            needed = {file.name: file for file in wanted.get(month, ()) if file.rows}
            live = present.get(month, {})
            sound = [p for p, name in live.items() if name in needed and is_whole(self.path / p)]
            new = [file for name, file in needed.items() if name not in map(live.get, sound)]
            if files.are_there(new):  # else the month stays as it is until its files are made again
                removed += [path for path in live if path not in sound]
                for file in new:
                    added[self._link(files.path(file), f"{PARTITION}={month}", file.name)] = (
                        file.rows
                    )
        types = {name: _DELTA_TYPES.get(kind, kind.lower()) for name, kind in columns.items()}
        if types != before.columns:  # only an overwrite can set them, and it removes every file
            for path, rows in before.paths.items():
                folder, _, name = path.partition("/")
                if path not in removed and (self.path / path).exists():
                    added[self._link(self.path / path, folder, name.partition("_")[2])] = rows
            removed = list(before.paths)
        if added or removed or (before.columns and (types, note) != (before.columns, before.note)):
            start_grace(self.path / path for path in removed)
            self._commit(before, types, note, added, removed)

    def sweep(self) -> None:
        """Remove the data files that left the table, once their grace is over."""
        sweep(self.path, {self.path / path for path in self.snapshot().paths})
        for left_by_a_kill in (*self.log.glob("*.tmp"), *self.log.glob("*#*")):
            remove(left_by_a_kill)

    def _link(self, source: Path, folder: str, name: str) -> str:
        """A path is never used twice, so the live ones are those added and not removed."""
        path = f"{folder}/{uuid.uuid4().hex[:8]}_{name}"
        link_or_copy(source, self.path / path)
        return path

    def _commit(
        self,
        before: Snapshot,
        types: dict[str, str],
        note: str | None,
        added: dict[str, int],
        removed: Collection[str],
    ) -> None:
        import deltalake
        from deltalake import transaction

        now = int(time.time() * 1000)
        fields = [deltalake.Field(name, kind) for name, kind in types.items()]  # type: ignore[arg-type]
        schema = deltalake.Schema(fields)
        noted = transaction.CommitProperties(
            {_NOTE: note} if note and note != before.note else None
        )
        adds = [
            transaction.AddAction(
                path,
                (self.path / path).stat().st_size,
                {PARTITION: path.partition("/")[0].partition("=")[2]},
                now,
                True,
                json.dumps({"numRecords": rows}),
            )
            for path, rows in added.items()
        ]
        try:
            if types != before.columns:
                transaction.create_table_with_add_actions(
                    str(self.path), schema, adds, "overwrite", [PARTITION],
                    configuration=_PROPERTIES, commit_properties=noted,
                )  # fmt: skip
            else:
                table = deltalake.DeltaTable(self.path)
                removals = [transaction.RemoveAction(path, True, now) for path in removed]
                table.create_write_transaction(
                    [*adds, *removals],
                    "append",
                    table.schema(),
                    [PARTITION],
                    commit_properties=noted,
                )
        except deltalake.exceptions.DeltaError as error:
            raise TaxiError(
                f"{self.path} could not be changed: {first_line(error)}. If the disk is full, make "
                "room; otherwise run `taxi verify`. Then run the load again."
            ) from None
        flush(max(self.log.glob("*.json")))
        flush_folder(self.log)


def _replay(snapshot: Snapshot, action: dict[str, Any]) -> None:
    if "add" in action:
        snapshot.paths[action["add"]["path"]] = json.loads(action["add"]["stats"])["numRecords"]
    elif "remove" in action:
        del snapshot.paths[action["remove"]["path"]]
    elif "metaData" in action:
        fields = json.loads(action["metaData"]["schemaString"])["fields"]
        snapshot.columns = {field["name"]: field["type"] for field in fields}
