"""The database's definition, as batches of T-SQL that can all be run again."""

import hashlib
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mssql
from sqlalchemy.schema import CreateIndex, CreateTable

from taxi_assets import sql
from taxi_assets.contracts.model import MAX_TEXT_LENGTH, Contract, snake_case
from taxi_assets.ledger import statements, tables
from taxi_assets.ledger.tables import version_table
from taxi_assets.ledger.version import FORMAT_VERSION
from taxi_assets.months import month_range
from taxi_assets.warehouse.catalog import described_tables
from taxi_assets.warehouse.columns import DAILY_TOTALS, TableColumn, table_columns
from taxi_assets.warehouse.shared_views import (
    ALL_TRIPS,
    CODE_TABLES,
    ZONE_MONTHS,
    all_trips_query,
    code_table_query,
    zone_months_query,
)
from taxi_assets.warehouse.small_tables import SMALL_TABLES, ZONES

SCHEMAS = ("ops", "landing", "staging", "core", "mart", "reference")
_DIALECT = mssql.dialect()  # type: ignore[no-untyped-call]
_PARTITIONED_MONTHS = ("2009-01", "2049-12")  # any later ones share the last partition
_KEYS = {
    "raw": ["batch_id", "raw_id"],
    "clean": ["batch_id", "raw_id"],
    "rejected": ["batch_id", "raw_id"],
    "core": ["batch_id", "source_raw_id"],
    "marks": ["batch_id", "raw_id"],
}
_MARK_COLUMNS = dict.fromkeys(("batch_id", "raw_id", "duplicate_of"), "BIGINT")
_MARK_COLUMNS |= dict.fromkeys(("is_duplicate", "is_reversed"), "BIT")

CROSS_FLEET = "cross_fleet"  # in ops.Deployment, once the objects that serve all fleets are ours
FOR_READERS = "for_readers"  # likewise, for the views that format 0003 added
# What has been rendered into this database, and which data folder loads it.
deployment = sa.Table(
    "Deployment",
    sa.MetaData(),
    sa.Column("name", sa.String(40), primary_key=True),
    sa.Column("value", sa.String(64), nullable=False),
    schema="ops",
)


def procedures(contract: Contract) -> dict[str, str]:
    fleet = contract.fleet
    return {
        "insert_raw": f"landing.usp_insert_{fleet}_trip_raw",
        "clean": f"staging.usp_clean_{fleet}_trip_data",
        "reject": f"staging.usp_reject_invalid_{fleet}_trip_data",
        "deduplicate": f"staging.usp_deduplicate_{fleet}_trip_data",
        "load": f"core.usp_load_{snake_case(contract.tables['core'].partition('.')[2])}",
    }


def totals_table(contract: Contract) -> str:
    return f"{contract.tables['daily']}ByBatch"


def fleet_tables(contract: Contract) -> dict[str, str]:
    """By layer. `marks` has the rows that the loader found to be duplicates, or reversed."""
    marks = contract.tables["clean"].removesuffix("Clean") + "Mark"
    return {layer: contract.tables.get(layer, marks) for layer in _KEYS}


def fleet_columns(contract: Contract) -> dict[str, dict[str, str]]:
    """The types of each table's columns, by layer."""
    return {
        layer: _MARK_COLUMNS if layer == "marks" else typed(table_columns(contract, layer))
        for layer in _KEYS
    }


def shared_objects() -> list[str]:
    ledger = [*tables.metadata.tables, *tables.views, deployment.fullname, ZONES.name]
    return ledger + [f"ops.{statement.procedure}" for statement in statements.ALL]


def cross_fleet_objects() -> list[str]:
    """Until ops.Deployment lists CROSS_FLEET, objects with these names are somebody else's."""
    return [*(table.name for table in SMALL_TABLES if table != ZONES), *CODE_TABLES, ALL_TRIPS]


def fleet_objects(contract: Contract) -> list[str]:
    return [
        *fleet_tables(contract).values(),
        contract.tables["daily"],
        totals_table(contract),
        *procedures(contract).values(),
    ]


