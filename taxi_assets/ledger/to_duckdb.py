"""What DuckDB, whose wheel cannot read SQLite, is given of the ledger: a copy, or a listing."""

from typing import Any

import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.ledger import tables
from taxi_assets.ledger.states import WITH_ROWS, BatchState
from taxi_assets.ledger.store import Ledger

_TYPES: list[tuple[type, str]] = [
    (sa.Boolean, "BOOLEAN"),
    (sa.Integer, "BIGINT"),
    (sa.Double, "DOUBLE"),
    (sa.Numeric, "DECIMAL({0.precision}, {0.scale})"),
    (sa.DateTime, "TIMESTAMP"),
    (sa.JSON, "JSON"),
    (object, "VARCHAR"),
]


def copy_ledger(ledger: Ledger, db: sql.Duck, wanted: set[str] | None) -> None:
    """Copy the tables whose names, in lower case, are `wanted`; None wants all."""
    sources = {name: table.select() for name, table in tables.metadata.tables.items()}
    sources |= tables.views
    sources = {
        name: query
        for name, query in sources.items()
        if wanted is None or name.partition(".")[2].lower() in wanted
    }
    with ledger.engine.connect() as snapshot:
        if ledger.engine.dialect.name == "postgresql":  # SQLite's transactions are so already
            snapshot.execution_options(isolation_level="REPEATABLE READ")
        rows = {name: [r._asdict() for r in snapshot.execute(q)] for name, q in sources.items()}
    for name, query in sources.items():
        shape = {
            column.name: next(
                duck.format(column.type) for kind, duck in _TYPES if isinstance(column.type, kind)
            )
            for column in query.subquery().columns
        }
        db.execute(f"CREATE SCHEMA IF NOT EXISTS {name.partition('.')[0]}")
        db.execute(f"CREATE TABLE {name} AS {sql.rows_query(rows[name], shape)}")


def listing_entries(ledger: Ledger, fleet: str) -> list[dict[str, Any]]:
    """One for each file of landing and staging. The kind `bronze` stands for a batch's raw rows."""
    batch, output, file = tables.batches.c, tables.stage_outputs.c, tables.imports.c
    only_landings = sa.case((output.stage == "landing", output.facts))
    entries: list[dict[str, Any]] = []
    for batch_id, month, stage, stored, facts, bronze_path in ledger.select(
        sa.select(
            *batch["batch_id", "source_month"],
            *output["stage", "files"],
            sa.type_coerce(only_landings, sa.JSON),
            file.bronze_path,
        )
        .where(output.batch_id == batch.batch_id, file.import_file_id == batch.import_file_id)
        .where(batch.fleet == fleet, batch.state.in_(WITH_ROWS), batch.state != BatchState.ACCEPTED)
        .order_by(batch.batch_id, output.stage)
    ):
        owner = {"batch_id": batch_id, "source_month": month}
        entries += [
            owner | {"kind": one["kind"], "path": f"{one['kind']}/{one['name']}"} for one in stored
        ]
        if stage == "landing" and not stored:
            columns = {name: source["expression"] for name, source in facts["columns"].items()}
            entries.append(owner | {"kind": "bronze", "path": bronze_path, "columns": columns})
    return entries
