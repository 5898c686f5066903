"""A batch's trips in core: its clean rows with its marks applied, and a digest of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel

from taxi_assets import sql
from taxi_assets.ledger.quality import Totals
from taxi_assets.ledger.records import StageOutput
from taxi_assets.stages.core.outdated import IS_OUTDATED
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.warehouse.stage_files import MARK_COLUMNS, StageFiles, of_kind

NO_MARKS = f"FROM {sql.scan([], MARK_COLUMNS)}"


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
    def facts(self) -> CoreFacts:
        return CoreFacts.model_validate(self.output.facts)


def apply_marks(
    db: sql.Duck,
    scratch: Path,
    files: StageFiles,
    staged: StagedBatch,
    marks: str,
    before: StageOutput | None,
    *,
    write_trips: bool,
) -> BatchTrips:
    """`marks` is a query. With the same marks as `before`, nothing is written."""
    count, digest = 0, 0
    if marks != NO_MARKS:
        db.execute(f"CREATE OR REPLACE TEMP TABLE marks AS {marks}")
        count, digest = sql.one_row(db, "SELECT count(*), coalesce(sum(hash(marks)), 0) FROM marks")
    made_from = " ".join([*(file.name for file in staged.files("clean")), str(digest)])
    if staged.outdated_rows:  # some may be rejected, and so have no mark
        made_from += f" {staged.outdated_rows}"
    if before and before.facts["made_from"] == made_from and files.are_there(before.files):
        return BatchTrips(staged, before, has_changed=False)

    contract, batch_id, stored = files.contract, staged.batch.batch_id, []
    trips, duplicates = files.scan(staged.files("clean")), files.scan(staged.files("repeats"))
    if count:
        stored.append(files.write(db, scratch, "marks", batch_id, "FROM marks"))
        marked = f"FROM {trips} WHERE trip_id IN (SELECT trip_id FROM marks WHERE is_duplicate)"
        duplicates = f"(FROM {duplicates} UNION ALL {marked})"
        trips = "({})".format(sql.render("duckdb/marked_trips", clean=trips, contract=contract))
        if write_trips:
            stored.append(files.write(db, scratch, "core", batch_id, f"FROM {trips}"))
            trips = files.scan(of_kind(stored, "core"))
    query = sql.render(
        "duckdb/batch_totals",
        contract=contract,
        months=[staged.batch.month],
        quoted=sql.identifier,
        trips=trips,
        duplicates=(count or staged.files("repeats")) and duplicates,
        is_outdated=IS_OUTDATED if staged.outdated_rows else "false",
        rejected=staged.files("rejected") and files.scan(staged.files("rejected")),
        content=[*contract.columns, *contract.zone_sources, "quality_flags"],
    )
    groups = sql.records(db, f"FROM ({query}) WHERE rows > 0 ORDER BY kind, license")
    facts = CoreFacts(
        made_from=made_from,
        trips=sum(group["rows"] for group in groups if group["kind"] in ("trip", "reversed")),
        content=sum(group["content"] for group in groups) % (1 << 64),
        totals=[Totals.model_validate(group) for group in groups],
        outdated_rows=staged.outdated_rows,
        outdated_valid_rows=staged.outdated_valid_rows,
    )
    return BatchTrips(staged, StageOutput(stored, facts.model_dump(mode="json")), has_changed=True)


def data_version(batches: Sequence[BatchTrips]) -> str:
    """It changes exactly when the trips do, ids and times of loading aside."""
    trips = sum(one.facts.trips for one in batches)
    return f"{trips}-{sum(one.facts.content for one in batches) % (1 << 64):016x}"