def _shared_ddl(upgrades: Sequence[str]) -> list[str]:
    parts = [sql.render("sqlserver/schemas", schemas=SCHEMAS)]
    for table in (version_table, deployment, *tables.metadata.tables.values()):
        creation = [
            CreateTable(table),
            *map(CreateIndex, sorted(table.indexes, key=lambda i: str(i.name))),
        ]
        steps = [_compiled(step) for step in creation]
        if table is version_table:
            steps.append(_compiled(table.insert().values(version_num=FORMAT_VERSION)))
        parts.append(
            f"IF OBJECT_ID('{table.fullname}') IS NULL\nBEGIN\n" + ";\n".join(steps) + ";\nEND;"
        )
        if table is version_table:
            parts += upgrades
    for small in SMALL_TABLES:
        added_later = [name for name in small.types if name not in small.key]
        parts.append(_table(small.name, typed(small.columns), small.key, added_later))
    parts += [sql.render("sqlserver/view", name=n, query=code_table_query(n)) for n in CODE_TABLES]
    parts += [
        sql.render("sqlserver/view", name=n, query=_compiled(q)) for n, q in tables.views.items()
    ]
    for statement in statements.ALL:
        parts.append(
            sql.render(
                "sqlserver/procedures/ledger",
                name=statement.procedure,
                parameters={c.name: c.type.compile(_DIALECT) for c in statement.parameters},
                statement=_compiled(statement.build(lambda c: sa.literal_column(f"@{c.name}"))),
            )
        )
    return _batches(parts)


def fleet_ddl(contract: Contract) -> list[str]:
    columns, totals = fleet_columns(contract), totals_table(contract)
    context = {
        "contract": contract,
        "tables": contract.tables,
        "columns": columns,
        "totals": totals,
        "marks": fleet_tables(contract)["marks"],
    }
    added_later = ["is_reversed", "duplicate_of", *contract.zone_sources, "quality_flags"]
    may_be_new = [*contract.columns, *added_later]
    mart = sql.render("daily_zone", rows=totals, zones=ZONES.name)
    return _batches(
        [
            *(
                _table(fleet_tables(contract)[layer], columns[layer], key, may_be_new)
                for layer, key in _KEYS.items()
                if layer != "core"
            ),
            _core_table(contract, may_be_new),
            _table(totals, {"batch_id": "BIGINT"} | typed(DAILY_TOTALS), []),
            sql.render("sqlserver/indexes", **context),
            sql.render("sqlserver/view", name=contract.tables["daily"], query=mart),
            *(
                sql.render(
                    f"sqlserver/procedures/{kind}", name=name, quoted=sql.bracketed, **context
                )
                for kind, name in procedures(contract).items()
            ),
        ]
    )


def fingerprint(contract: Contract) -> str:
    codes = map(code_table_query, CODE_TABLES)
    text = "".join([*fleet_ddl(contract), _all_trips([contract]), *codes])
    return hashlib.sha256(text.encode()).hexdigest()


def _all_trips(contracts: Iterable[Contract]) -> str:
    return sql.render("sqlserver/view", name=ALL_TRIPS, query=_all_trips_query(contracts))


def _all_trips_query(contracts: Iterable[Contract]) -> str:
    cores = [(contract, contract.tables["core"]) for contract in contracts]
    return all_trips_query(cores, ZONES.name, sql.bracketed)


def _views_for_readers(contracts: Collection[Contract]) -> list[str]:
    views = {ZONE_MONTHS: zone_months_query(f"({_all_trips_query(contracts)})")}
    for contract in contracts:
        if name := contract.other_core_name:
            columns = ", ".join(map(sql.bracketed, fleet_columns(contract)["core"]))
            views[name] = f"SELECT {columns} FROM {contract.tables['core']}"
    return [sql.render("sqlserver/view", name=name, query=query) for name, query in views.items()]


def objects_for_readers(contracts: Iterable[Contract]) -> list[str]:
    """Until ops.Deployment lists FOR_READERS, objects with these names are somebody else's."""
    others = filter(None, (contract.other_core_name for contract in contracts))
    return [ZONE_MONTHS, "reference.HvfhsBase", *others]


def _comments(contracts: Collection[Contract]) -> list[str]:
    """Landing and staging have the same columns as core, and are not worth the time."""
    stored = {*(c.tables["core"] for c in contracts), *(table.name for table in SMALL_TABLES)}
    return [
        sql.render(
            "sqlserver/comments",
            table=table.name,
            kind="TABLE" if table.name in stored else "VIEW",
            comments=table.comments,
        )
        for table in described_tables(contracts)
        if not table.name.startswith(("landing.", "staging."))
    ]


