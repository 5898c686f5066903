"""`taxi db`: setting up SQL Server or PostgreSQL, and moving in."""

from typing import TYPE_CHECKING

import click

from taxi_assets.cli.options import settings_for
from taxi_assets.cli.output import say
from taxi_assets.errors import TaxiError

if TYPE_CHECKING:
    from taxi_assets.settings import Settings

_NO_SERVER = (
    "TAXIPIPELINE_CONNECTION_STRING is not set, and the embedded warehouse needs no set-up."
)
_columnstore_option = click.option(
    "--columnstore", is_flag=True, help="Keep core as a columnstore, with a partition a month."
)


@click.group()
def db() -> None:
    """Set up SQL Server or PostgreSQL, and bring months over to it."""


@db.command()
@click.option(
    "--take-over", is_flag=True, help="Load from this data folder or storage from now on."
)
@_columnstore_option
def init(take_over: bool, columnstore: bool) -> None:
    """Create or upgrade the database. Safe to repeat; needed after a contract edit."""
    from taxi_assets.cli.launching import TerminalReporter
    from taxi_assets.contracts.catalog import load_contracts
    from taxi_assets.upgrades import begin_server_upgrade
    from taxi_assets.upgrades.server import judge_upgraded_months
    from taxi_assets.upgrades.traces import remove_server_leftovers
    from taxi_assets.warehouse.sqlserver.server import Server
    from taxi_assets.warehouse.sqlserver.setup import initialize

    settings = settings_for(False)
    if not settings.connection_string:
        say(_take_over_history(settings) if take_over else _NO_SERVER)
        return
    if settings.ledger_kind == "postgresql":
        from taxi_assets.warehouse.delta import setup

        _refuse_on_postgresql(columnstore=columnstore)
        say(f"The database {setup.initialize(settings, take_over=take_over)} is up to date.")
        return
    contracts = load_contracts(settings.contracts_dir).values()
    earlier = initialize(
        settings,
        contracts,
        lambda: begin_server_upgrade(settings),
        take_over=take_over,
        columnstore=columnstore,
    )
    remove_server_leftovers(settings.data_dir)
    judge_upgraded_months(settings, TerminalReporter())
    upgraded = f"was upgraded from format {earlier}, and " if earlier else ""
    say(f"The database {Server(settings).address.place} {upgraded}is up to date.")


@db.command()
@click.option(
    "--database", metavar="NAME", help="[default: the connection string's, else TaxiAssets]"
)
@click.option(
    "--azure",
    is_flag=True,
    help="For Azure SQL: to be run in a database that exists. [default: if the server is Azure's]",
)
@_columnstore_option
def script(database: str | None, azure: bool, columnstore: bool) -> None:
    """Print the whole DDL and the least grants, for a DBA. Needs no connection."""
    from taxi_assets.contracts.catalog import load_contracts
    from taxi_assets.upgrades.schema import upgrade_batches
    from taxi_assets.warehouse.sqlserver.deployment import Deployment
    from taxi_assets.warehouse.sqlserver.server import Server

    settings = settings_for(False)
    if settings.ledger_kind == "postgresql":
        from taxi_assets.warehouse.delta import setup

        _refuse_on_postgresql(database=database, azure=azure, columnstore=columnstore)
        say(setup.script())
        return
    address = Server(settings).address if settings.connection_string else None
    contracts = load_contracts(settings.contracts_dir).values()
    say(
        Deployment(contracts, upgrade_batches(), columnstore).script(
            database or (address and address.database) or "TaxiAssets",
            is_azure=azure or bool(address and address.is_azure),
        )
    )


@db.command("copy-embedded")
def copy_embedded() -> None:
    """Bring the embedded warehouse over. Safe to repeat.

    With PostgreSQL, it copies all the files and the ledger, and every id stays. Into SQL Server, it
    loads the months from Bronze.
    """
    from taxi_assets.cli.launching import TerminalReporter, launch
    from taxi_assets.defs.job_names import COPY_EMBEDDED_JOB
    from taxi_assets.runs.requests import Run
    from taxi_assets.upgrades import upgrade_embedded

    settings = settings_for(False)
    if not settings.connection_string:
        raise TaxiError(
            "Set TAXIPIPELINE_CONNECTION_STRING to the server, and run `taxi db init` first."
        )
    upgrade_embedded(settings)
    if settings.ledger_kind == "postgresql":
        from taxi_assets.warehouse.delta import setup

        copied = setup.copy_embedded(settings, TerminalReporter())
        say(f"Batches copied from {settings.data_dir} to {settings.store}: {copied:,}.")
    elif not launch(settings, [Run(COPY_EMBEDDED_JOB)]).files:
        say(f"The embedded warehouse in {settings.data_dir} has no months to copy.")


def _take_over_history(settings: "Settings") -> str:
    from taxi_assets.defs.data_folder import take_over_history
    from taxi_assets.runs.history import open_instance

    with open_instance(settings) as instance:
        take_over_history(instance, settings)
    return f"This Dagster history now loads into {settings.data_dir}."


def _refuse_on_postgresql(**options: object) -> None:
    for name in (name for name, value in options.items() if value):
        raise click.UsageError(f"--{name} is for SQL Server.")
