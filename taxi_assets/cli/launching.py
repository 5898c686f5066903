"""Launching a command's runs, and printing what they did."""

import sys
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from taxi_assets.cli.output import error, note, say, say_table
from taxi_assets.cli.terminal import TerminalReporter
from taxi_assets.ledger.records import SUMMARY_COUNTS
from taxi_assets.machine import months_side_by_side
from taxi_assets.runs.loading import Loading
from taxi_assets.runs.requests import Run
from taxi_assets.runs.results import LoadResult
from taxi_assets.settings import Settings


def launch(settings: Settings, runs: Sequence[Run]) -> LoadResult:
    """Prints a summary, and ends the command with status 1 if anything failed."""
    # Months that load side by side on SQL Server would only queue for its locks.
    workers = 1 if settings.connection_string else months_side_by_side(settings)
    loading = Loading(settings, TerminalReporter(), workers)
    try:
        loading.launch(runs)
    finally:
        result = loading.result()
        _print(result)
    if result.errors:
        sys.exit(1)
    return result


def _print(result: LoadResult) -> None:
    for warning in result.warnings:
        note(f"warning: {warning}")
    for message in result.errors:
        error(message)
    lines = result.files
    counted = [line.counted for line in lines if line.counted]
    if not lines or (len(lines) == 1 and result.errors and not counted):
        return
    rows: list[list[object]] = [
        [line.month, line.file, line.batch_id and str(line.batch_id), line.result]
        + [line.counted and getattr(line.counted, f"total_rows_{n}") for n in SUMMARY_COUNTS]
        for line in lines
    ]
    if len(counted) > 1:
        totals = [sum(batch.count(name) for batch in counted) for name in SUMMARY_COUNTS]
        rows.append(["total", None, None, None, *totals])
    headers = ["month", "file", "batch", "result", *(SUMMARY_COUNTS if counted else ())]
    rows = [row[: len(headers)] for row in rows]
    if len({batch.fleet for batch in counted}) > 1:
        headers.append("fleet")
        for row, line in zip_longest(rows, lines):
            row.append(line and line.counted and line.counted.fleet)
    say_table(headers, rows)
    by_rule: Counter[tuple[str, str]] = Counter()
    for finding in result.rejections:
        by_rule[finding.rule_name, finding.issue_description] += finding.affected_rows
    if by_rule:
        say()
        rules = [(*rule, count) for rule, count in sorted(by_rule.items())]
        say_table(["rule", "rejected because", "rows"], rules)
    if any(batch.is_current for batch in counted):
        say(f"\n{describe_movement(result)}")


def describe_movement(result: LoadResult) -> str:
    why = f" ({'; '.join(result.why_they_left)})" if result.why_they_left else ""
    return (
        f"Trips that entered core: {result.trips_entered:,}. There already: "
        f"{result.trips_already_there:,}. That left: {result.trips_left:,}{why}."
    )