def whole_ddl(
    contracts: Collection[Contract], upgrades: Sequence[str], *, columnstore: bool
) -> list[str]:
    """`upgrades` bring the ledger of an earlier format up to date."""
    batches = _shared_ddl(upgrades)
    for contract in contracts:
        batches += [*fleet_ddl(contract), _record(contract.fleet, fingerprint(contract))]
    batches += [*_batches([_all_trips(contracts)]), _record(CROSS_FLEET, FORMAT_VERSION)]
    batches += _batches(_views_for_readers(contracts))
    batches += [_record(FOR_READERS, FORMAT_VERSION), *_batches(_comments(contracts))]
    if columnstore:
        cores = [contract.tables["core"] for contract in contracts]
        months = month_range(*_PARTITIONED_MONTHS)
        batches += _batches([sql.render("sqlserver/columnstore", tables=cores, months=months)])
    return batches


def _record(name: str, value: str) -> str:
    forget = deployment.delete().where(deployment.c.name == name)
    return f"{_compiled(forget)};\n{_compiled(deployment.insert().values(name=name, value=value))};"


def database_ddl(database: str) -> list[str]:
    """Two statements: one creates it, and one turns on snapshot reads."""
    steps = ("create_database", "snapshot_reads")
    return _batches(sql.render(f"sqlserver/{step}", database=database) for step in steps)


def script(
    database: str,
    contracts: Sequence[Contract],
    upgrades: Sequence[str],
    *,
    is_azure: bool,
    columnstore: bool,
) -> str:
    """For a DBA to run with sqlcmd or Management Studio.

    On Azure SQL a connection cannot change its database, so the script runs in one that exists.
    """
    names = shared_objects() + cross_fleet_objects() + objects_for_readers(contracts)
    names += [name for contract in contracts for name in fleet_objects(contract)]
    guard = sql.render("sqlserver/script_guard", database=database, names=names, is_azure=is_azure)
    grants = sql.render("sqlserver/grants", schemas=SCHEMAS)
    create, snapshot_reads = database_ddl(database)
    batches = [
        *([] if is_azure else [create]),
        *_batches([guard]),
        snapshot_reads,
        *whole_ddl(contracts, upgrades, columnstore=columnstore),
        *_batches([grants]),
    ]
    return "\nGO\n\n".join([*batches, "SET NOEXEC OFF;"]) + "\nGO"


def _core_table(contract: Contract, may_be_new: Sequence[str]) -> str:
    """A fleet without reversals gets that column by its default, so no row need be written."""
    columns = fleet_columns(contract)["core"]
    return sql.render(
        "sqlserver/table",
        table=contract.tables["core"],
        columns=columns,
        key=_KEYS["core"],
        may_be_new=[name for name in may_be_new if name in columns],
        false_by_default=[] if contract.reversals else ["is_reversed"],
        dropped=[name for name in contract.columns if name not in contract.core_columns],
    )


def _table(
    table: str, columns: dict[str, str], key: list[str], may_be_new: Sequence[str] = ()
) -> str:
    added = [name for name in may_be_new if name in columns]
    return sql.render("sqlserver/table", table=table, columns=columns, key=key, may_be_new=added)


def typed(columns: Iterable[TableColumn]) -> dict[str, str]:
    long_text = {"malformed_line": "NVARCHAR(MAX)", "rejection_reason": "NVARCHAR(4000)"}
    long_text["reason"] = "NVARCHAR(4000)"
    text = f"NVARCHAR({2 * MAX_TEXT_LENGTH})"  # a character can take two units
    return {c.name: long_text.get(c.name, text) if c.type == "TEXT" else c.type for c in columns}


def _compiled(statement: Any) -> str:
    is_ddl = isinstance(statement, CreateTable | CreateIndex)
    options = {} if is_ddl else {"compile_kwargs": {"literal_binds": True}}
    text = str(statement.compile(dialect=_DIALECT, **options))
    return re.sub(r" +\n", "\n", text).replace("\t", "    ").strip()


def _batches(parts: Iterable[str]) -> list[str]:
    batches = (batch.strip() for part in parts for batch in re.split(r"(?m)^GO$", part))
    return [*filter(None, batches)]
