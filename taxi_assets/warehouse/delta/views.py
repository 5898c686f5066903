"""The embedded warehouse's tables, as DuckDB views over its files.

`taxi sql` names the files that count at that moment. The views in taxi.duckdb last, so they match
every file by a pattern, and leave out those that the Delta log or the listing does not have.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any

from taxi_assets import sql
from taxi_assets.contracts.differences import can_share_a_table
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.version import has_published, ledger_path
from taxi_assets.settings import Settings
from taxi_assets.warehouse.columns import DAILY_TOTALS
from taxi_assets.warehouse.delta.folder import WarehouseFolder
from taxi_assets.warehouse.delta.table import PARTITION, Snapshot
from taxi_assets.warehouse.shared_views import (
    ALL_TRIPS,
    CODE_TABLES,
    all_trips_query,
    code_table_query,
)
from taxi_assets.warehouse.small_tables import SMALL_TABLES, ZONES, SmallTable
from taxi_assets.warehouse.stage_files import MARK_COLUMNS, Damaged, typed_columns

DAILY_COLUMNS = {column.name: column.type for column in DAILY_TOTALS} | {PARTITION: "VARCHAR"}


def view_queries(
    settings: Settings, contracts: Iterable[Contract], *, lasting: bool = False
) -> dict[str, Callable[[], str]]:
    """Each table's name, with a function that writes its query."""
    fleets = [FleetViews(settings, contract, lasting) for contract in contracts]

    def all_trips() -> str:
        cores = [(fleet.contract, f"({fleet.query('core')})") for fleet in fleets]
        return all_trips_query(cores, f"({_small_table(settings, ZONES)})", sql.identifier)

    shared: dict[str, Callable[[], str]] = {ALL_TRIPS: all_trips}
    shared |= {table.name: partial(_small_table, settings, table) for table in SMALL_TABLES}
    shared |= {table: partial(code_table_query, table) for table in CODE_TABLES}
    return shared | {
        table: partial(fleet.query, layer)
        for fleet in fleets
        for layer, table in fleet.configured.tables.items()
    }


def create_view(db: sql.Duck, table: str, query: str) -> None:
    db.execute(f"CREATE SCHEMA IF NOT EXISTS {table.partition('.')[0]}")
    # Binding a view to its files is slow, and each query does that again anyway.
    db.execute(f"CREATE VIEW {table} WITH (DEFER_BINDING) AS {query}")


def read_listing(path: Path) -> list[dict[str, Any]]:
    try:
        return [dict(json.loads(line)) for line in path.read_bytes().splitlines()]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError):
        raise Damaged(path) from None


@dataclass
class FleetViews:
    settings: Settings
    configured: Contract
    lasting: bool

    def query(self, layer: str) -> str:
        return sql.render(
            f"duckdb/views/{layer}",
            views=self,
            contract=self.contract,
            zones=f"({_small_table(self.settings, ZONES)})",
        )

    @cached_property
    def contract(self) -> Contract:
        """The one in the settings, unless core's rows are not yet in its key and its types."""
        try:
            note = self._core.note
        except Damaged:
            return self.configured  # a query of core will say so
        in_core = Contract.model_validate_json(note) if note else self.configured
        return self.configured if can_share_a_table(in_core, self.configured) else in_core

    def delta(self, layer: str) -> str:
        """A relation over the live files of core, or of the daily mart."""
        table = self._folder.table(self.configured, layer)
        columns = typed_columns(self.contract) if layer == "core" else DAILY_COLUMNS
        if not self.lasting:
            snapshot = self._core if layer == "core" else table.snapshot()
            if not snapshot.columns:
                self._refuse_if_lost(table.log)
            files = [sql.file_literal(table.path / path) for path in snapshot.paths]
            values = {"files": files, "columns": columns, "may_match_nothing": False}
            return (
                sql.render("duckdb/views/delta_files", **values) if files else sql.scan([], columns)
            )
        log = [sql.file_literal(self._folder.no_lines), sql.file_literal(table.log, "*.json")]
        return self._live(table.path, "*=*/*.parquet", columns, log=log)

    def staged(self, *kinds: str) -> str:
        """A relation over the listed files of these kinds."""
        columns = typed_columns(self.contract)
        if kinds == ("marks",):
            columns = MARK_COLUMNS
        elif kinds == ("raw",):
            columns = dict.fromkeys(("raw_id", "source_line_number"), "BIGINT")
            columns |= dict.fromkeys(("malformed_line", *self.contract.columns), "VARCHAR")
        folder = self._folder.stage_files(self.configured).folder
        if not (self.lasting or self._listing):
            self._refuse_if_lost(self._folder.listing(self.configured))
        if self.lasting or kinds == ("raw",):
            parts = [self._live(folder, f"{kind}/*.parquet", columns, kind=kind) for kind in kinds]
            return f"({' UNION ALL '.join(f'FROM {part}' for part in parts)})"
        return sql.scan((folder / e["path"] for e in self._listing if e["kind"] in kinds), columns)

    @cached_property
    def layouts(self) -> dict[str, dict[str, str]]:
        """For each folder of Bronze that landing shows, the expressions that give its columns."""
        return {
            str(PurePosixPath(entry["path"]).parents[1]): entry["columns"]
            for entry in self._listing
            if entry["kind"] == "bronze"
        }

    def in_bronze(self, layout: str) -> dict[str, str]:
        pattern = sql.file_literal(self.settings.bronze_on_disk / layout, "*/*.parquet")
        return {"pattern": pattern, "owners": self._owners(pattern, "bronze")}

    def _refuse_if_lost(self, path: Path) -> None:
        """Raise if a table looks empty although the ledger says that trips were published."""
        if has_published(ledger_path(self.settings.data_dir), self.configured.fleet):
            is_there = any(path.glob("*.json")) if path.is_dir() else bool(read_listing(path))
            if not is_there:
                raise Damaged(path)

    def _live(
        self,
        folder: Path,
        pattern: str,
        columns: dict[str, str],
        kind: str = "",
        log: Iterable[str] = (),
    ) -> str:
        if not self._folder.no_rows.exists():
            owner = {"batch_id": "BIGINT", PARTITION: "VARCHAR"}
            return sql.scan([], columns | owner)
        files = sql.file_literal(folder, pattern)
        return sql.render(
            "duckdb/views/live_files",
            files=[sql.file_literal(self._folder.no_rows), files],
            may_match_nothing=True,
            columns=columns,
            log=log,
            owners=kind and self._owners(files, kind),
            with_owner=kind == "raw",
        )

    def _owners(self, pattern: str, kind: str) -> str:
        self._listing  # noqa: B018 - says so if it is damaged
        listing = [self._folder.no_lines, self._folder.listing(self.configured)]
        return sql.render(
            "duckdb/views/owners",
            pattern=pattern,
            kind=kind,
            # As a pattern, so that the view can be made before the listing is.
            listing=[
                sql.file_literal(listing[0]),
                sql.file_literal(listing[1].parent, f"{listing[1].name}*"),
            ],
        )

    @property
    def _folder(self) -> WarehouseFolder:
        return WarehouseFolder.of(self.settings.data_dir)

    @cached_property
    def _core(self) -> Snapshot:
        return self._folder.table(self.configured, "core").snapshot()

    @cached_property
    def _listing(self) -> list[dict[str, Any]]:
        return read_listing(self._folder.listing(self.configured))


def _small_table(settings: Settings, table: SmallTable) -> str:
    file = WarehouseFolder.of(settings.data_dir).small_table(table).path
    columns = {column.name: column.type for column in table.columns}
    return sql.render("duckdb/views/small_table", file=file, columns=columns)
