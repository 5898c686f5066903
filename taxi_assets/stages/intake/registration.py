"""An arrival while it is taken in: what the ledger has of it, and what its kind must answer."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from taxi_assets.contracts.entity import AnyContract
from taxi_assets.contracts.model import FLEET_NAME, Contract
from taxi_assets.errors import Cause
from taxi_assets.ledger.records import Batch, Finding, ImportFile
from taxi_assets.ledger.states import IN_CORE, WAITING, BatchState, FileState
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import utc_now
from taxi_assets.readers.naming import is_official, named_month
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.intake.arrival import Arrival, Options
from taxi_assets.stages.intake.inspection import FileInspector, Inspector
from taxi_assets.stages.intake.landing_folders import LandingFolders


@dataclass
class Seen:
    months: list[str] = field(default_factory=list)  # as routed before, largest first
    batches: list[Batch] = field(default_factory=list)  # in core, or on their way
    replaced: list[Batch] = field(default_factory=list)

    @property
    def missing_months(self) -> list[str]:
        accounted_for = {batch.month for batch in self.batches + self.replaced}
        return [month for month in self.months if month not in accounted_for]


def seen_before(
    ledger: Ledger, file_hash: str, fleet: str | None, max_rows: int | None, is_official: bool
) -> Seen:
    """A trial matches only a trial of its size, and an official file only an official batch."""
    newest: dict[tuple[str, str], Batch] = {}
    states = (*WAITING, *IN_CORE, BatchState.REPLACED, BatchState.UNLOADED)
    for batch in ledger.in_state(*states, file_hash=file_hash):
        trial_size = batch.options.get("max_rows")
        counts = not trial_size or (trial_size == max_rows and batch.state != BatchState.REPLACED)
        if counts and fleet in (None, batch.fleet) and batch.is_official >= is_official:
            newest[batch.fleet, batch.month] = batch
    gone = (BatchState.UNLOADING, BatchState.UNLOADED)
    # Loading an unloaded file brings it back. One that was rolled back counts as replaced.
    batches = [b for b in newest.values() if b.state not in gone or "rolled_back_to" in b.options]
    if not batches:
        return Seen()
    batches = [batch for batch in batches if batch.fleet == batches[0].fleet]  # of a mixed file
    return Seen(
        months=ledger.import_of(max(batches, key=lambda batch: batch.batch_id)).months,
        batches=[batch for batch in batches if batch.state not in (*gone, BatchState.REPLACED)],
        replaced=[batch for batch in batches if batch.state in (*gone, BatchState.REPLACED)],
    )


def rollback_note(ledger: Ledger, batch: Batch) -> str | None:
    """If a rollback took the batch out, how to bring it back."""
    successors = ledger.batches(batch_id=batch.replaced_by_batch_id)
    is_replaced_so = any("restores" in one.options for one in successors)
    if not ("rolled_back_to" in batch.options or (is_replaced_so and not batch.failure)):
        return None
    return (
        f"{batch.source_file_name} (batch {batch.batch_id}) was rolled back, and stays out. `taxi "
        f"diff {batch.month} --fleet {batch.fleet}` lists the versions that `taxi rollback --to` "
        "can bring back."
    )


@dataclass
class Registration:
    worker: Worker
    ledger: Ledger
    arrival: Arrival
    contract: AnyContract  # a guess, until the header has been read
    size: int | None
    file_hash: str | None
    batches: list[Batch] = field(default_factory=list)
    _months_given: int = 0

    def start(self) -> None:
        """A file has a batch from the first, so that whatever goes wrong is on record."""
        month = named_month(self.arrival.name)
        is_a_partition = isinstance(self.contract, Contract) and month in self.contract.months
        with self.ledger.transaction():
            # With its options as given, since a release from quarantine starts from these.
            given = self.arrival.options.record
            batch = self._start_batch(month if is_a_partition else None, options=given)
            file = self.ledger.move_file(self._add_import(batch.batch_id), FileState.VALIDATING)
            parents = self.arrival.parents
            batch = self.ledger.update_batch(
                batch.batch_id,
                import_file_id=file.import_file_id,
                arrival_id=parents[0][0].arrival_id if parents else file.import_file_id,
            )
        self.batches = [batch]

    def describe(self, inspector: Inspector) -> ImportFile:
        """Put on record what the header told."""
        self.contract, first = inspector.contract, self.batches[0]
        self.arrival = replace(self.arrival, options=inspector.options)
        values = self._source_values(first.batch_id)
        if inspector.schema:
            values["schema_hash"] = inspector.schema.hash
        if hasattr(inspector, "header"):
            values["contract_columns"] = [n for n in inspector.header.positions if n != FLEET_NAME]
        with self.ledger.transaction():
            self.ledger.update_batch(
                first.batch_id, fleet=self.contract.fleet, contract_hash=self.contract.hash
            )
            return self.ledger.move_file(self.ledger.import_of(first), **values)

    def batch_for(self, month: str) -> Batch:
        """The first batch takes the first month, and each further month gets one of its own."""
        first = self.batches[0]
        if self._months_given:
            shared = {"import_file_id": first.import_file_id, "arrival_id": first.arrival_id}
            self.batches.append(self._start_batch(month, **shared))
        else:
            self.batches[0] = self.ledger.update_batch(first.batch_id, **self._values_for(month))
        self._months_given += 1
        return self.batches[-1]

    def record_skip(self, same_bytes: list[Batch]) -> None:
        with self.ledger.transaction():
            self.ledger.move_file(
                self._add_import(same_bytes[0].batch_id),
                FileState.VALIDATING,
                FileState.FAILED_VALIDATION,
                cause=Cause.SEEN_BEFORE,
                message=f"Skipped: batch {same_bytes[0].batch_id} has the same bytes.",
                finished_at=utc_now(),
            )

    def _start_batch(self, month: str | None, **values: Any) -> Batch:
        return self.ledger.start_batch(
            source_file_name=self.arrival.name,
            dagster_run_id=self.worker.run_id,
            file_hash=self.file_hash,
            is_partial=bool(self.arrival.options.max_rows),
            worker_id=self.worker.id,
            **self._values_for(month) | values,
        )

    def _values_for(self, month: str | None) -> dict[str, Any]:
        name, parents = self.arrival.name, [parent for parent, _ in self.arrival.parents]
        parent = next((p for p in parents if p.source_month == month), next(iter(parents), None))
        return {
            "fleet": self.contract.fleet,
            "contract_hash": self.contract.hash,
            "source_month": month,
            "is_official": isinstance(self.contract, Contract)
            and is_official(name, self.contract)
            and month == named_month(name),
            "options": self.options_for(month).record,
            "parent_batch_id": parent and parent.batch_id,
        }

    def options_for(self, month: str | None) -> Options:
        """`replace` names one batch, and in each month stands for the batch of that one's file."""
        asked, parents = self.arrival.options, self.arrival.parents
        options = next((own for p, own in parents if p.rows and p.source_month == month), asked)
        options = options.but(times=asked.times)  # a file has one clock
        if not asked.replace:
            return options
        here = {"fleet": self.contract.fleet, "source_month": month, "is_current": True}
        evicted = [
            batch.batch_id
            for named in self.ledger.batches(batch_id=asked.replace)
            for batch in self.ledger.batches(arrival_id=named.arrival_id, **here)
        ]
        return options.but(add=False, replace=next(iter(evicted), None))

    def _add_import(self, batch_id: int) -> ImportFile:
        values = {
            "batch_id": batch_id,
            "file_name": self.arrival.name,
            "file_path": str(self.arrival.path).encode(errors="replace").decode(),
            "file_size_bytes": self.size,
            "file_hash": self.file_hash,
            "named_month": named_month(self.arrival.name),
            "trigger_type": self.worker.trigger,
            "execution_id": self.worker.run_id or self.worker.id,
            "source_details": {},
        }
        return self.ledger.add_import(**values | self._source_values(batch_id))

    def _source_values(self, batch_id: int) -> dict[str, Any]:
        values = self.contract.model_dump(
            include={"source_system", "domain", "entity", "source_type", "load_type"}
        )
        values |= {"fleet": self.contract.fleet} | self.arrival.origin
        folder = LandingFolders(self.worker.settings).free_folder(values, batch_id)
        return values | {"folder": folder}


@dataclass(frozen=True)
class Share:
    """What one batch has of a file that passed inspection."""

    batch: Batch
    rows: int
    findings: list[Finding]


class Admission(Protocol):
    """All that differs between taking in trips and taking in an entity's file, in its order."""

    @property
    def inspector(self) -> FileInspector: ...

    def seen_in_full(self) -> Seen | None:
        """What the ledger has of these bytes, if that leaves nothing to read."""

    def inspect(self) -> tuple[list[Share], dict[str, Any]]:
        """Raises a refusal, or gives each batch's share and values for landing.ImportFile."""

    def store(self) -> None:
        """Keep what the next stage reads. The file is in Bronze by now."""

    def accept(self) -> list[Batch]:
        """In the transaction that ends intake. Returns all the batches that have its rows."""
