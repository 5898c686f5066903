"""Taking in a file of an entity: it is inspected and landed like trips, and stops at Bronze."""

from dataclasses import dataclass, field
from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts import added_columns
from taxi_assets.contracts.entity import NO_FLEET, Entity
from taxi_assets.contracts.model import plain_name
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch, Finding, LoggedStep
from taxi_assets.ledger.states import BatchState
from taxi_assets.readers.formats import format_of, open_source
from taxi_assets.readers.header import Header, Schema
from taxi_assets.readers.naming import check_pattern
from taxi_assets.readers.source_file import Reading, SourceFile, no_rows
from taxi_assets.stages.intake.arrival import Receipt
from taxi_assets.stages.intake.inspection import refusing_if_corrupt
from taxi_assets.stages.intake.landing_folders import Inspection
from taxi_assets.stages.intake.oddities import check_volume, rows_of_earlier_arrivals
from taxi_assets.stages.intake.refusals import changed_in_bronze, refuse
from taxi_assets.stages.intake.registration import Registration
from taxi_assets.stages.intake.to_bronze import (
    commit_bronze,
    on_record,
    put_in_bronze,
    restore_bronze,
)


def receive_for_entity(entry: Registration, entity: Entity, copy: Path) -> Receipt:
    ledger, arrival = entry.ledger, entry.arrival
    same_bytes = [
        batch
        for batch in ledger.in_state(BatchState.KEPT, file_hash=entry.file_hash)
        if ledger.import_of(batch).source_name == entity.name
    ]
    if same_bytes and not arrival.options.rebuild:
        restore_bronze(entry, copy, same_bytes[0])
        entry.record_skip(same_bytes)
        return Receipt(arrival.name, same_bytes, batch_id=same_bytes[0].batch_id)
    with on_record(entry):
        inspector = _Inspector(entry, entity, copy)
        try:
            source = inspector.inspect()
        except Refusal as refusal:
            found = Inspection(inspector.schema, inspector.passed, [], refusal)
            return refuse(entry.worker, ledger, entity, entry.batches, copy, found)
        kept = _keep(inspector, source, same_bytes)
    return Receipt(arrival.name, [kept], batch_id=kept.batch_id)


