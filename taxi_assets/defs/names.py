"""The names that a contract gives to assets, checks, partitions and jobs."""

import re

import dagster as dg

from taxi_assets.contract import Contract

GATE = "enough_valid_rows"
READABLE = "rows_readable"
RECONCILES = "batches_reconcile"
FILES_ACCEPTED = "files_accepted"
COLUMNS_KNOWN = "columns_known"
VOLUME_USUAL = "volume_usual"

MONTH_TAG = "dagster/partition"
FLEET_TAG = "taxi/fleet"
TRIGGER_TAG = "taxi/trigger"
WORKER_TAG = "taxi/worker"


def asset_key(contract: Contract, layer: str) -> dg.AssetKey:
    schema, table = contract.tables[layer].split(".")
    return dg.AssetKey([schema, re.sub(r"(?<=.)(?=[A-Z])", "_", table).lower()])


def step_name(contract: Contract, stage: str) -> str:
    return f"{contract.fleet}_{stage}"


def job_name(contract: Contract) -> str:
    return f"load_{contract.fleet}"


def rule_check(contract: Contract, code: str) -> str:
    return f"{code}_{contract.rules[code].name}"


def monthly(contract: Contract) -> dg.MonthlyPartitionsDefinition:
    return dg.MonthlyPartitionsDefinition(contract.first_month, fmt="%Y-%m", end_offset=1)
