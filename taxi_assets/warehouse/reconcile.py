"""Counting a batch's rows in the tables, and comparing them with the ledger."""

from dataclasses import asdict

import duckdb

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.ledger.records import Batch
from taxi_assets.warehouse.base import Warehouse


def discrepancies(warehouse: Warehouse, contract: Contract, batch: Batch) -> list[str]:
    """Empty when read = landed = rejected + cleaned, and cleaned = duplicate + loaded.

    The caller holds core's lock, since another month's load can change a batch's duplicates.
    """
    try:
        counted = asdict(warehouse.recount(contract, batch))
    except (TaxiError, duckdb.Error) as error:
        return [f"its rows cannot be counted: {first_line(error)}"]
    ledger = {name: batch.count(name) for name in counted}
    found = [
        f"the ledger has {ledger[name]:,} rows {name}, and the tables {count:,}"
        for name, count in counted.items()
        if count not in (None, ledger[name])
    ]
    if not batch.rows == ledger["landed"] == ledger["rejected"] + ledger["cleaned"]:
        found.append("rows read, landed and rejected plus cleaned differ")
    if ledger["cleaned"] != ledger["duplicate"] + ledger["loaded"]:
        found.append("rows cleaned differ from duplicate plus loaded")
    return found
