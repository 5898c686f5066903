"""What the stages ask of a warehouse. Every method may be repeated for the same batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from datetime import date
from decimal import Decimal

import duckdb

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.ledger.records import Batch, StoredFile
from taxi_assets.ledger.states import WAITING, BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.storage.objects import Place
from taxi_assets.warehouse.small_tables import Row, SmallTable
from taxi_assets.warehouse.stage_files import StageFiles, sweep

REPAIR = "`taxi verify --repair`"


@dataclass(frozen=True)
class Counts:
    """A batch's rows as the tables hold them. None where retention has cleared a table."""

    landed: int | None
    rejected: int
    cleaned: int | None
    duplicate: int
    loaded: int


@dataclass(frozen=True)
class Damage:
    """A stored file that is not as it was written."""

    path: Place | None  # which the repair removes, unless `mend` is given
    month: str | None  # None for a file that serves all months
    what: str  # such as "is missing"
    repair: str = REPAIR
    mend: Callable[[], None] | None = None


class StageStore(ABC):
    """What it takes to bring a batch to core. A rehearsal has only this much."""

    ledger: Ledger
    # Whether readers query the stage files themselves. If not, they are only a cache.
    serves_stage_files: bool

    @abstractmethod
    def files(self, contract: Contract) -> StageFiles: ...

    @abstractmethod
    def land(self, contract: Contract, batch: Batch, read_rows: Callable[[], RawRows]) -> int:
        """Put the raw rows in landing, and return how many it has."""

    @abstractmethod
    def stage(
        self, contract: Contract, batch: Batch, rows: RawRows, staged: Sequence[StoredFile]
    ) -> None:
        """Put the rows of a batch's staged files in the clean and rejected tables."""

    @abstractmethod
    def swap(
        self,
        contract: Contract,
        changed: Sequence[tuple[Batch, Sequence[StoredFile]]],
        leaving: Sequence[Batch],
    ) -> AbstractContextManager[None]:
        """Change core in one commit, together with what the block writes to the ledger.

        `changed` has the batches that enter or have new marks, each with its files.
        """

    @abstractmethod
    def publish(self, contract: Contract) -> None:
        """Make landing and staging agree with the ledger."""

    def sweep(self, contract: Contract) -> None:
        """Remove the stage files that nothing needs any more."""
        stored = self.ledger.stored_files(contract.fleet).values()
        marts = [month.mart_files for month in self.ledger.core_months(fleet=contract.fleet)]
        files = self.files(contract)
        needed = {files.place(file) for some in (*stored, *marts) for file in some}
        under_way = self.ledger.in_state(BatchState.RECEIVED, *WAITING, fleet=contract.fleet)
        sweep(files.home, needed, [batch.batch_id for batch in under_way])


class Warehouse(StageStore):
    contracts: dict[str, Contract]  # today's

    @abstractmethod
    def total_by_day(
        self, contract: Contract, month: str
    ) -> AbstractContextManager[list[StoredFile]]:
        """Replace a month's part of the daily mart, together with what the block records."""

    @abstractmethod
    def recount(self, contract: Contract, batch: Batch) -> Counts: ...

    @abstractmethod
    def daily_totals(
        self, contract: Contract, month: str
    ) -> dict[date, tuple[int, Decimal | None]]:
        """For each day of a month, the mart's trips and revenue without tips, from all files."""

    @abstractmethod
    def rows_of(self, table: SmallTable) -> list[Row]:
        """The table's rows, or no rows if its file is damaged."""

    @abstractmethod
    def replace_rows(self, table: SmallTable, rows: Sequence[Row]) -> None: ...

    def vacuum(self, contracts: Iterable[Contract]) -> None:
        """Remove the files that left the tables long enough ago."""
        return

    def check_ledger(self) -> None:
        """Raises if the ledger's own file is damaged."""
        return

    def find_damage(self, contract: Contract) -> list[Damage]:
        """In files of the warehouse's own, which the ledger does not list."""
        return []

    def clear_rebuildable_rows(self, contract: Contract, batch: Batch) -> None:
        """Retention, where landing and staging take room of their own."""
        return

    def close(self) -> None:
        self.ledger.close()


def discrepancies(warehouse: Warehouse, contract: Contract, batch: Batch) -> list[str]:
    """Empty when read = landed = rejected + cleaned, and cleaned = duplicate + loaded.

    The caller holds core's lock, since another month's load can change a batch's duplicates.
    """
    try:
        counted = asdict(warehouse.recount(contract, batch))
    except (TaxiError, duckdb.Error) as error:
        return [f"its rows cannot be counted: {first_line(error)}"]
    ledger = {name: batch.count(name) for name in counted}
    found = [
        f"the ledger has {ledger[name]:,} rows {name}, and the tables {count:,}"
        for name, count in counted.items()
        if count not in (None, ledger[name])
    ]
    if not batch.rows == ledger["landed"] == ledger["rejected"] + ledger["cleaned"]:
        found.append("rows read, landed and rejected plus cleaned differ")
    if ledger["cleaned"] != ledger["duplicate"] + ledger["loaded"]:
        found.append("rows cleaned differ from duplicate plus loaded")
    return found
