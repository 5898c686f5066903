"""A function of the user's that yields records, or Arrow batches, and keeps a cursor.

One call is one extract. The cursor is stored with it, so it moves only when its rows are in Bronze.
"""

import copy
import importlib
import json
import runpy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets import sql
from taxi_assets.contracts.source import PythonSource
from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.readers import limits
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.changes import DELETED, Changes
from taxi_assets.sources.extract import (
    Extract,
    Extractor,
    Window,
    duckdb_for,
    emptied,
    secrets_from,
    without_secrets,
)
from taxi_assets.sources.text_rows import GrowingFile, as_text_array

_ROWS_IN_A_PART = 50_000


@dataclass
class Function(Extractor):
    source: PythonSource
    settings: Settings
    reporter: Reporter

    def has_news(self, earlier: Sequence[Extract]) -> bool:
        return True  # only calling it would tell

    def extract(
        self, earlier: Sequence[Extract], folder: Path, window: Window | None
    ) -> Iterator[Extract]:
        source, is_full = self.source, self.source.load_type == "full"
        if window:
            problem = "A Python source has no windows."
            raise Refusal(Cause.BAD_REQUEST, problem, "Load it without --window.")
        before = earlier[-1].details.get("cursor", {}) if earlier and not is_full else {}
        cursor, path = copy.deepcopy(before), folder / f"{source.name}.parquet"
        with (
            closing(GrowingFile(path)) as file,
            self.reporter.progress(f"Reading {source.name}", None, " rows") as advance,
        ):
            for table in self._tables(cursor):
                file.write(table)
                advance(len(table))
        if not file.rows:
            if is_full and earlier:
                raise emptied()
            return
        details: dict[str, Any] = {"cursor": self._as_stored(cursor)}
        details |= {} if is_full else {"is_increment": True}
        if source.primary_key and not is_full:
            with duckdb_for(self.settings, self.reporter, folder) as db:
                self._check_key(db, path)
                columns = pq.read_schema(path).names
                changes = Changes(db, earlier, source.primary_key, columns, folder)
                written = changes.write(path, keep_unchanged=False)
            if not written.rows:
                return
            path, details = written.path, details | written.details
            details["key"] = source.primary_key
        elif DELETED in pq.read_schema(path).names:
            raise self._refusal(f"yields {DELETED}, which needs an incremental `primary_key`")
        start, end = (json.dumps(one)[:100] if one else None for one in (before, cursor))
        yield Extract(path, source.function, start, end, details)

    def _tables(self, cursor: dict[str, Any]) -> Iterator[pa.Table]:
        """What it yields, as text, in tables of a good size."""
        secrets = secrets_from(self.source.arguments_env)
        tables: list[pa.Table] = []
        records: list[Mapping[str, Any]] = []
        try:
            for item in self._function()(cursor, **self.source.arguments | secrets):
                if isinstance(item, pa.Table | pa.RecordBatch):
                    tables += [*_of_records(records), _as_text(item)]
                    records = []
                else:
                    # Copied, since the function may reuse its dictionary.
                    records += map(dict, item if isinstance(item, list) else [item])
                if len(records) + sum(map(len, tables)) >= _ROWS_IN_A_PART:
                    yield _one_table([*tables, *_of_records(records)])
                    tables, records = [], []
            if records or sum(map(len, tables)):
                yield _one_table([*tables, *_of_records(records)])
        except Refusal:
            raise
        except Exception as error:
            said = " ".join(without_secrets(error, secrets.values()).split())
            raise self._refusal(f"failed with {type(error).__name__}: {first_line(said)}") from None
        if without_secrets(cursor, secrets.values()) != str(cursor):
            raise self._refusal("put a secret in its cursor, which the manifest would show")

    def _function(self) -> Callable[..., Iterable[Any]]:
        where, _, name = self.source.function.partition(":")
        if where.endswith(".py"):
            found = runpy.run_path(str(self.source.folder / where))
        else:
            found = vars(importlib.import_module(where))
        if name not in found:
            raise self._refusal("does not exist")
        function: Callable[..., Iterable[Any]] = found[name]
        return function

    def _as_stored(self, cursor: dict[str, Any]) -> Any:
        try:
            return json.loads(json.dumps(cursor))
        except (TypeError, ValueError) as error:
            raise self._refusal(f"left a cursor that is not JSON ({first_line(error)})") from None

    def _check_key(self, db: sql.Duck, path: Path) -> None:
        present = {name.lower() for name in pq.read_schema(path).names}
        for name in self.source.primary_key:
            empty = f"{sql.file_literal(path)} WHERE {sql.identifier(name)} IS NULL"
            if name.lower() not in present or sql.count(db, empty):
                raise self._refusal(f"yields records without {name}, which is in the `primary_key`")

    def _refusal(self, what: str) -> Refusal:
        return Refusal(
            Cause.UNREACHABLE,
            f"{self.source.function} {what}.",
            f"Nothing of this call was kept. Check the function and {self.source.name}.yaml.",
        )


def _of_records(records: list[Mapping[str, Any]]) -> list[pa.Table]:
    names = dict.fromkeys(name for record in records for name in record)
    limits.enforce(len(names), limits.COLUMNS, "columns")
    columns = {str(name): as_text_array([one.get(name) for one in records]) for name in names}
    return [pa.table(columns)] if records else []


def _as_text(batch: pa.Table | pa.RecordBatch) -> pa.Table:
    columns = [
        as_text_array(column.to_pylist())
        if pa.types.is_nested(column.type)
        else column.cast(pa.string())
        for column in batch.columns
    ]
    return pa.table(columns, names=batch.column_names)


def _one_table(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="default")
