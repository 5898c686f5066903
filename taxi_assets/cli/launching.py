"""Launching a command's runs, and printing their progress and what they did."""

import logging
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from tqdm import tqdm

from taxi_assets.cli.output import error, note, printable, say, say_blocks, say_json, say_table
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.ledger.changes import Change
from taxi_assets.ledger.records import SUMMARY_COUNTS, Finding
from taxi_assets.operations import accounts
from taxi_assets.runs.loading import Loading
from taxi_assets.runs.requests import Run
from taxi_assets.runs.results import FileResult, LoadResult
from taxi_assets.runtime.machine import months_side_by_side
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings

_MOST_ALIKE = 3


class TerminalReporter(Reporter):
    """Progress on stderr: bars on a terminal, and plain lines in a log."""

    def __init__(self) -> None:
        super().__init__(logging.Logger("no log until a run gives its own", logging.CRITICAL))

    def info(self, message: str) -> None:
        super().info(message)
        tqdm.write(printable(message), file=sys.stderr)

    def warn(self, message: str) -> None:
        super().warn(message)
        tqdm.write(printable(f"warning: {message}"), file=sys.stderr)

    @contextmanager
    def progress(self, what: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
        if not sys.stderr.isatty():
            with super().progress(what, total, unit) as advance:
                yield advance
            return
        with tqdm(
            desc=printable(what), total=total, unit=unit, unit_scale=unit != "%", leave=False
        ) as bar:

            def move(amount: int) -> None:
                self.pause()
                bar.update(amount)

            yield move


def launch(settings: Settings, runs: Sequence[Run], *, as_json: bool = False) -> LoadResult:
    """Prints a summary, and ends the command with status 1 if anything failed."""
    # On SQL Server, parallel months would only wait for each other's locks.
    workers = 1 if settings.ledger_kind == "sqlserver" else months_side_by_side(settings)
    loading = Loading(settings, TerminalReporter(), workers)
    stopped_by = []
    try:
        loading.launch(runs)
    except TaxiError as problem:
        stopped_by = [str(problem)]
    except BaseException as problem:
        stopped_by = [first_line(problem)] if as_json else []  # else main.py prints it
        raise
    finally:
        result = loading.result()
        result.errors += stopped_by
        for warning in result.warnings:
            note(f"warning: {warning}")
        for message in result.errors:
            error(message)
        if as_json:
            say_result_as_json(result)
        else:
            _print(result)
            _print_changes(result.changes, settings.is_demo)
    if result.errors:
        sys.exit(1)
    return result


def show_preview(settings: Settings, runs: Sequence[Run], *, as_json: bool = False) -> None:
    """Ends the command with status 1 if a file would be kept out before it could be compared."""
    from taxi_assets.contracts.catalog import load_contracts
    from taxi_assets.runs.previewing import preview_runs

    preview = preview_runs(settings, TerminalReporter(), runs)
    for message in preview.errors:
        error(message)
    if as_json:
        say_json(accounts.preview_as_json(preview))
    else:
        blocks = accounts.of_preview(preview, load_contracts(settings.contracts_dir))
        forcing = " With --force, a change that would be held goes ahead." if preview.held else ""
        say_blocks([*blocks, f"This was a preview, and nothing was changed.{forcing}"])
    if preview.errors:
        sys.exit(1)


def report_states(settings: Settings) -> None:
    """Update the months' states in Dagster after a change that needed no run of a month."""
    from taxi_assets.runs.launcher import Launcher

    with closing(Launcher(settings, TerminalReporter())) as launcher:
        launcher.report_states()


def say_result_as_json(result: LoadResult) -> None:
    files = [
        {"file": line.file, "month": line.month, "batch_id": line.batch_id, "result": line.result}
        | {"fleet": line.fleet, "decisions": line.decisions}
        | {f"rows_{name}": line.counted and line.counted.count(name) for name in SUMMARY_COUNTS}
        for line in result.files
    ]
    say_json(
        {"ok": not result.errors}
        | vars(result)
        | {"files": files, "rejections": _rows_by_rule(result.rejections)}
        | {
            "flags": _rows_by_rule(result.flags),
            "changes": [*map(accounts.as_json, result.changes)],
        }
    )


def _rows_by_rule(findings: Sequence[Finding]) -> list[dict[str, object]]:
    counts: Counter[tuple[str, str]] = Counter()
    for finding in findings:
        counts[finding.rule_name, finding.issue_description] += finding.affected_rows
    return [
        {"rule": rule, "reason": reason, "rows": rows}
        for (rule, reason), rows in sorted(counts.items())
    ]


def _print(result: LoadResult) -> None:
    lines = result.files
    counted = [line.counted for line in lines if line.counted]
    if not lines or (len(lines) == 1 and result.errors and not counted):
        return
    counts = SUMMARY_COUNTS if counted else ()
    rows: list[list[object]] = []
    for line in lines:
        figures = [line.counted and getattr(line.counted, f"total_rows_{name}") for name in counts]
        batch_id = line.batch_id and str(line.batch_id)
        rows.append([line.month, line.file, batch_id, line.result, *figures, line.fleet])
    if len(counted) > 1:
        totals = [sum(batch.count(name) for batch in counted) for name in counts]
        rows.append(["total", None, None, None, *totals, None])
    say_table(["month", "file", "batch", "result", *counts, "fleet"], rows)
    if decisions := _decisions(lines):
        say()
        say_table(["for", "decided"], decisions)
    for findings, titles in (
        (result.rejections, ["rule", "rejected because", "rows"]),
        (result.flags, ["flag", "loaded, but flagged because", "rows"]),
    ):
        if rules := _rows_by_rule(findings):
            say()
            say_table(titles, [[*rule.values()] for rule in rules])
    if any(batch.is_current for batch in counted):
        say(
            f"\nTrips that entered core: {result.trips_entered:,}. There already: "
            f"{result.trips_already_there:,}. That left: {result.trips_left:,}."
        )


def _print_changes(changes: Sequence[Change], is_demo: bool) -> None:
    """Of those to months that had trips. The lines above say all about a first load."""
    if not (changes := [one for one in changes if one.trips_before]):
        return
    blocks: list[accounts.Block] = []
    for change in changes if len(changes) <= _MOST_ALIKE else ():
        blocks.append(
            f"{change.source_month} is now version {change.version}. {change.description}"
        )
        blocks += accounts.figures(change) if change.alters_trips else ["No trip changed."]
    blocks = blocks or [accounts.in_brief(changes)]
    blocks += [
        f"{one.source_month} went ahead as asked, although the change {one.over_limit}."
        for one in changes
        if one.over_limit
    ]
    if altered := [change for change in changes if change.trips_removed or change.trips_changed]:
        command = f"taxi diff {altered[0].source_month} --fleet {altered[0].fleet}"
        blocks.append(f"`{command}{' --demo' if is_demo else ''}` shows sample trips.")
    say()
    say_blocks(blocks)


def _decisions(lines: Sequence[FileResult]) -> list[tuple[str, str]]:
    """Each is said once. Of many that differ only in their numbers, one stands for the rest."""
    alike: dict[str, dict[str, list[FileResult]]] = {}
    for line in lines:
        for decision in line.decisions:
            kind = alike.setdefault(re.sub(r"\d[\d,]*", "", decision), {})
            kind.setdefault(decision, []).append(line)
    rows = []
    for kind in alike.values():
        said = [(_named(some, lines), decision) for decision, some in kind.items()]
        if len(said) > _MOST_ALIKE:
            said[1:] = [(f"{len(said) - 1} more", "likewise; --json has each")]
        rows += said
    return rows


def _named(some: Sequence[FileResult], lines: Sequence[FileResult]) -> str:
    name, *others = dict.fromkeys(line.file for line in some)
    if not others and len(some) == sum(line.file == name for line in lines):
        return name
    if len(some) == len(lines):
        return "every file"
    ids = [str(line.batch_id) for line in some]
    return f"batch {', '.join(ids)}" if len(ids) <= _MOST_ALIKE else f"{len(ids)} batches"
