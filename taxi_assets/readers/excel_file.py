"""Excel workbooks. A sheet is written as CSV, a line for each row, and then read as any CSV is."""

import json
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

from taxi_assets.contracts.entity import AnyContract, fleets_among
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.readers import limits
from taxi_assets.readers.csv_file import CsvFile, has_rows_like_trips
from taxi_assets.readers.header import Schema, missing_columns
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.source_file import FETCH_AGAIN, Reading, SourceFile, no_rows

_XLS_MARK = b"\xd0\xcf\x11\xe0"
WORKBOOK_MARKS = (_XLS_MARK, b"PK")
_ROWS_IN_A_SHEET = {".xls": 2**16, ".xlsx": 2**20}
_WORKER = Path(__file__).with_name("excel_worker.py")
_SECONDS_BETWEEN_LOOKS = 0.02
_MEMORY = "bytes of memory to read it, for a workbook of its size"


class ExcelFile(SourceFile):
    def __init__(self, path: Path, contracts: Collection[AnyContract]) -> None:
        with path.open("rb") as stream:
            self.suffix = ".xls" if stream.read(len(_XLS_MARK)) == _XLS_MARK else ".xlsx"
        sheets: dict[str, CsvFile] = {}
        last_rows = _write_sheets(path, is_zipped=self.suffix == ".xlsx")
        paths = {name: path.with_name(f"sheet{n}.csv") for n, name in enumerate(last_rows)}
        refusal = no_rows()
        for name, written in paths.items():
            try:
                sheets[name] = CsvFile(written, contracts, None)
            except Refusal as not_trips:
                refusal = refusal if not_trips.cause == Cause.EMPTY else not_trips
        if not sheets:
            raise refusal
        name = _sheet_of_trips(sheets, fleets_among(contracts))
        self._sheet = sheets[name]
        self.passed_over = self._sheet.passed_over
        if len(filled := [one for one in paths if last_rows[one]]) > 1:
            self.decision = f"the sheet {name!r} is read, since no other has trips"
            width = len(self._sheet.schema.names)
            others = [one for one in filled if one != name]
            if lost := [one for one in others if has_rows_like_trips(paths[one], width)]:
                self.passed_over = Refusal(
                    Cause.AMBIGUOUS,
                    f"Beside the trips in its sheet {name!r}, the sheet {lost[0]!r} has rows like "
                    "trips, with no header of trip columns above them.",
                    "Save each sheet that you want as a file of its own, with the header.",
                )
        self._is_full = last_rows[name] == _ROWS_IN_A_SHEET[self.suffix]
        self.schema = Schema(self._sheet.schema.names, ("cell",) * len(self._sheet.schema.names))

    def read(self, reading: Reading) -> RawRows:
        if self._is_full and not reading.accept_cut_short:
            raise Refusal(
                Cause.CUT_SHORT,
                f"Its sheet has all the {_ROWS_IN_A_SHEET[self.suffix]:,} rows that {self.suffix} "
                "allows, so Excel has probably dropped the rest.",
                "Load the file that it was made from, or run `taxi quarantine release {batch}` to "
                "load the rows that it has.",
            )
        return self._sheet.read(reading)


def _sheet_of_trips(sheets: dict[str, CsvFile], fleets: Collection[Contract]) -> str:
    """A summary or a list of the columns may name some of them, but lacks the required ones."""
    whole = [
        name
        for name, sheet in sheets.items()
        if any(not missing_columns(sheet.schema.names, fleet) for fleet in fleets)
    ]
    first, *others = whole or sheets
    if others:
        raise Refusal(
            Cause.AMBIGUOUS,
            f"Several of its sheets have trip columns: {', '.join([first, *others])}.",
            "Save each sheet that you want as a file of its own.",
        )
    return first


def _write_sheets(path: Path, *, is_zipped: bool) -> dict[str, int]:
    """Write each sheet beside the workbook, and return their names with their last rows.

    Calamine holds a sheet's whole rectangle in memory, and a copy of a shared string for each of
    its cells. Only calamine can say how much that will be, so it runs in a process that is watched.
    """
    size = path.stat().st_size
    try:
        if is_zipped:
            with zipfile.ZipFile(path) as archive:
                limits.enforce_unpacked(sum(part.file_size for part in archive.infolist()), size)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise _corrupt(error) from None
    worker_limits = {
        "sheets": (limits.SHEETS, "sheets"),
        "cells": (limits.SHEET_CELLS, "cells in a sheet"),
        "bytes": (limits.most_unpacked(size), "bytes unpacked, for a file of its size"),
    }
    numbers = [str(limit) for limit, _ in worker_limits.values()]
    match json.loads(_run_worker([str(path), str(path.parent), *numbers], size)):
        case {"sheets": dict(last_rows)}:
            return last_rows
        case {"limit": "memory"}:
            raise limits.too_large(limits.workbook_memory(size), _MEMORY)
        case {"limit": name}:
            raise limits.too_large(*worker_limits[name])
        case {"os_error": [number, text]}:
            raise OSError(number, text)
        case outcome:
            raise _corrupt(outcome["corrupt"])


def _run_worker(arguments: list[str], size: int) -> bytes:
    # -P keeps this folder's modules from hiding the standard library's.
    command = [sys.executable, "-P", str(_WORKER), *arguments]
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command, bufsize=0, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
        ) as child,
    ):
        assert child.stdout
        # In a virtual environment on Windows, `child` is only a launcher of the worker.
        outcome = _watch(child, int(child.stdout.readline() or child.pid), size)
        errors.seek(0)
        said = errors.read().decode(errors="replace").strip()
    if child.returncode == 0:
        return outcome
    if "memory allocation of" in said:  # how Rust reports being refused memory
        raise limits.too_large(limits.workbook_memory(size), _MEMORY)
    why = said.splitlines()[-1] if said else f"exit status {child.returncode}"
    raise ChildProcessError(f"The process that reads workbooks ended early ({why})")


def _watch(child: subprocess.Popen[bytes], worker_id: int, size: int) -> bytes:
    """Wait for the rest of the worker's output, and end it if it takes more than it may."""
    worker = None
    try:
        while True:
            with suppress(psutil.NoSuchProcess):
                worker = worker or psutil.Process(worker_id)
                limits.enforce(worker.memory_info().rss, limits.workbook_memory(size), _MEMORY)
                limits.enforce(
                    int(sum(worker.cpu_times()[:2])),
                    limits.workbook_cpu_seconds(size),
                    "CPU seconds to read it, for a workbook of its size",
                )
            with suppress(subprocess.TimeoutExpired):
                return child.communicate(timeout=_SECONDS_BETWEEN_LOOKS)[0]
    finally:
        if worker and child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                worker.kill()


def _corrupt(error: object) -> Refusal:
    problem = f"It is not a readable workbook: {first_line(error)}."
    return Refusal(Cause.CORRUPT, problem, FETCH_AGAIN)
