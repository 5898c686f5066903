"""Exporting to a Delta table. One commit replaces each fleet's months that the rows have.

DuckDB writes the files, and the commit only lists them. Where that would not be enough, as for a
table with constraints or with other partitions, deltalake writes the rows again, which is slower.
"""

import json
import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, transaction
from deltalake.exceptions import CommitFailedError
from duckdb import DuckDBPyRelation

from taxi_assets import sql
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.months import MONTH, as_ranges
from taxi_assets.operations.delta_files import (
    NAME_PREFIX,
    Part,
    WrittenFile,
    write_at_once,
    write_each,
)
from taxi_assets.operations.delta_types import for_delta
from taxi_assets.runtime.scratch import folder_aside
from taxi_assets.storage.delta_lake import statistics, storage_options
from taxi_assets.storage.files import files_below, link_or_copy
from taxi_assets.storage.objects import ObjectPath, Place

_KEYS = ("source_month", "fleet")
_LOG = "_delta_log"
_ATTEMPTS = 10
# For months of more rows, a query for each is quicker than dividing the rows of one.
_ROWS_WORTH_A_QUERY = 200_000
# deltalake's own retries would not notice that the other writer added one of our months.
_ONE_TRY = transaction.CommitProperties(max_commit_retries=0)
_PLAIN_FEATURES = {"timestampNtz", "appendOnly", "invariants"}
_NEEDS_NO_ESCAPE = re.compile(r"[\w.=/-]+", re.ASCII)


@dataclass(frozen=True)
class DeltaExport:
    place: Place
    overwrite: bool = False
    replace_table: bool = False
    ordinary_timestamps: bool = False

    def write(
        self,
        db: sql.Duck,
        rows: DuckDBPyRelation,
        expected: Mapping[Part, int],
        *,
        can_reread: bool,
    ) -> tuple[int, str]:
        """The number of rows, and a note on what the table kept.

        `expected` has about how many rows each month and fleet has, if that is known. A refusal
        then comes before the work.
        """
        rows, schema = for_delta(rows, ordinary_timestamps=self.ordinary_timestamps)
        change = _Change(self, schema, _keys(schema))
        with _explained(self.place):
            change.check(_open(self.place), expected)
        with folder_aside(self.place if isinstance(self.place, Path) else None) as folder:
            rows.create_view("exported")
            if can_reread and sum(expected.values()) > _ROWS_WORTH_A_QUERY * len(expected):
                files = write_each(db, folder, change.keys, expected)
            else:
                files = write_at_once(db, folder, change.keys)
            with _explained(self.place):
                kept = change.commit(files, folder)
        return sum(file.rows for file in files), kept


