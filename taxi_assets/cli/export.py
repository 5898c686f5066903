"""`taxi export` and `taxi report`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from taxi_assets.cli.data_folder import settings_to_read
from taxi_assets.cli.options import contract_for, demo_option
from taxi_assets.cli.output import note, say
from taxi_assets.errors import TaxiError
from taxi_assets.months import as_ranges, parse_months
from taxi_assets.storage.addresses import looks_like_address
from taxi_assets.storage.objects import URL_FORMS, ObjectPath, Place, is_storage_url

if TYPE_CHECKING:
    from taxi_assets.operations.delta_files import Part
    from taxi_assets.settings import Settings


@click.command()
@click.argument("months", nargs=-1, metavar="[MONTH... | FROM..TO]")
@click.option("--to", "where", required=True, metavar="PLACE", help="A file, a folder or a URL.")
@click.option("--fleet", "fleets", multiple=True, metavar="NAME", help="[default: every fleet]")
@click.option("--query", metavar="SQL", help="Export its rows instead; `-` reads it from stdin.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["parquet", "csv", "delta"]),
    help="[default: that of the file's name, else parquet]",
)
@click.option("--overwrite", is_flag=True, help="Replace the file, or those months in a table.")
@click.option("--replace-table", is_flag=True, help="Delta: replace every row, and the columns.")
@click.option(
    "--ordinary-timestamps",
    is_flag=True,
    help="Delta: write New York's clock as `timestamp`, for engines without `timestamp_ntz`.",
)
@demo_option
def export(
    months: tuple[str, ...],
    where: str,
    fleets: tuple[str, ...],
    query: str | None,
    form: str | None,
    overwrite: bool,
    replace_table: bool,
    ordinary_timestamps: bool,
    demo: bool,
) -> None:
    """Write trips from mart.AllTrips, or a query's rows, as Parquet, CSV or Delta.

    \b
      taxi export 2024-01..2024-12 --fleet yellow --to trips.parquet
      taxi export --format delta --to s3://bucket/trips
      taxi export --query "SELECT * FROM mart.FleetMonth" --to months.csv
    """
    from taxi_assets.operations.export import export_file, export_table, trips_query

    if query and (months or fleets):
        raise click.UsageError("Give --query, or months and fleets, not both.")
    target, form = export_target(where, form)
    if form != "delta" and (replace_table or ordinary_timestamps):
        raise click.UsageError("--replace-table and --ordinary-timestamps need --format delta.")
    wanted = sorted({m for one in months for m in parse_months(one)})
    settings = settings_to_read(demo, only_warn=bool(query))
    if query:
        text, loaded = sys.stdin.read() if query == "-" else query, {}
    else:
        names = [contract_for(settings, fleet).fleet for fleet in fleets]
        text, loaded = trips_query(names, wanted), _loaded(settings, names, wanted)
    if form == "delta":
        from taxi_assets.operations.delta_export import DeltaExport

        table = DeltaExport(target, overwrite, replace_table, ordinary_timestamps)
        rows, kept = export_table(
            settings, text, table, expected=loaded, is_users_query=bool(query)
        )
        if kept:
            note(kept)
    else:
        rows = export_file(
            settings, text, target, form, overwrite=overwrite, is_users_query=bool(query)
        )
    say(f"Rows written to {target}: {rows:,}.")


def export_target(where: str, form: str | None) -> tuple[Place, str]:
    if looks_like_address(where) and not is_storage_url(where):
        raise click.UsageError(
            f"An export goes to a path, or to {URL_FORMS} with no credentials in it."
        )
    place = ObjectPath(where) if is_storage_url(where) else Path(where).expanduser().absolute()
    named = place.suffix.lower().removeprefix(".")
    if named in ("parquet", "csv") and form in (None, named):
        return place, named
    if named in ("parquet", "csv", "gz", "json", "xlsx", "tsv", "txt", "zip"):
        raise click.UsageError(
            f"A .{named} file cannot hold {form or 'this export'}. Name a folder, or a file that "
            "ends in .parquet or .csv."
        )
    form = form or "parquet"
    return (place if form == "delta" else place / f"trips.{form}"), form


def _loaded(settings: "Settings", fleets: list[str], months: list[str]) -> "dict[Part, int]":
    """The trips of each month and fleet. One that is missing is refused, or would go unnoticed."""
    from taxi_assets.operations.reading import read_rows

    loaded = read_rows(
        settings, "SELECT fleet, source_month, trips FROM ops.CoreMonth WHERE trips > 0"
    )
    for fleet in fleets or [""]:
        have = {month for its_fleet, month, _ in loaded if fleet in ("", its_fleet)}
        if not have or not have >= set(months):
            missing = as_ranges(set(months) - have) or "any month"
            raise TaxiError(
                f"Core has no {f'{fleet} trips'.strip()} for {missing}, so nothing was exported. "
                "Load them, or ask only for what `taxi status` lists."
            )
    return {
        (month, fleet): trips
        for fleet, month, trips in loaded
        if (not months or month in months) and (not fleets or fleet in fleets)
    }


@click.command()
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write it. [default: report.html in the data folder if it can, else here]",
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
    settings = settings_to_read(demo)
    contract_for(settings, fleet)
    folder = settings.data_dir if os.access(settings.data_dir, os.W_OK) else Path()
    target = (output or folder / "report.html").absolute()
    write_report(settings, target, fleet)
    say(str(target))
