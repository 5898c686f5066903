"""Parsing delimited text a block at a time, keeping every row's line number.

A block in which each line is one well-formed row goes straight through Arrow's parser. In any
other block the lines are first sorted into rows, blanks, repeated headers and malformed lines.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from taxi_assets.contracts.model import plain_name
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers import limits
from taxi_assets.readers.rows_writer import Rows
from taxi_assets.readers.source_file import Reading
from taxi_assets.readers.text_stream import TextReader

BLOCK_BYTES = 8 << 20
_LINES_IN_A_VALUE = 20
_LF, _CR = b"\n\r"
Mask = npt.NDArray[np.bool_]


def blocks(stream: TextReader) -> Iterator[bytes]:
    """Whole lines at a time; only the last block may lack its line end."""
    rest = b""
    while fresh := stream.read(BLOCK_BYTES):
        # A final CR may be half of a CRLF.
        cut = fresh.rfind(b"\n") + 1 or fresh.rfind(b"\r", 0, -1) + 1
        if cut:
            cut = _outside_quotes(fresh, cut)
            yield b"".join((rest, memoryview(fresh)[:cut]))
            rest = b""
        rest += fresh[cut:]
        if len(rest) > (_LINES_IN_A_VALUE + 1) * limits.LINE_BYTES:
            limits.enforce(len(rest), limits.LINE_BYTES, "bytes in a line")
    if rest:
        yield rest


def _outside_quotes(text: bytes, cut: int) -> int:
    """Move a cut back before a quoted value that runs over several lines, if it falls in one."""
    end = cut
    for _ in range(_LINES_IN_A_VALUE):
        start = text.rfind(b"\n", 0, end - 1) + 1
        if not start:
            break
        line = text[start:end]
        if line.count(b'"') % 2:
            # An opening quote follows a separator; a closing one follows the value.
            opens = re.search(rb'(^|[,;\t|])"([^"]|"")*$', line)
            return start if opens else cut
        end = start
    return cut


class BlockParser:
    def __init__(self, delimiter: str, names: Sequence[str], reading: Reading) -> None:
        self._delimiter = delimiter
        self._names = names
        self._reading = reading
        self._mark = mark = f"\\x{ord(delimiter):02x}"
        field = f'(?:"(?:[^"]|"")*"[^{mark}\\n]*|[^"{mark}\\n][^{mark}\\n]*|)'
        self._fields = f"{field}(?:{mark}{field}){{{len(names) - 1}}}"
        self._whole_row = f'^({self._fields})(?:{mark}(?: *|""))*$'

    def parse(self, block: bytes) -> Rows:
        return self._parse_regular(block) or self._parse_irregular(block)

    def _parse_regular(self, block: bytes) -> Rows | None:
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == _LF)
        if block[-1] != _LF or np.diff(ends, prepend=0).max() > limits.LINE_BYTES:
            return None
        width = self._width(block[: ends[0]].decode(errors="replace"))
        try:
            table = self._to_table(block, width)
        except pa.ArrowInvalid:
            return None
        surplus = table.columns[len(self._reading.header.positions) :]
        if len(table) != len(ends) or any(column.null_count < len(table) for column in surplus):
            return None
        pickup = table[self._reading.pickup]
        if pickup.null_count or not _all_begin_with_a_digit(pickup):
            return None  # perhaps a row of empty fields, or a repeated header
        return Rows.one_per_line(table.select(list(self._reading.header.positions)))

    def _parse_irregular(self, block: bytes) -> Rows:
        lines = split_lines(block)
        limits.enforce(
            pc.max(pc.binary_length(lines)).as_py(), limits.LINE_BYTES, "bytes in a line"
        )
        # Surplus empty fields tend to be on every line, and are cheaper to parse than to cut off.
        width = self._width(lines[len(lines) // 2].as_py())
        padding = self._mark * (width - len(self._names))
        exact = _matches(lines, f"^{self._fields}{padding}$")
        whole = exact.copy()
        whole[~exact] = _matches(lines.filter(~exact), self._whole_row)
        skipped = self._blanks_and_headers(lines)
        lines = self._join_quoted_lines(lines, whole, skipped)
        if block[-1] not in (_LF, _CR) and not (whole[-1] or skipped[-1]):
            self._refuse_if_cut_short(lines[-1].as_py())
        whole &= ~skipped
        uneven = whole & ~exact
        if uneven.any():
            padded = "\\1" + self._delimiter.replace("\\", "\\\\") * (width - len(self._names))
            evened = pc.replace_substring_regex(lines.filter(uneven), self._whole_row, padded)
            lines = pc.replace_with_mask(lines, uneven, evened)
        table = self._to_table(_join_lines(lines.filter(whole)), width)
        kept = np.flatnonzero(~skipped)
        is_row = whole[kept]
        if not is_row.all():
            table = table.take(pa.array(np.cumsum(is_row) - 1, mask=~is_row))
        malformed = lines.take(pa.array(kept, mask=is_row))
        return Rows(table.append_column("malformed_line", malformed), kept, len(lines))

    def _split(self, line: str) -> list[str]:
        return next(csv.reader(io.StringIO(line, newline=""), delimiter=self._delimiter), [])

    def _width(self, line: str) -> int:
        return min(max(len(self._split(line)), len(self._names)), len(self._names) + 50)

    def _to_table(self, text: bytes | pa.Buffer, width: int) -> pa.Table:
        """The contract's columns, followed by any surplus fields."""
        wanted = {position: name for name, position in self._reading.header.positions.items()}
        names = [wanted.get(position, str(position)) for position in range(width)]
        types = dict.fromkeys([*wanted.values(), *names[len(self._names) :]], pa.string())
        if not len(text):
            return pa.schema(types).empty_table()
        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _blanks_and_headers(self, lines: pa.Array) -> Mask:
        skipped = _matches(lines, f'^[\\s"\\x1a\\x{{feff}}\\x{{a0}}{self._mark}]*$')
        known = [re.escape(self._names[at]) for at in self._reading.header.positions.values()]
        named = _matches(lines, f"(?i)({'|'.join(known)}).*({'|'.join(known)})")
        for line in pc.unique(lines.filter(named)).to_pylist():
            if self._is_header(line):
                skipped |= _mask(pc.equal(lines, line))
        return skipped

    def _is_header(self, line: str) -> bool:
        names = [plain_name(name) for name in self._split(line)]
        expected = [plain_name(name) for name in self._names]
        if names[: len(expected)] == expected and not any(names[len(expected) :]):
            return True
        if len(set(names) & set(expected) - {""}) >= 3:
            raise Refusal(
                Cause.SCHEMA,
                f"Further down it has another header, with other columns: {line[:200]!r}.",
                "Split it there into two files and load both.",
            )
        return False

    def _join_quoted_lines(self, lines: pa.Array, whole: Mask, skipped: Mask) -> pa.Array:
        """Make one row of the lines that a quoted value runs over, and mark them in the masks.

        A stray quote never swallows a line that is a row in itself.
        """
        odd = np.zeros_like(whole)
        odd[~whole] = _mask(pc.bit_wise_and(pc.count_substring(lines.filter(~whole), '"'), 1))
        firsts, lasts = np.flatnonzero(odd)[:-1], np.flatnonzero(odd)[1:]
        rows_before = np.cumsum(whole & ~skipped)
        near = (lasts - firsts < _LINES_IN_A_VALUE) & (rows_before[firsts] == rows_before[lasts])
        firsts, lasts = firsts[near], lasts[near]
        if not len(firsts):
            return lines
        spans = pa.ListViewArray.from_arrays(firsts, lasts - firsts + 1, lines)
        offsets = np.append(0, np.cumsum(lasts - firsts + 1))
        joined = pc.binary_join(pa.ListArray.from_arrays(offsets, spans.flatten()), "\n")
        taken = np.zeros(len(firsts), bool)
        for span in np.flatnonzero(_matches(joined, self._whole_row)):
            if not skipped[firsts[span]]:
                taken[span] = whole[firsts[span]] = True
                skipped[firsts[span] + 1 : lasts[span] + 1] = True
        begins = np.zeros_like(whole)
        begins[firsts[taken]] = True
        return pc.replace_with_mask(lines, begins, joined.filter(taken))

    def _refuse_if_cut_short(self, last_line: str) -> None:
        fields = len(self._split(last_line))
        too_few = fields < len(self._names) or last_line.count('"') % 2
        if too_few and not self._reading.accept_cut_short:
            raise Refusal(
                Cause.CUT_SHORT,
                f"It was only partly received: it ends in the middle of a line, after {fields} of "
                f"{len(self._names)} fields.",
                "Download or export it again, or run `taxi quarantine release {batch}` to load "
                "the rows that it has.",
            )


def split_lines(block: bytes) -> pa.Array:
    if _CR in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = block.removesuffix(b"\n").decode(errors="backslashreplace")
    return pc.split_pattern(pa.array([text]), "\n").flatten()


def _join_lines(lines: pa.Array) -> pa.Buffer:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()


def _all_begin_with_a_digit(values: pa.ChunkedArray) -> bool:
    extremes = pc.min_max(values).as_py()
    return bool(extremes["min"] >= "0" and extremes["max"] < ":")


def _matches(lines: pa.Array, pattern: str) -> Mask:
    return _mask(pc.match_substring_regex(lines, pattern))


def _mask(values: Any) -> Mask:
    return np.array(values.to_numpy(zero_copy_only=False), dtype=bool)
