"""Delimited text files: finding the header, and writing the rows below it to a text file."""

import csv
import os
import re
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers import limits
from taxi_assets.readers.csv_blocks import BlockParser, blocks
from taxi_assets.readers.header import Schema, known_count
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.readers.source_file import Reading, SourceFile, no_rows
from taxi_assets.readers.text_file import Rows, write_text_file
from taxi_assets.readers.text_stream import TextStream

_DELIMITERS = ",;\t|"
_LINE_END = re.compile(rb"\r\n|\r|\n")
_TITLE_LINES = 100


class CsvFile(SourceFile):
    def __init__(self, path: Path, contracts: Collection[Contract], delimiter: str | None) -> None:
        self._text = TextStream(path)
        self.suffix = ".csv.gz" if self._text.packed else ".csv"
        self._find_header(self._text.head, contracts, (delimiter or "") + _DELIMITERS)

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

        return write_text_file(parsed(), reading, lines_above=self._header_lines)

    def _find_header(self, head: bytes, contracts: Collection[Contract], delimiters: str) -> None:
        def known(names: list[str]) -> int:
            return max(known_count(names, contract) for contract in contracts)

        raw_lines = _LINE_END.split(head, _TITLE_LINES)[:_TITLE_LINES]
        limits.enforce(max(map(len, raw_lines)), limits.LINE_BYTES, "bytes in a line")
        lines = [line.decode(errors="replace").lstrip("\ufeff") for line in raw_lines]
        if not any(re.search(r"\w", line) for line in lines):
            raise no_rows()
        readings = [
            (number, delimiter, next(csv.reader([line], delimiter=delimiter), []))
            for number, line in enumerate(lines, 1)
            for delimiter in delimiters
            if delimiter in line
        ]
        # A title or a note may happen to hold a column name, so the line with most of them wins.
        headers = (found for found in readings if known(found[2]) >= 2)
        header = max(headers, key=lambda found: known(found[2]), default=None)
        if header is None:
            raise _no_header(any(known(re.split(r"\W+", line)) >= 3 for line in lines))
        self._header_lines, self._delimiter, names = header
        if len(lines) > self._header_lines:
            self._header_bytes = list(_LINE_END.finditer(head))[self._header_lines - 1].end()
        else:
            raise no_rows()
        while not names[-1].strip():
            names.pop()
        limits.enforce(len(names), limits.COLUMNS, "columns")
        self.schema = Schema(tuple(name.strip() for name in names), ("text",) * len(names))


def _no_header(names_are_there: bool) -> Refusal:
    if names_are_there:
        return Refusal(
            Cause.DELIMITER,
            "Its header is not separated by commas, semicolons, tabs or bars.",
            "Set TAXIPIPELINE_CSV_DELIMITER to its separator and run "
            "`taxi quarantine release {batch}`.",
        )
    return Refusal(
        Cause.SCHEMA,
        f"None of its first {_TITLE_LINES} lines is a header with trip columns.",
        "Check that it is a file of trips, saved with its header.",
    )
