"""Inspecting and reading one file, up to the raw rows of each of its months.

The first check that fails is the cause. Nothing here touches the landing zone or the warehouse.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb

from taxi_assets import sql
from taxi_assets.contracts.model import FLEET_NAME, Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers.fleets import choose_contract, fleets_in, rows_of
from taxi_assets.readers.formats import format_of, open_source
from taxi_assets.readers.header import Header, Schema, match_header
from taxi_assets.readers.naming import check_name, named_month
from taxi_assets.readers.parquet_file import corrupt
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.source_file import Reading, SourceFile, no_rows
from taxi_assets.readers.spelling import Spelling, find_spelling
from taxi_assets.readers.typed_rows import TypedRows
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.landed_rows import LandingFacts, MonthRows
from taxi_assets.stages.intake.routing import Pickups, split_by_month
from taxi_assets.worker import Worker


@dataclass
class Inspector:
    worker: Worker
    copy: Path  # alone in a folder of scratch space, which the readers may write in
    name: str
    options: Options
    contract: Contract
    months: list[str]  # if the file has been routed before
    schema: Schema | None = None
    passed: list[str] = field(default_factory=lambda: ["existence"])
    source: SourceFile = field(init=False)
    header: Header = field(init=False)
    row_count: int = field(init=False)

    def open(self, candidates: list[Contract]) -> None:
        """Run the checks that need only the start of the file, and choose the file's contract."""
        if not self.copy.stat().st_size:
            raise no_rows()
        self.passed.append("emptiness")
        kind = format_of(self.name, {kind for c in candidates for kind in c.expected_formats})
        self.source = open_source(self.copy, kind, candidates, self.worker.settings.csv_delimiter)
        self.schema = self.source.schema
        self.contract = choose_contract(self.schema.names, self.name, candidates)
        format_of(f"trips{self.source.suffix}", self.contract.expected_formats)
        self.passed += ["type", "encoding", "delimiter"]
        if self._named_month:
            check_name(self.name, self.contract)
        self.passed.append("name")
        self.header = match_header(self.schema.names, self.contract)

    def read(
        self, batch_id: int, contracts: dict[str, Contract], chosen: str | None
    ) -> dict[str, MonthRows]:
        """A column that names the fleet can overrule the header, and `chosen` too."""
        self.passed += ["schema", "hash", "seen_before"]
        with self.worker.duckdb() as (db, _):
            rows = self.source.read(self._reading(db, batch_id))
            with refusing_if_corrupt(rows):
                if FLEET_NAME in rows.columns and not self.options.fleets:
                    names = self.source.schema.names
                    fleets = fleets_in(
                        db, rows, names, self.name, contracts.values(), contracts.get(chosen or "")
                    )
                    self.options = self.options.but(fleets=fleets)
                    if (largest := contracts[next(iter(fleets))]) != self.contract:
                        self.contract, self.header = largest, match_header(names, largest)
                        rows = self.source.read(self._reading(db, batch_id))
                return self._route(db, self._of_this_fleet(db, rows))

    def _of_this_fleet(self, db: sql.Duck, rows: RawRows) -> RawRows:
        fleets, target = self.options.fleets or {}, self.copy.with_name("of_one_fleet.parquet")
        if len(fleets) > 1:
            query = f"FROM ({rows.query}) WHERE {rows_of(self.contract.fleet, fleets)}"
            sql.write_parquet(db, query, target)
            rows = rows.written_to(target)
        return replace(rows, columns={n: c for n, c in rows.columns.items() if n != FLEET_NAME})

    def _route(self, db: sql.Duck, rows: RawRows) -> dict[str, MonthRows]:
        try:
            spelling = find_spelling(db, rows, self.contract, self._named_month)
        except Refusal:
            if not self.options.fallback_month:
                raise
            spelling = Spelling()  # which rejects each date that could be read two ways
        typed = TypedRows(rows, self.contract, spelling, self.options.times == "utc")
        pickups = Pickups.count(db, typed)
        self.row_count = pickups.rows
        self.passed.append("cut_short")
        # An increment of a few hours can end before the morning, and so seem quiet then.
        can_tell = not self.options.fallback_month or pickups.cover_every_hour
        if can_tell and not (self.options.times or self.months):
            pickups.refuse_if_in_utc()
        self.months = self.months or pickups.months(self.contract, self._named_month, self.options)
        months = self.months
        self.passed.append("wrong_month")
        parts, whole_file = {months[0]: rows}, None
        if len(months) > 1:
            typed = replace(typed, months=months)
            parts = split_by_month(db, typed, pickups.rows, self.copy.with_name("months"))
            rejected = sql.count(db, f"({typed.judged()}) WHERE rejection_reason IS NOT NULL")
            whole_file = pickups.rows, rejected
        return {
            month: MonthRows(
                part,
                sql.count(db, f"({part.query})") if whole_file else pickups.rows,
                pickups.days_in(month, months),
                LandingFacts(
                    columns=part.columns,
                    spelling=spelling,
                    first_and_last_day=pickups.first_and_last_day,
                    whole_file=whole_file,
                    rows_by_part=self.source.rows_by_part,
                ),
            )
            for month, part in sorted(parts.items())
        }

    @property
    def _named_month(self) -> str | None:
        by_pickups = {Cause.NAME, Cause.WRONG_MONTH} & set(self.options.waived)
        return None if by_pickups else named_month(self.name)

    def _reading(self, db: sql.Duck, batch_id: int) -> Reading:
        return Reading(
            db=db,
            batch_id=batch_id,
            header=self.header,
            pickup=self.contract.roles.pickup,
            target=self.copy.with_name("raw_rows.parquet"),
            max_rows=self.options.max_rows,
            accept_cut_short=Cause.CUT_SHORT in self.options.waived,
            reporter=self.worker.reporter,
            label=self.name,
        )


@contextmanager
def refusing_if_corrupt(rows: RawRows) -> Iterator[None]:
    """Tell a damaged Parquet file from a full disk: only the first also fails a plain scan."""
    try:
        yield
    except duckdb.Error as error:
        if not (rows.is_rewritten or isinstance(error, duckdb.InterruptException)):
            try:
                with sql.connect() as fresh:
                    fresh.execute(f"SELECT max(hash(COLUMNS(*))) FROM ({rows.query})").fetchall()
            except duckdb.Error as damage:
                raise corrupt(str(damage).replace(str(rows.path), "the file")) from None
        raise