@dataclass
class _Change:
    asked: DeltaExport
    schema: dict[str, Any]
    keys: list[str]

    @property
    def partitions(self) -> list[str]:
        """Delta wants at least one column that is no partition."""
        return self.keys if len(self.keys) < len(self.schema["fields"]) else []

    @property
    def is_whole(self) -> bool:
        return self.asked.replace_table or not self.keys

    def check(self, table: DeltaTable | None, parts: Collection[Part]) -> None:
        if table is None or self.asked.replace_table:
            return
        place, theirs, ours = self.asked.place, _types(_schema_of(table)), _types(self.schema)
        has_months = _KEYS[0] in map(str.lower, theirs)
        if (self.keys or has_months) and theirs != ours:
            raise TaxiError(_difference(place, theirs, ours))
        if self.asked.overwrite:
            return
        if not self._is_by_month(table):
            raise TaxiError(f"{place} exists. Name another place, or add --overwrite.")
        if both := set(parts) & set(self._parts_by_path(table).values()):
            raise TaxiError(
                f"{place} has {_named(both)} already. To replace those and keep the rest, add "
                "--overwrite."
            )

    def commit(self, files: list[WrittenFile], folder: Path) -> str:
        """If another writer commits first, all is judged again, as if it had come earlier."""
        parts, added = {file.part for file in files}, list[transaction.AddAction]()
        for _ in range(_ATTEMPTS):
            table = _open(self.asked.place)
            there = self._parts_by_path(table) if table else {}
            kept = self._note(table, set(there.values()) - parts)
            if any(add.path in there for add in added):
                return kept  # our commit did arrive, and only the answer was lost
            self.check(table, parts)
            if table and not (files or self.is_whole):
                return kept
            removed = [path for path, part in there.items() if self.is_whole or part in parts]
            try:
                if self._may_list_files(table, parts, removed):
                    added = added or [self._put(file, folder) for file in files]
                    self._list_files(table, added, {path: there[path] for path in removed})
                else:
                    self._write_again(table, files)
            except Exception as error:
                is_a_race = (isinstance(error, CommitFailedError) or table is None) and _version(
                    _open(self.asked.place)
                ) != _version(table)
                if not is_a_race:
                    raise
            else:
                return kept
        raise TaxiError(f"Something else keeps writing to {self.asked.place}. Export again later.")

    def _is_by_month(self, table: DeltaTable) -> bool:
        return bool(self.keys) and table.metadata().partition_columns == self.keys

    def _parts_by_path(self, table: DeltaTable) -> dict[str, Part]:
        files = pa.table(table.get_add_actions(flatten=True))
        if not files.num_rows:
            return {}
        keys = self.keys if self._is_by_month(table) else []
        columns = [files[name].to_pylist() for name in ("path", *(f"partition.{k}" for k in keys))]
        return {path: tuple(part) for path, *part in zip(*columns, strict=True)}

    def _note(self, table: DeltaTable | None, others: set[Part]) -> str:
        if table is None or self.is_whole:
            return ""
        if self._is_by_month(table):
            return f"The table keeps its {_named(others)}." if others else ""
        note = "The table keeps its other months."
        if self.partitions:
            note += (
                " It is not partitioned by month and fleet, which makes this slower. To change "
                "that, export all of its months to a new folder, or with --replace-table."
            )
        return note

    def _may_list_files(
        self, table: DeltaTable | None, parts: set[Part], removed: list[str]
    ) -> bool:
        names = [*removed, *(value or "?" for part in parts for value in part)]
        if self.keys != self.partitions or not all(map(_NEEDS_NO_ESCAPE.fullmatch, names)):
            return False
        if table is None:
            return True
        protocol = table.protocol()
        return (
            _schema_of(table) == self.schema
            and table.metadata().partition_columns == self.partitions
            # The versions between these bring constraints, generated columns and column mapping.
            and protocol.min_writer_version in (1, 2, 7)
            and set(protocol.writer_features or ()) <= _PLAIN_FEATURES
        )

    def _put(self, file: WrittenFile, folder: Path) -> transaction.AddAction:
        values = dict(zip(self.keys, file.part, strict=True))
        name = file.path.relative_to(folder).as_posix()
        link_or_copy(file.path, self.asked.place / name)
        figures = statistics(pq.read_metadata(file.path), _types(self.schema).keys() - values)
        return transaction.AddAction(name, file.path.stat().st_size, values, _now(), True, figures)

    def _list_files(
        self, table: DeltaTable | None, added: list[transaction.AddAction], removed: dict[str, Part]
    ) -> None:
        schema = deltalake.Schema.from_json(json.dumps(self.schema))
        if table is None:
            transaction.create_table_with_add_actions(
                _address(self.asked.place),
                schema,
                added,
                partition_by=self.partitions,
                storage_options=storage_options(self.asked.place),
                commit_properties=_ONE_TRY,
            )
            return
        removals = [
            transaction.RemoveAction(
                path, True, _now(), partition_values=dict(zip(self.keys, part, strict=True))
            )
            for path, part in removed.items()
        ]
        table.create_write_transaction(
            [*added, *removals], "append", schema, self.partitions, commit_properties=_ONE_TRY
        )

    def _write_again(self, table: DeltaTable | None, files: list[WrittenFile]) -> None:
        if set("[]") & set(str(self.asked.place)):  # it would panic
            raise TaxiError(
                f"deltalake cannot rewrite {self.asked.place}, whose path has brackets. Rename "
                "the folder."
            )
        schema = pa.schema(deltalake.Schema.from_json(json.dumps(self.schema)).to_arrow())

        def batches() -> Iterator[pa.RecordBatch]:
            for file in files:
                with pq.ParquetFile(file.path) as opened:
                    yield from (batch.cast(schema) for batch in opened.iter_batches())

        how: dict[str, Any] = {"mode": "overwrite"}
        if table is None:
            how = {"mode": "error", "partition_by": self.partitions}
        elif not self.is_whole:
            how["predicate"] = " OR ".join(map(self._condition, {file.part for file in files}))
        elif self.asked.replace_table or _types(_schema_of(table)) != _types(self.schema):
            how |= {"schema_mode": "overwrite", "partition_by": self.partitions}
        deltalake.write_deltalake(
            table or _address(self.asked.place),
            pa.RecordBatchReader.from_batches(schema, batches()),
            storage_options=storage_options(self.asked.place),
            # Each of its writers holds a row group of each partition in memory.
            session_config=deltalake.SessionConfig().with_target_partitions(1),
            writer_properties=deltalake.WriterProperties(
                max_row_group_size=122_880, compression="SNAPPY"
            ),
            commit_properties=_ONE_TRY,
            **how,
        )

    def _condition(self, part: Part) -> str:
        # Never NULL, or a row without a month would be neither kept nor replaced.
        tests = (
            f"{key} IS NULL"
            if value is None
            else f"{key} IS NOT NULL AND {key} = {sql.literal(value)}"
            for key, value in zip(map(sql.identifier, self.keys), part, strict=True)
        )
        return f"({' AND '.join(tests)})"