@dataclass
class _Inspector:
    entry: Registration
    entity: Entity
    copy: Path
    schema: Schema | None = None
    passed: list[str] = field(default_factory=lambda: ["existence"])
    findings: list[Finding] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    rows: int = 0
    malformed_rows: int = 0

    def inspect(self) -> SourceFile:
        entry, entity, arrival = self.entry, self.entity, self.entry.arrival
        if arrival.expected_hash not in (None, entry.file_hash):
            raise changed_in_bronze(arrival.path)
        if not entry.size:
            raise no_rows()
        self.passed.append("emptiness")
        kind = format_of(arrival.name, entity.expected_formats)
        source = open_source(self.copy, kind, [entity], entry.worker.settings.csv_delimiter)
        self.schema = source.schema
        self.columns = [n for n in source.schema.names if not n.startswith(added_columns.PREFIX)]
        self.passed += ["type", "encoding", "delimiter"]
        if entity.source_type == "file" and Cause.NAME not in arrival.options.waived:
            check_pattern(arrival.name, entity.file_name_pattern)
        self.passed.append("name")
        self._check_required_columns()
        self._check_drift()
        self.passed += ["schema", "hash", "seen_before"]
        self._count_rows(source)
        self.passed.append("cut_short")
        usual = rows_of_earlier_arrivals(entry.ledger, entry.ledger.import_of(entry.batches[0]))
        self.findings += check_volume(entity, self.rows, usual, arrival.options, self._table)
        self.passed.append("volume")
        return source

    @property
    def _table(self) -> str:
        return self.entity.bronze_target[:100]

    def _check_required_columns(self) -> None:
        if missing := _lacking(self.entity.required_columns, self.columns):
            raise Refusal(
                Cause.SCHEMA,
                f"It lacks required columns: {'; '.join(missing)}. "
                f"It has: {_listed(self.columns)}.",
                f"Export it with them, or correct {self.entity.name}.yaml and run `taxi quarantine "
                "release {batch}`.",
            )

    def _check_drift(self) -> None:
        """An entity's contract need not list its columns, so its latest arrival sets them."""
        ledger, options = self.entry.ledger, self.entry.arrival.options
        files = {file.import_file_id: file for file in ledger.imports(source_name=self.entity.name)}
        kept = [
            b for b in ledger.in_state(BatchState.KEPT, fleet=NO_FLEET) if b.import_file_id in files
        ]
        if options.rebuild or not kept:
            return
        last = max(kept, key=lambda batch: batch.arrival_id)
        before = files[last.import_file_id or 0].contract_columns
        if self.entity.source_type in ("stream", "python"):  # records leave out what is empty
            self.columns += _lacking(before, self.columns)
        differences = {
            "new": _lacking(self.columns, before),
            "gone": _lacking(before, self.columns),
        }
        if not any(differences.values()):
            return
        which = "; ".join(f"{how}: {_listed(names)}" for how, names in differences.items() if names)
        said = f"Its columns differ from those of batch {last.batch_id}, the last kept ({which})."
        if self.entity.forbids_new_columns and Cause.SCHEMA_DRIFT not in options.waived:
            raise Refusal(
                Cause.SCHEMA_DRIFT,
                said,
                "If that is right, run `taxi quarantine release {batch}`; later arrivals are then "
                "held against its columns.",
            )
        self.findings.append(Finding(Cause.SCHEMA_DRIFT, "WARNING", said, 0, self._table))

    def _count_rows(self, source: SourceFile) -> None:
        """Reading one column is enough to find a file that is damaged or cut short."""
        worker, arrival = self.entry.worker, self.entry.arrival
        with worker.scratch.duckdb() as (db, _):
            rows = source.read(
                Reading(
                    db=db,
                    batch_id=self.entry.batches[0].batch_id,
                    header=Header({"first": 0}, []),
                    pickup="first",
                    target=self.copy.with_name("raw_rows.parquet"),
                    max_rows=None,
                    accept_cut_short=Cause.CUT_SHORT in arrival.options.waived,
                    reporter=worker.reporter,
                    label=arrival.name,
                )
            )
            with refusing_if_corrupt(rows):
                counts = f"SELECT count(*), count(malformed_line), count(first) FROM ({rows.query})"
                self.rows, self.malformed_rows, _ = sql.one_row(db, counts)
        if self.malformed_rows:
            said = (
                f"{self.malformed_rows:,} of its rows are malformed. Bronze has them as they came."
            )
            self.findings.append(
                Finding("malformed_rows", "WARNING", said, self.malformed_rows, self._table)
            )


def _keep(inspector: _Inspector, source: SourceFile, earlier_tries: list[Batch]) -> Batch:
    entry, ledger, batch = inspector.entry, inspector.entry.ledger, inspector.entry.batches[0]
    warnings = [finding.issue_description for finding in inspector.findings]
    found = Inspection(source.schema, inspector.passed, warnings)
    file = put_in_bronze(
        entry,
        inspector.copy,
        source,
        found,
        schema_hash=source.schema.hash,
        contract_columns=inspector.columns,
        row_count=inspector.rows,
        error_count=inspector.malformed_rows,
    )
    with commit_bronze(entry, file, found):
        ledger.add_findings(batch.batch_id, inspector.findings)
        ledger.log_step(batch.batch_id, LoggedStep.READ_FILE, batch.started_at, inspector.rows)
        for earlier in earlier_tries:
            ledger.move_batch(earlier, BatchState.REPLACED, replaced_by_batch_id=batch.batch_id)
        return ledger.move_batch(batch, BatchState.KEPT, total_rows_read=inspector.rows)


def _lacking(wanted: tuple[str, ...] | list[str], present: list[str]) -> list[str]:
    plain = set(map(plain_name, present))
    return [name for name in wanted if plain_name(name) not in plain]


def _listed(names: list[str]) -> str:
    return ", ".join(name[:60] for name in names[:40]) + " and more" * (len(names) > 40)
