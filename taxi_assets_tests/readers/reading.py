"""Reading files with the readers and the rules alone: no ledger, warehouse or Dagster."""

from dataclasses import dataclass, field

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import Refusal
from taxi_assets.readers.formats import format_of, open_source
from taxi_assets.readers.header import match_header
from taxi_assets.readers.source_file import Reading
from taxi_assets.readers.typed_rows import TypedRows
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.stages.intake.arrival import Arrival, Options
from taxi_assets.stages.intake.inspection import Inspector
from taxi_assets.stages.intake.reprocess import reprocess
from taxi_assets_tests.trips import KEY, row_hash, write


@dataclass
class Trips:
    """What a file gave: typed rows in the order of the file, or else a refusal."""

    fleet: str | None = None
    valid: list[dict] = field(default_factory=list)
    rejected: list[dict] = field(default_factory=list)
    unknown_columns: list[str] = field(default_factory=list)
    months: list[str] = field(default_factory=list)
    decisions: list[str] = field(default_factory=list)
    refusal: Refusal | None = None

    def values(self, *names):
        return [tuple(row.get(name) for name in names) for row in self.valid]

    def rejections(self, *names):
        return [
            (*(row[name] for name in names), row["rejection_reason"][:4]) for row in self.rejected
        ]

    def assert_are(self, expected):
        """These trips are all valid, and the file gave nothing else and no warning."""
        assert (self.refusal, self.rejected, self.unknown_columns) == (None, [], [])
        assert self.hashes == sorted(map(row_hash, expected))
        assert set(self.values("unknown_words")) == {(None,)}

    @property
    def hashes(self):
        key = load_contracts()["yellow"].primary_key
        return sorted(row_hash(dict(zip(KEY, row, strict=True))) for row in self.values(*key))


def read_trips(worker, name, content, months=(), **options):
    """Inspect a file as intake does, and type and judge its rows as staging does.

    With `months`, it is read as a file that was loaded into them before.
    """
    contracts = load_contracts()
    path = write(worker.scratch.new_folder() / name, content)
    copy = path.rename(path.with_name("source"))
    inspector = Inspector(worker, copy, name, Options(**options), contracts["yellow"], [*months])
    try:
        inspector.open([*contracts.values()])
        by_month = inspector.read(1, contracts, None)
    except Refusal as refusal:
        return Trips(refusal=refusal)
    rows, in_utc = [], inspector.options.times == "utc"
    with worker.scratch.duckdb() as (db, _):
        for month, part in by_month.items():
            typed = TypedRows(part.rows, inspector.contract, part.facts.spelling, in_utc, [month])
            lines = f"SELECT raw_id, source_line_number, malformed_line FROM ({part.rows.query})"
            query = f"FROM ({typed.fitted(db).judged()}) JOIN ({lines}) USING (raw_id)"
            rows += db.sql(query).to_arrow_table().to_pylist()
    rows.sort(key=lambda row: row["raw_id"])
    return Trips(
        inspector.contract.fleet,
        [row for row in rows if not row["rejection_reason"]],
        [row for row in rows if row["rejection_reason"]],
        inspector.header.unknown,
        inspector.months,
        by_month[inspector.months[0]].facts.decisions,
    )


def assert_readable_from_bronze(site, files, rows):
    """Take each file in, and then in again from its copy in Bronze."""
    with site.step() as step:
        for name, content in files.items():
            first = step.intake.receive(Arrival(site.file(name, content), name))
            (again,) = reprocess(step.intake, first.batches, "To read it again.")
            assert (name, [batch.rows for batch in again.batches]) == (name, [rows])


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
