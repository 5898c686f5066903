"""A text file's content as UTF-8, unpacked if need be."""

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

_GZIP_MARK = b"\x1f\x8b"
_JSON_START = re.compile(rb"""(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*([\[{"\d-]|null|true|false))""")
# The fewest bytes that trips have, on average, for each of these marks. A time alone takes more.
_BYTES_FOR_A_MARK = {"\n": 10, "\r": 10}
_BYTES_FOR_A_JSON_MARK = _BYTES_FOR_A_MARK | {"{": 10, "[": 10, ",": 4}


class TextReader:
    """Refuses a flood of tiny lines or values as it is read, before a parser spends time on it."""

    def __init__(self, stream: pa.NativeFile, is_json: bool) -> None:
        self._stream = stream
        self._marks = _BYTES_FOR_A_JSON_MARK if is_json else _BYTES_FOR_A_MARK
        self._surplus = 0

    def read(self, size: int) -> bytes:
        text: bytes = self._stream.read(size)
        codes = np.frombuffer(text, np.uint8)
        surpluses = [
            int(np.count_nonzero(codes == ord(mark))) - len(text) // least_bytes
            for mark, least_bytes in self._marks.items()
            if ord(mark) in text
        ]
        self._surplus += max([0, *surpluses])
        limits.enforce(self._surplus, limits.EMPTY_LINES, "lines or values too short for a trip")
        return text


class TextStream:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            self.packed = stream.read(2) == _GZIP_MARK
        self._encoding, self._is_json = "utf-8", False
        with self.open() as (stream, _):
            # By its byte-order mark or its zero bytes. A byte that is not UTF-8 is kept as `\xNN`.
            self._encoding = json.detect_encoding(stream.read(4)).removesuffix("-sig")
        with self.open() as (stream, _):
            self.head: bytes = stream.read(4 * limits.LINE_BYTES)
        self._is_json = bool(_JSON_START.match(self.head))
        if b"\0" in self.head[:4096]:
            raise _not_text("It is not text in UTF-8 or UTF-16.")

    @contextmanager
    def open(self) -> Iterator[tuple[TextReader, pa.NativeFile]]:
        """The text, and the file beneath it."""
        with pa.OSFile(str(self.path)) as file:
            try:
                stream = pa.input_stream(file, compression="gzip" if self.packed else None)
                text = pa.transcoding_input_stream(stream, self._encoding, "utf-8")
                yield TextReader(text, self._is_json), file
            except UnicodeError as error:
                raise _not_text(
                    f"It begins as {self._encoding}, but {first_line(error)}."
                ) from None
            except OSError as error:
                if error.errno or not self.packed:
                    raise
                cause = Cause.CUT_SHORT if "Truncated" in str(error) else Cause.CORRUPT
                problem = f"Its gzip data is corrupt or only partly received: {first_line(error)}."
                raise Refusal(cause, problem, FETCH_AGAIN) from None


def _not_text(problem: str) -> Refusal:
    return Refusal(Cause.ENCODING, problem, "Save it as UTF-8 and load it again.")
