"""What the API and database sources have in common: each writes raw files, and keeps no state.

A source's position is read from the extracts that are safely in Bronze, so it cannot run ahead.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taxi_assets.errors import Cause, Refusal
from taxi_assets.object_storage import Place

Window = tuple[str, str]  # first and last value, both included, as the user typed them


@dataclass(frozen=True)
class Extract:
    path: Place  # on this disk while it is new; afterwards, wherever Bronze is
    location: str  # without credentials
    watermark_start: str | None
    watermark_end: str | None
    details: dict[str, Any]  # for the manifest, and for the source to find its position in


class Extractor(ABC):
    @abstractmethod
    def has_news(self, earlier: Sequence[Extract]) -> bool:
        """Cheaply, whether `extract` would find anything."""

    @abstractmethod
    def extract(
        self, earlier: Sequence[Extract], folder: Path, window: Window | None
    ) -> Iterator[Extract]:
        """What is new, or else all of `window`. The caller stops at a file that it cannot keep."""


def bad_window(window: Window, expected: str) -> Refusal:
    return Refusal(
        Cause.BAD_REQUEST,
        f"{'..'.join(window)} is not a window of {expected}.",
        "Give FROM..TO, both included.",
    )
