"""Reference data from the TLC: the zones' names and shapes, and its own monthly totals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Refusal, TaxiError
from taxi_assets.runtime.worker import Worker
from taxi_assets.sources.tlc.base import MONTHLY_REPORT_FILE, ZONE_LOOKUP, ZONE_SHAPES, Tlc
from taxi_assets.sources.tlc.reference import read_monthly_report, read_zone_lookup
from taxi_assets.stages.fleet_months import refresh_fleet_months
from taxi_assets.storage.files import bytes_if_there, link_or_copy, write_whole
from taxi_assets.warehouse.base import Warehouse
from taxi_assets.warehouse.small_tables import MONTHLY_REPORT, REPORTED_FIGURES, ZONES

ALL_FILES = (ZONE_LOOKUP, ZONE_SHAPES, MONTHLY_REPORT_FILE)


@dataclass(frozen=True)
class Reference:
    """Hold the lock named "reference", so that months side by side fetch each file once."""

    worker: Worker
    warehouse: Warehouse

    def missing(self, contract: Contract, month: str) -> list[str]:
        """The report counts as missing until it reaches the month."""
        is_there = {
            ZONE_LOOKUP: bool(self.warehouse.rows_of(ZONES)),
            ZONE_SHAPES: self.worker.settings.zone_shapes.exists(),
            MONTHLY_REPORT_FILE: not contract.reported_as or self._last_reported() >= month,
        }
        return [name for name in ALL_FILES if not is_there[name]]

    def fetch(self, tlc: Tlc, names: Sequence[str]) -> dict[str, str]:
        """Returns why each file that failed did so. What was there before it is then unchanged."""
        failed = {}
        for name in names:
            folder = self.worker.scratch.new_folder()
            try:
                location = tlc.download(name, folder).location
            except Refusal as refusal:
                failed[name] = refusal.problem
                continue
            if problem := self._keep(name, folder / Path(name).name):
                failed[name] = f"{location} was not taken. {problem}"
        if MONTHLY_REPORT_FILE in failed and (
            why := self._take_saved_report(failed.pop(MONTHLY_REPORT_FILE))
        ):
            failed[MONTHLY_REPORT_FILE] = why
        return failed

    def _take_saved_report(self, why_not_fetched: str) -> str | None:
        """The TLC's site may refuse all but a browser. Returns what is still wrong."""
        place = self.worker.settings.saved_report
        if place.is_file():
            copy = self.worker.scratch.new_folder() / place.name
            link_or_copy(place, copy)
            try:
                rows = read_monthly_report(copy, REPORTED_FIGURES)
            except TaxiError as problem:
                return f"{place} was not taken. {problem}"
            if max(row["report_month"] for row in rows) > self._last_reported():
                return self._keep(MONTHLY_REPORT_FILE, copy)
        return f"{why_not_fetched} Download it in a browser, and save it as {place}."

    def is_news(self, why_the_report_failed: str) -> bool:
        """A backfill would otherwise say the same for each month."""
        said = self.worker.settings.saved_report.with_name("last_failure.txt")
        words = f"{why_the_report_failed} It reaches {self._last_reported()}.".encode(
            errors="replace"
        )
        if bytes_if_there(said) == words:
            return False
        write_whole(said, words, durable=False)
        return True

    def _last_reported(self) -> str:
        months = (row["report_month"] for row in self.warehouse.rows_of(MONTHLY_REPORT))
        return str(max(months, default=""))

    def _keep(self, name: str, file: Path) -> str | None:
        try:
            if name == ZONE_SHAPES:
                from taxi_assets.geography.shapes import read_shapes

                read_shapes(file)
            elif name == ZONE_LOOKUP:
                rows = read_zone_lookup(file)
            else:
                rows = read_monthly_report(file, REPORTED_FIGURES)
        except TaxiError as problem:
            return str(problem)
        if name == ZONE_SHAPES:
            link_or_copy(file, self.worker.settings.zone_shapes)
        elif name == ZONE_LOOKUP:
            self.warehouse.replace_rows(ZONES, rows)
        else:
            self.warehouse.replace_rows(MONTHLY_REPORT, rows)
            refresh_fleet_months(self.worker.locks, self.warehouse)
        return None
