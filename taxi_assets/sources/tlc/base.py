"""What a load asks of the TLC, wherever its files come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.months import may_be_unpublished

ZONE_LOOKUP = "../misc/taxi_zone_lookup.csv"
ZONE_SHAPES = "../misc/taxi_zones.zip"
MONTHLY_REPORT_FILE = "../misc/data_reports_monthly.csv"  # in a mirror; the TLC has it elsewhere


@dataclass(frozen=True)
class Published:
    name: str
    location: str  # without credentials
    version: str  # changes when the file does; empty if the server does not say
    size: int | None


class Tlc(ABC):
    location: str

    @abstractmethod
    def look(
        self, contract: Contract, month: str, *, one_of_many: bool = False
    ) -> Published | None:
        """Ask if a month is published. None can also mean blocked: the CDN answers 403 to both."""

    @abstractmethod
    def download(self, name: str, folder: Path, known: Sequence[str] = ()) -> Published:
        """Fetch a file, named relative to the trip data, unless its version is among `known`."""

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

    def latest(self, contract: Contract) -> str:
        for month in reversed(contract.months[-13:]):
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
