"""Read-only queries on either warehouse, their values for a CSV file, and a trip's copies."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
from duckdb import DuckDBPyRelation

from taxi_assets import sql
from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.runtime.ctrl_c import cancelled_by_ctrl_c
from taxi_assets.settings import Settings, load_settings
from taxi_assets.sql import TRIP_ID_STRIDE
from taxi_assets.upgrades import upgraded
from taxi_assets.warehouse.connect import run_query

if TYPE_CHECKING:
    import pyarrow as pa

_FORMULA_STARTS = "-+=@\t\r"


@contextmanager
def querying(
    settings: Settings, query: str, memory_mb: int | None = None
) -> Iterator[tuple[sql.Duck, DuckDBPyRelation]]:
    """A query's connection and its result. DuckDB's errors in the block become ours."""
    contracts = load_contracts(settings.contracts_dir, try_rules=False)
    with (
        tempfile.TemporaryDirectory() as spill,
        sql.connect(Path(spill), memory_mb) as db,
        cancelled_by_ctrl_c(db.interrupt),
    ):
        try:
            yield db, run_query(db, settings, contracts, query)
        except duckdb.CatalogException as error:
            raise TaxiError(f'{error}\n`taxi sql "SHOW ALL TABLES"` lists the tables.') from None
        except duckdb.Error as error:
            if "No space left" in str(error):
                raise TaxiError(f"{first_line(error)}. Make room, or name another disk.") from None
            step = ""
            if f"{sql.file_name(settings.store)}/" in first_line(error):
                step = "\nIf that file is damaged, `taxi verify` names the repair."
            raise TaxiError(f"{error}{step}") from None


@dataclass(frozen=True)
class Connection:
    """It holds nothing open, so each query sees the latest load."""

    settings: Settings

    def query(self, sql: str) -> "pa.Table":
        """The result of one read-only query, in the warehouse's own SQL."""
        with querying(self.settings, sql) as (_, result):
            return result.to_arrow_table()


def connect(
    data_dir: str | Path | None = None,
    connection_string: str | None = None,
    storage_url: str | None = None,
) -> Connection:
    """To the warehouse that the settings name, unless an argument names another."""
    given = {
        "data_dir": data_dir,
        "connection_string": connection_string,
        "storage_url": storage_url,
    }
    return Connection(
        upgraded(load_settings(demo=False, **{k: v for k, v in given.items() if v is not None}))
    )


def read_rows(settings: Settings, query: str) -> list[tuple[Any, ...]]:
    """For our own queries, which keep to the memory limit. A user's may take what it needs."""
    with querying(settings, query, settings.memory_limit_mb) as (_, result):
        return result.fetchall()


def read_records(settings: Settings, query: str) -> list[dict[str, Any]]:
    with querying(settings, query) as (_, result):
        return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]


def exact_values(result: DuckDBPyRelation) -> list[str]:
    """SQL for each column. By position, since names can repeat. Hashes become hex."""
    return [
        f"lower(hex(#{at}))" if kind.id == "blob" else f"#{at}"
        for at, kind in enumerate(result.types, 1)
    ]


def inert_text(text: str) -> str:
    """SQL that puts an apostrophe before what a spreadsheet would run as a formula."""
    starts = ", ".join(str(ord(character)) for character in _FORMULA_STARTS)
    is_formula = f"ord({text}) IN ({starts}) AND try_cast({text} AS DOUBLE) IS NULL"
    return f"if({is_formula}, '''' || {text}, {text})"


def inert_name(name: str) -> str:
    return f"'{name}" if name[:1] in _FORMULA_STARTS else name


def other_copies(settings: Settings, contract: Contract, trip_id: int) -> dict[int, str]:
    """Their ids, each with where it stands. Follows staging's `duplicate_of` both ways."""
    its_id = f"batch_id * {TRIP_ID_STRIDE} + raw_id"
    found, duplicates, asked = {trip_id}, set(), set[int]()
    while new := found - asked:
        asked |= new
        ids = ", ".join(map(str, new))
        for copy, preferred in read_rows(
            settings,
            f"SELECT {its_id}, duplicate_of FROM {contract.tables['clean']} "
            f"WHERE is_duplicate = 1 AND (duplicate_of IN ({ids}) OR {its_id} IN ({ids}))",
        ):
            duplicates.add(copy)
            found |= {copy, preferred or copy}

    def standing(copy: int) -> str:
        if copy in duplicates:
            return "a duplicate"
        row = "batch_id = {} AND source_raw_id = {}".format(*divmod(copy, TRIP_ID_STRIDE))
        is_in_core = read_rows(settings, f"SELECT 1 FROM {contract.tables['core']} WHERE {row}")
        return "in core" if is_in_core else "rejected"

    return {copy: standing(copy) for copy in sorted(found - {trip_id})}
