"""Reading and writing the ledger. Every statement is written once, for all three databases.

SQLite lets one transaction write at a time, but a server does not. So a write that depends on a
read first locks the row, with `lock_batch` or `lock_import`: a batch before its file.
"""

import getpass
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, fields, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from taxi_assets.errors import TaxiError, first_line
from taxi_assets.ledger import tables
from taxi_assets.ledger.records import (
    NO_ZONES,
    Batch,
    CoreMonth,
    Finding,
    ImportFile,
    LoggedStep,
    Stage,
    StageOutput,
    StoredFile,
)
from taxi_assets.ledger.statements import (
    FINISH_BATCH,
    LOG_ERROR,
    START_BATCH,
    Statement,
    inserting,
    locking,
    selecting,
    updating,
)
from taxi_assets.ledger.states import (
    BATCH_MOVES,
    FAILURES,
    FILE_MOVES,
    IN_CORE,
    WAITING,
    WITH_ROWS,
    BatchState,
    BatchStatus,
    FileState,
)
from taxi_assets.months import utc_now

Row = sa.Row[*tuple[Any, ...]]
Condition = sa.ColumnElement[bool]
Values = dict[str, Any]


class Overtaken(TaxiError):
    """Another command moved the batch on since it was read."""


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
        with self._connect(writes=True) as connection, connection.begin():
            self._open.connection = connection
            try:
                yield connection
            finally:
                self._open.connection = None

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        if connection := getattr(self._open, "connection", None):
            yield connection
            return
        with self._connect(writes=False) as connection:
            yield connection

    def _connect(self, *, writes: bool) -> AbstractContextManager[sa.Connection]:
        return self.engine.connect().execution_options(writes=writes)

    def select(self, query: sa.Executable, values: Values | None = None) -> Sequence[Row]:
        with self.reading() as connection:
            return connection.execute(query, values).all()

    def insert(self, table: sa.Table, **values: Any) -> int:
        with self.transaction() as connection:
            return int(connection.execute(inserting(table), without_nulls(values)).scalar_one())

    def update(self, table: sa.Table, key: Values, **values: Any) -> None:
        where = {f"where_{name}": value for name, value in key.items()}
        with self.transaction() as connection:
            statement = updating(table, tuple(key), _nulls(values))
            connection.execute(statement, where | without_nulls(values))

    def _lock_row(self, column: sa.Column[Any], key: int | None) -> None:
        """Until the transaction ends. On SQLite a transaction has locked all rows already."""
        if self.engine.dialect.name != "sqlite":
            with self.transaction() as connection:
                connection.execute(locking(column), {"where_key": key})

    def rows(
        self, table: sa.Table, *where: Condition, last: int | None = None, **equal: object
    ) -> Sequence[Row]:
        """In the order of their keys. Given `last`, only so many from the end."""
        query = selecting(table, tuple(equal), _nulls(equal), last)
        rows = self.select(query.where(*where) if where else query, without_nulls(equal))
        return rows[::-1] if last else rows

    # Batches

    def batches(self, *where: Condition, **equal: Any) -> list[Batch]:
        """The batches that match, oldest first. `last=N` gives only the newest few."""
        return [Batch(*row) for row in self.rows(tables.batches, *where, **equal)]

    def batch(self, batch_id: int) -> Batch:
        for batch in self.batches(batch_id=batch_id):
            return batch
        raise TaxiError(f"There is no batch {batch_id}. `taxi status` lists them.")

    def lock_batch(self, batch: Batch) -> Batch:
        """The batch as it is now, and as it stays for the rest of the caller's transaction."""
        self._lock_row(tables.batches.c.state, batch.batch_id)
        return self.batch(batch.batch_id)

    def taken_in_by(self, run_id: str | None) -> list[Batch]:
        return self.batches(_of_files(execution_id=run_id))

    def of_run(self, run_id: str | None, state: BatchState) -> list[Batch]:
        """Those that the run took in, whoever carried them on, and those that it last worked on."""
        is_its = _of_files(execution_id=run_id) | (tables.batches.c.dagster_run_id == run_id)
        return self.batches(is_its, state=state)

    def of_source(self, name: str) -> list[Batch]:
        """The batches of a source's extracts that have rows in the warehouse."""
        return self.batches(_of_files(source_name=name), tables.batches.c.state.in_(WITH_ROWS))

    def kept(self, entity: str, last: int | None = None, **equal: object) -> list[Batch]:
        """An entity's batches, in the order of their first arrival; or only the `last` few."""
        query = tables.batches.select().where(_of_files(source_name=entity))
        query = query.filter_by(state=BatchState.KEPT, **equal)
        rows = self.select(query.order_by(tables.batches.c.arrival_id.desc()).limit(last))
        return [Batch(*row) for row in reversed(rows)]

    def current(self, fleet: str, month: str) -> list[Batch]:
        return self.batches(fleet=fleet, source_month=month, is_current=True)

    def in_state(self, *states: BatchState, **equal: object) -> list[Batch]:
        return self.batches(tables.batches.c.state.in_(states), **equal)

    def waiting(self, **equal: object) -> list[Batch]:
        """Batches whose file is in Bronze, and that are on their way to core."""
        return self.in_state(*WAITING, **equal)

    def without_zones(self, **equal: object) -> list[Batch]:
        """Current batches that wait for the zones' shapes."""
        found = sa.select(tables.findings.c.batch_id).filter_by(rule_name=NO_ZONES)
        return self.batches(tables.batches.c.batch_id.in_(found), state=BatchState.CURRENT, **equal)

    def start_batch(self, **values: Any) -> Batch:
        started = utc_now()
        fresh = {"batch_guid": str(uuid.uuid4()), "started_at": started, "created_by": user()}
        fresh |= {"is_current": False, "pickup_months": {}, "state": BatchState.RECEIVED}
        fresh["batch_status"] = _status(BatchState.RECEIVED, values.get("parent_batch_id"))
        with self.transaction():
            batch_id = int(self._run(START_BATCH, fresh | values))
            self.log_step(
                batch_id, LoggedStep.START_BATCH, started, message=values["source_file_name"]
            )
            return self.batch(batch_id)

    def update_batch(self, batch_id: int, **values: Any) -> Batch:
        with self.transaction():
            self.update(tables.batches, {"batch_id": batch_id}, **values)
            return self.batch(batch_id)

    def move_batch(
        self, batch: Batch, state: BatchState, why_it_failed: str | None = None, **values: Any
    ) -> Batch:
        """The only way that a batch's state changes. Its status and flags follow from the state."""
        with self.transaction():
            as_read, batch = batch.state, self.lock_batch(batch)
            if state not in BATCH_MOVES.get(batch.state, ()):
                if batch.state != as_read:
                    raise Overtaken(
                        f"Another command has made batch {batch.batch_id} {batch.state} "
                        "meanwhile. Run this one again."
                    )
                raise ValueError(f"Batch {batch.batch_id} cannot go from {batch.state} to {state}.")
            had_ended = batch.state in (*IN_CORE, BatchState.BLOCKED, BatchState.KEPT)
            if why_it_failed and not had_ended:
                self._log_error(batch, why_it_failed, None)
            outcome = {
                "batch_id": batch.batch_id,
                "state": state,
                "batch_status": _status(state, batch.parent_batch_id),
                "failure": FAILURES.get(state),
                "error_message": batch.error_message if had_ended else why_it_failed,
                "is_current": state in IN_CORE,
            }
            if state not in WAITING:
                outcome["finished_at"] = batch.finished_at if had_ended else utc_now()
            self._run(FINISH_BATCH, outcome)
            return self.update_batch(batch.batch_id, worker_id=None, **values)

    def record_interruption(
        self, batch: Batch, error: BaseException, step: LoggedStep | None = None
    ) -> None:
        """A step failed through no fault of the file. The batch keeps its state, and waits on.

        By default, the step is the first that the batch has not completed.
        """
        why = first_line(error)
        with self.transaction():
            if self.lock_batch(batch).is_waiting:
                self._log_error(batch, why, getattr(error, "number", None), step)
                self.update_batch(
                    batch.batch_id,
                    batch_status=BatchStatus.FAILED,
                    failure=FAILURES[BatchState.ABANDONED],
                    error_message=why,
                )

    def _log_error(
        self, batch: Batch, message: str, error_number: int | None, step: LoggedStep | None = None
    ) -> None:
        logged = self.steps(batch.batch_id)
        done = {row.step_name for row in logged if row.step_status == "COMPLETED"}
        step = step or next(step for step in LoggedStep if step not in done)
        self.log_step(batch.batch_id, step, logged[-1].finished_at, None, message, "FAILED")
        error = {"step_name": step, "error_message": message, "error_number": error_number}
        self._run(LOG_ERROR, error | {"batch_id": batch.batch_id, "occurred_at": utc_now()})

    def _run(self, statement: Statement, values: dict[str, Any]) -> Any:
        """A value that is not given is NULL. Returns the id of a row that it inserts."""
        with self.transaction() as connection:
            given = {f"new_{c.name}": values.get(c.name) for c in statement.parameters}
            result = connection.execute(statement.with_parameters, given)
            return result.scalar_one() if result.returns_rows else None

    # What the stages stored

    def output(self, batch: Batch, stage: Stage) -> StageOutput | None:
        for row in self.rows(tables.stage_outputs, batch_id=batch.batch_id, stage=stage):
            return StageOutput(_stored(row.files), row.facts)
        return None

    def set_output(self, batch: Batch, stage: Stage, output: StageOutput) -> None:
        key = {"batch_id": batch.batch_id, "stage": stage}
        with self.transaction():
            self.lock_batch(batch)
            self._put(tables.stage_outputs, key, asdict(output))

    def files_of(self, batch: Batch) -> list[StoredFile]:
        query = sa.select(tables.stage_outputs.c.files).filter_by(batch_id=batch.batch_id)
        return [file for (listed,) in self.select(query) for file in _stored(listed)]

    def stored_files(self, fleet: str) -> dict[int, list[StoredFile]]:
        """The files of every batch that has rows in the warehouse."""
        output, batch = tables.stage_outputs.c, tables.batches.c
        files: dict[int, list[StoredFile]] = {}
        for batch_id, listed in self.select(
            sa.select(output.batch_id, output.files)
            .where(output.batch_id == batch.batch_id, batch.fleet == fleet)
            .where(batch.state.in_(WITH_ROWS))
            .order_by(output.batch_id, output.stage)
        ):
            files.setdefault(batch_id, []).extend(_stored(listed))
        return files

    def core_months(self, **equal: Any) -> list[CoreMonth]:
        rows = self.rows(tables.core_months, **equal)
        return [replace(CoreMonth(*row), mart_files=_stored(row.mart_files)) for row in rows]

    def update_core_month(self, fleet: str, month: str, **values: Any) -> None:
        """Sets only these values. A month's first row is written under core's lock."""
        self._put(
            tables.core_months, {"fleet": fleet, "source_month": month}, values, mart_files=[]
        )

    def _put(
        self, table: sa.Table, key: dict[str, Any], values: dict[str, Any], **if_new: Any
    ) -> None:
        """Update the row, or insert it. The caller keeps others from inserting it too."""
        with self.transaction() as connection:
            if self.rows(table, **key):
                self.update(table, key, **values)
            else:
                connection.execute(table.insert(), key | if_new | without_nulls(values))

    # Steps and findings

    def steps(self, batch_id: int) -> Sequence[Row]:
        return self.rows(tables.steps, batch_id=batch_id)

    def log_step(
        self,
        batch_id: int,
        step: LoggedStep,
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
        found, ids = tables.findings.c, [batch.batch_id for batch in batches]
        # Written into the statement, since SQL Server takes at most 2,100 parameters.
        wanted = found.batch_id.in_(sa.bindparam("ids", ids, literal_execute=True))
        query = sa.select(*columns).where(wanted).order_by(found.batch_id, found.issue_id)
        return [Finding(*row) for row in self.select(query)] if ids else []

    def add_findings(self, batch_id: int, found: Iterable[Finding]) -> None:
        with self.transaction():
            for finding in found:
                self.insert(
                    tables.findings, batch_id=batch_id, detected_at=utc_now(), **asdict(finding)
                )

    # Files

    def imports(self, *where: Condition, **equal: Any) -> list[ImportFile]:
        """The arrivals that match, oldest first. `last=N` gives only the newest few."""
        return [ImportFile(*row) for row in self.rows(tables.imports, *where, **equal)]

    def quarantined(self) -> list[ImportFile]:
        return self.imports(tables.imports.c.quarantine_path.is_not(None))

    def import_of(self, batch: Batch) -> ImportFile:
        (file,) = self.imports(import_file_id=batch.import_file_id)
        return file

    def lock_import(self, file: ImportFile) -> ImportFile:
        """The file as it is now, and as it stays for the rest of the caller's transaction."""
        self._lock_row(tables.imports.c.landing_status, file.import_file_id)
        return self.imports(import_file_id=file.import_file_id)[0]

    def add_import(self, **values: Any) -> ImportFile:
        fresh = {
            "imported_at": utc_now(),
            "landing_status": FileState.RECEIVED,
            "created_by": user(),
        }
        fresh |= {"months": [], "contract_columns": [], "error_count": 0, "warning_count": 0}
        with self.transaction():
            file_id = self.insert(tables.imports, **fresh | values)
            self._record_move(file_id, FileState.RECEIVED)
            return self.imports(import_file_id=file_id)[0]

    def move_file(self, file: ImportFile, *states: FileState, **values: Any) -> ImportFile:
        """Take a file through the states in turn, recording each, and set its other values."""
        file_id = file.import_file_id
        with self.transaction():
            now = FileState(self.lock_import(file).landing_status)
            for state in states:
                if state not in FILE_MOVES[now]:
                    raise ValueError(f"File {file_id} cannot go from {now} to {state}.")
                self._record_move(file_id, state)
                now = state
            self.update(tables.imports, {"import_file_id": file_id}, landing_status=now, **values)
            return self.imports(import_file_id=file_id)[0]

    def history(self, file: ImportFile) -> Sequence[Row]:
        return self.rows(tables.moves, import_file_id=file.import_file_id)

    def _record_move(self, file_id: int, state: FileState) -> None:
        self.insert(tables.moves, import_file_id=file_id, landing_status=state, moved_at=utc_now())


def without_nulls(values: Values) -> Values:
    """NULL is written into a statement, and never sent as a parameter: see SqlServerLedger."""
    return {name: value for name, value in values.items() if value is not None}


def _nulls(values: Values) -> tuple[str, ...]:
    return tuple(name for name, value in values.items() if value is None)


def _of_files(**equal: object) -> Condition:
    files = sa.select(tables.imports.c.import_file_id).filter_by(**equal)
    return tables.batches.c.import_file_id.in_(files)


def _status(state: BatchState, parent_batch_id: int | None) -> BatchStatus:
    if state in FAILURES:
        return BatchStatus.FAILED
    if state in (BatchState.RECEIVED, *WAITING):
        return BatchStatus.REPROCESSING if parent_batch_id else BatchStatus.STARTED
    return BatchStatus.COMPLETED


def _stored(files: list[dict[str, Any]]) -> list[StoredFile]:
    return [StoredFile(**file) for file in files]


def user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
