"""Keeping a Dagster history to one embedded warehouse, or to one for each code location.

Otherwise pods that each start with an empty disk would all succeed, and each hold some of the
months. A path cannot tell them apart, and must be free to change. So a folder has a random id, and
its first step leaves that in the history as a *mark*. Marks are kept as dynamic partitions of no
asset: Dagster's only public store that is not tied to a run, and one that keeps their order.
"""

import json
import secrets
import socket
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import dagster as dg
import sqlalchemy as sa

from taxi_assets.defs import names
from taxi_assets.defs.choice import placed_contracts, record_choice
from taxi_assets.defs.dagster_internals import home_of, location_of_run, location_of_tick
from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.store import Ledger
from taxi_assets.runtime.locks import exclusive
from taxi_assets.settings import Settings
from taxi_assets.storage.files import replacing
from taxi_assets.warehouse.connect import open_ledger

_MARKS = "taxi_data_folders"
_ID_FILE = "folder.id"
_FIRST_BATCH = sa.select(tables.batches.c.batch_guid).order_by(tables.batches.c.batch_id).limit(1)
_settled: deque[tuple[str, Path]] = deque(maxlen=1)


class _AnotherFolder(TaxiError):
    """The history's months were loaded into another data folder."""


class _Mark(NamedTuple):
    folder: str
    first_batch: str | None  # by which a ledger is known when it is restored without the id
    location: str | None  # a command's runs have none
    place: str  # for messages only


def folder_id(settings: Settings) -> str | None:
    try:
        return (settings.data_dir / _ID_FILE).read_text(errors="replace").strip() or None
    except FileNotFoundError:
        return None


def require_own_folder(
    instance: dg.DagsterInstance,
    settings: Settings,
    ledger: Ledger,
    location: str | None,
    *,
    claim: bool,
) -> bool:
    """Raise if the history is another folder's. With `claim`, a free one becomes this folder's.

    Returns whether all was settled already, with nothing left for a later step to record.
    """
    if settings.ledger_kind != "sqlite":
        return True  # a server's ledger knows its own store
    first_batch, marks = _first_batch(ledger), _marks(instance)
    own = _own_mark(settings, first_batch, location, marks)
    was_recorded = _is_recorded(own, marks) and own.folder == folder_id(settings)
    if not was_recorded:
        with exclusive(settings.data_dir, "folder-id"):
            marks = _marks(instance)
            own = _own_mark(settings, first_batch, location, marks)
            if not (marks or first_batch) and _has_loads(instance, settings):
                _refuse(instance, settings, "elsewhere")
            is_known = any(mark.folder == own.folder for mark in marks)
            if (claim or is_known) and not _rival(own, marks):
                _record(instance, settings, own, marks)
                marks = _marks(instance)  # of two that claim at once, the second sees the first
    if rival := _rival(own, marks):
        if own in marks:
            instance.delete_dynamic_partition(_MARKS, json.dumps(own))
        _refuse(instance, settings, f"into {rival.place}")
    return was_recorded and first_batch is not None


def check_step(
    instance: dg.DagsterInstance, run: dg.DagsterRun, settings: Settings, ledger: Ledger
) -> None:
    """Once for a run's steps in one process, since a history in PostgreSQL takes 20 ms to ask."""
    if (run.run_id, settings.data_dir) in _settled:
        return
    if run.tags.get(names.TRIGGER_TAG) != "command":  # which only follows the choice
        record_choice(instance, settings, location_of_run(run))
    if require_own_folder(instance, settings, ledger, location_of_run(run), claim=True):
        _settled.append((run.run_id, settings.data_dir))


def check_tick(context: dg.SensorEvaluationContext, settings: Settings) -> None:
    """Fail a tick that would take another folder's emptiness for news.

    It claims nothing, so a wrong setting can still be mended until the first run.
    """
    record_choice(context.instance, settings, location_of_tick(context))
    if settings.ledger_kind != "sqlite":
        return
    try:
        with closing(open_ledger(settings)) as ledger:
            location = location_of_tick(context)
            require_own_folder(context.instance, settings, ledger, location, claim=False)
    except _AnotherFolder as error:
        raise dg.Failure(str(error)) from None
    except TaxiError:
        return  # each sensor has its own way with a ledger that cannot be opened


