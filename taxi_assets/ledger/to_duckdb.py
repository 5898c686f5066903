"""A copy of the SQLite ledger inside DuckDB, whose wheel cannot read SQLite."""

import json

import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.ledger import tables
from taxi_assets.ledger.store import Ledger

_TYPES: list[tuple[type, str]] = [
    (sa.Boolean, "BOOLEAN"),
    (sa.Integer, "BIGINT"),
    (sa.Double, "DOUBLE"),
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
        rows = {name: [r._asdict() for r in snapshot.execute(q)] for name, q in sources.items()}
    for name, query in sources.items():
        shape = {
            column.name: next(duck for kind, duck in _TYPES if isinstance(column.type, kind))
            for column in query.subquery().columns
        }
        db.execute(f"CREATE SCHEMA IF NOT EXISTS {name.partition('.')[0]}")
        content = sql.literal(json.dumps(rows[name], default=str))
        db.execute(
            f"CREATE TABLE {name} AS SELECT entry.* FROM "
            f"(SELECT unnest(from_json({content}, {sql.literal(json.dumps([shape]))})) AS entry)"
        )
