"""Each table's columns as the UI shows them."""

import dagster as dg

from taxi_assets.contract import Contract
from taxi_assets.warehouse.columns import table_columns


def table_metadata(contract: Contract, layer: str) -> dict[str, object]:
    columns = [
        dg.TableColumn(c.name, c.type, c.description) for c in table_columns(contract, layer)
    ]
    return {
        "dagster/table_name": contract.tables[layer],
        "dagster/column_schema": dg.TableSchema(columns),
    }
