"""`taxi db`: setting up SQL Server, and moving in."""

import sys

import click

from taxi_assets.cli.options import settings_for
from taxi_assets.cli.output import say
from taxi_assets.errors import TaxiError

_NO_SERVER = (
    "TAXIPIPELINE_CONNECTION_STRING is not set, and the embedded warehouse needs no set-up."
)


@click.group()
def db() -> None:
    """Set up SQL Server, and bring months over to it."""


@db.command()
@click.option("--take-over", is_flag=True, help="Load from this data folder from now on.")
def init(take_over: bool) -> None:
    """Create or upgrade the database. Safe to repeat; needed after a contract edit."""
    from taxi_assets.contracts.files import load_contracts
    from taxi_assets.warehouse.sqlserver.server import Server
    from taxi_assets.warehouse.sqlserver.setup import initialize

    settings = settings_for(False)
    if not settings.connection_string:
        say(_NO_SERVER)
        return
    initialize(settings, load_contracts(settings.contracts_dir).values(), take_over=take_over)
    say(f"The database {Server(settings).address.place} is up to date.")


@db.command()
@click.option(
    "--database", metavar="NAME", help="[default: the connection string's, else TaxiAssets]"
)
def script(database: str | None) -> None:
    """Print the whole DDL and the least grants, for a DBA. Needs no connection."""
    from taxi_assets.contracts.files import load_contracts
    from taxi_assets.warehouse.sqlserver import ddl
    from taxi_assets.warehouse.sqlserver.server import Server

    settings = settings_for(False)
    named = Server(settings).address.database if settings.connection_string else None
    say(
        ddl.script(
            database or named or "TaxiAssets", [*load_contracts(settings.contracts_dir).values()]
        )
    )


@db.command("copy-embedded")
def copy_embedded() -> None:
    """Load the embedded warehouse's months into SQL Server, from Bronze. Safe to repeat."""
    from taxi_assets.cli.runner import Task, command_pipeline, run_tasks
    from taxi_assets.operations.move_in import MoveIn

    settings = settings_for(False)
    if not settings.connection_string:
        raise TaxiError(
            "Set TAXIPIPELINE_CONNECTION_STRING to the server, and run `taxi db init` first."
        )
    with command_pipeline(settings) as pipeline:
        move = MoveIn(pipeline)
        move.copy_zones()
        tasks = [
            Task(
                batches[0].source_file_name,
                batches[0].month if len(batches) == 1 else None,
                move.copier(batches),
            )
            for batches in move.files
        ]
        if not tasks:
            say(f"The embedded warehouse in {settings.data_dir} has no months.")
        elif not run_tasks(pipeline, tasks):
            sys.exit(1)
