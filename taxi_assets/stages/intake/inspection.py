"""Inspecting and reading one file, up to the raw rows of each of its months.

The first check that fails is the cause. Nothing here touches the landing zone or the warehouse.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb
from pydantic import BaseModel

from taxi_assets import sql
from taxi_assets.contracts.entity import AnyContract
from taxi_assets.contracts.model import FLEET_NAME, Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch, StageOutput
from taxi_assets.readers.copied_columns import compare_copies, filled_from_copies
from taxi_assets.readers.date_order import UNCLEAR_DATES_ARE_REJECTED, KnownMonths
from taxi_assets.readers.fleets import choose_contract, fleets_in, rows_of
from taxi_assets.readers.formats import format_of, open_source
from taxi_assets.readers.header import Header, Schema, match_header
from taxi_assets.readers.naming import check_name, is_official, named_month
from taxi_assets.readers.parquet_file import corrupt
from taxi_assets.readers.raw_rows import RawRows, SourceColumn
from taxi_assets.readers.source_file import Reading, SourceFile, no_rows
from taxi_assets.readers.spelling import Spelling, find_spelling
from taxi_assets.readers.typed_rows import TypedRows
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.clock import Clock
from taxi_assets.stages.intake.routing import Pickups, split_by_month
from taxi_assets.warehouse.stage_files import StageFiles


class LandingFacts(BaseModel):
    columns: dict[str, SourceColumn]
    spelling: Spelling | None  # without it, the file is read again before it is typed
    # The gate judges a whole file, so for one that was split these are its rows and its rejected.
    whole_file: tuple[int, int] | None = None
    rows_by_part: dict[str, int] | None = None
    decisions: list[str] = []  # what intake decided about the file and why, in short phrases


@dataclass(frozen=True)
class MonthRows:
    """The part of a file that is one month's, in scratch space."""

    rows: RawRows
    count: int
    pickup_days: dict[str, list[int]]
    facts: LandingFacts

    def store(self, files: StageFiles, batch: Batch) -> StageOutput:
        """A whole Parquet file needs no copy: Bronze has it."""
        kept = []
        if self.rows.is_rewritten:
            kept.append(files.keep("raw", batch.batch_id, self.rows.path, self.count))
        return StageOutput(kept, self.facts.model_dump(mode="json"))


@dataclass
class FileInspector:
    """The checks that every file gets, whether it has trips or is an entity's."""

    worker: Worker
    copy: Path  # alone in a folder of scratch space, which the readers may write in
    name: str
    options: Options
    schema: Schema | None = field(init=False, default=None)
    passed: list[str] = field(init=False, default_factory=lambda: ["existence"])
    source: SourceFile = field(init=False)

    def open_source(self, candidates: Sequence[AnyContract]) -> Schema:
        if not self.copy.stat().st_size:
            raise no_rows()
        self.passed.append("emptiness")
        kind = format_of(self.name, {kind for c in candidates for kind in c.expected_formats})
        self.source = open_source(self.copy, kind, candidates, self.worker.settings.csv_delimiter)
        self.schema = self.source.schema
        return self.schema

    def read_rows(self, db: sql.Duck, batch_id: int, header: Header, pickup: str) -> RawRows:
        return self.source.read(
            Reading(
                db=db,
                batch_id=batch_id,
                header=header,
                pickup=pickup,
                target=self.copy.with_name("raw_rows.parquet"),
                max_rows=self.options.max_rows,
                accept_cut_short=Cause.CUT_SHORT in self.options.waived
                or bool(self.options.max_rows),
                reporter=self.worker.reporter,
                label=self.name,
            )
        )


