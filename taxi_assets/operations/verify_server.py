"""Verifying the values in SQL Server's tables, which anyone with the right can edit, and restoring
them. The other warehouses need none of this, since the ledger has a hash of each of their files.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any

from taxi_assets import sql
from taxi_assets.contracts.model import Column, Contract
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.records import Batch, LoggedStep, Stage
from taxi_assets.ledger.store import user
from taxi_assets.months import utc_now
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.core.batch_trips import BatchTrips, trips_of
from taxi_assets.stages.core.distinct_trips import DistinctTrips
from taxi_assets.stages.landing import landing_output, raw_rows
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.warehouse.base import Warehouse
from taxi_assets.warehouse.sqlserver import ddl
from taxi_assets.warehouse.sqlserver.conditions import rules_as_t_sql
from taxi_assets.warehouse.stage_files import of_kind


@dataclass
class ServerRows:
    """Of one fleet. The caller holds the locks of core and of the batch's month."""

    worker: Worker
    warehouse: Warehouse
    contract: Contract
    _conditions: dict[str, dict[str, str | None]] = field(default_factory=dict)  # by contract

    def faults(self, batch: Batch) -> Iterator[str]:
        """A batch is held to the contract that it was built with."""
        built_with = self._built_with(batch)
        contract, core = built_with or self.contract, self.contract.tables["core"]
        for code, name, outcome, trips, first in self._rules(contract, batch):
            if outcome == "broken":
                yield f"{trips:,} trips in {core} break {code} ({name}), the first being {first}"
        if not (built_with and (in_core := self.warehouse.ledger.output(batch, Stage.CORE))):
            return  # a batch of format 0001 has no totals
        kinds = [t for t in in_core.facts.get("totals", ()) if t["kind"] in ("trip", "reversed")]
        on_record = {
            "reversed trips": sum(one["rows"] for one in kinds if one["kind"] == "reversed"),
            "flagged trips": sum(one["flagged"] for one in kinds),
            "of revenue": sum(Decimal(one["revenue_with_spoiled"] or 0) for one in kinds),
            "miles": sum(Decimal(one["distance_with_spoiled"] or 0) for one in kinds),
        }
        totals = self._totals(contract, batch)
        for (what, expected), found in zip(on_record.items(), totals, strict=False):
            if kinds and found != expected:
                yield f"the ledger has {expected:,} {what}, and {core} {found:,}"
        if changed := self._changed_columns(contract, batch):
            yield f"{core} differs from its file in {', '.join(changed)}"

    def mart_differs(self, batch: Batch) -> bool:
        """From core. Only the contract that built a batch is sure to total it in the same way."""
        if batch.contract_hash != self.contract.hash:
            return False
        *_, trips, revenue, mart_trips, mart_revenue = self._totals(self.contract, batch)
        # The mart rounds each day and zone to cents.
        parts = (self.contract.columns[name] for name in self.contract.roles.revenue)
        in_cents = all(part.kind != "decimal" or part.scale <= 2 for part in parts)
        return bool(trips != mart_trips or (in_cents and revenue != mart_revenue))

    def restore(self, batch: Batch) -> None:
        """Send all of the batch again, with the same ids. Readers see core change at once."""
        warehouse, ledger, started = self.warehouse, self.warehouse.ledger, utc_now()
        contract = self._built_with(batch) or self.contract
        in_core = ledger.batches(fleet=contract.fleet, is_current=True)
        with self.worker.scratch.duckdb() as (db, scratch):
            distinct = DistinctTrips(self.worker, warehouse, contract, db, scratch)
            month = distinct.as_it_was(batch.month, in_core)
        (trips,) = (one for one in month if one.batch.batch_id == batch.batch_id)
        landed = landing_output(self.worker, warehouse, contract, batch)
        rows = raw_rows(self.worker, warehouse, contract, batch, landed)
        ledger.update_batch(batch.batch_id, rows_cleared=None)
        warehouse.land(contract, batch, lambda: rows)
        warehouse.stage(contract, batch, rows, trips.staged.output.files)
        files = [*trips.staged.output.files, *trips.output.files]
        with warehouse.swap(contract, [(batch, files)], leaving=[batch]):
            said = f"Restored by {user()}."
            ledger.log_step(batch.batch_id, LoggedStep.LOAD_CORE, started, trips.facts.trips, said)
        if "staging" in (batch.rows_cleared or ""):
            warehouse.clear_rebuildable_rows(contract, batch)

    def _built_with(self, batch: Batch) -> Contract | None:
        if batch.contract_hash == self.contract.hash:
            return self.contract
        return recorded_contracts(self.warehouse.ledger, batch.fleet).get(batch.contract_hash)

    def _columns(self, contract: Contract) -> dict[str, Column]:
        today = self.contract.core_columns
        return {name: one for name, one in contract.core_columns.items() if name in today}

    def _rules(self, contract: Contract, batch: Batch) -> Sequence[Sequence[Any]]:
        if contract.hash not in self._conditions:
            conditions = rules_as_t_sql(contract, self._columns(contract))
            self._conditions[contract.hash] = conditions
            if codes := [code for code, condition in conditions.items() if not condition]:
                self.worker.reporter.warn(
                    f"Not checked on the server, for want of an equivalent in T-SQL: "
                    f"{', '.join(codes)} of {contract.fleet}. Loads apply every rule."
                )
        values = {"contract": contract, "conditions": self._conditions[contract.hash]}
        where = f"batch_id = {batch.batch_id}"
        return self._select(sql.render("sqlserver/rule_check", where=where, **values))

    def _totals(self, contract: Contract, batch: Batch) -> list[Any]:
        values = {"contract": contract, "totals": ddl.totals_table(contract)}
        query = sql.render(
            "sqlserver/batch_totals", batch_id=batch.batch_id, quoted=sql.bracketed, **values
        )
        return [value or 0 for value in self._select(query)[0]]

    def _changed_columns(self, contract: Contract, batch: Batch) -> list[str]:
        """None are found once retention has cleared the stage files."""
        ledger, files = self.warehouse.ledger, self.warehouse.files(contract)
        staged, in_core = (ledger.output(batch, stage) for stage in (Stage.STAGING, Stage.CORE))
        if not (staged and in_core):
            return []
        if not files.are_there([*of_kind(staged.files, "clean", "repeats"), *in_core.files]):
            return []
        columns = self._columns(contract)
        sums = partial(sql.render, "column_sums", columns=columns)
        trips = trips_of(files, [BatchTrips(StagedBatch(batch, staged), in_core, False)])
        with self.worker.scratch.duckdb() as (db, _):
            expected = sql.one_row(db, sums(rows=trips, quoted=sql.identifier, is_t_sql=False))
        rows = f"{contract.tables['core']} WHERE batch_id = {batch.batch_id}"
        (found,) = self._select(sums(rows=rows, quoted=sql.bracketed, is_t_sql=True))
        return [
            name
            for at, name in enumerate(columns)
            if tuple(found[2 * at : 2 * at + 2]) != expected[2 * at : 2 * at + 2]
        ]

    def _select(self, query: str) -> Sequence[Sequence[Any]]:
        with self.warehouse.ledger.reading() as connection:
            return connection.exec_driver_sql(query).all()
