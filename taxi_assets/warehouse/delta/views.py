"""A lakehouse's tables, as DuckDB views over its files.

`taxi sql` names the files that count at that moment. The views in taxi.duckdb last, so they match
every file by a pattern, and leave out those that a listing does not have.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any

from taxi_assets import sql
from taxi_assets.contracts.differences import can_share_a_table
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.version import ledger_path, published_fleets
from taxi_assets.settings import Settings
from taxi_assets.storage.files import bytes_if_there
from taxi_assets.storage.objects import Place
from taxi_assets.warehouse.catalog import commented_tables
from taxi_assets.warehouse.columns import DAILY_TOTALS
from taxi_assets.warehouse.delta.folder import ViewsFolder, WarehouseFolder
from taxi_assets.warehouse.delta.table import PARTITION, Snapshot
from taxi_assets.warehouse.shared_views import (
    ALL_TRIPS,
    CODE_TABLES,
    RULES,
    ZONE_MONTHS,
    all_trips_query,
    code_table_query,
    rules_query,
    zone_months_query,
)
from taxi_assets.warehouse.small_tables import FLEET_MONTHS, SMALL_TABLES, ZONES, SmallTable
from taxi_assets.warehouse.stage_files import MARK_COLUMNS, Damaged, stages_home, typed_columns

DAILY_COLUMNS = {column.name: column.type for column in DAILY_TOTALS} | {PARTITION: "VARCHAR"}


Entry = dict[str, Any]


@dataclass
class Views:
    settings: Settings
    folder: WarehouseFolder
    lasting: bool = False
    _snapshots: dict[str, Snapshot] = field(default_factory=dict)

    def snapshot(self, table: str) -> Snapshot:
        """A query sees one version of each table."""
        if table not in self._snapshots:
            self._snapshots[table] = self.folder.table(table).snapshot()
        return self._snapshots[table]

    def queries(self, contracts: Iterable[Contract]) -> dict[str, Callable[[], str]]:
        """Each table's name, with a function that writes its query."""
        fleets = [FleetViews(self, contract) for contract in contracts]

        def all_trips() -> str:
            cores = [(fleet.contract, f"({fleet.query('core')})") for fleet in fleets]
            return all_trips_query(cores, self.zones, sql.identifier)

        shared: dict[str, Callable[[], str]] = {ALL_TRIPS: all_trips}
        shared[ZONE_MONTHS] = lambda: zone_months_query(f"({all_trips()})")
        shared[RULES] = partial(rules_query, [one.configured for one in fleets], sql.identifier)
        for fleet in fleets:
            if name := fleet.configured.other_core_name:
                shared[name] = partial(fleet.query, "core")
        shared |= {table.name: partial(self._small_table, table) for table in SMALL_TABLES}
        shared |= {table: partial(code_table_query, table) for table in CODE_TABLES}
        return shared | {
            table: partial(fleet.query, layer)
            for fleet in fleets
            for layer, table in fleet.configured.tables.items()
        }

    @cached_property
    def zones(self) -> str:
        return f"({self._small_table(ZONES)})"

    def _small_table(self, table: SmallTable) -> str:
        if table == FLEET_MONTHS and self._is_lost(table.name, None):
            raise Damaged(self.folder.table(table.name).log)
        names = ", ".join(map(sql.identifier, table.types))
        return f"SELECT {names} FROM {self._rows(table.name, table.types, has_months=False)}"

    def delta(self, name: str, columns: dict[str, str], fleet: str) -> str:
        """A relation over the live files of one of a fleet's Delta tables."""
        if self._is_lost(name, fleet):
            raise Damaged(self.folder.table(name).log)
        return self._rows(name, columns, has_months=True)

    def _rows(self, name: str, columns: dict[str, str], *, has_months: bool) -> str:
        table, local = self.folder.table(name), ViewsFolder(self.settings)
        if not self.lasting:
            files = self.snapshot(name).files.items()
            told = {table.path / p: {PARTITION: f.month} if has_months else {} for p, f in files}
            return named_files(told, columns)
        return sql.render(
            "duckdb/views/live_files",
            listings=_or_else(local.no_lines, local.table_listings(name), "*.jsonl"),
            files=_or_else(
                local.no_rows, table.path, "*=*/*.parquet" if has_months else "*.parquet"
            ),
            columns=columns,
            has_months=has_months,
        )

    def _is_lost(self, name: str, fleet: str | None) -> bool:
        is_absent = not self.lasting and self.snapshot(name).version < 0
        return is_absent and bool(self.published & {fleet} if fleet else self.published)

    @cached_property
    def published(self) -> set[str]:
        """The fleets of which a load has put some trips in all their tables."""
        if not self.settings.storage_url:  # without SQLAlchemy, which is slow to import
            return published_fleets(ledger_path(self.settings.data_dir))
        from taxi_assets.warehouse.delta.opening import read_ledger

        with closing(read_ledger(self.settings)) as ledger:
            months = [one for one in ledger.core_months() if one.mart_version]
        return {one.fleet for one in months if any(file.rows for file in one.mart_files)}

    def stage_entries(self, fleet: str) -> list[Entry]:
        """One for each file of landing and staging: see `listing_entries`."""
        if self.settings.storage_url:
            from taxi_assets.ledger.to_duckdb import listing_entries
            from taxi_assets.warehouse.delta.opening import read_ledger

            with closing(read_ledger(self.settings)) as ledger:
                return listing_entries(ledger, fleet)
        return read_listing(ViewsFolder(self.settings).stages_listing(fleet))


