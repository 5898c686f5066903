"""Delimited text files: finding the header, and reading the rows below it."""

import csv
import os
import re
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice, pairwise
from pathlib import Path

from taxi_assets.contracts.entity import AnyContract, fleets_among
from taxi_assets.contracts.model import Contract, plain_name
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers import limits
from taxi_assets.readers.csv_blocks import BlockParser, blocks
from taxi_assets.readers.header import Schema, best_fitting, lacking_columns
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.rows_writer import Rows, write_raw_rows
from taxi_assets.readers.source_file import Reading, SourceFile, no_rows
from taxi_assets.readers.text_stream import TextStream

_DELIMITERS = ",;\t|"
_LINE_END = re.compile(rb"\r\n|\r|\n")
_TITLE_LINES = 100
_CLOCK = re.compile(r"\d:\d\d")
# A time of day that is not midnight, a spreadsheet's day count, or a count since 1970.
_MOMENT = re.compile(r"(?<![\d:])(?!0?0:00(:00)?$)\d\d?:\d\d|^[345]\d{4}[.,]\d{3}|^1\d{9}")


class CsvFile(SourceFile):
    def __init__(
        self, path: Path, contracts: Collection[AnyContract], delimiter: str | None
    ) -> None:
        self._text = TextStream(path)
        self.suffix = ".csv" + self._text.packed_suffix
        self._find_header(self._text.head, contracts, (delimiter or "") + _DELIMITERS)
        self._text.head = b""  # a folder keeps thousands of parts open

    def read(self, reading: Reading) -> RawRows:
        parser = BlockParser(self._delimiter, self.schema.names, reading)
        size = self._text.path.stat().st_size

        def parsed() -> Iterator[Rows]:
            waiting: deque[Future[Rows]] = deque()
            ahead, unpacked, position = min(4, os.cpu_count() or 1), 0, 0
            with (
                self._text.open() as (stream, file),
                reading.reporter.progress(f"Reading {reading.label}", size, "B") as advance,
                ThreadPoolExecutor(ahead) as pool,
            ):
                stream.read(self._header_bytes)
                for block in blocks(stream):
                    unpacked += len(block)
                    limits.enforce_unpacked(unpacked, size)
                    advance(file.tell() - position)
                    position = file.tell()
                    waiting.append(pool.submit(parser.parse, block))
                    if len(waiting) > ahead:
                        yield waiting.popleft().result()
                while waiting:
                    yield waiting.popleft().result()

        return write_raw_rows(parsed(), reading, lines_above=self._header_lines)

    def _find_header(
        self, head: bytes, contracts: Collection[AnyContract], delimiters: str
    ) -> None:
        spellings = {spelling for one in contracts for spelling in one.columns_by_spelling}

        def known(names: list[str]) -> int:
            # Most of these lines are rows, whose numbers are not worth a closer look.
            return sum(plain_name(name) in spellings for name in names if not name[:1].isdigit())

        raw_lines = _LINE_END.split(head, _TITLE_LINES)[:_TITLE_LINES]
        limits.enforce(max(map(len, raw_lines)), limits.LINE_BYTES, "bytes in a line")
        lines = [line.decode(errors="replace").lstrip("\ufeff") for line in raw_lines]
        if not any(re.search(r"\w", line) for line in lines):
            raise no_rows()
        if any(line.startswith('"') and '" "' in line for line in lines):
            delimiters += " "  # as R's write.table separates its quoted names
        readings = [
            (number, delimiter, next(csv.reader([line], delimiter=delimiter), []))
            for number, line in enumerate(lines, 1)
            for delimiter in delimiters
            if delimiter in line
        ]
        # A title or a note may happen to hold a column name, so the line with most of them wins.
        header = max(readings, key=lambda found: known(found[2]), default=None)
        if not (fleets := fleets_among(contracts)):
            # An entity may name one column or none, so the widest line decides among equals.
            header = max(
                readings,
                key=lambda found: (known(found[2]), sum(map(bool, found[2]))),
                default=(1, ",", next(csv.reader(lines[:1])) or [""]),
            )
        elif header is None or known(header[2]) < 2:
            if any(known(re.split(r"\W+", line)) >= 3 for line in lines):
                raise _other_delimiter()
            raise _no_known_header([fields for _, _, fields in readings], fleets)
        self._header_lines, self._delimiter, names = header
        while len(names) > 1 and not names[-1].strip():
            names.pop()
        above = [fields for number, _, fields in readings if number < self._header_lines]
        if fleets and any(_is_like_a_trip(fields, len(names)) for fields in above):
            self.passed_over = Refusal(
                Cause.SCHEMA,
                f"It has rows above its header, which is on line {self._header_lines}.",
                "Move the header above them or, if they are no trips, remove them, and load it "
                "again.",
            )
        ends = [end.end() for end in islice(_LINE_END.finditer(head), self._header_lines)]
        if len(ends) < self._header_lines and not self.passed_over:
            raise no_rows()
        self._header_bytes = ends[-1] if len(ends) == self._header_lines else len(head)
        below = [
            fields
            for number, delimiter, fields in readings
            if number > self._header_lines and delimiter == self._delimiter
        ]
        if _has_row_names(names, below, fleets):
            names.insert(0, "")
        limits.enforce(len(names), limits.COLUMNS, "columns")
        self.schema = Schema(tuple(name.strip() for name in names), ("text",) * len(names))


def has_rows_like_trips(path: Path, width: int) -> bool:
    """Whether a file of commas, with or without a header, begins with any."""
    lines = TextStream(path).head.decode(errors="replace").split("\n")
    return any(_is_like_a_trip(fields, width) for fields in csv.reader(lines))


def _is_like_a_trip(fields: list[str], width: int) -> bool:
    """A title may have a time or a few numbers. A trip has a time, and many."""
    numbers = [field.strip() for field in fields if re.search(r"\d", field)]
    return len(numbers) >= min(5, max(2, width // 2)) and any(map(_MOMENT.search, numbers))


def _has_row_names(
    names: list[str], rows: list[list[str]], contracts: Collection[Contract]
) -> bool:
    """R begins each row with its name, and gives that column no place in the header.

    Rows with a surplus field at the end are as long, but have their times in place.
    """
    times = {
        spelling
        for contract in contracts
        for spelling, name in contract.columns_by_spelling.items()
        if contract.columns[name].kind == "time"
    }
    places = [at for at, name in enumerate(names) if plain_name(name) in times]

    def clocks(fields: list[str]) -> int:
        return sum(bool(_CLOCK.search(fields[at])) for at in places)

    shifted = sum(len(row) == len(names) + 1 and clocks(row[1:]) > clocks(row) for row in rows)
    return shifted * 2 > len(rows)


def _other_delimiter() -> Refusal:
    return Refusal(
        Cause.DELIMITER,
        "Its header is not separated by commas, semicolons, tabs or bars.",
        "Set TAXIPIPELINE_CSV_DELIMITER to its separator and run "
        "`taxi quarantine release {batch}`.",
    )


def _no_known_header(lines: list[list[str]], contracts: Collection[Contract]) -> Refusal:
    for names, row in pairwise(lines):
        are_words = not any(re.match(r"\W*\d", name) for name in names)
        if are_words and 3 <= len(names) <= len(row):
            return lacking_columns(names, best_fitting(names, contracts)[0])
    return Refusal(
        Cause.SCHEMA,
        f"None of its first {_TITLE_LINES} lines is a header with trip columns.",
        "Check that it is a file of trips, saved with its header.",
    )
