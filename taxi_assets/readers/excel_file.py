"""Excel workbooks. A sheet is written as CSV, a line for each row, and then read as any CSV is."""

import csv
import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import TextIO

from python_calamine import CalamineError, CalamineWorkbook

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.readers import limits
from taxi_assets.readers.csv_file import CsvFile
from taxi_assets.readers.header import Schema
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.source_file import FETCH_AGAIN, Reading, SourceFile, no_rows


class ExcelFile(SourceFile):
    suffix = ".xlsx"

    def __init__(self, path: Path, contracts: Collection[Contract]) -> None:
        sheets: dict[str, CsvFile] = {}
        refusal = no_rows()
        try:
            _enforce_limits(path)
            with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
                for number, name in enumerate(workbook.sheet_names):
                    text = _write_sheet(workbook, name, path.with_name(f"sheet{number}.csv"))
                    try:
                        sheets[name] = CsvFile(text, contracts, None)
                    except Refusal as not_trips:
                        refusal = refusal if not_trips.cause == Cause.EMPTY else not_trips
        except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
            problem = f"It is not a readable .xlsx workbook: {first_line(error)}."
            raise Refusal(Cause.CORRUPT, problem, FETCH_AGAIN) from None
        if len(sheets) > 1:
            raise Refusal(
                Cause.AMBIGUOUS,
                f"Several of its sheets have trip columns: {', '.join(sheets)}.",
                "Save each sheet that you want as a file of its own.",
            )
        if not sheets:
            raise refusal
        (self._sheet,) = sheets.values()
        self.schema = Schema(self._sheet.schema.names, ("cell",) * len(self._sheet.schema.names))

    def read(self, reading: Reading) -> RawRows:
        return self._sheet.read(reading)


class _OneLineEach:
    """Keeps line numbers equal to row numbers, by flattening a cell's line breaks."""

    def __init__(self, target: TextIO) -> None:
        self._target = target

    def write(self, row: str) -> None:
        self._target.write(row[:-2].replace("\r", " ").replace("\n", " ") + "\n")


def _write_sheet(workbook: CalamineWorkbook, name: str, target: Path) -> Path:
    sheet = workbook.get_sheet_by_name(name)
    with target.open("w", encoding="utf-8", newline="") as out:
        if sheet.start:
            csv.writer(_OneLineEach(out)).writerows(sheet.iter_rows())
    return target


def _enforce_limits(path: Path) -> None:
    """The reader holds a sheet's whole rectangle in memory, however few of its cells are used."""
    with zipfile.ZipFile(path) as archive:
        limits.enforce_unpacked(
            sum(part.file_size for part in archive.infolist()), path.stat().st_size
        )
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            columns, rows, tail = 26, 1, b""
            with archive.open(name) as stream:
                while block := stream.read(8 << 20):
                    text, tail = tail + block, block[-20:]
                    for letters in set(re.findall(rb' r="([A-Z]{2,3})\d', text)):
                        columns = max(
                            columns, sum((c - 64) * 26**n for n, c in enumerate(letters[::-1]))
                        )
                    rows = max([rows, *map(int, re.findall(rb'row r="(\d{1,9})"', text))])
            limits.enforce(columns * rows, limits.SHEET_CELLS, "cells in a sheet")
