"""A loader's rights. It adds to the ledger and changes four of its tables, but never deletes."""

from collections.abc import Collection

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger import tables
from taxi_assets.warehouse.sqlserver import ddl

WRITING: tuple[str, ...] = ("INSERT", "UPDATE", "DELETE")
_WITH_THE_LEDGER = ("ops", "landing")
_UPDATED = (tables.batches, tables.imports, tables.stage_outputs, tables.core_months)


def rights_by_table(contracts: Collection[Contract]) -> dict[str, tuple[str, ...]]:
    """In the schemas that hold the ledger. It may write all of the others."""
    rights: dict[str, tuple[str, ...]] = {
        table.fullname: ("INSERT", "UPDATE") if table in _UPDATED else ("INSERT",)
        for table in (*tables.metadata.tables.values(), ddl.deployment)
    }
    return rights | {contract.tables["raw"]: ("INSERT", "DELETE") for contract in contracts}


def grants(contracts: Collection[Contract]) -> str:
    statements = []
    for schema in ddl.SCHEMAS:
        whole = f"{', '.join(WRITING)} ON SCHEMA::{schema}"
        statements += [
            f"GRANT SELECT ON SCHEMA::{schema} TO taxi_reader",
            f"GRANT SELECT, EXECUTE ON SCHEMA::{schema} TO taxi_loader",
            f"REVOKE {whole} FROM taxi_loader"  # which earlier scripts granted
            if schema in _WITH_THE_LEDGER
            else f"GRANT {whole} TO taxi_loader",
        ]
    statements += [
        f"GRANT {', '.join(rights)} ON {table} TO taxi_loader"
        for table, rights in rights_by_table(contracts).items()
    ]
    statements += [f"GRANT EXECUTE ON {ddl.check_procedure(c)} TO taxi_reader" for c in contracts]
    fingerprint = ddl.digest(*statements)
    return sql.render("sqlserver/grants", statements=statements, fingerprint=fingerprint)
