"""`taxi sql` and `taxi trace`."""

import sys
from contextlib import closing

import click

from taxi_assets.cli.data_folder import settings_to_read
from taxi_assets.cli.options import contract_for, demo_option
from taxi_assets.cli.output import say, say_fields, say_table
from taxi_assets.errors import TaxiError


# A query may begin with a `--` comment.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("query")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    show_default=True,
)
@demo_option
def sql(query: str, form: str, demo: bool) -> None:
    """Run a read-only query on the warehouse and its ledger.

    QUERY is in the warehouse's own SQL; `-` reads it from stdin. A table stops at 1,000 rows,
    while CSV and JSON give them all.

    \b
      taxi sql "SELECT source_month, count(*) FROM core.Trip GROUP BY source_month"
      taxi sql --format csv "SELECT * FROM staging.YellowTripRejected" > rejected.csv
      taxi sql "SELECT * FROM ops.DataQualityIssue"
    """
    from taxi_assets.cli.formats import PRINTERS
    from taxi_assets.operations.reading import querying

    query = sys.stdin.read() if query == "-" else query
    with querying(settings_to_read(demo, only_warn=True), query) as (_, result):
        PRINTERS[form](result)


@click.command()
@click.argument("trip_id", type=click.IntRange(1, 2**62))
@demo_option
def trace(trip_id: int, demo: bool) -> None:
    """Show the file, line and raw values behind a trip."""
    from taxi_assets.contracts.catalog import require_contract
    from taxi_assets.ledger.records import Stage
    from taxi_assets.operations.reading import other_copies, read_records
    from taxi_assets.readers.parts_archive import part_of
    from taxi_assets.sql import TRIP_ID_STRIDE
    from taxi_assets.warehouse.connect import open_ledger

    settings = settings_to_read(demo)
    ledger = click.get_current_context().with_resource(closing(open_ledger(settings)))
    batch_id, raw_id = divmod(trip_id, TRIP_ID_STRIDE)
    batches = ledger.batches(batch_id=batch_id, is_current=True)
    if not batches:
        raise TaxiError(
            f"No trip in core has the id {trip_id}. Its batch would be {batch_id}: see "
            f"`taxi status {batch_id}`."
        )
    require_contract(batches[0].fleet, settings.contracts_dir)
    batch, contract = batches[0], contract_for(settings, batches[0].fleet)

    def row(layer: str, id_column: str) -> dict[str, object]:
        query = (
            f"SELECT * FROM {contract.tables[layer]} WHERE batch_id = {batch_id} AND "
            f"{id_column} = {raw_id}"
        )
        return next(iter(read_records(settings, query)), {})

    trip = row("core", "source_raw_id")
    raw = row("raw", "raw_id")
    rejected = {} if trip else row("rejected", "raw_id")
    if not (trip or raw or rejected):
        raise TaxiError(
            f"No trip in core has the id {trip_id}: batch {batch_id} has no row {raw_id}."
        )
    why_not = rejected.get("rejection_reason", "it is a duplicate, or its source has replaced it")
    file, raw = ledger.import_of(batch), raw or rejected
    row_hash, landed = trip.get("row_hash"), ledger.output(batch, Stage.LANDING)
    parts = landed.facts.get("rows_by_part") if landed else None
    say_fields(
        {
            "trip": f"{trip_id} in {contract.tables['core']}"
            if trip
            else f"{trip_id} is not in core: {why_not}",
            "batch": f"{batch_id}: {batch.fleet} {batch.month}",
            "file": file.file_name,
            "from": file.file_path,
            "Bronze file": settings.bronze / str(file.bronze_path),
            "part": part_of(parts or {}, raw_id),
            "line": str(
                raw.get("source_line_number", f"row {raw_id} (landing no longer holds its text)")
            ),
            "row_hash": row_hash.hex() if isinstance(row_hash, bytes) else None,
        }
    )
    say()
    say_table(
        ["column", "raw value", "in core"],
        [
            (name, raw.get(name), None if trip.get(name) is None else str(trip[name]))
            for name in contract.columns
            if (raw.get(name), trip.get(name)) != (None, None)
        ],
    )
    if copies := other_copies(settings, contract, trip_id):
        say()
        say_table(
            ["other copy", "file", "row", "is"],
            [
                (str(copy), ledger.batch(batch_id).source_file_name, str(row_id), state)
                for copy, state in copies.items()
                for batch_id, row_id in [divmod(copy, TRIP_ID_STRIDE)]
            ],
        )