def take_over_history(instance: dg.DagsterInstance, settings: Settings) -> None:
    """Make this the history's folder. Other code locations claim theirs again as they run."""
    with closing(open_ledger(settings)) as ledger, exclusive(settings.data_dir, "folder-id"):
        earlier = _marks(instance)
        own = _own_mark(settings, _first_batch(ledger), None, [])
        if own not in earlier:
            _record(instance, settings, own, [])  # first, so that the history is never free
        for mark in set(earlier) - {own}:
            instance.delete_dynamic_partition(_MARKS, json.dumps(mark))


def _marks(instance: dg.DagsterInstance) -> list[_Mark]:
    return [_Mark(*json.loads(key)) for key in instance.get_dynamic_partitions(_MARKS)]


def _first_batch(ledger: Ledger) -> str | None:
    # Cut short, since MySQL tells marks apart by their first 64 characters.
    return next((guid[-12:] for (guid,) in ledger.select(_FIRST_BATCH)), None)


def _own_mark(
    settings: Settings, first_batch: str | None, location: str | None, marks: Sequence[_Mark]
) -> _Mark:
    of_this_ledger = (m.folder for m in marks if first_batch and m.first_batch == first_batch)
    folder = next(of_this_ledger, None) or folder_id(settings) or secrets.token_hex(6)
    return _Mark(folder, first_batch, location, f"{settings.data_dir} on {socket.gethostname()}")


def _is_recorded(own: _Mark, marks: Sequence[_Mark]) -> bool:
    return any(
        mark.folder == own.folder
        and own.first_batch in (None, mark.first_batch)
        and own.location in (None, mark.location)
        for mark in marks
    )


def _record(
    instance: dg.DagsterInstance, settings: Settings, own: _Mark, marks: Sequence[_Mark]
) -> None:
    if own.folder != folder_id(settings):
        with replacing(settings.data_dir / _ID_FILE) as partial:
            partial.write_text(own.folder)
    if not _is_recorded(own, marks):
        instance.add_dynamic_partitions(_MARKS, [json.dumps(own)])


def _rival(own: _Mark, marks: Sequence[_Mark]) -> _Mark | None:
    """The mark of another folder that came first. A command may use any location's folder."""
    located = {mark.folder for mark in marks if mark.location}
    if own.location:  # a folder that only commands have used may be this location's
        marks = [
            mark
            for mark in marks
            if mark.location == own.location or mark.folder not in located | {own.folder}
        ]
    else:
        owners = {mark.location: mark.folder for mark in reversed(marks)}
        if any(location and folder == own.folder for location, folder in owners.items()):
            return None
    return marks[0] if marks and marks[0].folder != own.folder else None


def _has_loads(instance: dg.DagsterInstance, settings: Settings) -> bool:
    """Loads into a server leave no mark, and nor did those of earlier releases."""
    return any(
        instance.fetch_materializations(names.asset_key(contract, "raw"), 1).records
        for contract in placed_contracts(settings).values()
    )


def _refuse(instance: dg.DagsterInstance, settings: Settings, where: str) -> None:
    home = settings.dagster_home
    if home_of(instance) == home and any(home.glob("history/*.db")):
        return  # a history that is kept inside this folder is always its own
    raise _AnotherFolder(
        f"This Dagster history's months were loaded {where}, and {settings.data_dir} on "
        f"{socket.gethostname()} is another data folder. Nothing was loaded, since each would "
        "hold only some of the months. On several machines or pods, use PostgreSQL and object "
        "storage (docs/reference/deployment.md). On one, give every process the same "
        "TAXIPIPELINE_DATA_DIR. "
        "To go on with this folder instead, run `taxi db init --take-over` with the same settings "
        "and DAGSTER_HOME."
    )
