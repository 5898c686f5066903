"""A warehouse to try things on. It has a copy of the real ledger, and reads the real stage files.

All that it writes stays in a folder of scratch space, so the stages run on it as they really would.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from taxi_assets.contracts.model import Contract
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import Batch, StoredFile
from taxi_assets.ledger.sqlite import create_ledger, sqlite_ledger
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.version import ledger_path
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.runtime.worker import Worker, working
from taxi_assets.settings import Settings
from taxi_assets.storage.files import link_or_copy
from taxi_assets.storage.objects import Place
from taxi_assets.warehouse.base import StageStore
from taxi_assets.warehouse.connect import open_ledger
from taxi_assets.warehouse.stage_files import StageFiles, stages_home


@contextmanager
def rehearsing(settings: Settings, reporter: Reporter) -> Iterator[tuple[Worker, "Rehearsal"]]:
    """It needs only read access to the real warehouse."""
    with ExitStack() as stack:
        if os.access(settings.data_dir, os.W_OK):  # whose disk has room, and allows links
            folder = stack.enter_context(working(settings, reporter)).scratch.new_folder()
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        own = settings.for_a_rehearsal(folder)
        create_ledger(ledger_path(folder))
        copy = stack.enter_context(closing(sqlite_ledger(ledger_path(folder))))
        with closing(open_ledger(settings)) as real:
            _copy_ledger(real, copy)
        worker = stack.enter_context(working(own, reporter, run_id="rehearsal"))
        yield worker, Rehearsal(own, copy)


class Rehearsal(StageStore):
    """It has no tables. The ledger and the stage files are all that a comparison needs."""

    serves_stage_files = False

    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self.ledger, self._settings = ledger, settings

    def files(self, contract: Contract) -> StageFiles:
        own = self._settings.data_dir / "stages" / contract.fleet
        return _BorrowedFiles(
            own, contract, lender=stages_home(self._settings.real, contract.fleet)
        )

    def land(self, contract: Contract, batch: Batch, read_rows: Callable[[], RawRows]) -> int:
        return batch.rows

    def stage(
        self, contract: Contract, batch: Batch, rows: RawRows, staged: Sequence[StoredFile]
    ) -> None:
        return

    @contextmanager
    def swap(
        self,
        contract: Contract,
        changed: Sequence[tuple[Batch, Sequence[StoredFile]]],
        leaving: Sequence[Batch],
    ) -> Iterator[None]:
        with self.ledger.transaction():
            yield

    def publish(self, contract: Contract) -> None:
        return

    def sweep(self, contract: Contract) -> None:
        return


@dataclass(frozen=True, kw_only=True)
class _BorrowedFiles(StageFiles):
    lender: Place

    def place(self, file: StoredFile) -> Place:
        own = super().place(file)
        return own if own.exists() else self.lender / file.kind / file.name

    def path(self, file: StoredFile) -> Path:
        if isinstance(place := self.place(file), Path):
            return place
        link_or_copy(place, own := super().path(file))
        return own


def _copy_ledger(source: Ledger, target: Ledger) -> None:
    """No lock is taken, so it starts again if a load changes core meanwhile."""
    last_change = sa.select(sa.func.max(tables.core_changes.c.change_id))
    while True:
        before = source.select(last_change)
        # Batches come first, so all that they refer to is there.
        rows = {table: source.select(table.select()) for table in tables.metadata.tables.values()}
        if source.select(last_change) == before:
            break
    with target.transaction() as connection:
        for table, found in rows.items():
            if found:
                connection.execute(table.insert(), [row._asdict() for row in found])
