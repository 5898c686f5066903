"""The closing summary of a load."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from taxi_assets.cli.output import say, say_table
from taxi_assets.errors import Cause
from taxi_assets.ledger.records import SUMMARY_COUNTS, Batch, BatchStatus, Failure
from taxi_assets.loading.arrival import Receipt
from taxi_assets.loading.pipeline import Pipeline


@dataclass(frozen=True)
class _Line:
    month: str | None
    file: str
    batch_id: int | None
    result: str
    counted: Batch | None = None


class Results:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._lines: list[_Line] = []
        self._errors: list[str] = []

    @property
    def all_well(self) -> bool:
        return not self._errors

    @property
    def is_empty(self) -> bool:
        return not self._lines

    def add_failure(self, label: str, month: str | None, why: str) -> None:
        self._error(f"{label} was not loaded: {why}. Mend that, then run the command again.")
        self._lines.append(_Line(month, label, None, "failed"))

    def add(
        self, receipts: Sequence[Receipt], run_errors: Mapping[tuple[str, str], str | None]
    ) -> None:
        unexplained = dict(run_errors)
        for receipt in receipts:
            if receipt.refusal:
                self._add_refusal(receipt)
            for batch in receipt.already_loaded:
                self._lines.append(
                    _Line(batch.month, receipt.name, batch.batch_id, "already loaded")
                )
            for batch in (self._pipeline.ledger.batch(b.batch_id) for b in receipt.waiting):
                self._add_batch(batch)
                if batch.batch_status == BatchStatus.FAILED:
                    unexplained.pop((batch.fleet, batch.month), None)
        for (_, month), why in unexplained.items():
            if why:
                self._error(f"{month}: {why}")

    def print(self) -> None:
        lines = self._lines
        if not lines or (len(lines) == 1 and self._errors and not lines[0].counted):
            return
        rows: list[list[object]] = [
            [line.month, line.file, line.batch_id and str(line.batch_id), line.result]
            + [
                line.counted and getattr(line.counted, f"total_rows_{name}")
                for name in SUMMARY_COUNTS
            ]
            for line in lines
        ]
        counted = [line.counted for line in lines if line.counted]
        if len(counted) > 1:
            totals = [sum(b.count(name) for b in counted) for name in SUMMARY_COUNTS]
            rows.append(["total", None, None, None, *totals])
        headers = ["month", "file", "batch", "result", *(SUMMARY_COUNTS if counted else ())]
        say_table(headers, [row[: len(headers)] for row in rows])
        by_rule: Counter[tuple[str, str]] = Counter()
        for finding in self._pipeline.ledger.findings(counted):
            if finding.details:
                by_rule[finding.rule_name, finding.issue_description] += finding.affected_rows
        if by_rule:
            say()
            say_table(
                ["rule", "rejected because", "rows"],
                [(*rule, n) for rule, n in sorted(by_rule.items())],
            )

    def _add_refusal(self, receipt: Receipt) -> None:
        assert receipt.refusal
        ledger, cause = self._pipeline.ledger, receipt.refusal.cause
        batch = ledger.batch(receipt.batch_id) if receipt.batch_id else None
        month = batch.source_month if batch else None
        if batch and month and cause in (Cause.UNREACHABLE, Cause.NOT_PUBLISHED):
            for kept in ledger.current(batch.fleet, month):
                if kept.is_whole_month:
                    self._pipeline.reporter.warn(f"{month} stays as it is. {receipt.refusal}")
                    self._lines.append(
                        _Line(month, kept.source_file_name, kept.batch_id, "already loaded")
                    )
                    return
        self._error(receipt.problem)
        result = "quarantined" if receipt.quarantined else "failed"
        result = "not published" if cause == Cause.NOT_PUBLISHED else result
        self._lines.append(_Line(month, receipt.name, receipt.batch_id, result))

    def _add_batch(self, batch: Batch) -> None:
        ledger, name = self._pipeline.ledger, batch.source_file_name
        if batch.batch_status == BatchStatus.COMPLETED:
            replaced = ledger.batches(
                replaced_by_batch_id=batch.batch_id, batch_status=BatchStatus.COMPLETED
            )
            result = "loaded (partial)" if batch.is_partial else "loaded"
            if replaced:
                result += ", replacing " + ", ".join(str(gone.batch_id) for gone in replaced)
        elif batch.is_open:
            result = "waiting"
        else:
            quarantined = (
                ledger.import_of(batch).quarantine_path and batch.failure == Failure.REFUSED
            )
            result = (
                "blocked"
                if batch.failure == Failure.BLOCKED
                else "quarantined"
                if quarantined
                else "failed"
            )
            self._error(f"{name} was not loaded (batch {batch.batch_id}). {batch.error_message}")
        staged = batch.total_rows_cleaned is not None
        self._lines.append(
            _Line(batch.month, name, batch.batch_id, result, batch if staged else None)
        )

    def _error(self, message: str) -> None:
        self._errors.append(message)
        self._pipeline.reporter.info(f"error: {message}")
