"""What a contract's assets, checks and partitions are called, and how the UI describes them."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import dagster as dg

from taxi_assets.contracts.model import Contract, snake_case
from taxi_assets.ledger.tables import RULE_MART, views
from taxi_assets.warehouse.columns import TableColumn, table_columns
from taxi_assets.warehouse.small_tables import FLEET_MONTHS

GATE = "enough_valid_rows"
READABLE = "rows_readable"
RECONCILES = "batches_reconcile"
FILES_ACCEPTED = "files_accepted"
COLUMNS_KNOWN = "columns_known"
VOLUME_USUAL = "volume_usual"
MONTH_STATE = "month_needs_no_attention"
NO_HOLES = "no_holes_in_daily_volume"
ZONES_FOUND = "zones_found"
NEAR_REPORT = "rows_near_tlc_report"

MONTH_TAG = "dagster/partition"
TRIGGER_TAG = "taxi/trigger"
PROCESS_TAG = ".dagster/taxi_process"  # the UI hides tags with this prefix
WORKER_TAG = ".dagster/taxi_worker/"  # followed by a step's name
SEEN_TAG = ".dagster/taxi_seen"  # the version of the month that a tick saw at the TLC
IN_THE_LEDGER = "in_the_ledger"  # in the metadata of a failure that needs no alert of its own
PROJECT_TAG = "taxi/project"  # tells our runs from those of a team's jobs of the same names

# The steps of a run share a disk, and a process for each would cost seconds.
OUR_JOB: dict[str, Any] = {
    "tags": {PROJECT_TAG: "taxi-assets"},
    "executor_def": dg.in_process_executor,
}


# Every fleet has rows in these tables, and an asset of its own for them, with its own months.
SHARED_MARTS = {"rules": RULE_MART, "months": FLEET_MONTHS.name}
_OF_RULES = {
    "fleet": "The fleet",
    "source_month": "The month that its files belong to",
    "rule_name": "The rule's code",
    "rows_breaking": "The month's rows that break it",
    "rows_read": "All the month's rows",
}


def asset_key(contract: Contract, layer: str) -> dg.AssetKey:
    if shared := SHARED_MARTS.get(layer):
        return table_key(
            shared.replace(".", f".{contract.fleet.capitalize()}"), contract.key_prefix
        )
    return table_key(contract.tables[layer], contract.key_prefix)


def asset_keys(contract: Contract) -> list[dg.AssetKey]:
    return [asset_key(contract, layer) for layer in (*contract.tables, *SHARED_MARTS)]


def table_key(qualified: str, prefix: Sequence[str]) -> dg.AssetKey:
    schema, table = qualified.split(".")
    return dg.AssetKey([*prefix, schema, snake_case(table)])


def rule_check(contract: Contract, code: str) -> str:
    return f"{code}_{(contract.rules.get(code) or contract.flags[code]).name}"


def monthly(contract: Contract) -> dg.MonthlyPartitionsDefinition:
    return _months_from(contract.first_month)


@cache
def _months_from(first: str) -> dg.MonthlyPartitionsDefinition:
    """Each asset and check asks, and making one takes a while. It has no fixed end."""
    return dg.MonthlyPartitionsDefinition(first, fmt="%Y-%m", end_offset=1)


def table_metadata(table: str, columns: Sequence[TableColumn]) -> dict[str, object]:
    schema = dg.TableSchema([dg.TableColumn(c.name, c.type, c.description) for c in columns])
    return {"dagster/table_name": table, "dagster/column_schema": schema}


def layer_metadata(contract: Contract, layer: str) -> dict[str, object]:
    if layer == "rules":
        columns = views[RULE_MART].subquery().columns
        return table_metadata(
            RULE_MART, [TableColumn(c.name, str(c.type), _OF_RULES[c.name]) for c in columns]
        )
    if layer == "months":
        return table_metadata(FLEET_MONTHS.name, FLEET_MONTHS.columns)
    return table_metadata(contract.tables[layer], table_columns(contract, layer))
