"""What a load asks of the TLC, wherever its files come from."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.months import current_month, may_be_unpublished, month_range

ZONE_LOOKUP = "../misc/taxi_zone_lookup.csv"
ZONE_SHAPES = "../misc/taxi_zones.zip"
MONTHLY_REPORT_FILE = "../misc/data_reports_monthly.csv"  # in a mirror; the TLC has it elsewhere
# A Parquet file ends with the size, place and bounds of each column chunk.
ENDING_BYTES = 1 << 16


@dataclass(frozen=True)
class Published:
    name: str
    location: str  # without credentials
    version: str  # changes when the file does; empty if the server does not say
    size: int | None
    ending: str = ""  # for want of a version, a digest of its last bytes

    @property
    def stamp(self) -> str:
        """All that is known of which version it is."""
        return self.version or f"{self.size} {self.ending}"

    def is_still(self, version: str | None, size: int | None, ending: str | None) -> bool:
        """Whether nothing tells it from a file that was fetched before."""
        if self.version:
            return self.version == version
        return self.size in (None, size) and (not (self.ending and ending) or self.ending == ending)


def digest_of_ending(last_bytes: bytes) -> str:
    return hashlib.sha256(last_bytes).hexdigest()[:16]


def ending_of(path: Path) -> str:
    with path.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - ENDING_BYTES))
        return digest_of_ending(stream.read())


class Tlc(ABC):
    location: str
    # What a download that broke off, or the tick that asked for this run, saw of its month.
    last_seen: Published | None = None

    @abstractmethod
    def look(
        self, contract: Contract, month: str, *, one_of_many: bool = False
    ) -> Published | None:
        """Ask if a month is published. None can also mean blocked: the CDN answers 403 to both."""

    @abstractmethod
    def download(self, name: str, folder: Path, known: Sequence[str] = ()) -> Published:
        """Fetch a file, named relative to the trip data, unless its version is among `known`."""

    def on_offer(self, contract: Contract, month: str) -> Published | None:
        """After a download has failed, the version that it would have given, if any was seen."""
        with suppress(Refusal):
            if found := self.look(contract, month):
                return found
        seen = self.last_seen
        return seen if seen and seen.name.startswith(contract.official_name(month, "")) else None

    def month_name(self, contract: Contract, month: str) -> str:
        return contract.official_name(month)

    def download_month(
        self,
        contract: Contract,
        month: str,
        folder: Path,
        known: Sequence[str],
        known_published: str | None = None,
    ) -> Published:
        """`known_published` is a file fetched before. If that is refused too, we are blocked."""
        name = self.month_name(contract, month)
        try:
            # Do not wait for a block to end just to recheck a loaded month.
            return self._retry_while_blocked(
                lambda: self.download(name, folder, known), None if known else known_published
            )
        except Absent:
            if known or not may_be_unpublished(month):
                raise
            raise Refusal(
                Cause.NOT_PUBLISHED,
                f"The TLC has not published {contract.fleet} trips for {month} yet.",
                "A month appears about eight weeks after it ends; `taxi load latest` takes the "
                "newest there is.",
            ) from None

    def _retry_while_blocked(
        self, download: Callable[[], Published], known_published: str | None
    ) -> Published:
        return download()

    def latest(self, contract: Contract, until: str | None = None) -> str:
        for month in reversed(month_range(contract.first_month, until or current_month())[-13:]):
            if self.look(contract, month):
                return month
        raise Refusal(
            Cause.UNREACHABLE,
            f"{self.location} offers no {contract.fleet} month of the past year.",
            "It may be blocking requests: try later, or check TAXIPIPELINE_API_BASE_URL.",
        )


class Absent(Refusal):
    def __init__(self, problem: str, next_step: str) -> None:
        super().__init__(Cause.UNREACHABLE, problem, next_step)
