"""Read-only SQL on the embedded warehouse. Only what a query names is opened."""

import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import duckdb

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.version import ledger_path, refuse_newer
from taxi_assets.settings import Settings
from taxi_assets.warehouse.read_only import refuse_writes
from taxi_assets.warehouse.views import create_view, view_queries

_LISTS_TABLES = r"\b(show|describe\s*;?\s*$|information_schema|duckdb_\w+|sqlite_master|pg_\w+)"


def query_embedded(
    db: sql.Duck, settings: Settings, contracts: Iterable[Contract], query: str
) -> duckdb.DuckDBPyRelation:
    refuse_writes(db, query)
    _check_version(ledger_path(settings.data_dir))
    everything = bool(re.search(_LISTS_TABLES, query, re.IGNORECASE))
    words = set(re.findall(r"\w+", query.lower()))
    views = view_queries(settings, contracts)
    named = [table for table in views if everything or table.partition(".")[2].lower() in words]
    for table in named:
        create_view(db, table, views[table]())
    if everything or words & {"ops", "importfile", "importfilehistory", "rulemonth"}:
        from taxi_assets.ledger.to_duckdb import copy_ledger  # SQLAlchemy is slow to import

        copy_ledger(settings.data_dir, db, None if everything else words)
    return db.sql(query)


def _check_version(ledger: Path) -> None:
    if ledger.exists():
        with closing(sqlite3.connect(ledger, timeout=60)) as connection:
            known = "SELECT 1 FROM sqlite_master WHERE name = 'LedgerVersion'"
            if connection.execute(known).fetchone():
                (version,) = connection.execute(
                    "SELECT max(version_num) FROM LedgerVersion"
                ).fetchone()
                refuse_newer(version, ledger.parent)
