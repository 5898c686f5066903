"""Inspecting and reading one file, up to a prepared batch for each of its months.

The first check that fails is the cause. Nothing here touches the landing zone or the warehouse.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause
from taxi_assets.ledger.records import Batch
from taxi_assets.loading.arrival import Options
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.loading.query_progress import query_progress
from taxi_assets.loading.warnings import check_drift
from taxi_assets.readers.fleets import choose_contract
from taxi_assets.readers.formats import format_of, open_source
from taxi_assets.readers.header import Header, Schema, match_header
from taxi_assets.readers.naming import check_name, named_month
from taxi_assets.readers.parquet_file import corrupt
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.source_file import Reading, SourceFile, no_rows
from taxi_assets.readers.spelling import find_spelling
from taxi_assets.staging.prepared import Prepared
from taxi_assets.staging.routing import months_of, split_by_month
from taxi_assets.staging.summary import Summary, summarize
from taxi_assets.staging.trips_file import define_reading_macros, write_trips


@dataclass
class Inspector:
    pipeline: Pipeline
    copy: Path
    name: str
    options: Options
    scratch: Path
    contract: Contract
    schema: Schema | None = None
    passed: list[str] = field(default_factory=lambda: ["existence"])
    months: list[str] = field(default_factory=list)
    source: SourceFile = field(init=False)
    header: Header = field(init=False)
    whole_file: Summary = field(init=False)

    def open(self, candidates: list[Contract]) -> None:
        """The checks that need only the file's head. They settle which contract is its own."""
        if not self.copy.stat().st_size:
            raise no_rows()
        self.passed.append("emptiness")
        kind = format_of(self.name, {kind for c in candidates for kind in c.expected_formats})
        self.source = open_source(self.copy, kind, candidates, self.pipeline.settings.csv_delimiter)
        self.schema = self.source.schema
        self.contract = choose_contract(self.schema.names, self.name, candidates)
        format_of(f"trips{self.source.suffix}", self.contract.expected_formats)
        self.passed += ["type", "encoding", "delimiter"]
        if self._named_month:
            check_name(self.name, self.contract)
        self.passed.append("name")
        self.header = match_header(self.schema.names, self.contract)
        if Cause.SCHEMA_DRIFT not in self.options.waived and not self.options.rebuild:
            check_drift(self.pipeline.ledger, self.contract, self.header)
        self.passed += ["schema", "hash", "seen_before"]

    def read(
        self, first: Batch, wanted: list[str], batch_for: Callable[[str], Batch]
    ) -> list[tuple[Batch, Prepared]]:
        """Read the rows, and prepare the months `wanted`, or else all.

        `batch_for` gives `first` its month, and opens another batch for each further one.
        """
        contract, whole = self.contract, self._new_prepared("whole")
        with self.pipeline.duckdb(self.scratch) as db:
            define_reading_macros(db)
            rows = self.source.read(self._reading(db, first, whole))
            try:
                spelling = find_spelling(db, rows, contract, self._named_month)
                with query_progress(db, self.pipeline.reporter, f"Checking {self.name}"):
                    write_trips(db, rows, contract, spelling, first.batch_id, whole.trips)
            except duckdb.Error:
                self.pipeline.reporter.pause()
                _raise_if_corrupt(rows)
                raise
            self.passed.append("cut_short")
            self.whole_file = summarize(db, contract, whole.trips)
            self.months = self.months or months_of(self.whole_file, contract, self._named_month)
            self.passed.append("wrong_month")
            if len(self.months) == 1:
                whole.finish(db, contract, self.months[0], rows, self.whole_file, self.whole_file)
                return [(batch_for(self.months[0]), whole)]

            parts = split_by_month(
                db, rows, contract, whole.trips, self.months, self.scratch / "parts"
            )
            prepared = []
            for month in sorted(parts.keys() & (wanted or self.months)):
                batch, part = batch_for(month), self._new_prepared(month)
                part_rows = rows.write_part(db, parts[month], batch.batch_id, part.text)
                write_trips(db, part_rows, contract, spelling, batch.batch_id, part.trips)
                summary = summarize(db, contract, part.trips)
                part.finish(db, contract, month, part_rows, summary, self.whole_file)
                prepared.append((batch, part))
            if not prepared:
                raise no_rows()
            return prepared

    @property
    def _named_month(self) -> str | None:
        by_pickups = {Cause.NAME, Cause.WRONG_MONTH} & set(self.options.waived)
        return None if by_pickups else named_month(self.name)

    def _reading(self, db: sql.Duck, batch: Batch, prepared: Prepared) -> Reading:
        return Reading(
            db=db,
            batch_id=batch.batch_id,
            header=self.header,
            pickup=self.contract.roles.pickup,
            target=prepared.text,
            max_rows=self.options.max_rows,
            accept_cut_short=Cause.CUT_SHORT in self.options.waived,
            reporter=self.pipeline.reporter,
            label=self.name,
        )

    def _new_prepared(self, name: str) -> Prepared:
        (self.scratch / name).mkdir()
        return Prepared(self.scratch / name)


def _raise_if_corrupt(rows: RawRows) -> None:
    """Tell a damaged file from a full disk: only the first also fails a plain scan."""
    if not rows.is_text_file:
        try:
            with sql.connect() as fresh:
                fresh.execute(f"SELECT max(hash(COLUMNS(*))) FROM ({rows.query})").fetchall()
        except duckdb.Error as error:
            raise corrupt(str(error).replace(str(rows.path), "the file")) from None
