"""Verifying the files as they arrived: in Bronze, in the landing zone and in quarantine."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import cast

from taxi_assets.contracts.entity import AnyContract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import ImportFile
from taxi_assets.ledger.states import FileState
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.stages.intake.landing_folders import Inspection, LandingFolders
from taxi_assets.storage.files import is_same_file, link_or_copy, long_form
from taxi_assets.storage.objects import Place
from taxi_assets.warehouse.base import REPAIR
from taxi_assets.warehouse.stage_files import damage_to

_METADATA = [f"metadata/{n}.json" for n in ("manifest", "schema_snapshot", "validation_result")]


@dataclass(frozen=True)
class Fault:
    what: str
    repair: str = REPAIR
    mend: Callable[[], object] | None = None  # what `--repair` does at once
    run: tuple[str, str] | None = None  # the fleet and month that it then runs


class ArrivalFiles:
    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self._reporter = reporter
        self._data = long_form(settings.store)
        self._folders = LandingFolders(settings)
        # Each rebuild is an arrival of the same file.
        self._damage_by_path: dict[Place, str | None] = {}

    def is_in_bronze(self, file: ImportFile) -> bool:
        kept = self._folders.in_bronze(file)
        return kept is not None and not self._damage(kept, file)

    def problems(self, file: ImportFile, contract: AnyContract, has_rows: bool) -> Iterator[Fault]:
        kept = self._folders.in_bronze(file)
        if kept and file.landing_status != FileState.READY_FOR_BRONZE:
            yield from self._in_bronze(file, kept, has_rows)
        if held := self._folders.in_quarantine(file):
            yield from self._in_quarantine(file, held, contract)

    def _in_bronze(self, file: ImportFile, kept: Place, has_rows: bool) -> Iterator[Fault]:
        landed = self._landed(file)
        if not (damage_found := self._damage(kept, file)):
            for path in landed:
                if not is_same_file(path, kept) and (damage_found := self._damage(path, file)):
                    yield Fault(f"{path} {damage_found}.", mend=partial(link_or_copy, kept, path))
        else:
            what = f"The file of batch {file.batch_id} in Bronze, {kept}, {damage_found}."
            sound = [path for path in landed if not self._damage(path, file)]
            if not sound:
                load = f"restore it from a backup, or `taxi load` a copy of {file.file_name}"
                yield from [Fault(what, load)] if has_rows else self._lost(what, kept.parent)
                return
            yield Fault(what, mend=partial(self._restore, sound[0], kept))
        # A landing folder is no part of a backup, and expires anyway.
        folder = self._data / str(file.landing_path)
        if (folder / "data").exists():
            expire = partial(self._folders.remove_folder, str(file.landing_path))
            documents = [*(folder / name for name in _METADATA), *folder.glob("errors/*.json")]
            yield from _unreadable(documents, expire)

    def _in_quarantine(
        self, file: ImportFile, held: Place, contract: AnyContract
    ) -> Iterator[Fault]:
        folder = held.parents[1]
        if damage_found := damage_to(held, file.file_hash):
            what = f"The file of batch {file.batch_id} in quarantine, {held}, {damage_found}."
            release = f"`taxi quarantine release {file.batch_id}` if you mended it; otherwise "
            yield from self._lost(what, folder, release if held.exists() else "")
            return

        def write_again() -> None:
            refusal = Refusal(cast(Cause, file.cause), str(file.message), "")
            self._folders.quarantine(file, held, Inspection(None, [], [], refusal), contract)
            self._folders.write_manifest(file)

        documents = [folder / name for name in (*_METADATA, "error_report.json")]
        yield from _unreadable(documents, write_again)

    def _lost(self, what: str, folder: Place, first: str = "") -> Iterator[Fault]:
        """Report a lost file that no table needs. Deleting its folder gives it up."""
        if folder.exists():
            give_up = f"delete the folder {folder} to give it up"
            yield Fault(what, f"{first}restore it from a backup, or {give_up}")
        else:
            self._reporter.warn(what)

    def _restore(self, sound: Place, kept: Place) -> None:
        link_or_copy(sound, kept)
        self._damage_by_path[kept] = None

    def _landed(self, file: ImportFile) -> list[Place]:
        """There is none when Bronze is on another disk."""
        folder = self._data / str(file.landing_path)
        return list(folder.glob("data/*")) if file.landing_path else []

    def _damage(self, path: Place, file: ImportFile) -> str | None:
        if path not in self._damage_by_path:
            self._damage_by_path[path] = damage_to(path, file.file_hash)
        return self._damage_by_path[path]


def _unreadable(documents: list[Place], mend: Callable[[], object]) -> Iterator[Fault]:
    for path in documents:
        try:
            json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            yield Fault(f"{path} is missing or damaged.", mend=mend)
