"""`taxi verify`."""

import sys

import click

from taxi_assets.cli.options import demo_option, parse_months, settings_for
from taxi_assets.cli.output import say


@click.command()
@click.argument("months", nargs=-1, metavar="[MONTH... | FROM..TO]")
@click.option("--fleet", metavar="NAME", help="Only this fleet.")
@demo_option
def verify(months: tuple[str, ...], fleet: str | None, demo: bool) -> None:
    """Recount months, rehash Bronze and look for duplicates.

    It repairs nothing, but names the repair for whatever it finds.
    """
    from taxi_assets.cli.runner import command_pipeline
    from taxi_assets.loading.month import holding_month
    from taxi_assets.operations.verify import verify_month

    asked = {month for text in months for month in parse_months(text)}
    problems = 0
    with command_pipeline(settings_for(demo)) as pipeline:
        wanted = sorted(
            {
                (batch.fleet, batch.month)
                for batch in pipeline.ledger.batches(is_current=True)
                if batch.fleet in pipeline.contracts
                and fleet in (None, batch.fleet)
                and (not asked or batch.month in asked)
            }
        )
        with pipeline.reporter.progress("Verifying", len(wanted), " months") as advance:
            for name, month in wanted:
                with holding_month(pipeline, pipeline.contracts[name], month):
                    for problem in verify_month(pipeline, pipeline.contracts[name], month):
                        problems += 1
                        say(f"{name} {month}: {problem}")
                advance(1)
    say(f"Months verified: {len(wanted)}. Problems: {problems}.")
    sys.exit(1 if problems else 0)
