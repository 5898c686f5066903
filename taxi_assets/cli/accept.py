"""`taxi accept`."""

from contextlib import closing

import click

from taxi_assets.cli.options import contract_for, demo_option, one_month, settings_for, whose_option
from taxi_assets.cli.output import say

_LONGEST_REASON = 500


@click.command()
@click.argument("month", callback=one_month)
@click.option("--reason", required=True, metavar="TEXT", help="Why, for the record.")
@whose_option
@demo_option
def accept(month: str, reason: str, fleet: str | None, demo: bool) -> None:
    """Accept an incomplete month, as when the TLC's own file is short.

    It stays incomplete, with your reason beside it, and no longer needs attention. That lasts until
    it gets another official file, or another kind of fault.
    """
    from taxi_assets.cli.launching import TerminalReporter, report_states
    from taxi_assets.contracts.catalog import load_contracts
    from taxi_assets.runtime.worker import working
    from taxi_assets.stages.fleet_months import accept_month
    from taxi_assets.warehouse.connect import open_warehouse

    if not 0 < len(reason := " ".join(reason.split())) <= _LONGEST_REASON:
        raise click.UsageError(f"--reason takes 1 to {_LONGEST_REASON} characters.")
    settings = settings_for(demo)
    contract = contract_for(settings, fleet)
    with (
        working(settings, TerminalReporter()) as worker,
        closing(open_warehouse(worker, load_contracts(settings.contracts_dir))) as warehouse,
    ):
        accepted = accept_month(worker.locks, warehouse, contract, month, reason)
    report_states(settings)
    say(f"{contract.fleet} {month} stays incomplete. {accepted.judgement.reason}")
