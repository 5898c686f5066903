"""Reading a file's raw rows without the pipeline."""

from taxi_assets.contracts.files import load_contracts
from taxi_assets.readers.formats import format_of, open_source
from taxi_assets.readers.header import match_header
from taxi_assets.readers.source_file import Reading
from taxi_assets.reporter import Reporter


def read_file(db, path, contract):
    """The opened file, and its rows."""
    kind = format_of(path.name, contract.expected_formats)
    source = open_source(path, kind, load_contracts().values(), None)
    reading = Reading(
        db=db,
        batch_id=1,
        header=match_header(source.schema.names, contract),
        pickup=contract.roles.pickup,
        target=path.with_name("raw_rows.parquet"),
        max_rows=None,
        accept_cut_short=False,
        reporter=Reporter(),
        label=path.name,
    )
    return source, source.read(reading)
