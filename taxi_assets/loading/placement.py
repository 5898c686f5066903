"""Whether a batch adds to its month or replaces some of it: docs/files.md, "Which file wins"."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch
from taxi_assets.loading.arrival import Options
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.staging.prepared import Prepared
from taxi_assets.staging.trips_scan import valid_trips

_SMALLEST_REPLACEMENT = 0.9


@dataclass
class Placement:
    pipeline: Pipeline
    contract: Contract
    batch: Batch
    prepared: Prepared
    scratch: Path

    def batches_to_replace(self) -> list[Batch]:
        """Raises a refusal if the batch must not join its month."""
        batch, options = self.batch, Options.of(self.batch)
        current = self.pipeline.ledger.current(batch.fleet, batch.month)
        trials = [] if batch.is_partial else [b for b in current if self._is_its_trial(b)]
        others = [other for other in current if other not in trials]
        if options.replace:
            named = [other for other in current if other.batch_id == options.replace]
            if not named:
                raise not_current(options.replace, batch.month)
            return [other for other in trials if other not in named] + named
        if options.add:
            return trials
        try:
            replaced = [other for other in others if self._takes_place_of(other)]
        finally:
            if "_db" in self.__dict__:
                self._db.close()
        if Cause.VOLUME not in options.waived:
            for other in replaced:
                self._check_volume(other)
        return trials + replaced

    def _is_its_trial(self, other: Batch) -> bool:
        batch = self.batch
        same_file = other.file_hash == batch.file_hash or _same_name(other, batch)
        return other.is_partial and (same_file or (other.is_official and batch.is_official))

    def _takes_place_of(self, other: Batch) -> bool:
        batch = self.batch
        may_replace = not batch.is_partial
        mine, theirs = map(self.pipeline.ledger.import_of, (batch, other))
        same_source = (mine.source_system, mine.source_name) == (
            theirs.source_system,
            theirs.source_name,
        )
        if same_source and mine.load_type == "full":
            return may_replace
        if same_source and mine.source_type == "database" and "rows_at_end" in mine.source_details:
            return False  # an increment holds only rows that the source has not given before
        if batch.is_official and other.is_official:
            return may_replace
        if not batch.shares_a_day_with(other):
            return False
        if _same_name(batch, other) and self._is_correction_of(other):
            return may_replace
        if batch.is_official:
            return may_replace and self._saved_differently(self._theirs(other), self._mine)
        if self._saved_differently(self._mine, self._theirs(other)):
            raise Refusal(
                Cause.LOOK_ALIKE,
                f"It holds the trips of batch {other.batch_id} ({other.source_file_name}) saved "
                f"differently, and would double them in {batch.month}.",
                f"Run `taxi quarantine release {{batch}} --replace {other.batch_id}` to use it "
                "instead, or with `--add` if they are other trips.",
            )
        return False

    def _is_correction_of(self, other: Batch) -> bool:
        # Amounts are left out: they are what a correction most often changes.
        sides = [self._mine, self._theirs(other)]
        smaller, larger = sides if self.batch.rows <= other.rows else sides[::-1]
        distance = self.contract.roles.distance
        return self._mostly_match(smaller, larger, [distance] if distance else self._telling, ())

    def _saved_differently(self, subject: str, other: str) -> bool:
        return self._mostly_match(subject, other, self._telling, self.contract.key_columns)

    @property
    def _telling(self) -> list[str]:
        """The columns that, with the times, recognise a trip however it was saved."""
        roles = self.contract.roles
        return [*filter(None, [roles.distance]), *roles.revenue] or [roles.vendor]

    def _mostly_match(
        self, subject: str, other: str, columns: list[str], except_key: tuple[str, ...]
    ) -> bool:
        query = sql.render(
            "duckdb/likeness",
            subject=subject,
            other=other,
            roles=self.contract.roles,
            columns=columns,
            except_key=except_key,
        )
        rows, matching = sql.one_row(self._db, query)
        return bool(matching * 2 > rows)

    def _check_volume(self, other: Batch) -> None:
        if self.batch.rows < _SMALLEST_REPLACEMENT * other.rows:
            raise Refusal(
                Cause.VOLUME,
                f"It would replace batch {other.batch_id} ({other.source_file_name}), but has only "
                f"{self.batch.rows:,} rows against its {other.rows:,}.",
                "If the smaller file is right, run `taxi quarantine release {batch}`.",
            )

    @cached_property
    def _db(self) -> sql.Duck:
        return self.pipeline.duckdb(self.scratch)

    @property
    def _mine(self) -> str:
        return valid_trips(self.contract, self.prepared.trips)

    def _theirs(self, other: Batch) -> str:
        return self.pipeline.warehouse.valid_trips(self._db, self.contract, other, self.scratch)


def not_current(batch_id: int, month: str) -> Refusal:
    return Refusal(
        Cause.BAD_REQUEST,
        f"It was to replace batch {batch_id}, which is not a current batch of {month}.",
        "`taxi status` lists the current batches.",
    )


def _same_name(one: Batch, other: Batch) -> bool:
    return one.source_file_name.lower() == other.source_file_name.lower()
