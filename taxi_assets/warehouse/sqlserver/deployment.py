"""The batches that bring a database up to date, for `taxi db init` and for a DBA's script.

ops.DeployedObject lists each object that is ours, with the fingerprint of its definition. A batch
does nothing while that fingerprint is today's. An object that the list lacks is somebody else's.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.months import month_range
from taxi_assets.warehouse.sqlserver import ddl
from taxi_assets.warehouse.sqlserver.grants import grants
from taxi_assets.warehouse.sqlserver.ledger import exists

_PARTITIONED_MONTHS = ("2009-01", "2049-12")  # any later ones share the last partition
# What format 0002 made under its mark `cross_fleet` in ops.Deployment.
_CROSS_FLEET = (
    *("mart.AllTrips", "mart.FleetMonth", "reference.TlcMonthlyReport", "reference.PaymentType"),
    *("reference.RateCode", "reference.Vendor", "reference.HvfhsLicense"),
)


@dataclass
class Deployment:
    contracts: Collection[Contract]
    upgrades: Sequence[str] = ()  # which bring an earlier ledger up to date
    columnstore: bool = False

    @cached_property
    def definitions(self) -> list[ddl.Definition]:
        return ddl.definitions(self.contracts)

    def due(self, connection: sa.Connection) -> list[ddl.Definition]:
        """Those that the database lacks, or has in another version."""
        if not exists(connection, "ops.DeployedObject"):
            return self.definitions
        query = "SELECT name, fingerprint FROM ops.DeployedObject WHERE OBJECT_ID(name) IS NOT NULL"
        there = {tuple(row) for row in connection.exec_driver_sql(query)}
        return [one for one in self.definitions if (one.name, one.fingerprint) not in there]

    def foreign_objects(self, connection: sa.Connection) -> list[str]:
        query = sql.render("sqlserver/foreign_objects", marks=self._earlier_marks)
        found = connection.exec_driver_sql(f"{query}\nSELECT @foreign;").scalar()
        return sorted(found.split(",")) if found else []

    def batches(self, definitions: Sequence[ddl.Definition]) -> list[str]:
        """For these objects. Indexes and grants look for themselves at what is missing."""
        parts = [
            sql.render("sqlserver/schemas", schemas=ddl.SCHEMAS),
            sql.render("sqlserver/deployed_objects", marks=self._earlier_marks),
        ]
        # The upgrades make the ledger's newer tables, but they need its version.
        first = [one for one in definitions if one.name == "ops.LedgerVersion"]
        parts += [*map(_deploy, first), *self.upgrades]
        parts += [_deploy(one) for one in definitions if one not in first]
        parts += map(ddl.indexes, self.contracts)
        if self.columnstore:
            cores = [contract.tables["core"] for contract in self.contracts]
            months = month_range(*_PARTITIONED_MONTHS)
            parts.append(sql.render("sqlserver/columnstore", tables=cores, months=months))
        fleets = {contract.fleet: ddl.fingerprint(contract) for contract in self.contracts}
        parts += [grants(self.contracts), sql.render("sqlserver/ready_fleets", fleets=fleets)]
        return _split(parts)

    def script(self, database: str, *, is_azure: bool) -> str:
        """For a DBA to run with sqlcmd or Management Studio.

        On Azure SQL a connection cannot change its database, so the script runs in one that exists.
        """
        values = {"database": database, "is_azure": is_azure, "marks": self._earlier_marks}
        steps = ("create_database", "script_guard", "snapshot_reads", "roles")
        opening = [sql.render(f"sqlserver/{step}", **values) for step in steps[is_azure:]]
        batches = [*_split(opening), *self.batches(self.definitions), "SET NOEXEC OFF;"]
        return "\nGO\n\n".join(batches) + "\nGO"

    @cached_property
    def _earlier_marks(self) -> dict[str, str | None]:
        """Formats 0001 and 0002 had no list. For each object, the row of ops.Deployment that said
        it was theirs: '' if the ledger itself did, and None for an object that they never made.
        """
        marks: dict[str, str | None] = dict.fromkeys(one.name for one in self.definitions)
        marks |= dict.fromkeys(_CROSS_FLEET, "cross_fleet")
        marks |= {one.name: "" for one in ddl.ledger_definitions()} | {"reference.TaxiZone": ""}
        for contract in self.contracts:
            marks |= {one.name: contract.fleet for one in ddl.fleet_definitions(contract)}
        return marks


def _deploy(definition: ddl.Definition) -> str:
    return sql.render("sqlserver/deploy", it=definition)


def _split(parts: Sequence[str]) -> list[str]:
    batches = (batch.strip() for part in parts for batch in re.split(r"(?m)^GO$", part))
    return [*filter(None, batches)]
