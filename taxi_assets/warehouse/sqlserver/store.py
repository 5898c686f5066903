"""The SQL Server warehouse: the stages' rows and marks go in, and stored procedures do the rest."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.contracts.model import MAX_TEXT_LENGTH, Contract
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, StoredFile
from taxi_assets.ledger.session import SessionLocks
from taxi_assets.ledger.states import WITH_ROWS
from taxi_assets.months import bounds
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.runtime.worker import Worker
from taxi_assets.warehouse.base import Counts, Warehouse
from taxi_assets.warehouse.small_tables import Row, SmallTable
from taxi_assets.warehouse.sqlserver import ddl
from taxi_assets.warehouse.sqlserver.bulk import execute_many
from taxi_assets.warehouse.sqlserver.ledger import open_server_ledger
from taxi_assets.warehouse.sqlserver.sender import Sender
from taxi_assets.warehouse.sqlserver.server import ServerError
from taxi_assets.warehouse.sqlserver.setup import check_deployment, check_store
from taxi_assets.warehouse.stage_files import StageFiles, of_kind, stages_home


class SqlServerWarehouse(Warehouse):
    serves_stage_files = False

    def __init__(self, worker: Worker, contracts: dict[str, Contract]) -> None:
        self._worker, self.contracts = worker, contracts
        self.ledger = ledger = open_server_ledger(worker.settings)
        self._copies = worker.scratch.new_folder()  # of stage files that are in object storage
        self._server = ledger.server
        self._sender = Sender(ledger, worker.scratch, worker.reporter)
        with ExitStack() as opened:
            opened.callback(ledger.close)
            if worker.settings.storage_url:
                worker.locks.shared = locks = SessionLocks(ledger)
                opened.enter_context(locks.working(worker.id))
            check_deployment(ledger, contracts.values())
            with worker.locks.named("data-folder-id"):
                check_store(ledger, worker.settings, claim=True)
            self._opened = opened.pop_all()

    def close(self) -> None:
        self._opened.close()

    def files(self, contract: Contract) -> StageFiles:
        folder = stages_home(self._worker.settings, contract.fleet)
        return StageFiles.at(folder, contract, self._copies)

    def land(self, contract: Contract, batch: Batch, read_rows: Callable[[], RawRows]) -> int:
        if self._worker.settings.land_rejected_only:  # staging will know which those are
            self.ledger.update_batch(batch.batch_id, rows_cleared="landing")
            return batch.rows
        rows = read_rows()
        self._retry_if_it_may_pass(
            partial(self._send, contract, "raw", batch.rows, batch=batch, rows=rows, only=None)
        )
        return self._count(contract, "raw", batch)

    def stage(
        self, contract: Contract, batch: Batch, rows: RawRows, staged: Sequence[StoredFile]
    ) -> None:
        files = self.files(contract)
        valid, rejected = of_kind(staged, "clean", "repeats"), of_kind(staged, "rejected")
        valid_rows, rejected_rows = (sum(file.rows for file in some) for some in (valid, rejected))
        send = partial(self._send, contract, batch=batch, rows=rows)

        def attempt() -> None:
            if self.ledger.batch(batch.batch_id).rows_cleared:
                send("raw", rejected_rows, only=files.scan(rejected))
            send("clean", valid_rows, trips=files.scan(valid))
            send("rejected", rejected_rows, trips=files.scan(rejected))
            for first, last in self._sender.pieces(batch.batch_id, contract.tables["rejected"]):
                piece = {"first_raw_id": first, "last_raw_id": last}
                self._call(contract, "reject", batch_id=batch.batch_id, **piece)
            self._call(contract, "clean", batch_id=batch.batch_id)

        self._retry_if_it_may_pass(attempt)

    @contextmanager
    def swap(
        self,
        contract: Contract,
        changed: Sequence[tuple[Batch, Sequence[StoredFile]]],
        leaving: Sequence[Batch],
    ) -> Iterator[None]:
        files = self.files(contract)

        def send_marks(batch: Batch, stored: Sequence[StoredFile]) -> None:
            trips = files.scan(of_kind(stored, "clean", "repeats"))
            marks = files.scan_marks(stored)
            self._send(contract, "marks", None, batch=batch, trips=trips, marks=marks)

        core, is_committing = contract.tables["core"], False
        try:
            for batch, stored in changed:
                self._retry_if_it_may_pass(partial(send_marks, batch, stored))
            with self._holding_core(contract):
                for batch, _ in changed:
                    self._call(contract, "deduplicate", batch_id=batch.batch_id, has_new_marks=1)
                if changed or leaving:
                    batches = _ids([batch for batch, _ in changed])
                    self._call(contract, "load", batches=batches, leaving=_ids(leaving))
                yield
                is_committing = True
        except ServerError as error:
            raise error.with_outcome(
                f"That was during the commit, so {core} has the month whole, either old or new"
                if is_committing
                else f"The swap did not happen, so {core} still has the old month, intact"
            ) from None

    @contextmanager
    def total_by_day(self, contract: Contract, month: str) -> Iterator[list[StoredFile]]:
        statements = sql.render(
            "sqlserver/total_by_day",
            contract=contract,
            month=month,
            totals=ddl.totals_table(contract),
            batch_ids=[batch.batch_id for batch in self.ledger.current(contract.fleet, month)],
            quoted=sql.bracketed,
        )
        with self._holding_core(contract) as connection:
            connection.exec_driver_sql(statements)
            yield []

    def publish(self, contract: Contract) -> None:
        batch = tables.batches.c
        gone = sa.select(batch.batch_id).where(
            batch.fleet == contract.fleet,
            batch.total_rows_read.is_not(None),
            batch.state.not_in(WITH_ROWS),
        )
        for layer in ("raw", "clean", "rejected", "marks"):
            schema, name = (qualified := ddl.fleet_tables(contract)[layer]).split(".")
            table = sa.table(name, sa.column("batch_id"), schema=schema)
            for (batch_id,) in self.ledger.select(
                gone.where(sa.exists().where(table.c.batch_id == batch.batch_id))
            ):
                self._retry_if_it_may_pass(partial(self._sender.empty, qualified, batch_id))

    def clear_rebuildable_rows(self, contract: Contract, batch: Batch) -> None:
        # First, so that after a kill the tables' rows are not taken for all of the batch's.
        self.ledger.update_batch(batch.batch_id, rows_cleared="landing, staging")
        for first, last in self._sender.pieces(
            batch.batch_id, contract.tables["raw"], contract.tables["clean"]
        ):
            piece = {"batch_id": batch.batch_id, "first": first, "last": last}
            with self._holding_core(contract) as connection:
                connection.exec_driver_sql(
                    sql.render("sqlserver/retention", tables=contract.tables, **piece)
                )
        for file in of_kind(self.ledger.files_of(batch), "raw", "clean"):
            self.files(contract).place(file).unlink(missing_ok=True)

    def recount(self, contract: Contract, batch: Batch) -> Counts:
        cleared = batch.rows_cleared or ""
        return Counts(
            landed=None if "landing" in cleared else self._count(contract, "raw", batch),
            rejected=self._count(contract, "rejected", batch),
            cleaned=None if "staging" in cleared else self._count(contract, "clean", batch),
            duplicate=self._count(contract, "clean", batch, "is_duplicate = 1"),
            loaded=self._count(contract, "core", batch),
        )

    def daily_totals(
        self, contract: Contract, month: str
    ) -> dict[date, tuple[int, Decimal | None]]:
        query = sa.text(
            f"SELECT pickup_date, SUM(trips), SUM(revenue - COALESCE(tips, 0)) "
            f"FROM {ddl.totals_table(contract)} "
            "WHERE pickup_date >= :first AND pickup_date < :next GROUP BY pickup_date"
        )
        first, following = bounds(month)
        return {
            day: (int(trips), farebox)
            for day, trips, farebox in self.ledger.select(
                query.bindparams(first=first, next=following)
            )
        }

    def rows_of(self, table: SmallTable) -> list[Row]:
        names = ", ".join(sql.bracketed(column.name) for column in table.columns)
        found = self.ledger.select(sa.text(f"SELECT {names} FROM {table.name}"))
        return [row._asdict() for row in found]

    def replace_rows(self, table: SmallTable, rows: Sequence[Row]) -> None:
        """Only the rows that differ are written."""
        types = ddl.typed(table.columns)
        same_key = " AND ".join(f"{name} = :{name}" for name in table.key)
        with self.ledger.transaction() as connection:
            before = self.rows_of(table)
            if gone := [
                {name: row[name] for name in table.key} for row in before if row not in rows
            ]:
                connection.execute(sa.text(f"DELETE FROM {table.name} WHERE {same_key}"), gone)
            if new := [{name: row[name] for name in types} for row in rows if row not in before]:
                chunk = pa.RecordBatch.from_pylist(new)
                execute_many(self._server, connection, table.name, types, None, [chunk])

    @contextmanager
    def _holding_core(self, contract: Contract) -> Iterator[sa.Connection]:
        with self.ledger.transaction() as connection:
            connection.exec_driver_sql(sql.render("sqlserver/lock_core", contract=contract))
            yield connection

    def _retry_if_it_may_pass(self, attempt: Callable[[], None]) -> None:
        self._server.retry_if_it_may_pass(attempt, self._worker.reporter)

    def _send(
        self, contract: Contract, layer: str, expected: int | None, batch: Batch, **values: Any
    ) -> None:
        values |= {"contract": contract, "batch": batch, "width": MAX_TEXT_LENGTH}
        query = sql.render(f"duckdb/for_server/{layer}", **values)
        self._sender.send(contract, layer, batch.batch_id, query, expected)

    def _call(self, contract: Contract, procedure: str, **arguments: object) -> None:
        named = ", ".join(f"@{name} = :{name}" for name in arguments)
        with self.ledger.transaction() as connection:
            connection.execute(
                sa.text(f"EXEC {ddl.procedures(contract)[procedure]} {named}"), arguments
            )

    def _count(self, contract: Contract, layer: str, batch: Batch, condition: str = "1 = 1") -> int:
        rows = f"{contract.tables[layer]} WHERE batch_id = {batch.batch_id} AND {condition}"
        return int(self.ledger.select(sa.text(f"SELECT COUNT_BIG(*) FROM {rows}"))[0][0])


def _ids(batches: Sequence[Batch]) -> str:
    return ",".join(str(batch.batch_id) for batch in batches)
