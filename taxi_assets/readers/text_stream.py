"""A text file's content as UTF-8, unpacked if need be."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.readers import limits
from taxi_assets.readers.source_file import FETCH_AGAIN

_GZIP_MARK = b"\x1f\x8b"


class TextStream:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            self.packed = stream.read(2) == _GZIP_MARK
        self._encoding = "utf-8"
        with self.open() as (stream, _):
            # By its byte-order mark or its zero bytes. A byte that is not UTF-8 is kept as `\xNN`.
            self._encoding = json.detect_encoding(stream.read(4)).removesuffix("-sig")
        with self.open() as (stream, _):
            self.head: bytes = stream.read(4 * limits.LINE_BYTES)
        if b"\0" in self.head[:4096]:
            raise _not_text("It is not text in UTF-8 or UTF-16.")

    @contextmanager
    def open(self) -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
        """The text, and the file beneath it."""
        with pa.OSFile(str(self.path)) as file:
            try:
                stream = pa.input_stream(file, compression="gzip" if self.packed else None)
                yield pa.transcoding_input_stream(stream, self._encoding, "utf-8"), file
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
