"""Rendering the templates in sql/, and the one way to open DuckDB."""

import glob
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import jinja2

from taxi_assets.storage.files import shipped
from taxi_assets.storage.objects import Place

Duck = duckdb.DuckDBPyConnection

# trip_id = batch_id * TRIP_ID_STRIDE + raw_id, so a trip's id tells where it came from.
TRIP_ID_STRIDE = 10**9
_SESSION = "SET TimeZone = 'UTC'; SET enable_progress_bar = false"
_MB_FOR_A_THREAD = 125  # the least that DuckDB's manual asks for


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, int | float):
        return str(value)
    return "'" + str(value).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def bracketed(name: str) -> str:
    return "[" + name.replace("]", "]]") + "]"


def file_name(path: Place) -> str:
    return path.as_posix() if isinstance(path, Path) else str(path)


def file_literal(path: Place, pattern: str = "") -> str:
    """A path for DuckDB to read. DuckDB treats every path as a pattern, brackets included."""
    return literal(glob.escape(file_name(path)) + (f"/{pattern}" if pattern else ""))


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """In the user's temporary folder. Compiling them anew costs each process 0.15 s."""

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):  # such as a full disk
            super().dump_bytecode(bucket)


@cache
def _templates() -> jinja2.Environment:
    compiled = None
    with suppress(OSError, RuntimeError):  # there is no temporary folder that is safe to use
        compiled = _CompiledTemplates()
    environment = jinja2.Environment(
        bytecode_cache=compiled,
        loader=jinja2.FileSystemLoader(shipped("sql")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(TRIP_ID_STRIDE=TRIP_ID_STRIDE)
    environment.filters.update(literal=literal, id=identifier, file=file_literal, bracket=bracketed)
    return environment


def render(template: str, /, **values: Any) -> str:
    return _templates().get_template(f"{template}.sql").render(values)


def connect(
    spill: Path | None = None,
    memory_mb: int | None = None,
    file: Path | None = None,
    cores: int | None = None,
) -> Duck:
    """A DuckDB that downloads nothing and ignores the machine's time zone."""
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "enable_external_file_cache": False,
        "temp_directory": str(spill or ""),
    }
    if memory_mb:
        config["memory_limit"] = f"{memory_mb}MB"
    db = duckdb.connect(file or ":memory:", config=config)
    db.execute(_SESSION)
    if memory_mb:
        # A thread reads whole row groups, and a TLC file has few. With one thread more than cores,
        # three groups keep two cores busy to the end. Each thread needs memory that cannot spill.
        cores = cores or one_row(db, "SELECT current_setting('threads')")[0]
        db.execute(f"SET threads = {max(1, min(cores + 1, memory_mb // _MB_FOR_A_THREAD))}")
    return db


def another_connection(db: Duck) -> Duck:
    """A connection with its own temporary tables. It opens 30 times as fast as a database."""
    return db.cursor().execute(_SESSION)


def define_reading_macros(db: Duck) -> None:
    db.execute(render("duckdb/reading_macros"))


def one_row(db: Duck, query: str) -> tuple[Any, ...]:
    return db.execute(query).fetchall()[0]


def records(db: Duck, query: str) -> list[dict[str, Any]]:
    """`db.sql` would plan the query twice."""
    names = [column[0] for column in db.execute(query).description]
    return [dict(zip(names, row, strict=True)) for row in db.fetchall()]


def count(db: Duck, relation: str) -> int:
    return int(one_row(db, f"SELECT count(*) FROM {relation}")[0])


def scan(paths: Iterable[Place], columns: dict[str, str]) -> str:
    """A relation over Parquet files, with these columns and types. A missing column is NULL."""
    files = list(map(file_literal, paths))
    return render("duckdb/scan", files=files, columns=columns, may_match_nothing=False)


def rows_query(rows: Sequence[Mapping[str, object]], columns: dict[str, str]) -> str:
    """A query for a few rows that Python has, with these columns and types."""
    content, shape = literal(json.dumps(rows, default=str)), literal(json.dumps([columns]))
    return f"SELECT entry.* FROM (SELECT unnest(from_json({content}, {shape})) AS entry)"


def write_parquet(db: Duck, query: str, target: Path) -> int:
    """Write a query's rows, in any order, and return how many there were."""
    db.execute("SET preserve_insertion_order = false")
    return int(one_row(db, render("duckdb/write_parquet", query=query, target=target))[0])
