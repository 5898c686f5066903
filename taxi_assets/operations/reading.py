"""Running a read-only query on either warehouse, with errors that a user can act on."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb

from taxi_assets import sql
from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.settings import Settings, load_settings
from taxi_assets.upgrades import upgraded
from taxi_assets.warehouse.connect import run_query

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")


def read(
    settings: Settings,
    query: str,
    use: Callable[[duckdb.DuckDBPyRelation], T],
    memory_mb: int | None = None,
) -> T:
    return read_with(settings, query, lambda _, result: use(result), memory_mb)


def read_with(
    settings: Settings,
    query: str,
    use: Callable[[sql.Duck, duckdb.DuckDBPyRelation], T],
    memory_mb: int | None = None,
) -> T:
    """For a `use` that needs the result's connection too."""
    contracts = load_contracts(settings.contracts_dir, try_rules=False)
    with tempfile.TemporaryDirectory() as spill, sql.connect(Path(spill), memory_mb) as db:
        try:
            return use(db, run_query(db, settings, contracts, query))
        except duckdb.CatalogException as error:
            raise TaxiError(f'{error}\n`taxi sql "SHOW ALL TABLES"` lists the tables.') from None
        except duckdb.Error as error:
            step = ""
            if f"{settings.data_dir.as_posix()}/" in first_line(error):
                step = "\nIf that file is damaged, `taxi verify` names the repair."
            raise TaxiError(f"{error}{step}") from None


@dataclass(frozen=True)
class Connection:
    """It holds nothing open, so each query sees the latest load."""

    settings: Settings

    def query(self, sql: str) -> "pa.Table":
        """The result of one read-only query, in the warehouse's own SQL."""
        return read(self.settings, sql, lambda result: result.to_arrow_table())


def connect(data_dir: str | Path | None = None, connection_string: str | None = None) -> Connection:
    """To the warehouse that the settings name, unless an argument names another."""
    given = {"data_dir": data_dir, "connection_string": connection_string}
    return Connection(
        upgraded(load_settings(demo=False, **{k: v for k, v in given.items() if v is not None}))
    )


def read_rows(settings: Settings, query: str) -> list[tuple[Any, ...]]:
    """For our own queries, which keep to the memory limit. A user's may take what it needs."""
    return read(settings, query, lambda result: result.fetchall(), settings.memory_limit_mb)


def read_records(settings: Settings, query: str) -> list[dict[str, Any]]:
    def records(result: duckdb.DuckDBPyRelation) -> list[dict[str, Any]]:
        return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]

    return read(settings, query, records)
