"""`taxi doctor`."""

import sys

import click

from taxi_assets.cli.options import demo_option, settings_for
from taxi_assets.cli.output import say


@click.command()
@demo_option
def doctor(demo: bool) -> None:
    """Check the set-up, and name the remedy for whatever is wrong."""
    from taxi_assets.operations.doctor import diagnose

    healthy = True
    for finding in diagnose(settings_for(demo, upgrade=False)):
        healthy &= finding.passed
        say(f"{'ok' if finding.passed else 'FAILED':<7}{finding.subject:<16}{finding.detail}")
    sys.exit(0 if healthy else 1)
