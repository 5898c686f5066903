"""Showing a month's latest change, and previews, in the UI."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.step import Step
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.changes import Change
from taxi_assets.operations import accounts

if TYPE_CHECKING:
    from taxi_assets.operations.preview import Previewer

_MARKUP = re.compile(r"([\\`*_\[\]<>|~#!&:@$])")


def change_metadata(change: Change, contract: Contract) -> dict[str, Any]:
    """The numbers get a plot over the months, in the UI."""
    said: list[accounts.Block] = [f"Version {change.version}. {change.description}"]
    if change.over_limit:
        said.append(f"It went ahead as asked, although it {change.over_limit}.")
    said += [*accounts.figures(change), *accounts.samples(change, contract)]
    return {
        "version": change.version,
        "last_change": dg.MetadataValue.md(_as_markdown(said)),
        "last_change_cause": str(change.cause),
        "last_change_added": change.trips_added,
        "last_change_removed": change.trips_removed,
        "last_change_changed": change.trips_changed,
    }


def show_preview(
    context: dg.AssetExecutionContext | dg.OpExecutionContext,
    step: Step,
    work: Callable[["Previewer"], None],
    asked_for: tuple[Contract, str] | None = None,
) -> None:
    """Each month's core gets an observation, in the run's log and among the asset's events."""
    from taxi_assets.operations.preview import previewing

    with previewing(step.worker.settings, step.worker.reporter) as previewer:
        work(previewer)
        preview = previewer.result()
    blocks = [*accounts.of_preview(preview, step.contracts), *preview.errors]
    account = dg.MetadataValue.md(_as_markdown(blocks))
    found = {(one.fleet, one.source_month): one for one in (*preview.changes, *preview.held)}
    for fleet, month in found or ([(asked_for[0].fleet, asked_for[1])] if asked_for else []):
        change = found.get((fleet, month))
        said = change.figures if change else " ".join(preview.errors) or "No month would change."
        if change in preview.held:
            said += " It would be held; `force: true` goes ahead."
        key = names.asset_key(step.contracts[fleet], "core")
        context.log_event(dg.AssetObservation(key, f"Preview. {said}", {"preview": account}, month))
        context.log.info(f"Preview of {fleet} {month}; nothing was changed. {said}")
    if not (found or asked_for):
        context.log.info("Preview: no month would change.")
    # A failure would show the month as failed, so only a job without one may have it.
    if preview.errors and not asked_for:
        raise TaxiError(" ".join(preview.errors))
    for error in preview.errors:
        context.log.warning(error)


def _as_markdown(blocks: Iterable[accounts.Block]) -> str:
    def text(value: object) -> str:
        said = f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)
        return _MARKUP.sub(r"\\\1", " ".join(said.split()))

    def table(block: accounts.Table) -> str:
        right = block.right or [False] * len(block.headers)
        lines = [map(text, block.headers), ("--:" if one else "---" for one in right)]
        lines += [map(text, row) for row in block.rows]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    return "\n\n".join(text(one) if isinstance(one, str) else table(one) for one in blocks)
