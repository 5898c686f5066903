"""What a load asks of a warehouse. Every method may be repeated for the same batch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import OPEN, Batch, Failure
from taxi_assets.ledger.store import Ledger
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.reporter import Reporter
from taxi_assets.staging.prepared import Prepared

_batch = tables.batches.c
# The batches whose rows belong in landing and staging.
HAS_ROWS = _batch.unloaded_at.is_(None) & (
    _batch.is_current
    | _batch.batch_status.in_(OPEN)
    | ((_batch.failure == Failure.BLOCKED) & _batch.replaced_by_batch_id.is_(None))
)


@dataclass(frozen=True)
class Counts:
    """A batch's rows as the tables hold them. None where retention has cleared a table."""

    landed: int | None
    rejected: int
    cleaned: int | None
    duplicate: int
    loaded: int


@dataclass(frozen=True)
class Load:
    """A batch on its way in."""

    contract: Contract
    batch: Batch
    prepared: Prepared
    raw_rows: RawRows
    reporter: Reporter


class Warehouse(ABC):
    name: str
    ledger: Ledger

    @abstractmethod
    def insert_landing(self, load: Load) -> int:
        """Put the raw rows in landing, and return how many."""

    @abstractmethod
    def clean(self, load: Load) -> int:
        """Put the typed rows in staging, and return how many."""

    @abstractmethod
    def reject(self, load: Load) -> int:
        """Move the invalid rows to the rejected table, and return how many."""

    @abstractmethod
    def core_lock(self, contract: Contract) -> AbstractContextManager[None]:
        """Held from `deduplicate` to the end of `swap`, since months can share trips."""

    @abstractmethod
    def deduplicate(self, load: Load, leaving: Sequence[Batch]) -> int:
        """Mark the rows that an earlier line or a batch that stays already has; return how many."""

    @abstractmethod
    def swap(
        self, contract: Contract, entering: Batch | None, leaving: Sequence[Batch]
    ) -> AbstractContextManager[dict[int, int]]:
        """Change core, together with what the block writes to the ledger.

        Yields the new duplicate count of each batch that got trips back from those leaving.
        """

    @abstractmethod
    def settle(self, contract: Contract) -> None:
        """Make the tables agree with the ledger, and drop what it no longer needs."""

    @abstractmethod
    def recount(self, contract: Contract, batch: Batch) -> Counts: ...

    @abstractmethod
    def valid_trips(self, db: sql.Duck, contract: Contract, batch: Batch, scratch: Path) -> str:
        """A DuckDB query for a current batch's valid rows, duplicates included."""

    @abstractmethod
    def daily_trips(self, contract: Contract, month: str) -> dict[date, int]:
        """The mart's trips for each day of a month, from every batch that has some."""

    @abstractmethod
    def replace_zones(self, zones: Sequence[dict[str, Any]]) -> None: ...

    def clear_rebuildable_rows(self, contract: Contract, batch: Batch) -> None:
        """Retention, where landing and staging take room of their own."""
        return

    def staying(self, contract: Contract, leaving: Sequence[Batch] = ()) -> list[Batch]:
        gone = {batch.batch_id for batch in leaving}
        current = self.ledger.batches(fleet=contract.fleet, is_current=True)
        return [batch for batch in current if batch.batch_id not in gone]

    def close(self) -> None:
        self.ledger.close()


def sharing_pickup_days(batch: Batch, others: Sequence[Batch]) -> list[Batch]:
    """Pickup is in every key, so only these can hold one of the batch's trips."""
    return [o for o in others if o.batch_id != batch.batch_id and batch.shares_a_day_with(o)]


def heirs_of(leaving: Sequence[Batch], staying: Sequence[Batch]) -> list[Batch]:
    """The batches that may hold another copy of a trip that is leaving core."""
    return [b for b in staying if b.total_rows_duplicate and sharing_pickup_days(b, leaving)]
