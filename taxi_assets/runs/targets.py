"""Turning what a user asks to load into runs."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import WrongCall
from taxi_assets.ledger.month_state import read_account
from taxi_assets.ledger.problems import can_be_forced
from taxi_assets.months import parse_months
from taxi_assets.readers.naming import is_official, named_month
from taxi_assets.runs.loading import finishing_runs
from taxi_assets.runs.requests import Run, intake_run, month_run
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.inbox import arrivals_in, path_order
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.conflicts import check_options_are_met
from taxi_assets.stages.intake.from_inbox import waiting_in_inbox
from taxi_assets.storage.files import path_as_text
from taxi_assets.storage.objects import ObjectPath, Place, is_storage_url
from taxi_assets.warehouse.connect import open_ledger

Target = Place | str  # a file, a folder of parts, or a month
_LIKE_MONTHS = re.compile(r"\d{4}([-/]\d\d?){0,2}(\.\.[\w-]*)?|\.\.\d{4}-\d\d")


def find_targets(
    settings: Settings, contract: Contract, arguments: Sequence[str], reporter: Reporter
) -> list[Target]:
    targets: list[Target] = []
    for argument in arguments:
        path = (
            ObjectPath(argument)
            if is_storage_url(argument)
            else Path(argument).expanduser().absolute()
        )
        if argument == "latest" or (_LIKE_MONTHS.fullmatch(argument) and not path.is_file()):
            if argument.endswith("latest"):
                from taxi_assets.sources.tlc.connect import open_tlc  # slow to import

                argument = argument.replace("latest", open_tlc(settings, reporter).latest(contract))
            months, known = parse_months(argument), contract.months
            if months[0] < known[0] or months[-1] > known[-1]:
                raise WrongCall(
                    f"{argument} is out of range: {contract.fleet} months run from "
                    f"{known[0]} to {known[-1]}."
                )
            targets += months
        elif path.is_dir():
            targets += sorted(
                (one.path for one in arrivals_in(path, settings)), key=path_order
            ) or [path]
        else:
            targets.append(path)
    return list(dict.fromkeys(targets))


def runs_for(
    settings: Settings,
    contract: Contract,
    fleet: str | None,
    targets: Sequence[Target],
    asked: Options,
) -> list[Run]:
    """No target means the inbox, and whatever an earlier load left unfinished."""
    contracts, options = load_contracts(settings.contracts_dir), asked.record
    if asked.replace and len(targets) != 1:
        raise WrongCall("--replace needs exactly one file or month.")
    if not targets:
        with closing(open_ledger(settings)) as ledger:
            has_files = bool(waiting_in_inbox(ledger, settings))
            runs = finishing_runs(ledger, lambda batch: batch.fleet in contracts)
            if not has_files:
                problems = read_account(ledger, contracts).problems if asked.force else []
                forcible = [one.batch for one in problems if can_be_forced(ledger, one)]
                check_options_are_met(asked, ledger.waiting() + forcible)
        return [*runs, intake_run(fleet=fleet, **options)] if has_files else runs
    runs = [
        month_run(contract.fleet, month, fetch=True, inbox_files=None, **options)
        for month in targets
        if isinstance(month, str)
    ]
    files = [target for target in targets if not isinstance(target, str)]
    places = {} if fleet or runs else {file: _official_place(file, contracts) for file in files}
    if places and None not in places.values():
        # Each name tells its month, so its month's run can take it in.
        return [
            month_run(
                *place, paths=[path_as_text(f) for f in files if places[f] == place], **options
            )
            for place in dict.fromkeys(filter(None, places.values()))
        ]
    if files:
        runs.append(intake_run(paths=[*map(path_as_text, files)], fleet=fleet, **options))
    return runs


def _official_place(file: Place, contracts: dict[str, Contract]) -> tuple[str, str] | None:
    month = named_month(file.name)
    for contract in contracts.values():
        if month in contract.months and is_official(file.name, contract):
            return contract.fleet, str(month)
    return None
