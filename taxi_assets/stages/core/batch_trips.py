"""A batch's trips in core: its clean rows with its marks applied, and a digest of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from taxi_assets import sql
from taxi_assets.ledger.quality import Totals
from taxi_assets.ledger.records import Batch, StageOutput, StoredFile
from taxi_assets.stages.core.outdated import IS_OUTDATED
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.warehouse.shared_views import COMPANY_OF_BASE
from taxi_assets.warehouse.stage_files import MARK_COLUMNS, StageFiles, of_kind

NO_MARKS = f"FROM {sql.scan([], MARK_COLUMNS)}"
_BATCHES_IN_A_QUERY = 200


class CoreFacts(BaseModel):
    made_from: str  # the clean files and the marks
    compared_with: str = ""  # a digest of all the batches that its marks depend on
    trips: int
    content: int  # the sum of the trips' hashes, so the same however they are divided among files
    totals: list[Totals] = []
    outdated_rows: int = 0
    outdated_valid_rows: int = 0


@dataclass(frozen=True)
class BatchTrips:
    staged: StagedBatch
    output: StageOutput
    has_changed: bool
    has_new_facts: bool = False

    def noting(self, **facts: object) -> "BatchTrips":
        output = replace(self.output, facts=self.output.facts | facts)
        return replace(
            self, output=output, has_new_facts=self.has_new_facts or output != self.output
        )

    @property
    def batch(self) -> Batch:
        return self.staged.batch

    @cached_property
    def facts(self) -> CoreFacts:
        return CoreFacts.model_validate(self.output.facts)


class _Marked(NamedTuple):
    staged: StagedBatch
    stored: list[StoredFile]  # its marks and its trips, if it has any marks
    made_from: str


def apply_marks(
    db: sql.Duck,
    scratch: Path,
    files: StageFiles,
    batches: Sequence[tuple[StagedBatch, str, StageOutput | None]],
    *,
    write_trips: bool,
) -> list[BatchTrips]:
    """Each of a month's batches comes with a query for its marks, and what core had of it before.

    With the same marks as before, nothing is written.
    """
    results, changed = {}, []
    for staged, marks, before in batches:
        count, digest = 0, 0
        if marks != NO_MARKS:
            db.execute(f"CREATE OR REPLACE TEMP TABLE marks AS {marks}")
            totals = "SELECT count(*), coalesce(sum(hash(marks)), 0) FROM marks"
            count, digest = sql.one_row(db, totals)
        made_from = " ".join([*(file.name for file in staged.files("clean")), str(digest)])
        if staged.outdated_rows:  # some may be rejected, and so have no mark
            made_from += f" {staged.outdated_rows}"
        if before and before.facts["made_from"] == made_from and files.are_there(before.files):
            results[staged.batch.batch_id] = BatchTrips(staged, before, has_changed=False)
            continue
        batch_id, stored = staged.batch.batch_id, []
        if count:
            stored.append(files.write(db, scratch, "marks", batch_id, "FROM marks"))
        if count and write_trips:
            trips = _marked_trips(files, files.scan(staged.files("clean")), "marks")
            stored.append(files.write(db, scratch, "core", batch_id, f"FROM {trips}"))
        changed.append(_Marked(staged, stored, made_from))
    totals_by_batch = _totals(db, files, changed)
    for one in changed:
        staged, groups = one.staged, totals_by_batch[one.staged.batch.batch_id]
        facts = CoreFacts(
            made_from=one.made_from,
            trips=sum(group["rows"] for group in groups if group["kind"] in ("trip", "reversed")),
            content=sum(group["content"] for group in groups) % (1 << 64),
            totals=[Totals.model_validate(group) for group in groups],
            outdated_rows=staged.outdated_rows,
            outdated_valid_rows=staged.outdated_valid_rows,
        )
        output = StageOutput(one.stored, facts.model_dump(mode="json"))
        results[staged.batch.batch_id] = BatchTrips(staged, output, has_changed=True)
    return [results[staged.batch.batch_id] for staged, _, _ in batches]


def trips_of(files: StageFiles, batches: Sequence[BatchTrips]) -> str:
    """A relation over their trips in core."""
    stored = [file for one in batches for file in (*one.staged.output.files, *one.output.files)]
    clean = files.scan(of_kind(stored, "clean"))
    if not of_kind(stored, "marks"):
        return clean
    marks, repeats = files.scan_marks(stored), files.scan(of_kind(stored, "repeats"))
    # A repeat has a mark if it stands in for an outdated row.
    marked_repeats = f"{repeats} AS repeats SEMI JOIN {marks} AS marks USING (trip_id)"
    return _marked_trips(files, f"(FROM {clean} UNION ALL FROM {marked_repeats})", marks)


def _marked_trips(files: StageFiles, clean: str, marks: str) -> str:
    values = {"clean": clean, "marks": marks, "contract": files.contract}
    return f"({sql.render('duckdb/marked_trips', **values)})"


def _totals(
    db: sql.Duck, files: StageFiles, batches: list[_Marked]
) -> dict[int, list[dict[str, Any]]]:
    """One query totals many batches, since planning it takes longer than a small batch does."""
    contract, found = files.contract, defaultdict(list)
    for first in range(0, len(batches), _BATCHES_IN_A_QUERY):
        some = batches[first : first + _BATCHES_IN_A_QUERY]
        marked = [one for one in some if one.stored]
        marks = files.scan_marks(file for one in marked for file in one.stored)
        written = [file for one in marked for file in of_kind(one.stored, "core")]
        trips = files.scan([*written, *_staged([one for one in some if not one.stored], "clean")])
        if marked and not written:
            trips = _marked_trips(files, files.scan(_staged(some, "clean")), marks)
        duplicates = files.scan(repeats) if (repeats := _staged(some, "repeats")) else ""
        if marked:
            duplicates = (
                f"(FROM {files.scan(repeats)} UNION ALL FROM {files.scan(_staged(marked, 'clean'))}"
                f" WHERE trip_id IN (SELECT trip_id FROM {marks} WHERE is_duplicate))"
            )
        query = sql.render(
            "duckdb/batch_totals",
            contract=contract,
            months=[some[0].staged.batch.month],
            quoted=sql.identifier,
            bases=COMPANY_OF_BASE,
            trips=trips,
            duplicates=duplicates,
            is_outdated=IS_OUTDATED if any(one.staged.outdated_rows for one in some) else "false",
            rejected=files.scan(rejected) if (rejected := _staged(some, "rejected")) else "",
            content=[*contract.columns, *contract.zone_sources, "quality_flags"],
        )
        for group in sql.records(db, f"FROM ({query}) ORDER BY kind, license"):
            found[group["batch_id"]].append(group)
    return found


def _staged(batches: list[_Marked], kind: str) -> list[StoredFile]:
    return [file for one in batches for file in one.staged.files(kind)]


def data_version(batches: Sequence[BatchTrips]) -> str:
    """It changes exactly when the trips do, ids and times of loading aside."""
    trips = sum(one.facts.trips for one in batches)
    return f"{trips}-{sum(one.facts.content for one in batches) % (1 << 64):016x}"
