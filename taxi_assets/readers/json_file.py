"""JSON files: an array of objects, an object on each line, or column names above rows of values."""

import codecs
import json
import os
import re
from itertools import chain
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from taxi_assets import sql
from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.readers import limits
from taxi_assets.readers.csv_blocks import BLOCK_BYTES, split_lines
from taxi_assets.readers.header import Schema
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.source_file import FETCH_AGAIN, Reading, SourceFile, no_rows
from taxi_assets.readers.text_stream import TextStream

_TABLE_START = re.compile(rb'\s*\{\s*"(meta|columns)"')
_KEY = re.compile(r'\s*[{,]\s*"(\w+)"\s*:\s*')


class JsonFile(SourceFile):
    """Objects often leave out their nulls, so the columns are the keys of all of them."""

    def __init__(self, path: Path) -> None:
        self._text = TextStream(path)
        head = self._text.head.removeprefix(codecs.BOM_UTF8)
        table = (
            _table_head(next(self._text.blocks(BLOCK_BYTES))) if _TABLE_START.match(head) else None
        )
        self._fields, rows_start = table or ([], 0)  # the names of a row's values, if it is a list
        is_array = bool(table) or head.lstrip().startswith(b"[")
        self.suffix = (".json" if is_array else ".jsonl") + self._text.packed_suffix
        self._records = path.with_name("records.parquet")
        self._ends_mid_line = False
        with sql.connect(path.with_name("json-spill"), 800) as db:
            self._write_array(db, rows_start) if is_array else self._write_lines(db)
            keys = sql.render("duckdb/json_keys", records=self._records, limit=limits.COLUMNS + 1)
            if table:  # Socrata's own columns, such as :id, are not the data's
                names = tuple(name for name in self._fields if not name.startswith(":"))
            else:
                names = tuple(name for (name,) in db.execute(keys).fetchall())
            rows = sql.count(db, sql.file_literal(self._records))
        if not rows:
            raise no_rows()
        if len(names) < 2:
            raise Refusal(
                Cause.SCHEMA,
                "It is neither an array of objects nor one object on each line.",
                "Export it with one object for each trip, and nothing around them.",
            )
        limits.enforce(rows, limits.ROWS, "rows")
        limits.enforce(len(names), limits.COLUMNS, "columns")
        self.schema = Schema(names, ("json",) * len(names))

    def read(self, reading: Reading) -> RawRows:
        if self._ends_mid_line and not reading.accept_cut_short:
            raise Refusal(
                Cause.CUT_SHORT,
                "It was only partly received: it ends in the middle of a line.",
                "Export it again, or run `taxi quarantine release {batch}` to load the "
                "rows that it has.",
            )
        keys = {name: self.schema.names[at] for name, at in reading.header.positions.items()}
        if self._fields:
            keys = {name: str(self._fields.index(key)) for name, key in keys.items()}
        pointers = {
            name: "/" + key.replace("~", "~0").replace("/", "~1") for name, key in keys.items()
        }
        rows = RawRows.of_text_columns(reading.target, list(keys))
        query = sql.render(
            "duckdb/json_rows",
            records=self._records,
            pointers=pointers,
            width=len(self._fields),
            max_rows=reading.max_rows,
        )
        return rows.write_part(reading.db, query, reading.batch_id, reading.target)

    def _write_array(self, db: sql.Duck, start: int) -> None:
        """An array that begins at `start` is the last value of an object around it."""
        plain, blocks = self._records.with_suffix(".json"), self._text.blocks(BLOCK_BYTES)
        with plain.open("w+b") as target:
            target.writelines(chain([next(blocks)[start:]], blocks))
            if start:
                tail_start = target.seek(-min(target.tell(), 1000), os.SEEK_END)
                target.truncate(tail_start + len(target.read().rstrip().removesuffix(b"}")))
        objects = (
            f"read_json_objects({sql.file_literal(plain)}, format = 'array', "
            "hive_partitioning = false)"
        )
        numbered = (
            f"SELECT n AS raw_id, n AS line, json::VARCHAR AS record FROM {objects} "
            "WITH ORDINALITY AS t(json, n)"
        )
        try:
            db.execute(f"COPY ({numbered}) TO {sql.literal(self._records)} (FORMAT parquet)")
        except duckdb.InvalidInputException as error:
            problem = (
                "It is not valid JSON, or only partly received: "
                f"{first_line(error).replace(str(plain), '')}."
            )
            raise Refusal(Cause.CORRUPT, problem, FETCH_AGAIN) from None

    def _write_lines(self, db: sql.Duck) -> None:
        schema = pa.schema({"raw_id": pa.int64(), "line": pa.int64(), "record": pa.string()})
        rest, lines_above, rows_above = b"", 0, 0
        with pq.ParquetWriter(self._records, schema) as writer:
            for block in chain(self._text.blocks(BLOCK_BYTES), [b""]):
                cut = block.rfind(b"\n") + 1
                if block and not cut:
                    rest += block
                    limits.enforce(len(rest), limits.LINE_BYTES, "bytes in a line")
                    continue
                lines, rest = split_lines(rest + block[:cut]), block[cut:]
                limits.enforce(
                    pc.max(pc.binary_length(lines)).as_py(), limits.LINE_BYTES, "bytes in a line"
                )
                filled = np.flatnonzero(
                    pc.match_substring_regex(lines, r"\S").to_numpy(zero_copy_only=False)
                )
                ids = np.arange(len(filled)) + rows_above + 1
                writer.write_table(
                    pa.table([ids, filled + lines_above + 1, lines.take(filled)], schema=schema)
                )
                lines_above, rows_above = lines_above + len(lines), rows_above + len(filled)
                if not block and len(filled):
                    last = sql.literal(lines[-1].as_py().replace("\0", ""))
                    self._ends_mid_line = not sql.one_row(db, f"SELECT json_valid({last})")[0]


def _table_head(block: bytes) -> tuple[list[str], int] | None:
    """The column names and where `data` begins, in Socrata's rows.json or pandas' "split" form."""
    text, above, end = block.decode(errors="surrogateescape"), {}, 0
    try:
        while (key := _KEY.match(text, end)) and key[1] != "data":
            above[key[1]], end = json.JSONDecoder().raw_decode(text, key.end())
        if key is None:
            return None
        if "meta" in above:
            names = [c.get("fieldName") or c["name"] for c in above["meta"]["view"]["columns"]]
        else:
            names = above["columns"]
        return list(map(str, names)), len(text[: key.end()].encode(errors="surrogateescape"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None  # it is JSON of another shape
