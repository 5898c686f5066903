"""What the readers of all formats have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from taxi_assets import sql
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers.header import Header, Schema
from taxi_assets.readers.raw_rows import RawRows
from taxi_assets.runtime.reporter import Reporter

FETCH_AGAIN = "Download or export it again, and load the new copy."
# How much a file must show before a guess about all of its rows may rest on it.
LEAST_ROWS = 2  # one row may be a typo
_NOISE = 0.01


@dataclass(frozen=True)
class Reading:
    """How to read a file's rows."""

    db: sql.Duck
    batch_id: int
    header: Header
    pickup: str
    target: Path  # where the raw rows go, if the file must be rewritten
    max_rows: int | None
    accept_cut_short: bool  # if that is waived, or if only its first rows are wanted
    reporter: Reporter
    label: str


class SourceFile(ABC):
    """A file whose format and column names are known."""

    suffix: str
    schema: Schema
    rows_by_part: dict[str, int] | None = None  # for a folder of parts, once it has been read
    decision: str | None = None  # what was chosen in opening it, in words
    # Set if it has trips that `read` would pass over. Only a file that is loaded already may.
    passed_over: Refusal | None = None

    @abstractmethod
    def read(self, reading: Reading) -> RawRows: ...

    def typed_zones(self, position: int) -> set[str]:
        """The zone that a column's type names, or `""`, in each part. Text has its own labels."""
        return {""}


def no_rows() -> Refusal:
    return Refusal(Cause.EMPTY, "It is empty: it has no rows.", FETCH_AGAIN)


def is_noise(rows: int, among: int) -> bool:
    """Whether these few rows may be mistakes, beside so many that say otherwise."""
    return rows < LEAST_ROWS or rows <= _NOISE * among
