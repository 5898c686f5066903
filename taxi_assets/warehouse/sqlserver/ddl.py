"""The database's tables, views and procedures, with the T-SQL that makes each."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy.dialects import mssql
from sqlalchemy.schema import CreateIndex, CreateTable

from taxi_assets import sql
from taxi_assets.contracts.model import MAX_TEXT_LENGTH, Contract, snake_case
from taxi_assets.ledger import statements, tables
from taxi_assets.ledger.version import FORMAT_VERSION
from taxi_assets.warehouse.catalog import commented_tables
from taxi_assets.warehouse.columns import DAILY_TOTALS, TableColumn, table_columns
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
from taxi_assets.warehouse.small_tables import SMALL_TABLES, ZONES
from taxi_assets.warehouse.sqlserver.conditions import rules_as_t_sql

SCHEMAS = ("ops", "landing", "staging", "core", "mart", "reference")
_DIALECT = mssql.dialect()  # type: ignore[no-untyped-call]
_KEYS = {
    "raw": ["batch_id", "raw_id"],
    "clean": ["batch_id", "raw_id"],
    "rejected": ["batch_id", "raw_id"],
    "core": ["batch_id", "source_raw_id"],
    "marks": ["batch_id", "raw_id"],
}
_MARK_COLUMNS = dict.fromkeys(("batch_id", "raw_id", "duplicate_of"), "BIGINT")
_MARK_COLUMNS |= dict.fromkeys(("is_duplicate", "is_reversed"), "BIT")

# Each fleet's `fingerprint`, and which data folder loads this database.
deployment = sa.Table(
    "Deployment",
    sa.MetaData(),
    sa.Column("name", sa.String(40), primary_key=True),
    sa.Column("value", sa.String(64), nullable=False),
    schema="ops",
)


@dataclass(frozen=True)
class Definition:
    """A table's `text` can be run again, and adds what is missing. Any other's is its CREATE."""

    name: str
    kind: Literal["TABLE", "VIEW", "PROCEDURE"]
    text: str
    comments: dict[str, str] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        return digest(self.text, repr(self.comments))


def digest(*texts: str) -> str:
    return hashlib.sha256("".join(texts).encode()).hexdigest()


def procedures(contract: Contract) -> dict[str, str]:
    """Those that a load calls."""
    fleet = contract.fleet
    return {
        "insert_raw": f"landing.usp_insert_{fleet}_trip_raw",
        "clean": f"staging.usp_clean_{fleet}_trip_data",
        "reject": f"staging.usp_reject_invalid_{fleet}_trip_data",
        "deduplicate": f"staging.usp_deduplicate_{fleet}_trip_data",
        "load": f"core.usp_load_{snake_case(contract.tables['core'].partition('.')[2])}",
    }


def check_procedure(contract: Contract) -> str:
    return procedures(contract)["load"].replace("usp_load_", "usp_check_", 1)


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


def definitions(contracts: Collection[Contract]) -> list[Definition]:
    """Each comes after those that it names."""
    found = [*ledger_definitions()]
    for small in SMALL_TABLES:
        added_later = [name for name in small.types if name not in small.key]
        found.append(_table(small.name, typed(small.columns), small.key, added_later))
    found += [_view(name, code_table_query(name)) for name in CODE_TABLES]
    for contract in contracts:
        found += [*fleet_definitions(contract), _check(contract)]
        if name := contract.other_core_name:
            columns = ", ".join(map(sql.bracketed, fleet_columns(contract)["core"]))
            found.append(_view(name, f"SELECT {columns} FROM {contract.tables['core']}"))
    all_trips = _all_trips_query(contracts)
    found += [_view(ALL_TRIPS, all_trips), _view(ZONE_MONTHS, zone_months_query(f"({all_trips})"))]
    found.append(_view(RULES, rules_query(contracts, sql.bracketed)))
    comments = {
        table.name: {name: " ".join(text.split())[:3000] for name, text in table.comments.items()}
        for table in commented_tables(contracts)
    }
    return [replace(one, comments=comments.get(one.name, {})) for one in found]


def ledger_definitions() -> Iterator[Definition]:
    for table in (tables.version_table, deployment, *tables.metadata.tables.values()):
        indexes = sorted(table.indexes, key=lambda index: str(index.name))
        steps: list[Any] = [CreateTable(table), *map(CreateIndex, indexes)]
        if table is tables.version_table:
            steps.append(table.insert().values(version_num=FORMAT_VERSION))
        creation = ";\n".join(map(_compiled, steps))
        text = f"IF OBJECT_ID('{table.fullname}') IS NULL\nBEGIN\n{creation};\nEND;"
        yield Definition(table.fullname, "TABLE", text)
    yield from (_view(name, _compiled(query)) for name, query in tables.views.items())
    for statement in statements.ALL:
        yield _procedure(
            statement.procedure.removeprefix("usp_"),
            f"ops.{statement.procedure}",
            parameters={c.name: c.type.compile(_DIALECT) for c in statement.parameters},
            statement=_compiled(statement.build(lambda c: sa.literal_column(f"@{c.name}"))),
        )


def fleet_definitions(contract: Contract) -> list[Definition]:
    """What a load of the fleet needs."""
    columns, names, totals = fleet_columns(contract), fleet_tables(contract), totals_table(contract)
    added_later = ["is_reversed", "duplicate_of", *contract.zone_sources, "quality_flags"]
    may_be_new = [*contract.columns, *added_later]
    of_core = {
        "required": ["trip_id"],
        # A fleet without reversals gets that column by its default, so no row need be written.
        "false_by_default": [] if contract.reversals else ["is_reversed"],
        "dropped": [name for name in contract.columns if name not in contract.core_columns],
    }
    context = {"contract": contract, "tables": names, "columns": columns, "marks": names["marks"]}
    return [
        *(
            _table(
                names[layer], columns[layer], key, may_be_new, **of_core if layer == "core" else {}
            )
            for layer, key in _KEYS.items()
        ),
        _table(totals, {"batch_id": "BIGINT"} | typed(DAILY_TOTALS), []),
        _view(contract.tables["daily"], sql.render("daily_zone", rows=totals, zones=ZONES.name)),
        *(_procedure(kind, name, **context) for kind, name in procedures(contract).items()),
    ]


def indexes(contract: Contract) -> str:
    """It makes only those that are missing."""
    return sql.render("sqlserver/indexes", contract=contract, totals=totals_table(contract))


def fingerprint(contract: Contract) -> str:
    """Loads wait for `taxi db init` while this differs. A new rule or description leaves it."""
    texts = [one.text for one in fleet_definitions(contract)]
    codes = map(code_table_query, CODE_TABLES)
    return digest(*texts, indexes(contract), _all_trips_query([contract]), *codes)


def _all_trips_query(contracts: Iterable[Contract]) -> str:
    cores = [(contract, contract.tables["core"]) for contract in contracts]
    return all_trips_query(cores, ZONES.name, sql.bracketed)


def _check(contract: Contract) -> Definition:
    conditions = rules_as_t_sql(contract, contract.core_columns)
    return _procedure("check", check_procedure(contract), contract=contract, conditions=conditions)


def _table(
    name: str, columns: dict[str, str], key: list[str], may_be_new: Sequence[str] = (), **more: Any
) -> Definition:
    added = [column for column in may_be_new if column in columns]
    values = {"table": name, "columns": columns, "key": key, "may_be_new": added}
    return Definition(name, "TABLE", sql.render("sqlserver/table", **values, **more).strip())


def _view(name: str, query: str) -> Definition:
    schema, _, own = name.partition(".")
    return Definition(name, "VIEW", f"CREATE VIEW {schema}.[{own}] AS\n{query.strip()}")


def _procedure(template: str, name: str, **values: Any) -> Definition:
    text = sql.render(f"sqlserver/procedures/{template}", name=name, **values)
    return Definition(name, "PROCEDURE", text.strip())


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
