"""Which batches a new one replaces whole: docs/files.md, "Which file wins"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date

from taxi_assets import sql
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch, ImportFile, Stage
from taxi_assets.ledger.states import BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.landed_rows import LandingFacts
from taxi_assets.stages.intake.refusals import not_current
from taxi_assets.stages.staging.staged_batch import StagedBatch
from taxi_assets.warehouse.stage_files import StageFiles

_SMALLEST_REPLACEMENT = 0.9
# A correction may also drop the months into which the earlier file had misdated some trips.
_SMALLEST_WITH_FEWER_MONTHS = 0.75


@dataclass(frozen=True)
class Replacement:
    db: sql.Duck
    ledger: Ledger
    files: StageFiles
    staged: Callable[[Batch], StagedBatch]
    _imports: dict[int, ImportFile] = field(default_factory=dict)

    def by(self, batch: Batch, in_core: Sequence[Batch]) -> list[Batch]:
        """Of the fleet's batches, those that leave. Raises a refusal if `batch` must not enter."""
        options = Options.of(batch)
        here = [other for other in in_core if other.source_month == batch.source_month]
        itself = [other for other in here if _is_an_earlier_try(other, batch)]
        others = [other for other in here if other not in itself]
        if options.replace:
            if options.replace not in {other.batch_id for other in here}:
                raise not_current(options.replace, batch.month)
            return itself + [other for other in others if other.batch_id == options.replace]
        is_a_rebuild = any(o.arrival_id == batch.arrival_id and not o.is_partial for o in itself)
        if options.add or batch.is_partial or is_a_rebuild:
            return itself
        replaced = [other for other in others if self._is_replaced_outright(other, batch)]
        corrected = [o for o in others if o not in replaced and self._is_corrected(o, batch)]
        for other in replaced + corrected:
            _refuse_to_evict_for_an_older_file(other, batch)
            if Cause.VOLUME not in options.waived and not self._mirrors_a_source(batch):
                self._refuse_if_shrunken(other, batch, in_every_month=other in corrected)
        elsewhere = self._in_other_months(corrected, batch, in_core)
        return itself + replaced + corrected + elsewhere + self._gone_at_the_source(batch, in_core)

    def _file_of(self, batch: Batch) -> ImportFile:
        """Cached, since each new batch is compared with all the others of its month."""
        if batch.batch_id not in self._imports:
            self._imports[batch.batch_id] = self.ledger.import_of(batch)
        return self._imports[batch.batch_id]

    def _mirrors_a_source(self, batch: Batch) -> bool:
        """A full extract is read in one go, so it cannot be a partial download."""
        file = self._file_of(batch)
        return file.load_type == "full" and file.source_name is not None

    def _gone_at_the_source(self, batch: Batch, in_core: Sequence[Batch]) -> list[Batch]:
        """The source's earlier batches, in the months that its full extract no longer has."""
        if not self._mirrors_a_source(batch):
            return []
        file = self._file_of(batch)
        its_files = {o.import_file_id for o in self.ledger.imports(source_name=file.source_name)}
        others = [other for other in in_core if other.import_file_id in its_files]
        for later in (o for o in others if o.arrival_id > batch.arrival_id):
            if not batch.parent_batch_id:
                raise Refusal(
                    Cause.BAD_REQUEST,
                    f"A later extract of {file.source_name}, batch {later.batch_id}, is in core.",
                    "Core is unchanged, and nothing needs doing.",
                )
        return [
            other
            for other in others
            if other.arrival_id < batch.arrival_id and other.source_month not in file.months
        ]

    def _is_replaced_outright(self, other: Batch, batch: Batch) -> bool:
        new, old = self._file_of(batch), self._file_of(other)
        same_source = (new.source_system, new.source_name) == (old.source_system, old.source_name)
        windows = [(file.watermark_start, file.watermark_end) for file in (new, old)]
        same_window = new.source_type == "api" and windows[0] == windows[1]
        whole_again = same_source and (new.load_type == "full" or same_window)
        return whole_again or (batch.is_official and other.is_official)

    def _is_corrected(self, other: Batch, batch: Batch) -> bool:
        if not (same_name(batch, other) and batch.shares_a_day_with(other)):
            return False
        if batch.total_rows_cleaned is None or self._is_a_later_window(batch, other):
            return False
        # Amounts are left out: they are what a correction most often changes.
        smaller, larger = sorted((batch, other), key=lambda one: one.rows)
        subject, against = (
            self.files.scan(self.staged(one).files("clean")) for one in (smaller, larger)
        )
        query = sql.render(
            "duckdb/likeness", subject=subject, other=against, roles=self.files.contract.roles
        )
        rows, matching = sql.one_row(self.db, query)
        return bool(matching * 2 > rows)

    def _is_a_later_window(self, batch: Batch, other: Batch) -> bool:
        """Whether both of the file's ends have moved the same way, so that it is no correction."""
        mine, theirs = self._first_and_last_day(batch), self._first_and_last_day(other)
        if not (mine and theirs):
            return False
        earlier, later = sorted((mine, theirs))
        return earlier[0] < later[0] and earlier[1] < later[1]

    def _first_and_last_day(self, batch: Batch) -> tuple[date, date] | None:
        if not self.ledger.output(batch, Stage.LANDING):
            self.staged(batch)  # which makes it again
        output = self.ledger.output(batch, Stage.LANDING)
        return LandingFacts.model_validate(output.facts).first_and_last_day if output else None

    def _in_other_months(
        self, corrected: Sequence[Batch], batch: Batch, in_core: Sequence[Batch]
    ) -> list[Batch]:
        """The corrected files' batches in other months, unless the new file will replace them."""
        arrivals = {other.arrival_id for other in corrected}
        to_come = {
            sibling.source_month
            for sibling in self.ledger.batches(arrival_id=batch.arrival_id, is_current=False)
            if sibling.is_waiting or sibling.state in (BatchState.BLOCKED, BatchState.REFUSED)
        }
        return [
            other
            for other in in_core
            if other.arrival_id in arrivals and other.source_month not in {*to_come, batch.month}
        ]

    def _refuse_if_shrunken(self, other: Batch, batch: Batch, *, in_every_month: bool) -> None:
        new, old = batch.rows, other.rows
        shrunken = new < _SMALLEST_REPLACEMENT * old
        if in_every_month:
            new, old = (self._file_of(one).row_count or 0 for one in (batch, other))
            least = _SMALLEST_REPLACEMENT if shrunken else _SMALLEST_WITH_FEWER_MONTHS
            shrunken = new < least * old
        if shrunken:
            raise Refusal(
                Cause.VOLUME,
                f"It would replace batch {other.batch_id} ({other.source_file_name}), but has only "
                f"{new:,} rows against its {old:,}.",
                "If the smaller file is right, run `taxi quarantine release {batch}`; add `--add` "
                "to keep both.",
            )


def same_name(one: Batch, other: Batch) -> bool:
    return one.source_file_name.lower() == other.source_file_name.lower()


def _is_an_earlier_try(other: Batch, batch: Batch) -> bool:
    """Whether `other` is the same bytes as `batch`, or a --max-rows trial of its file."""
    if batch.is_partial:
        return other.is_partial and other.arrival_id == batch.arrival_id
    same_file = same_name(other, batch) or (other.is_official and batch.is_official)
    return other.file_hash == batch.file_hash or (other.is_partial and same_file)


def _refuse_to_evict_for_an_older_file(other: Batch, batch: Batch) -> None:
    if batch.arrival_id < other.arrival_id and (other.is_official or other.rows > batch.rows):
        raise Refusal(
            Cause.BAD_REQUEST,
            f"Bringing back its {batch.rows:,} rows would take out batch {other.batch_id}, a later "
            f"{other.source_file_name} of {other.rows:,} rows. Core is unchanged.",
            f"If you mean that, run `taxi reprocess {{batch}} --replace {other.batch_id}`.",
        )
