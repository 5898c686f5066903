"""A text file's content as UTF-8, unpacked if need be."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.readers import limits
from taxi_assets.readers.source_file import FETCH_AGAIN

# Each compression's suffix, its name in Arrow, and how its files begin.
COMPRESSIONS = {
    ".gz": ("gzip", rb"\x1f\x8b"),
    ".bz2": ("bz2", rb"BZh[1-9]"),
    ".zst": ("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
}
_JSON_START = re.compile(rb"""(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*([\[{"\d-]|null|true|false))""")
XML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<[?!\w]")
# The fewest bytes that trips have, on average, for each of these marks. A time alone takes more.
_BYTES_FOR_A_MARK = {"\n": 10, "\r": 10}
_BYTES_FOR_A_JSON_MARK = {"{": 10, "[": 10, ",": 4}
_BYTES_FOR_AN_XML_MARK = {"<": 7}


class TextReader:
    """Refuses a flood of tiny lines or values as it is read, before a parser spends time on it."""

    def __init__(self, stream: pa.NativeFile, marks: dict[str, int]) -> None:
        self._stream = stream
        self._marks = marks
        self._too_short = 0

    def read(self, size: int) -> bytes:
        text: bytes = self._stream.read(size)
        codes = np.frombuffer(text, np.uint8)
        too_short = [0]
        for mark, least_bytes in self._marks.items():
            # Trips have some short stretches too, so only a block that is short on average counts.
            if ord(mark) in text and np.count_nonzero(codes == ord(mark)) > len(text) / least_bytes:
                lengths = np.diff(np.flatnonzero(codes == ord(mark)))
                too_short.append(int(np.count_nonzero(lengths < least_bytes)))
        self._too_short += max(too_short)
        limits.enforce(self._too_short, limits.EMPTY_LINES, "lines or values too short for a trip")
        return text


class TextStream:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            self.packed_suffix = packed_suffix(stream.read(4))
        self.encoding, self._marks = "utf-8", _BYTES_FOR_A_MARK
        with self.open() as (stream, _):
            # By its byte-order mark or its zero bytes. A byte that is not UTF-8 is kept as `\xNN`.
            self.encoding = json.detect_encoding(stream.read(4)).removesuffix("-sig")
        with self.open() as (stream, _):
            self.head: bytes = stream.read(4 * limits.LINE_BYTES)
        if _JSON_START.match(self.head):
            self._marks = _BYTES_FOR_A_MARK | _BYTES_FOR_A_JSON_MARK
        elif XML_START.match(self.head):
            self._marks = _BYTES_FOR_A_MARK | _BYTES_FOR_AN_XML_MARK
        if b"\0" in self.head[:4096]:
            raise _not_text("It is not text in UTF-8 or UTF-16.")

    def blocks(self, size: int) -> Iterator[bytes]:
        """All of the text, without a byte-order mark."""
        unpacked, packed = 0, self.path.stat().st_size
        with self.open() as (stream, _):
            while block := stream.read(size):
                yield block if unpacked else block.removeprefix(codecs.BOM_UTF8)
                unpacked += len(block)
                limits.enforce_unpacked(unpacked, packed)

    @contextmanager
    def open(self) -> Iterator[tuple[TextReader, pa.NativeFile]]:
        """The text, and the file beneath it."""
        compression = COMPRESSIONS[self.packed_suffix][0] if self.packed_suffix else None
        with pa.OSFile(str(self.path)) as file:
            try:
                stream = pa.input_stream(file, compression=compression)
                text = pa.transcoding_input_stream(stream, self.encoding, "utf-8")
                yield TextReader(text, self._marks), file
            except UnicodeError as error:
                raise _not_text(f"It begins as {self.encoding}, but {first_line(error)}.") from None
            except OSError as error:
                if error.errno or not compression:
                    raise
                cause = Cause.CUT_SHORT if "Truncated" in str(error) else Cause.CORRUPT
                problem = (
                    f"Its {compression} data is corrupt or only partly received: "
                    f"{first_line(error)}."
                )
                raise Refusal(cause, problem, FETCH_AGAIN) from None


def packed_suffix(start: bytes) -> str:
    """The suffix of the compression that a file's first bytes show, if any."""
    return next((end for end, (_, mark) in COMPRESSIONS.items() if re.match(mark, start)), "")


def _not_text(problem: str) -> Refusal:
    return Refusal(Cause.ENCODING, problem, "Save it as UTF-8 and load it again.")
