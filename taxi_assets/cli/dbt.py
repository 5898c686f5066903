"""`taxi dbt-sources`."""

import os
from typing import TYPE_CHECKING, Any

import click

from taxi_assets.cli.options import demo_option, settings_for
from taxi_assets.cli.output import say

if TYPE_CHECKING:
    from taxi_assets.settings import Settings


@click.command("dbt-sources")
@click.option(
    "--database",
    metavar="NAME",
    help="As your dbt profile knows it. [default: taxi; on SQL Server, the profile's own]",
)
@demo_option
def dbt_sources(database: str | None, demo: bool) -> None:
    """Print a dbt sources file, with every table's columns and its Dagster asset.

    \b
      taxi dbt-sources > models/sources.yml
    """
    import yaml

    from taxi_assets.defs.choice import chosen_contracts
    from taxi_assets.defs.names import table_key
    from taxi_assets.warehouse.catalog import described_tables
    from taxi_assets.warehouse.small_tables import MONTHLY_REPORT

    settings = _as_the_definitions_chose(settings_for(demo, upgrade=False))
    contracts = chosen_contracts(settings).values()
    database = database or (None if settings.ledger_kind == "sqlserver" else "taxi")
    sources: dict[str, dict[str, Any]] = {}
    for table in described_tables(contracts):
        if table.name in {contract.other_core_name for contract in contracts}:
            continue  # dagster-dbt allows an asset only one source
        schema, name = table.name.split(".")
        entry: dict[str, Any] = {"name": name, "description": _as_text(table.description)}
        if table.name != MONTHLY_REPORT.name:  # which has no asset of its own
            key = table_key(table.name, settings.key_prefix_parts)
            entry["config"] = {"meta": {"dagster": {"asset_key": [*key.path]}}}
        entry["columns"] = [
            {"name": column.name, "description": _as_text(column.description)}
            for column in table.columns
        ]
        source = {"name": "taxi" if schema == "mart" else f"taxi_{schema}", "schema": schema}
        source |= {"database": database} if database else {}
        sources.setdefault(schema, source | {"tables": []})["tables"].append(entry)
    content = {"version": 2, "sources": [*sources.values()]}
    say("# Written by `taxi dbt-sources`, from the contracts.")
    say(yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=100).rstrip())


def _as_the_definitions_chose(settings: "Settings") -> "Settings":
    """Opening a history that does not exist would create it."""
    from taxi_assets.defs.choice import following_the_record
    from taxi_assets.runs.history import open_instance

    if not (
        settings.dagster_home.exists()
        or (os.environ.get("DAGSTER_HOME") and settings.data_dir.exists())
    ):
        return settings
    with open_instance(settings) as instance:
        return following_the_record(instance, settings)


def _as_text(description: str) -> str:
    """dbt would run a description as a template."""
    return description.replace("{", "{{ '{' }}")
