"""Each table's name and columns as the UI shows them."""

from collections.abc import Sequence

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.ledger import tables
from taxi_assets.warehouse.columns import TableColumn, table_columns
from taxi_assets.warehouse.small_tables import FLEET_MONTHS


def table_metadata(table: str, columns: Sequence[TableColumn]) -> dict[str, object]:
    schema = dg.TableSchema([dg.TableColumn(c.name, c.type, c.description) for c in columns])
    return {"dagster/table_name": table, "dagster/column_schema": schema}


def layer_metadata(contract: Contract, layer: str) -> dict[str, object]:
    if layer == "rules":
        columns = tables.views[tables.RULE_MART].subquery().columns
        return table_metadata(
            tables.RULE_MART, [TableColumn(c.name, str(c.type), "") for c in columns]
        )
    if layer == "months":
        return table_metadata(FLEET_MONTHS.name, FLEET_MONTHS.columns)
    return table_metadata(contract.tables[layer], table_columns(contract, layer))
