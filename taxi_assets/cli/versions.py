"""`taxi diff` and `taxi rollback`."""

from contextlib import closing
from typing import TYPE_CHECKING

import click

from taxi_assets.cli.data_folder import settings_to_read, with_scratch
from taxi_assets.cli.options import (
    contract_for,
    demo_option,
    json_option,
    one_month,
    preview_option,
    settings_for,
    whose_option,
)
from taxi_assets.cli.output import note, say, say_blocks, say_json
from taxi_assets.errors import TaxiError

if TYPE_CHECKING:
    from taxi_assets.contracts.model import Contract
    from taxi_assets.ledger.changes import Change
    from taxi_assets.settings import Settings

_VERSION = click.IntRange(0, 2**31)
_VERSIONS_LISTED = 10


@click.command()
@click.argument("month", callback=one_month)
@click.option("--from", "first", type=_VERSION, metavar="VERSION", help="[default: the one before]")
@click.option("--to", "last", type=_VERSION, metavar="VERSION", help="[default: the latest]")
@whose_option
@click.option("--export", "where", metavar="FILE", help="Write all such trips as Parquet or CSV.")
@click.option("--overwrite", is_flag=True, help="With --export: replace the file.")
@json_option
@demo_option
def diff(
    month: str,
    first: int | None,
    last: int | None,
    fleet: str | None,
    where: str | None,
    overwrite: bool,
    as_json: bool,
    demo: bool,
) -> None:
    """Show which trips a change added, removed and changed in a month.

    Each change leaves the month in a new version, and the command lists them.

    \b
      taxi diff 2024-01                        the latest change
      taxi diff 2024-01 --from 1 --to 3        between any two versions
      taxi diff 2024-01 --export changes.csv   every such trip, before and after
    """
    from taxi_assets.ledger.changes import changes
    from taxi_assets.operations import accounts
    from taxi_assets.warehouse.connect import open_ledger

    if overwrite and not where:
        raise click.UsageError("--overwrite needs --export.")
    settings = settings_to_read(demo)
    contract = contract_for(settings, fleet)
    with closing(open_ledger(settings)) as ledger:
        history = changes(ledger, fleet=contract.fleet, source_month=month)
    if not history:
        raise TaxiError(
            f"{contract.fleet} {month} has no change on record. `taxi status` lists the months, "
            "and --fleet chooses another fleet."
        )
    last = history[-1].version if last is None else last
    first = max(0, last - 1) if first is None else first
    if max(first, last) > history[-1].version:
        raise TaxiError(
            f"The latest version of {month} is {history[-1].version}. Choose up to that."
        )
    if last == first + 1 and not where:
        change = next(one for one in history if one.version == last)
    else:
        change = _compared(settings, contract, month, (first, last), where, overwrite)
    if as_json:
        versions = [accounts.as_json(one) for one in history]
        versions = [{n: v for n, v in one.items() if n != "samples"} for one in versions]
        say_json({"from": first, "to": last} | accounts.as_json(change) | {"versions": versions})
        return
    when = f", made {change.changed_at:%Y-%m-%d %H:%M} UTC by {change.created_by}"
    title = f"{contract.fleet} {month}, from version {first} to {last}"
    blocks: list[accounts.Block] = [
        f"{title}{when if last == first + 1 else ''}. {change.description}".strip()
    ]
    if change.over_limit:
        blocks.append(f"It went ahead as asked, although it {change.over_limit}.")
    blocks += [*accounts.figures(change), *accounts.samples(change, contract)]
    is_cut = len(history) > _VERSIONS_LISTED
    blocks.append("Its latest versions; --json has them all:" if is_cut else "Its versions:")
    say_blocks([*blocks, accounts.in_brief(history[-_VERSIONS_LISTED:])])


def _compared(
    settings: "Settings",
    contract: "Contract",
    month: str,
    versions: tuple[int, int],
    where: str | None,
    overwrite: bool,
) -> "Change":
    from taxi_assets.cli.export import export_target
    from taxi_assets.cli.launching import TerminalReporter
    from taxi_assets.operations.export import check_target, write_rows
    from taxi_assets.operations.versions import comparing_versions

    settings = with_scratch(settings)
    target = export_target(where, None) if where else None
    if target:
        check_target(settings, target[0], overwrite=overwrite)
    with comparing_versions(settings, TerminalReporter(), contract, month, *versions) as found:
        if target:
            note(f"Trips written to {target[0]}: {write_rows(found.db, found.trips, *target):,}.")
        return found.change


@click.command()
@click.argument("month", callback=one_month)
@click.option("--to", "version", type=_VERSION, metavar="VERSION", help="[default: the one before]")
@whose_option
@preview_option
@demo_option
def rollback(month: str, version: int | None, fleet: str | None, preview: bool, demo: bool) -> None:
    """Put a month back as it was before its latest change.

    Its earlier files come back from Bronze in one swap, and no sensor undoes that. Running this
    again goes no further back: give --to for that, or to go forward again.
    """
    from taxi_assets.cli.launching import launch, show_preview
    from taxi_assets.ledger.changes import latest_version
    from taxi_assets.runs.requests import month_run
    from taxi_assets.stages.core.rollback import plan_rollback
    from taxi_assets.warehouse.connect import open_ledger

    settings = settings_for(demo)
    contract = contract_for(settings, fleet)
    with closing(open_ledger(settings)) as ledger:
        plan = plan_rollback(ledger, contract, month, version)
        latest = latest_version(ledger, contract.fleet, month)
        (core,) = ledger.core_months(fleet=contract.fleet, source_month=month)
    runs = [month_run(contract.fleet, month, rollback=plan.version)]
    command = f"taxi rollback {month} --fleet {contract.fleet}{' --demo' if demo else ''}"
    if preview:
        show_preview(settings, [] if plan.is_done else runs)
    elif plan.is_done:
        if core.is_behind:  # a kill has left it so
            launch(settings, runs)
        say(f"{month} has the files of version {plan.version} already. --to chooses another.")
    else:
        launch(settings, runs)
        say(f"\n{month} is as in version {plan.version}. `{command} --to {latest}` undoes this.")