def named_files(files: Mapping[Place, Entry], columns: dict[str, str]) -> str:
    """Each file comes with the values that all its rows have, by which a query passes it over."""
    if not files:
        return sql.scan([], columns)
    # By the last two parts of each path, which DuckDB spells as we do on any system.
    keys = [f"{path.parent.name}/{path.name}" for path in files]
    told = {
        column: dict(zip(keys, (values[column] for values in files.values()), strict=True))
        for column in next(iter(files.values()))
    }
    names = [*map(sql.file_literal, files)]
    return sql.render("duckdb/views/named_files", files=names, told=told, columns=columns)


def _or_else(always_there: Path, folder: Place, pattern: str) -> list[str]:
    return [sql.file_literal(always_there), sql.file_literal(folder, pattern)]


def create_view(db: sql.Duck, table: str, query: str) -> None:
    db.execute(f"CREATE SCHEMA IF NOT EXISTS {table.partition('.')[0]}")
    # Binding a view to its files is slow, and each query does that again anyway.
    db.execute(f"CREATE VIEW {table} WITH (DEFER_BINDING) AS {query}")


def comment_on_views(db: sql.Duck, contracts: Iterable[Contract]) -> None:
    statements = []
    for table in commented_tables(contracts):
        statements.append(f"COMMENT ON VIEW {table.name} IS {sql.literal(table.description)}")
        statements += [
            f"COMMENT ON COLUMN {table.name}.{sql.identifier(name)} IS {sql.literal(comment)}"
            for name, comment in table.comments.items()
        ]
    db.execute("; ".join(statements))


def read_listing(path: Path) -> list[Entry]:
    try:
        return [dict(json.loads(line)) for line in bytes_if_there(path).splitlines()]
    except (ValueError, TypeError):
        raise Damaged(path) from None


@dataclass
class FleetViews:
    shared: Views
    configured: Contract

    def query(self, layer: str) -> str:
        if layer in ("raw", "clean", "rejected") and not (self.shared.lasting or self._entries):
            fleet = self.configured.fleet
            if fleet in self.shared.published:
                raise Damaged(self._local.stages_listing(fleet))
        return sql.render(f"duckdb/views/{layer}", views=self, contract=self.contract)

    @cached_property
    def contract(self) -> Contract:
        """The one in the settings, unless core's rows are not yet in its key and its types."""
        try:
            note = self.shared.snapshot(self.configured.tables["core"]).note
        except Damaged:
            return self.configured  # a query of core will say so
        in_core = Contract.model_validate_json(note) if note else self.configured
        return self.configured if can_share_a_table(in_core, self.configured) else in_core

    def delta(self, layer: str) -> str:
        columns = typed_columns(self.contract) if layer == "core" else DAILY_COLUMNS
        return self.shared.delta(self.configured.tables[layer], columns, self.configured.fleet)

    def staged(self, *kinds: str) -> str:
        """A relation over the listed files of these kinds."""
        columns = typed_columns(self.contract)
        if kinds == ("marks",):
            columns = MARK_COLUMNS | {PARTITION: "VARCHAR"}
        elif kinds == ("raw",):
            columns = dict.fromkeys(("batch_id", "raw_id", "source_line_number"), "BIGINT")
            texts = (PARTITION, "malformed_line", *self.contract.columns)
            columns |= dict.fromkeys(texts, "VARCHAR")
        folder = stages_home(self.shared.settings, self.configured.fleet)
        if not self.shared.lasting:
            entries = (entry for entry in self._entries if entry["kind"] in kinds)
            return named_files({folder / e["path"]: _owner(e, columns) for e in entries}, columns)
        parts = (
            sql.render(
                "duckdb/views/listed_files",
                files=_or_else(self._local.no_rows, folder, f"{kind}/*.parquet"),
                owners=self._owners(sql.file_literal(folder, f"{kind}/*.parquet"), kind),
                columns=columns,
            )
            for kind in kinds
        )
        return f"({' UNION ALL '.join(parts)})"

    @cached_property
    def layouts(self) -> dict[str, dict[str, str]]:
        """For each folder of Bronze that landing shows, the expressions that give its columns."""
        return {_layout(e): e["columns"] for e in self._entries if e["kind"] == "bronze"}

    def in_bronze(self, layout: str) -> dict[str, object]:
        """The files of one layout, and a query for the batch of each."""
        bronze = self.shared.settings.bronze
        if isinstance(bronze, Path):
            pattern = sql.file_literal(bronze / layout, "*/*.parquet")
            return {"files": [pattern], "owners": self._owners(pattern, "bronze")}
        entries = [e for e in self._entries if e["kind"] == "bronze" and _layout(e) == layout]
        owners = [{"file": sql.file_name(bronze / e["path"])} | _owner(e) for e in entries]
        types = {"file": "VARCHAR", "batch_id": "BIGINT", PARTITION: "VARCHAR"}
        files = dict.fromkeys(sql.file_literal(bronze / entry["path"]) for entry in entries)
        return {"files": [*files], "owners": sql.rows_query(owners, types)}

    def _owners(self, pattern: str, kind: str) -> str:
        self._entries  # noqa: B018 - says so if the listing is damaged
        listing = self._local.stages_listing(self.configured.fleet)
        # As a pattern, so that the view can be made before the listing is.
        listings = _or_else(self._local.no_lines, listing.parent, f"{listing.name}*")
        return sql.render("duckdb/views/owners", pattern=pattern, kind=kind, listing=listings)

    @property
    def _local(self) -> ViewsFolder:
        return ViewsFolder(self.shared.settings)

    @cached_property
    def _entries(self) -> list[Entry]:
        return self.shared.stage_entries(self.configured.fleet)


def _layout(entry: Entry) -> str:
    return str(PurePosixPath(entry["path"]).parents[1])


def _owner(entry: Entry, columns: Iterable[str] = ("batch_id", PARTITION)) -> Entry:
    return {name: entry[name] for name in ("batch_id", PARTITION) if name in columns}
