"""What all sources have in common: each writes raw files, and keeps no state.

A source's position is read from the extracts that are safely in Bronze, so it cannot run ahead.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

from taxi_assets import sql
from taxi_assets.contracts.source import from_environment
from taxi_assets.errors import Cause, Refusal
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.storage.files import link_or_copy
from taxi_assets.storage.objects import Place

Window = tuple[str, str]  # first and last value, both included, as the user typed them


@dataclass(frozen=True)
class Extract:
    path: Place  # on this disk while it is new; afterwards, wherever Bronze is
    location: str  # without credentials
    watermark_start: str | None
    watermark_end: str | None
    details: dict[str, Any]  # for the manifest, and for the source to find its position in
    # Once it is in Bronze:
    file_hash: str = ""
    rows: int = 0
    is_in_core: bool = False

    def on_this_disk(self, folder: Path) -> Path:
        if isinstance(self.path, Path):
            return self.path
        copy = folder / f"{self.file_hash}.parquet"
        if not copy.exists():
            link_or_copy(self.path, copy)
        return copy


class Extractor(ABC):
    @abstractmethod
    def has_news(self, earlier: Sequence[Extract]) -> bool:
        """Cheaply, whether `extract` may find anything."""

    @abstractmethod
    def extract(
        self, earlier: Sequence[Extract], folder: Path, window: Window | None
    ) -> Iterator[Extract | Refusal]:
        """What is new, or else all of `window`. A refusal among them reports a loss.

        The caller adds each file to `earlier` once it is kept, and stops at one that is not.
        """


@contextmanager
def duckdb_for(settings: Settings, reporter: Reporter, folder: Path) -> Iterator[sql.Duck]:
    """With half of the memory limit, since intake works on each file while this is open."""
    with (
        sql.connect(folder / "spill", settings.memory_limit_mb // 2) as db,
        reporter.on_stop(db.interrupt),
    ):
        yield db


def secrets_from(variables: dict[str, str]) -> dict[str, str]:
    """The same names, each with the value of its variable."""
    values = {name: from_environment(variable) or "" for name, variable in variables.items()}
    if unset := [variables[name] for name, value in values.items() if not value]:
        raise Refusal(
            Cause.UNREACHABLE, f"{unset[0]} is not set.", "Set it in the environment, or in .env."
        )
    return values


def without_secrets(error: object, secrets: Iterable[str]) -> str:
    said = str(error)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        for spelling in (secret, quote(secret, safe=""), quote_plus(secret)):
            said = said.replace(spelling, "***")
    return said


def emptied() -> Refusal:
    """The refusal for a full source with no rows, which usually means a fault upstream."""
    return Refusal(
        Cause.EMPTY,
        "The source has no rows at all, so what it gave before was left as it is.",
        "If that should go, take it out with `taxi unload`.",
    )


def bad_window(window: Window, expected: str) -> Refusal:
    return Refusal(
        Cause.BAD_REQUEST,
        f"{'..'.join(window)} is not a window of {expected}.",
        "Give FROM..TO, both included.",
    )
