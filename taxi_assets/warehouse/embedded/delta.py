"""A Delta Lake table whose data files are second names for files that the stages stored.

The deltalake library writes each commit. The log is read here directly, which is much quicker
than importing it, and by the views in taxi.duckdb, since DuckDB has no Delta reader built in.
"""

import json
import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from taxi_assets.errors import TaxiError, first_line
from taxi_assets.files import flush, flush_folder, link_or_copy, remove
from taxi_assets.ledger.records import StoredFile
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
# The views read every commit, so none may expire.
_PROPERTIES = {"delta.enableExpiredLogCleanup": "false"}


@dataclass
class Snapshot:
    paths: dict[str, None] = field(default_factory=dict)  # the live data files, relative
    columns: dict[str, str] = field(default_factory=dict)  # with Delta's types
    note: Any = None  # what the writer last gave to describe the table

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
        found = Snapshot()
        count = len(list(self.log.glob("*.json")))
        for commit in (self.log / f"{number:020}.json" for number in range(count)):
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

    def publish(
        self,
        files: StageFiles,
        wanted: Mapping[str, Sequence[StoredFile]],
        columns: dict[str, str],
        note: Any = None,
    ) -> None:
        """Make `wanted` the files of each month, in one commit. `columns` has DuckDB's types."""
        try:
            before = self.snapshot()
        except Damaged:
            remove(self.log)
            before = Snapshot()
        present, added, removed = before.names_by_month(), {}, []
        for month in sorted({*present, *wanted}):
            needed = {file.name: file for file in wanted.get(month, ()) if file.rows}
            live = present.get(month, {})
            sound = {
                path for path, name in live.items() if name in needed and is_whole(self.path / path)
            }
            new = [file for name, file in needed.items() if name not in map(live.get, sound)]
            if files.are_there(new):  # else the month stays as it is until its files are made again
                removed += [path for path in live if path not in sound]
                for file in new:
                    # A path is never used twice, so the live ones are those added and not removed.
                    path = f"{PARTITION}={month}/{uuid.uuid4().hex[:8]}_{file.name}"
                    link_or_copy(files.path(file), self.path / path)
                    added[path] = file.rows
        types = {name: _DELTA_TYPES.get(kind, kind.lower()) for name, kind in columns.items()}
        staying = [path for path in before.paths if path not in removed]
        if added or removed or (before.columns and (types, note) != (before.columns, before.note)):
            start_grace(self.path / path for path in removed)
            self._commit(before, types, note, added, removed, staying)

    def sweep(self) -> None:
        """Remove the data files that left the table, once their grace is over."""
        sweep(self.path, {self.path / path for path in self.snapshot().paths})
        for left_by_a_kill in (*self.log.glob("*.tmp"), *self.log.glob("*#*")):
            remove(left_by_a_kill)

    def check_with_library(self, snapshot: Snapshot) -> None:
        """Other engines also read the checkpoints that deltalake writes."""
        import deltalake

        found = None
        with suppress(deltalake.exceptions.DeltaError, OSError):
            found = deltalake.DeltaTable(self.path).file_uris() if snapshot.columns else []
        if found is None or {Path(p).name for p in found} != {Path(p).name for p in snapshot.paths}:
            raise Damaged(self.log / "_last_checkpoint")

    def _commit(
        self,
        before: Snapshot,
        types: dict[str, str],
        note: Any,
        added: dict[str, int],
        removed: Collection[str],
        staying: Collection[str],
    ) -> None:
        import deltalake
        from deltalake import transaction

        now = int(time.time() * 1000)
        fields = [deltalake.Field(name, kind) for name, kind in types.items()]  # type: ignore[arg-type]
        schema = deltalake.Schema(fields)
        noted = transaction.CommitProperties({_NOTE: note} if note != before.note else None)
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
            if not staying and types != before.columns:
                transaction.create_table_with_add_actions(
                    str(self.path), schema, adds, "overwrite", [PARTITION],
                    configuration=_PROPERTIES, commit_properties=noted,
                )  # fmt: skip
            else:
                table = deltalake.DeltaTable(self.path)
                if new := [field for field in fields if field.name not in before.columns]:
                    table.alter.add_columns(new)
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
        snapshot.paths[action["add"]["path"]] = None
    elif "remove" in action:
        del snapshot.paths[action["remove"]["path"]]
    elif "metaData" in action:
        fields = json.loads(action["metaData"]["schemaString"])["fields"]
        snapshot.columns = {field["name"]: field["type"] for field in fields}