def _keys(schema: dict[str, Any]) -> list[str]:
    types = _types(schema)
    spelt = {name.lower(): name for name in types}
    keys = [spelt[key] for key in _KEYS if key in spelt and _KEYS[0] in spelt]
    for key in keys:
        if types[key] != "string":
            raise TaxiError(
                f"A Delta export is partitioned by {key}, which must be text. Cast it in the "
                "query, or give it another name."
            )
    return keys


def _schema_of(table: DeltaTable) -> dict[str, Any]:
    return dict(json.loads(table.schema().to_json()))


def _types(schema: dict[str, Any]) -> dict[str, Any]:
    return {field["name"]: field["type"] for field in schema["fields"]}


def _difference(place: Place, theirs: dict[str, Any], ours: dict[str, Any]) -> str:
    names = [name for name in theirs | ours if theirs.get(name) != ours.get(name)]
    found = [(str(theirs.get(name, "missing")), str(ours.get(name, "missing"))) for name in names]
    listed = "; ".join(
        f"{name} is {there} in the table and {here} in the export"
        for name, (there, here) in list(zip(names, found, strict=True))[:3]
    )
    more = f"; and {len(names) - 3} more" if len(names) > 3 else ""
    step = "Name another place"
    if set(found) == {("timestamp", "timestamp_ntz")}:
        step = "Add --ordinary-timestamps"
    elif set(found) == {("timestamp_ntz", "timestamp")}:
        step = "Leave out --ordinary-timestamps"
    return (
        f"{place} has other columns: {listed}{more}. {step}, or give --replace-table, which "
        "removes all that the table holds."
    )


def _named(parts: Collection[Part]) -> str:
    """Such as `green 2024-01 and yellow 2024-01..2024-03`."""
    fleets: dict[str, set[str]] = {}
    for month, *fleet in parts:
        fleets.setdefault(f"{fleet[0]} " if fleet else "", set()).add(str(month))
    return " and ".join(
        fleet + (as_ranges(all_) if all(map(MONTH.fullmatch, all_)) else ", ".join(sorted(all_)))
        for fleet, all_ in sorted(fleets.items())
    )


def _open(place: Place) -> DeltaTable | None:
    """None only where a table may be started. deltalake says "no table" of a damaged log too."""
    if any(re.fullmatch(r"\d+\..*(json|parquet)", file.name) for file in (place / _LOG).glob("*")):
        return DeltaTable(_address(place), storage_options=storage_options(place))
    # An export that was killed before its commit leaves files of these names.
    others = [
        f for f in files_below(place) if not f.name.startswith((".", "_commit_", NAME_PREFIX))
    ]
    if place.is_file() or any(file.parent.name != _LOG for file in others):
        raise TaxiError(f"{place} has files, and is no Delta table. Name a new folder.")
    if isinstance(place, ObjectPath):
        place.check_bucket()
    return None


def _address(place: Place) -> str:
    return place.as_uri() if isinstance(place, Path) else str(place)


def _version(table: DeltaTable | None) -> int | None:
    return table.version() if table else None


def _now() -> int:
    return int(time.time() * 1000)


@contextmanager
def _explained(place: Place) -> Iterator[None]:
    try:
        yield
    except TaxiError:
        raise
    except Exception as error:  # deltalake's Rust core raises plain ones too
        raise TaxiError(
            f"The Delta table {place} did not take the export: {first_line(error)}. Mend that and "
            "export again, or name a new folder."
        ) from None
