"""Options and arguments that several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from taxi_assets.cli.output import IS_DEMO
from taxi_assets.errors import TaxiError
from taxi_assets.months import parse_months

if TYPE_CHECKING:
    from taxi_assets.contracts.model import Contract
    from taxi_assets.settings import Settings

Command = TypeVar("Command", bound=Callable[..., Any])
BATCH = click.IntRange(1, 2**31)

demo_option = click.option("--demo", is_flag=True, help="Use the data folder of `taxi demo`.")
fleet_option = click.option(
    "--fleet", metavar="NAME", help="Which fleet's trips. [default: what a file shows, else yellow]"
)
whose_option = click.option("--fleet", metavar="NAME", help="Whose month. [default: yellow]")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what would be done, and do nothing."
)
preview_option = click.option(
    "--preview", is_flag=True, help="Show what would become of the trips, and change nothing."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def one_month(context: click.Context, parameter: click.Parameter, text: str) -> str:
    if len(months := parse_months(text)) != 1:
        raise click.BadParameter("give one month, such as 2024-01")
    return months[0]


def check_ways_to_look(*, preview: bool, as_json: bool, dry_run: bool) -> None:
    if dry_run and (as_json or preview):
        raise click.UsageError(
            f"Give {'--json' if as_json else '--preview'} or --dry-run, not both."
        )


def overruling_options(command: Command) -> Command:
    for option in (
        click.option(
            "--times",
            type=click.Choice(["local", "utc"]),
            help="Take a file's times as New York's, or convert them from UTC.",
        ),
        click.option(
            "--replace", type=BATCH, metavar="BATCH", help="Make the file replace this batch."
        ),
        click.option(
            "--add", is_flag=True, help="Add the file to its month, whatever it resembles."
        ),
        click.option(
            "--force",
            is_flag=True,
            help="Go ahead, though many rows are rejected or the change is large.",
        ),
    ):
        command = option(command)
    return command


def settings_for(demo: bool, *, may_be_new: bool = False, upgrade: bool = True) -> "Settings":
    from taxi_assets.cli.dg_project import following_the_component
    from taxi_assets.settings import load_settings
    from taxi_assets.upgrades import upgraded

    settings = load_settings(demo=demo)
    if demo and not (settings.is_demo or may_be_new):
        raise TaxiError("There is no demo yet. Run `taxi demo` first.")
    if not settings.is_demo:
        settings = following_the_component(settings)
    if context := click.get_current_context(silent=True):
        context.meta[IS_DEMO] = settings.is_demo
    return upgraded(settings) if upgrade else settings


def contract_for(settings: "Settings", fleet: str | None) -> "Contract":
    from taxi_assets.contracts.catalog import contract_of, default_fleet

    return contract_of(fleet or default_fleet(settings.chosen_fleets), settings.contracts_dir)
