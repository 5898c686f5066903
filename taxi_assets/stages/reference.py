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
from taxi_assets.storage.files import link_or_copy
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
        reported = (row["report_month"] for row in self.warehouse.rows_of(MONTHLY_REPORT))
        is_there = {
            ZONE_LOOKUP: bool(self.warehouse.rows_of(ZONES)),
            ZONE_SHAPES: self.worker.settings.zone_shapes.exists(),
            MONTHLY_REPORT_FILE: not contract.reported_as or max(reported, default="") >= month,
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
        return failed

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