@dataclass
class Inspector(FileInspector):
    contract: Contract
    months: list[str]  # if the file has been loaded before. It is then read as it was, and not held
    _why_this_fleet: str = field(init=False)
    header: Header = field(init=False)
    row_count: int = field(init=False)

    def open(self, candidates: list[Contract]) -> None:
        """Run the checks that need only the start of the file, and choose the file's contract."""
        names = self.open_source(candidates).names
        self.contract, self._why_this_fleet = choose_contract(names, self.name, candidates)
        format_of(f"trips{self.source.suffix}", self.contract.expected_formats)
        self.passed += ["type", "encoding", "delimiter"]
        if self._named_month:
            check_name(self.name, self.contract)
        self.passed.append("name")
        self.header = match_header(names, self.contract)
        if self.source.passed_over and not self.months:
            raise self.source.passed_over

    def read(
        self, batch_id: int, contracts: dict[str, Contract], chosen: str | None
    ) -> dict[str, MonthRows]:
        """A column that names the fleet can overrule the header, and `chosen` too."""
        self.passed += ["schema", "hash", "seen_before"]
        with self.worker.scratch.duckdb() as (db, _):
            rows = self._rows(db, batch_id)
            with refusing_if_corrupt(rows):
                if FLEET_NAME in rows.columns and not self.options.fleets:
                    names = self.source.schema.names
                    fleets = fleets_in(
                        db, rows, names, self.name, contracts.values(), contracts.get(chosen or "")
                    )
                    self.options = self.options.but(fleets=fleets)
                    if (largest := contracts[next(iter(fleets))]) != self.contract:
                        self.contract, self.header = largest, match_header(names, largest)
                        rows = self._rows(db, batch_id)
                if any((self.options.fleets or {}).values()):
                    column = self.source.schema.names[self.header.positions.get(FLEET_NAME, 0)]
                    self._why_this_fleet = f"by its column {column}"
                rows = self._of_this_fleet(db, rows)
                filled = self.copy.with_name("filled.parquet")
                return self._route(db, filled_from_copies(db, rows, self.header, filled))

    def _of_this_fleet(self, db: sql.Duck, rows: RawRows) -> RawRows:
        fleets, target = self.options.fleets or {}, self.copy.with_name("of_one_fleet.parquet")
        if len(fleets) < 2:
            return rows
        query = f"FROM ({rows.query}) WHERE {rows_of(self.contract.fleet, fleets)}"
        sql.write_parquet(db, query, target)
        return rows.written_to(target)

    def _route(self, db: sql.Duck, as_read: RawRows) -> dict[str, MonthRows]:
        contract, names = self.contract, self.source.schema.names
        own = {name: one for name, one in as_read.columns.items() if name in contract.columns}
        rows = replace(as_read, columns=own)
        spelling, about_spelling = self._spelling(db, rows)
        about_copies = compare_copies(db, as_read, self.header, names, contract, spelling)
        self.passed.append("cut_short")
        typed, pickups, clock = self._on_its_clock(db, rows, spelling)
        self.row_count = pickups.rows
        decisions = [self.source.decision, *about_copies, *about_spelling, clock.decision]
        months = self.months = self.months or pickups.months(
            contract, self._named_month, self.options, is_official=self._is_official
        )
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
                    spelling=typed.spelling,
                    whole_file=whole_file,
                    rows_by_part=self.source.rows_by_part,
                    decisions=[
                        f"the fleet is {contract.fleet}, {self._why_this_fleet}",
                        pickups.why_in(month, months),
                        *filter(None, decisions),
                    ],
                ),
            )
            for month, part in sorted(parts.items())
        }

    def _spelling(self, db: sql.Duck, rows: RawRows) -> tuple[Spelling, list[str]]:
        is_an_increment = bool(self.options.fallback_month)  # whose month may be only a fallback
        on_record = () if is_an_increment else self.months
        months = KnownMonths(self.contract.months, self._named_month, on_record)
        try:
            return find_spelling(db, rows, self.contract, months)
        except Refusal:
            if not is_an_increment:
                raise
            return Spelling(), [UNCLEAR_DATES_ARE_REJECTED]

    def _on_its_clock(
        self, db: sql.Duck, rows: RawRows, spelling: Spelling
    ) -> tuple[TypedRows, Pickups, Clock]:
        """An answer from the contract or the settings joins the options, to stay with the batch."""
        zone = self._typed_zone()
        typed = TypedRows(rows, self.contract, spelling, self.options.times == "utc")
        pickups = Pickups.count(db, typed, zone)
        if self.options.times:
            clock = Clock.given(self.options.times, "as was asked for")
        elif self.months:
            clock = Clock()
        else:
            clock = pickups.labels.choose_clock(self._standing_clock, is_official=self._is_official)
            self.options = self.options.but(times=clock.times)
        if clock.warning:
            self.worker.reporter.warn(f"{self.name}: {clock.warning}")
        if clock.times == "utc":
            spelling = replace(spelling, zones=pickups.labels.zones_to_convert_from())
            if (converted := TypedRows(rows, self.contract, spelling, in_utc=True)) != typed:
                return converted, Pickups.count(db, converted, zone), clock
        return typed, pickups, clock

    def _typed_zone(self) -> str:
        zones = self.source.typed_zones(self.header.positions[self.contract.roles.pickup])
        if len(zones) > 1 and not (self.months or self.options.times == "local"):
            labels = " and ".join(sorted(zone or "with no zone" for zone in zones))
            raise Refusal(
                Cause.AMBIGUOUS,
                f"Its parts' times are labelled {labels}.",
                "Load the parts of each kind apart or, if all are New York's, run "
                "`taxi quarantine release {batch} --times local`.",
            )
        return zones.pop() if len(zones) == 1 else ""

    @property
    def _standing_clock(self) -> Clock:
        if times := self.contract.zoned_times:
            return Clock.given(times, f"by zoned_times in {self.contract.fleet}.yaml")
        if times := self.worker.settings.zoned_times:
            return Clock.given(times, "by TAXIPIPELINE_ZONED_TIMES")
        return Clock()

    @property
    def _is_official(self) -> bool:
        return bool(self._named_month) and is_official(self.name, self.contract)

    @property
    def _named_month(self) -> str | None:
        by_pickups = {Cause.NAME, Cause.WRONG_MONTH} & set(self.options.waived)
        return None if by_pickups else named_month(self.name)

    def _rows(self, db: sql.Duck, batch_id: int) -> RawRows:
        return self.read_rows(db, batch_id, self.header.with_copies, self.contract.roles.pickup)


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
