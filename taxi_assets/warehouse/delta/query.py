"""Read-only SQL on a lakehouse. Only what a query names is opened."""

import re
from collections.abc import Collection
from contextlib import closing

import duckdb

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.settings import Settings
from taxi_assets.warehouse.delta.folder import WarehouseFolder
from taxi_assets.warehouse.delta.views import FleetViews, Views, comment_on_views, create_view
from taxi_assets.warehouse.read_only import refuse_writes

_LISTS_TABLES = r"\b(show|describe\s*;?\s*$|information_schema|duckdb_\w+|sqlite_master|pg_\w+)"
_OF_THE_LEDGER = {"ops", "importfile", "importfilehistory", "rulemonth"}


def query_lakehouse(
    db: sql.Duck, settings: Settings, contracts: Collection[Contract], query: str
) -> duckdb.DuckDBPyRelation:
    refuse_writes(db, query)
    everything = bool(re.search(_LISTS_TABLES, query, re.IGNORECASE))
    words = set(re.findall(r"\w+", query.lower()))
    if everything or words & _OF_THE_LEDGER:
        # SQLAlchemy is slow to import.
        from taxi_assets.ledger.to_duckdb import copy_ledger
        from taxi_assets.warehouse.delta.opening import read_ledger

        with closing(read_ledger(settings)) as ledger:
            copy_ledger(ledger, db, None if everything else words)
    if settings.storage_url:
        from taxi_assets.storage.in_place import ObjectsForDuckDb

        db.register_filesystem(ObjectsForDuckDb())
    views = Views(settings, WarehouseFolder(settings))
    for table, view in views.queries(contracts).items():
        if everything or table.partition(".")[2].lower() in words:
            create_view(db, table, view())
    if everything and any("comment" in word for word in words):
        comment_on_views(db, [FleetViews(views, one).contract for one in contracts])
    return db.sql(query)
