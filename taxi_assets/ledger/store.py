"""Reading and writing the ledger. Every statement is written once, for both databases."""

import getpass
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import (
    LEGAL_MOVES,
    OPEN,
    Batch,
    BatchStatus,
    Failure,
    Finding,
    ImportFile,
    State,
    Step,
)
from taxi_assets.ledger.statements import FINISH_BATCH, LOG_ERROR, START_BATCH, Statement
from taxi_assets.months import utc_now

Row = sa.Row[*tuple[Any, ...]]
Condition = sa.ColumnElement[bool]
_WAS_READ = tables.batches.c.total_rows_read.is_not(None)


class Ledger:
    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self._open = threading.local()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Everything that this thread does to the ledger inside the block commits together."""
        if connection := getattr(self._open, "connection", None):
            yield connection
            return
        with self.engine.connect().execution_options(writes=True) as connection, connection.begin():
            self._open.connection = connection
            try:
                yield connection
            finally:
                self._open.connection = None

    def select(self, query: sa.Executable) -> Sequence[Row]:
        connection: sa.Connection | None = getattr(self._open, "connection", None)
        if connection:
            return connection.execute(query).all()
        with self.engine.connect() as connection:
            return connection.execute(query).all()

    def insert(self, table: sa.Table, **values: Any) -> int:
        with self.transaction() as connection:
            (key,) = table.primary_key
            return int(connection.execute(table.insert().returning(key), values).scalar_one())

    def update(self, table: sa.Table, where: Condition, **values: Any) -> None:
        with self.transaction() as connection:
            connection.execute(table.update().where(where).values(values))

    def _rows(self, table: sa.Table, *where: Condition, **equal: object) -> Sequence[Row]:
        return self.select(
            table.select().where(*where).filter_by(**equal).order_by(*table.primary_key)
        )

    # Batches

    def batches(self, *where: Condition, **equal: object) -> list[Batch]:
        """The batches that match, oldest first."""
        return [Batch(*row) for row in self._rows(tables.batches, *where, **equal)]

    def batch(self, batch_id: int) -> Batch:
        for batch in self.batches(batch_id=batch_id):
            return batch
        raise TaxiError(f"There is no batch {batch_id}. `taxi status` lists them.")

    def current(self, fleet: str, month: str) -> list[Batch]:
        return self.batches(fleet=fleet, source_month=month, is_current=True)

    def waiting(self, **equal: object) -> list[Batch]:
        """Batches that have been read, and are not in core yet."""
        return self.batches(_WAS_READ, tables.batches.c.batch_status.in_(OPEN), **equal)

    def interrupted(self, **equal: object) -> list[Batch]:
        """Batches whose file is safe in Bronze and whose load did not finish."""
        return self.batches(
            _WAS_READ,
            failure=Failure.INTERRUPTED,
            replaced_by_batch_id=None,
            unloaded_at=None,
            is_partial=False,
            **equal,
        )

    def start_batch(self, **values: Any) -> Batch:
        started = utc_now()
        fresh = {"batch_guid": str(uuid.uuid4()), "started_at": started, "created_by": user()}
        fresh |= {"is_current": False, "pickup_months": {}, "revision": 0}
        with self.transaction():
            batch_id = int(self._run(START_BATCH, fresh | values))
            self.log_step(batch_id, Step.START_BATCH, started, message=values["source_file_name"])
            return self.batch(batch_id)

    def update_batch(self, batch_id: int, **values: Any) -> Batch:
        with self.transaction():
            self.update(tables.batches, tables.batches.c.batch_id == batch_id, **values)
            return self.batch(batch_id)

    def complete_batch(self, batch_id: int, message: str) -> None:
        with self.transaction():
            self.log_step(batch_id, Step.FINISH_BATCH, utc_now(), message=message)
            self._finish_batch(batch_id, BatchStatus.COMPLETED, None, None)

    def fail_batch(
        self, batch_id: int, failure: Failure, message: str, error_number: int | None = None
    ) -> None:
        """Close a batch as failed in the step that it had reached, unless it is closed already."""
        with self.transaction():
            if not self.batch(batch_id).is_open:
                return
            done = self.steps(batch_id)
            names = {row.step_name for row in done}
            step = next(step for step in Step if step not in names)
            self.log_step(batch_id, step, done[-1].finished_at, message=message, status="FAILED")
            error = {"step_name": step, "error_message": message, "error_number": error_number}
            self._run(LOG_ERROR, error | {"batch_id": batch_id, "occurred_at": utc_now()})
            self._finish_batch(batch_id, BatchStatus.FAILED, failure, message)

    def _finish_batch(
        self, batch_id: int, status: BatchStatus, failure: Failure | None, message: str | None
    ) -> None:
        values = {"batch_id": batch_id, "batch_status": status, "finished_at": utc_now()}
        values |= {"failure": failure, "error_message": message}
        self._run(FINISH_BATCH, values | {"is_current": status == BatchStatus.COMPLETED})

    def _run(self, statement: Statement, values: dict[str, Any]) -> Any:
        """A value that is not given is NULL. Returns the id of a row that it inserts."""
        with self.transaction() as connection:
            built = statement.build(lambda column: sa.literal(values.get(column.name), column.type))
            return connection.execute(built).lastrowid

    # Steps and findings

    def steps(self, batch_id: int) -> Sequence[Row]:
        return self._rows(tables.steps, batch_id=batch_id)

    def log_step(
        self,
        batch_id: int,
        step: Step,
        started_at: datetime,
        rows: int | None = None,
        message: str | None = None,
        status: str = "COMPLETED",
        finished_at: datetime | None = None,
    ) -> None:
        self.insert(
            tables.steps,
            batch_id=batch_id,
            step_name=step,
            step_status=status,
            rows_affected=rows,
            message=message,
            started_at=started_at,
            finished_at=finished_at or utc_now(),
        )

    def findings(self, batches: Iterable[Batch]) -> list[Finding]:
        columns = [tables.findings.c[field.name] for field in fields(Finding)]
        return [
            Finding(*row)
            for batch in batches
            for row in self.select(
                sa.select(*columns)
                .where(tables.findings.c.batch_id == batch.batch_id)
                .order_by(tables.findings.c.issue_id)
            )
        ]

    def add_findings(self, batch_id: int, found: Iterable[Finding]) -> None:
        with self.transaction():
            for finding in found:
                self.insert(
                    tables.findings, batch_id=batch_id, detected_at=utc_now(), **asdict(finding)
                )

    # Files

    def imports(self, *where: Condition, **equal: object) -> list[ImportFile]:
        """The arrivals that match, oldest first."""
        return [ImportFile(*row) for row in self._rows(tables.imports, *where, **equal)]

    def quarantined(self) -> list[ImportFile]:
        return self.imports(tables.imports.c.quarantine_path.is_not(None))

    def import_of(self, batch: Batch) -> ImportFile:
        (file,) = self.imports(import_file_id=batch.import_file_id)
        return file

    def add_import(self, **values: Any) -> ImportFile:
        fresh = {"imported_at": utc_now(), "landing_status": State.RECEIVED, "created_by": user()}
        fresh |= {"months": [], "contract_columns": [], "error_count": 0, "warning_count": 0}
        with self.transaction():
            file_id = self.insert(tables.imports, **fresh | values)
            self._record_move(file_id, State.RECEIVED)
            return self.imports(import_file_id=file_id)[0]

    def move(self, file: ImportFile, *states: State, **values: Any) -> ImportFile:
        """Take a file through the states in turn, recording each, and set its other values."""
        file_id = file.import_file_id
        with self.transaction():
            now = State(self.imports(import_file_id=file_id)[0].landing_status)
            for state in states:
                if state not in LEGAL_MOVES[now]:
                    raise ValueError(f"File {file_id} cannot go from {now} to {state}.")
                self._record_move(file_id, state)
                now = state
            this_file = tables.imports.c.import_file_id == file_id
            self.update(tables.imports, this_file, landing_status=now, **values)
            return self.imports(import_file_id=file_id)[0]

    def history(self, file: ImportFile) -> Sequence[Row]:
        return self._rows(tables.moves, import_file_id=file.import_file_id)

    def _record_move(self, file_id: int, state: State) -> None:
        self.insert(tables.moves, import_file_id=file_id, landing_status=state, moved_at=utc_now())


def user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
