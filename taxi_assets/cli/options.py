"""Options and arguments that several commands share."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from taxi_assets.months import MONTH, month_range

if TYPE_CHECKING:
    from taxi_assets.contracts.model import Contract
    from taxi_assets.settings import Settings

Command = TypeVar("Command", bound=Callable[..., Any])
BATCH = click.IntRange(1, 2**31)

demo_option = click.option("--demo", is_flag=True, help="Use the data folder of `taxi demo`.")
fleet_option = click.option(
    "--fleet", metavar="NAME", help="Which fleet's trips. [default: what a file shows, else yellow]"
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what would be done, and do nothing."
)


def overruling_options(command: Command) -> Command:
    for option in (
        click.option(
            "--replace", type=BATCH, metavar="BATCH", help="Make the file replace this batch."
        ),
        click.option(
            "--add", is_flag=True, help="Add the file to its month, whatever it resembles."
        ),
        click.option(
            "--force", is_flag=True, help="Load valid rows even if too many are rejected."
        ),
    ):
        command = option(command)
    return command


def settings_for(demo: bool) -> "Settings":
    from taxi_assets.settings import load_settings

    return load_settings(demo=demo)


def contract_for(settings: "Settings", fleet: str | None) -> "Contract":
    from taxi_assets.contracts.files import DEFAULT_FLEET, load_contracts

    contracts = load_contracts(settings.contracts_dir)
    if (fleet or DEFAULT_FLEET) not in contracts:
        raise click.UsageError(f"There is no fleet {fleet!r}. Choose from: {', '.join(contracts)}.")
    return contracts[fleet or DEFAULT_FLEET]


def looks_like_months(text: str) -> bool:
    return bool(re.fullmatch(r"\d{4}([-/]\d\d?){0,2}(\.\.[\w-]*)?|\.\.\d{4}-\d\d", text))


def parse_months(text: str) -> list[str]:
    first, dots, last = text.partition("..")
    last = last if dots else first
    if not (MONTH.fullmatch(first) and MONTH.fullmatch(last)):
        raise click.UsageError(
            f"{text!r} is not a month like 2024-01 or a range like 2024-01..2024-06."
        )
    if last < first:
        raise click.UsageError(f"The range {text} runs backwards. Did you mean {last}..{first}?")
    return month_range(first, last)
