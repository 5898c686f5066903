"""Turning the arguments of `taxi load` into tasks."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from taxi_assets.cli.options import looks_like_months, parse_months
from taxi_assets.cli.output import say, say_table
from taxi_assets.cli.runner import Task
from taxi_assets.cli.terminal import TerminalReporter
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal
from taxi_assets.loading.arrival import Arrival, Options, Receipt
from taxi_assets.loading.gather import (
    gather_month,
    inbox_arrivals,
    known_versions,
    receive_from_inbox,
    unfinished,
)
from taxi_assets.loading.intake import receive, record_absence
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.loading.recovery import open_pipeline
from taxi_assets.readers.naming import named_month
from taxi_assets.settings import Settings
from taxi_assets.sources.inbox import arrivals_in
from taxi_assets.sources.tlc.connect import open_tlc

Target = Path | str  # a file or a month


def plan(settings: Settings, contract: Contract, arguments: Sequence[str]) -> list[Target]:
    targets: list[Target] = []
    for argument in arguments:
        path = Path(argument).expanduser()
        if argument == "latest" or (looks_like_months(argument) and not path.is_file()):
            if argument.endswith("latest"):
                argument = argument.replace("latest", _latest(settings, contract))
            months, known = parse_months(argument), contract.months
            if months[0] < known[0] or months[-1] > known[-1]:
                raise click.UsageError(
                    f"{argument} is out of range: {contract.fleet} months run from "
                    f"{known[0]} to {known[-1]}."
                )
            targets += months
        elif path.is_dir():
            targets += sorted(one.path for one in arrivals_in(path, settings)) or [path.absolute()]
        else:
            targets.append(path.absolute())
    return list(dict.fromkeys(targets))


def _latest(settings: Settings, contract: Contract) -> str:
    tlc = open_tlc(settings, TerminalReporter())
    try:
        return tlc.latest(contract)
    except Refusal as refusal:
        with open_pipeline(settings, trigger="command") as pipeline:
            record_absence(
                pipeline, Arrival(Path("latest"), "latest", fleet=contract.fleet), refusal
            )
        raise


def tasks_for(
    pipeline: Pipeline,
    contract: Contract,
    fleet: str | None,
    targets: Sequence[Target],
    options: Options,
) -> list[Task]:
    """No target means the inbox, and whatever an earlier load left unfinished."""

    def from_file(arrival: Arrival) -> Task:
        def take() -> list[Receipt]:
            return [(receive_from_inbox if arrival.in_inbox else receive)(pipeline, arrival)]

        return Task(arrival.name, named_month(arrival.name), take)

    def named(path: Path) -> Arrival:
        inside = arrivals_in(path, pipeline.settings) if path.is_dir() else []
        folder = next((one for one in inside if one.path == path), None)
        return Arrival(path, (folder or path).name, options, fleet, folder=folder)

    if not targets:
        pipeline.settings.inbox.mkdir(parents=True, exist_ok=True)
        left = pipeline.ledger.waiting(is_partial=False) + pipeline.ledger.interrupted()
        resume = (
            [Task("unfinished batches", None, lambda: list(unfinished(pipeline)))] if left else []
        )
        return resume + [from_file(arrival) for arrival in inbox_arrivals(pipeline, options, fleet)]
    tlc = open_tlc(pipeline.settings, pipeline.reporter)
    return [
        from_file(named(target))
        if isinstance(target, Path)
        else Task(target, target, partial(gather_month, pipeline, tlc, contract, target, options))
        for target in targets
    ]


def describe_plan(pipeline: Pipeline, contract: Contract, targets: Sequence[Target]) -> None:
    tlc = open_tlc(pipeline.settings, pipeline.reporter)
    rows: list[tuple[str, str, int | None]] = []
    for target in targets or [
        one.path for one in arrivals_in(pipeline.settings.inbox, pipeline.settings)
    ]:
        if isinstance(target, Path):
            rows.append((target.name, "read" if target.is_file() else "missing", None))
        elif found := tlc.look(contract, target, one_of_many=True):
            known = known_versions(pipeline.ledger, contract.fleet, target).get(found.version)
            if known and not known[1].unloaded_at:
                rows.append(
                    (
                        target,
                        "already loaded" if not known[1].failure else "unchanged since it failed",
                        None,
                    )
                )
            else:
                rows.append((target, "download", found.size or 0))
        else:
            rows.append((target, "not on offer", None))
    say_table(["what", "action", "bytes"], rows)
    sizes = [size for _, _, size in rows if size is not None]
    say(
        f"\nTo download: {len(sizes)} of {len(rows)}, {sum(sizes) / 1e6:,.1f} MB. Nothing "
        "was loaded."
    )
