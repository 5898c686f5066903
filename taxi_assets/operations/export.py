"""Writing a query's rows as Parquet, CSV or Delta, to a disk or to object storage.

DuckDB writes the rows aside. They get their final name only once they are whole.
"""

import json
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from duckdb import DuckDBPyRelation

from taxi_assets import sql
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.operations.reading import exact_values, inert_name, inert_text, read_with
from taxi_assets.settings import Settings
from taxi_assets.storage.files import link_or_copy, replacing
from taxi_assets.storage.objects import Place
from taxi_assets.warehouse.shared_views import ALL_TRIPS

_LOG = "_delta_log"


def trips_query(fleets: Sequence[str], months: Sequence[str]) -> str:
    conditions = [
        f"{column} IN ({', '.join(map(sql.literal, values))})"
        for column, values in (("fleet", fleets), ("source_month", months))
        if values
    ]
    return f"SELECT * FROM {ALL_TRIPS} WHERE {' AND '.join(conditions) or '1 = 1'}"


def export(
    settings: Settings, query: str, target: Place, form: str, *, overwrite: bool, in_order: bool
) -> int:
    """`target` is a file, or for Delta a folder. Returns the number of rows."""
    _refuse_a_wrong_target(settings, target, form, overwrite)

    def write(db: sql.Duck, rows: DuckDBPyRelation) -> int:
        db.execute(f"SET preserve_insertion_order = {in_order}")
        if form == "delta":
            return _write_delta(db, rows, target)
        with _written_aside(target) as file:
            return _copy(db, _for_a_spreadsheet(rows) if form == "csv" else rows, file, form)

    return read_with(settings, query, write, settings.memory_limit_mb)


def _refuse_a_wrong_target(settings: Settings, target: Place, form: str, overwrite: bool) -> None:
    ours = [settings.store / name for name in ("warehouse", "work", "landing", "quarantine")]
    for folder in (*ours, settings.bronze):
        if folder in (target.resolve(), *target.resolve().parents):
            raise TaxiError(f"{folder} is the pipeline's own. Export to another place.")
    if form == "delta":
        is_taken = (target / _LOG).exists()
        if not is_taken and target.exists() and not all(map(_is_ours, target.iterdir())):
            raise TaxiError(f"{target} has files, and is no Delta table. Name a new folder.")
    else:
        is_taken = target.exists()
    if is_taken and not overwrite:
        raise TaxiError(f"{target} exists. Name another place, or add --overwrite.")


def _is_ours(path: Place) -> bool:
    """Left by an export that was killed before its commit."""
    return path.name.startswith((".", "taxi-export-"))


@contextmanager
def _written_aside(target: Place) -> Iterator[Path]:
    """A file to write, which becomes the target if the block succeeds."""
    if isinstance(target, Path):
        with replacing(target) as partial:
            yield partial
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "rows")
            link_or_copy(Path(folder, "rows"), target)


def _copy(db: sql.Duck, rows: DuckDBPyRelation, file: Path, form: str) -> int:
    rows.create_view("exported")
    options = f"FORMAT {form}, USE_TMP_FILE false"
    return int(sql.one_row(db, f"COPY exported TO {sql.literal(file)} ({options})")[0])


def _for_a_spreadsheet(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    fields = []
    for value, name, kind in zip(exact_values(rows), rows.columns, rows.types, strict=True):
        is_text = kind.id == "varchar"
        fields.append(
            f"{inert_text(value) if is_text else value} AS {sql.identifier(inert_name(name))}"
        )
    return rows.project(", ".join(fields))


def _write_delta(db: sql.Duck, rows: DuckDBPyRelation, table: Place) -> int:
    """The commit is made in a copy of the table's log, and then put beside the others."""
    import deltalake
    import pyarrow.parquet as pq
    from deltalake import transaction

    name = f"taxi-export-{uuid.uuid4().hex}.parquet"
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, _LOG)
        with _written_aside(table / name) as file:
            count = _copy(db, rows, file, "parquet")
            earlier = {path.name for path in (table / _LOG).glob("*") if path.is_file()}
            for one in earlier:
                link_or_copy(table / _LOG / one, log / one)
            statistics, now = json.dumps({"numRecords": count}), int(time.time() * 1000)
            add = transaction.AddAction(name, file.stat().st_size, {}, now, True, statistics)
            try:
                schema = deltalake.Schema.from_arrow(pq.read_schema(file))
                transaction.create_table_with_add_actions(folder, schema, [add], "overwrite")
            except Exception as error:  # its Rust core raises plain ones too
                raise TaxiError(
                    f"Delta cannot hold this result: {first_line(error)}. Cast that column in the "
                    "query, or export Parquet."
                ) from None
        (commit,) = (path for path in log.glob("*.json") if path.name not in earlier)
        if (table / _LOG / commit.name).exists():
            raise TaxiError(f"Something else wrote to {table} meanwhile. Export again.")
        link_or_copy(commit, table / _LOG / commit.name)
    return count
