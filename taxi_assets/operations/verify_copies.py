"""Verifying the files as they arrived: in Bronze, in the landing zone and in quarantine."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.files import link_or_copy, long_form
from taxi_assets.ledger.records import ImportFile
from taxi_assets.ledger.states import FileState
from taxi_assets.stages.intake.landing_folders import Inspection, LandingFolders
from taxi_assets.warehouse.base import REPAIR
from taxi_assets.warehouse.stage_files import harm_to
from taxi_assets.worker import Worker

_METADATA = [f"metadata/{n}.json" for n in ("manifest", "schema_snapshot", "validation_result")]
_OR_GIVE_UP = "restore it from a backup, or delete the folder {} to give it up"


@dataclass(frozen=True)
class Problem:
    what: str
    repair: str = REPAIR
    mend: Callable[[], object] | None = None  # what `--repair` does at once
    run: tuple[str, str] | None = None  # the fleet and month that it then runs


class Copies:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._data = long_form(worker.settings.data_dir)
        self._folders = LandingFolders(worker.settings)
        self._harms: dict[Path, str | None] = {}  # each rebuild is an arrival of the same file

    def is_in_bronze(self, file: ImportFile) -> bool:
        kept = self._folders.in_bronze(file)
        return kept is not None and not self._harm(kept, file)

    def can_rebuild(self, file: ImportFile) -> bool:
        return self.is_in_bronze(file) or any(not self._harm(p, file) for p in self._landed(file))

    def problems(self, file: ImportFile, contract: Contract, has_rows: bool) -> Iterator[Problem]:
        kept = self._folders.in_bronze(file)
        if kept and file.landing_status != FileState.READY_FOR_BRONZE:
            yield from self._in_bronze(file, kept, has_rows)
        if held := self._folders.in_quarantine(file):
            yield from self._in_quarantine(file, held, contract)

    def _in_bronze(self, file: ImportFile, kept: Path, has_rows: bool) -> Iterator[Problem]:
        landed = self._landed(file)
        if harm := self._harm(kept, file):
            what = f"The file of batch {file.batch_id} in Bronze, {kept}, {harm}."
            if sound := [path for path in landed if not self._harm(path, file)]:
                yield Problem(what, mend=partial(link_or_copy, sound[0], kept))
            elif has_rows:
                yield Problem(
                    what, f"restore it from a backup, or `taxi load` a copy of {file.file_name}"
                )
            elif kept.parent.exists():
                yield Problem(what, _OR_GIVE_UP.format(kept.parent))
            else:
                self._worker.reporter.warn(what)
            return
        for path in landed:
            if not path.samefile(kept) and (harm := self._harm(path, file)):
                yield Problem(f"{path} {harm}.", mend=partial(link_or_copy, kept, path))
        # A landing folder is no part of a backup, and expires anyway.
        folder = self._data / str(file.landing_path)
        if (folder / "data").exists():
            expire = partial(self._folders.remove_folder, str(file.landing_path))
            documents = [*map(folder.joinpath, _METADATA), *folder.glob("errors/*.json")]
            yield from _unreadable(documents, expire)

    def _in_quarantine(self, file: ImportFile, held: Path, contract: Contract) -> Iterator[Problem]:
        folder = held.parents[1]
        if harm := harm_to(held, file.file_hash):
            what = f"The file of batch {file.batch_id} in quarantine, {held}, {harm}."
            release = f"`taxi quarantine release {file.batch_id}` if you mended it; otherwise "
            if folder.exists():
                yield Problem(what, release * held.exists() + _OR_GIVE_UP.format(folder))
            else:
                self._worker.reporter.warn(what)
            return

        def write_again() -> None:
            refusal = Refusal(Cause(str(file.cause)), str(file.message), "")
            self._folders.quarantine(file, held, Inspection(None, [], [], refusal), contract)
            self._folders.write_manifest(file)

        documents = [*map(folder.joinpath, _METADATA), folder / "error_report.json"]
        yield from _unreadable(documents, write_again)

    def _landed(self, file: ImportFile) -> list[Path]:
        """There is none when Bronze is on another disk."""
        folder = self._data / str(file.landing_path)
        return list(folder.glob("data/*")) if file.landing_path else []

    def _harm(self, path: Path, file: ImportFile) -> str | None:
        if path not in self._harms:
            self._harms[path] = harm_to(path, file.file_hash)
        return self._harms[path]


def _unreadable(documents: list[Path], mend: Callable[[], object]) -> Iterator[Problem]:
    for path in documents:
        try:
            json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            yield Problem(f"{path} is missing or damaged.", mend=mend)
