"""The SQL Server warehouse: the reader's rows go in, and stored procedures do the rest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.contracts.model import MALFORMED, UNREADABLE, Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch
from taxi_assets.locks import Worker
from taxi_assets.months import bounds
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.staging.trips_scan import trips_in, valid_trips
from taxi_assets.warehouse.base import HAS_ROWS, Counts, Load, Warehouse, heirs_of
from taxi_assets.warehouse.columns import ZONE_COLUMNS, ZONES_TABLE
from taxi_assets.warehouse.sqlserver import ddl
from taxi_assets.warehouse.sqlserver.ledger import open_server_ledger
from taxi_assets.warehouse.sqlserver.query import arrow_rows
from taxi_assets.warehouse.sqlserver.sender import Sender
from taxi_assets.warehouse.sqlserver.server import Server, ServerError
from taxi_assets.warehouse.sqlserver.setup import check_deployment

_STAGES = ("raw", "clean", "rejected")
_RETRIES = 3


class SqlServerWarehouse(Warehouse):
    name = "sqlserver"

    def __init__(
        self, settings: Settings, contracts: dict[str, Contract], worker: Worker, reporter: Reporter
    ) -> None:
        self._settings = settings
        self._reporter = reporter
        self._server = Server(settings)
        self._sender = Sender(self._server, settings, worker)
        self.ledger = open_server_ledger(self._server)
        try:
            check_deployment(self.ledger, settings, contracts.values())
        except BaseException:
            self.close()
            raise

    def insert_landing(self, load: Load) -> int:
        lean = self._settings.land_rejected_only

        def attempt() -> None:
            self._empty(load.contract, load.batch.batch_id, "raw")
            expected = load.prepared.description.summary.rejected if lean else load.batch.rows
            self._sender.send(load, "raw", expected, only_rejected=lean)

        self._patiently(attempt)
        if lean:
            self.ledger.update_batch(load.batch.batch_id, rows_cleared="landing")
        return load.batch.rows if lean else self._count(load.contract, "raw", load.batch)

    def clean(self, load: Load) -> int:
        # Only the reader can see that a row is malformed or unreadable.
        broken = load.prepared.description.summary.broken
        untyped = sum(broken[code].rows for code in (MALFORMED, UNREADABLE) if code in broken)

        def attempt() -> None:
            # In the order in which the procedure for rejections locks them.
            self._empty(load.contract, load.batch.batch_id, "rejected", "clean")
            self._sender.send(load, "clean", load.batch.rows - untyped)
            self._sender.send(load, "rejected", untyped)
            self._call(load.contract, "clean", batch_id=load.batch.batch_id)

        self._patiently(attempt)
        return sum(self._count(load.contract, layer, load.batch) for layer in ("clean", "rejected"))

    def reject(self, load: Load) -> int:
        batch_id = load.batch.batch_id
        self._patiently(partial(self._call, load.contract, "reject", batch_id=batch_id))
        rejected = f"{load.contract.tables['rejected']} WHERE batch_id = {batch_id}"
        count, id_sum = self._row(f"SELECT COUNT_BIG(*), SUM(raw_id) FROM {rejected}")
        with sql.connect() as db:
            invalid = (
                f"{trips_in(load.contract, load.prepared.trips)} WHERE rejection_reason IS NOT NULL"
            )
            readers = sql.one_row(db, f"SELECT count(*), sum(raw_id) FROM {invalid}")
        if count == readers[0] and id_sum != readers[1]:
            raise TaxiError(
                f"SQL Server and the reader reject different rows of batch {batch_id}. Check that "
                "each rule in the contract means the same in T-SQL and in DuckDB."
            )
        return int(count)

    @contextmanager
    def core_lock(self, contract: Contract) -> Iterator[None]:
        with self.ledger.transaction() as connection:
            connection.exec_driver_sql(sql.render("sqlserver/lock_core", contract=contract))
            yield

    def deduplicate(self, load: Load, leaving: Sequence[Batch]) -> int:
        contract, batch = load.contract, load.batch
        self._call(
            contract,
            "deduplicate",
            batch_id=batch.batch_id,
            month_start=bounds(batch.month)[0],
            leaving=_ids(leaving),
        )
        return self._count(contract, "clean", batch, "is_duplicate = 1")

    @contextmanager
    def swap(
        self, contract: Contract, entering: Batch | None, leaving: Sequence[Batch]
    ) -> Iterator[dict[int, int]]:
        with self.ledger.transaction():
            heirs = heirs_of(leaving, self.staying(contract, leaving))
            batch_id = entering.batch_id if entering else None
            self._call(
                contract, "load", batch_id=batch_id, leaving=_ids(leaving), heirs=_ids(heirs)
            )
            yield {b.batch_id: self._count(contract, "clean", b, "is_duplicate = 1") for b in heirs}

    def settle(self, contract: Contract) -> None:
        column = tables.batches.c
        gone = sa.select(column.batch_id).where(
            column.fleet == contract.fleet,
            column.total_rows_read.is_not(None),
            column.batch_id.not_in(sa.select(column.batch_id).where(HAS_ROWS)),
        )
        for layer in _STAGES:
            schema, name = contract.tables[layer].split(".")
            table = sa.table(name, sa.column("batch_id"), schema=schema)
            for (batch_id,) in self.ledger.select(
                gone.where(sa.exists().where(table.c.batch_id == column.batch_id))
            ):
                self._patiently(partial(self._empty, contract, batch_id, layer))

    def clear_rebuildable_rows(self, contract: Contract, batch: Batch) -> None:
        with self.core_lock(contract), self.ledger.transaction() as connection:
            connection.exec_driver_sql(
                sql.render("sqlserver/retention", tables=contract.tables, batch_id=batch.batch_id),
            )
            self.ledger.update_batch(batch.batch_id, rows_cleared="landing, staging")

    def recount(self, contract: Contract, batch: Batch) -> Counts:
        cleared = batch.rows_cleared or ""
        return Counts(
            landed=None if "landing" in cleared else self._count(contract, "raw", batch),
            rejected=self._count(contract, "rejected", batch),
            cleaned=None if "staging" in cleared else self._count(contract, "clean", batch),
            duplicate=self._count(contract, "clean", batch, "is_duplicate = 1"),
            loaded=self._count(contract, "core", batch),
        )

    def valid_trips(self, db: sql.Duck, contract: Contract, batch: Batch, scratch: Path) -> str:
        target = scratch / f"batch-{batch.batch_id}.parquet"
        if not target.exists():
            roles = contract.roles
            needed = {
                *contract.key_columns,
                roles.pickup,
                roles.dropoff,
                roles.vendor,
                roles.distance,
                *roles.revenue,
            }
            columns = ", ".join(f"[{name}]" for name in contract.columns if name in needed)
            mine = f"WHERE batch_id = {batch.batch_id}"
            query = (
                f"SELECT {columns} FROM {contract.tables['core']} {mine} UNION ALL "
                f"SELECT {columns} FROM {contract.tables['clean']} {mine} AND is_duplicate = 1"
            )
            db.register("from_server", arrow_rows(self._server, query))
            sql.write_parquet(db, "FROM from_server", target)
        return valid_trips(contract, target)

    def daily_trips(self, contract: Contract, month: str) -> dict[date, int]:
        query = sa.text(
            f"SELECT pickup_date, SUM(trips) FROM {ddl.totals_table(contract)} "
            "WHERE pickup_date >= :first AND pickup_date < :next GROUP BY pickup_date"
        )
        first, following = bounds(month)
        return {
            day: int(n)
            for day, n in self.ledger.select(query.bindparams(first=first, next=following))
        }

    def replace_zones(self, zones: Sequence[dict[str, Any]]) -> None:
        schema, name = ZONES_TABLE.split(".")
        columns = [
            sa.column(c.name, sa.Unicode if c.type == "TEXT" else sa.Integer) for c in ZONE_COLUMNS
        ]
        table = sa.table(name, *columns, schema=schema)
        with self.ledger.transaction() as connection:
            connection.execute(table.delete())
            connection.execute(table.insert(), list(zones))

    def _patiently(self, attempt: Callable[[], None]) -> None:
        """Repeat a step after a deadlock, a timeout or a dropped connection."""
        for retry in range(_RETRIES + 1):
            try:
                attempt()
                return
            except ServerError as error:
                if not error.may_pass or retry == _RETRIES:
                    raise
                self._reporter.warn(f"Trying the step again. {error.said}.")
                self._reporter.pause(self._settings.http_backoff_seconds * 4**retry)

    def _call(self, contract: Contract, procedure: str, **arguments: object) -> None:
        named = ", ".join(f"@{name} = :{name}" for name in arguments)
        with self.ledger.transaction() as connection:
            connection.execute(
                sa.text(f"EXEC {ddl.procedures(contract)[procedure]} {named}"), arguments
            )

    def _empty(self, contract: Contract, batch_id: int, *layers: str) -> None:
        with self.ledger.transaction() as connection:
            for layer in layers:
                connection.exec_driver_sql(
                    f"DELETE FROM {contract.tables[layer]} WHERE batch_id = {batch_id}"
                )

    def _count(self, contract: Contract, layer: str, batch: Batch, condition: str = "1 = 1") -> int:
        rows = f"{contract.tables[layer]} WHERE batch_id = {batch.batch_id} AND {condition}"
        return int(self._row(f"SELECT COUNT_BIG(*) FROM {rows}")[0])

    def _row(self, query: str) -> Sequence[Any]:
        return self.ledger.select(sa.text(query))[0]


def _ids(batches: Sequence[Batch]) -> str:
    return ",".join(str(batch.batch_id) for batch in batches)
