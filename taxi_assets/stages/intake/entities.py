"""Admitting a file of an entity: its columns and rows are checked, and it stops at Bronze."""

from pathlib import Path
from typing import Any

from taxi_assets import sql
from taxi_assets.contracts import added_columns
from taxi_assets.contracts.entity import Entity
from taxi_assets.contracts.model import plain_name
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch, Finding
from taxi_assets.ledger.states import BatchState
from taxi_assets.readers.header import Header
from taxi_assets.readers.naming import check_pattern
from taxi_assets.stages.intake.inspection import FileInspector, refusing_if_corrupt
from taxi_assets.stages.intake.oddities import check_volume, rows_of_earlier_arrivals
from taxi_assets.stages.intake.registration import Registration, Seen, Share


class EntityAdmission:
    def __init__(self, entry: Registration, copy: Path, entity: Entity) -> None:
        self._entry, self._entity, self._ledger = entry, entity, entry.ledger
        self._options, self._table = entry.arrival.options, entity.bronze_target[:100]
        self.inspector = FileInspector(entry.worker, copy, entry.arrival.name, self._options)
        self._same_bytes = self._ledger.kept(entity.name, file_hash=entry.file_hash)
        self._findings: list[Finding] = []
        self._rows = 0

    def seen_in_full(self) -> Seen | None:
        if self._entity.source_type == "file" and not self._entry.arrival.parents:
            self._options.refuse_for_entity(self._entity.name)  # for the others, their job has
        if self._options.rebuild or not self._same_bytes:
            return None
        return Seen(batches=self._same_bytes)

    def inspect(self) -> tuple[list[Share], dict[str, Any]]:
        entity, passed, (batch,) = self._entity, self.inspector.passed, self._entry.batches
        schema = self.inspector.open_source([entity])
        passed += ["type", "encoding", "delimiter"]
        if entity.source_type == "file" and Cause.NAME not in self._options.waived:
            check_pattern(self.inspector.name, entity.file_name_pattern)
        passed.append("name")
        columns = [name for name in schema.names if not name.startswith(added_columns.PREFIX)]
        self._check_required_columns(columns)
        columns = self._check_drift(columns)
        passed += ["schema", "hash", "seen_before"]
        self._rows, malformed = self._count_rows(batch)
        passed.append("cut_short")
        usual = rows_of_earlier_arrivals(self._ledger, self._ledger.import_of(batch))
        self._findings += check_volume(entity, self._rows, usual, self._options, self._table)
        return [Share(batch, self._rows, self._findings)], {
            "schema_hash": schema.hash,
            "contract_columns": columns,
            "row_count": self._rows,
            "error_count": malformed,
        }

    def store(self) -> None:
        """No stage follows."""

    def accept(self) -> list[Batch]:
        ledger, (batch,) = self._ledger, self._entry.batches
        for earlier in self._same_bytes:
            ledger.move_batch(earlier, BatchState.REPLACED, replaced_by_batch_id=batch.batch_id)
        return [ledger.move_batch(batch, BatchState.KEPT, total_rows_read=self._rows)]

    def _check_required_columns(self, columns: list[str]) -> None:
        if missing := _lacking(self._entity.required_columns, columns):
            raise Refusal(
                Cause.SCHEMA,
                f"It lacks required columns: {'; '.join(missing)}. It has: {_listed(columns)}.",
                f"Export it with them, or correct {self._entity.name}.yaml and run "
                "`taxi quarantine release {batch}`.",
            )

    def _check_drift(self, columns: list[str]) -> list[str]:
        """Returns its columns. The contract need not list them, so the last arrival does."""
        kept = self._ledger.kept(self._entity.name, last=1)
        if self._options.rebuild or not kept:
            return columns
        last = kept[0]
        before = self._ledger.import_of(last).contract_columns
        if self._entity.source_type in ("stream", "python"):  # records leave out what is empty
            columns += _lacking(before, columns)
        differences = {"new": _lacking(columns, before), "gone": _lacking(before, columns)}
        if not any(differences.values()):
            return columns
        which = "; ".join(f"{how}: {_listed(names)}" for how, names in differences.items() if names)
        said = f"Its columns differ from those of batch {last.batch_id}, the last kept ({which})."
        if self._entity.forbids_new_columns and Cause.SCHEMA_DRIFT not in self._options.waived:
            raise Refusal(
                Cause.SCHEMA_DRIFT,
                said,
                "If that is right, run `taxi quarantine release {batch}`; later arrivals are then "
                "held against its columns.",
            )
        self._findings.append(Finding(Cause.SCHEMA_DRIFT, "WARNING", said, 0, self._table))
        return columns

    def _count_rows(self, batch: Batch) -> tuple[int, int]:
        """All, and the malformed. Reading one column finds a file that is damaged or cut short."""
        with self._entry.worker.scratch.duckdb() as (db, _):
            rows = self.inspector.read_rows(db, batch.batch_id, Header({"first": 0}, []), "first")
            with refusing_if_corrupt(rows):
                counts = f"SELECT count(*), count(malformed_line), count(first) FROM ({rows.query})"
                count, malformed, _ = sql.one_row(db, counts)
        if malformed:
            said = f"{malformed:,} of its rows are malformed. Bronze has them as they came."
            self._findings.append(
                Finding("malformed_rows", "WARNING", said, malformed, self._table)
            )
        return count, malformed


def _lacking(wanted: tuple[str, ...] | list[str], present: list[str]) -> list[str]:
    plain = set(map(plain_name, present))
    return [name for name in wanted if plain_name(name) not in plain]


def _listed(names: list[str]) -> str:
    return ", ".join(name[:60] for name in names[:40]) + (" and more" if len(names) > 40 else "")
