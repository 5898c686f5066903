"""`taxi report`."""

import os
from pathlib import Path

import click

from taxi_assets.cli.options import contract_for, demo_option, settings_for
from taxi_assets.cli.output import say
from taxi_assets.storage.addresses import looks_like_address


@click.command()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write it. [default: report.html in the data folder; here if that is read-only]",
)
@click.option("--fleet", metavar="NAME", help="Only this fleet.")
@demo_option
def report(output: Path | None, fleet: str | None, demo: bool) -> None:
    """Write a quality report: one HTML page that opens offline."""
    from taxi_assets.report.page import write_report

    if output and looks_like_address(str(output)):
        raise click.UsageError(
            "--output takes a file, not an address. Copy the page there afterwards."
        )
    settings = settings_for(demo)
    contract_for(settings, fleet)
    is_read_only = settings.data_dir.exists() and not os.access(settings.data_dir, os.W_OK)
    target = (output or (Path() if is_read_only else settings.data_dir) / "report.html").absolute()
    write_report(settings, target, fleet)
    say(str(target))
