"""mart.FleetMonth, which accounts for every row of a month, from the totals in the ledger."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

import sqlalchemy as sa

from taxi_assets.contracts.model import Contract, plain_name
from taxi_assets.ledger import tables
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.quality import Totals
from taxi_assets.ledger.records import Batch, Stage
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import days_of
from taxi_assets.runtime.locks import Locks
from taxi_assets.warehouse.base import Warehouse
from taxi_assets.warehouse.small_tables import FLEET_MONTHS, MONTHLY_REPORT, ROW_KINDS, Row

# A file is usually within 0.1% of the report, and was 2% over it while vendor 6 was left out.
REPORT_TOLERANCE = 0.05


def refresh_fleet_months(locks: Locks, warehouse: Warehouse) -> None:
    with locks.named("fleet-months"):
        ledger, report = warehouse.ledger, trips_per_day(warehouse.rows_of(MONTHLY_REPORT))
        months = totals_by_month(ledger)
        contracts = {
            fleet: next(reversed(recorded_contracts(ledger, fleet).values()))
            for fleet in {fleet for fleet, _ in months}
        }
        rows = [
            {"fleet": fleet, "source_month": month}
            | accounted(totals)
            | {"tlc_reported_trips": reported_trips(report, contracts[fleet], month)}
            for (fleet, month), totals in sorted(months.items())
        ]
        warehouse.replace_rows(FLEET_MONTHS, rows)


def totals_by_month(ledger: Ledger, **equal: object) -> dict[tuple[str, str], list[Totals]]:
    """By fleet and month. One that still has a batch from before totals were kept is left out."""
    batch, output = tables.batches.c, tables.stage_outputs.c
    in_core = (output.batch_id == batch.batch_id) & (output.stage == Stage.CORE)
    months: dict[tuple[str, str], list[Totals]] = defaultdict(list)
    incomplete = set()
    for fleet, month, facts in ledger.select(
        sa.select(batch.fleet, batch.source_month, output.facts)
        .outerjoin_from(tables.batches, tables.stage_outputs, in_core)
        .where(batch.is_current, *(batch[name] == value for name, value in equal.items()))
    ):
        if facts and facts.get("totals"):
            months[fleet, month] += map(Totals.model_validate, facts["totals"])
        else:
            incomplete.add((fleet, month))
    return {place: totals for place, totals in months.items() if place not in incomplete}


def accounted(totals: Sequence[Totals]) -> Row:
    """The columns of FleetMonth that follow from some batches' totals."""
    row: Row = {"rows_read": sum(one.rows for one in totals)}
    for kind, (count, prefix, _) in ROW_KINDS.items():
        row[count] = sum(one.rows for one in totals if one.kind == kind)
        for measure in ("revenue", "distance"):
            is_known = any(getattr(one, f"{measure}_with_spoiled") is not None for one in totals)
            of_kind = (getattr(one, measure) for one in totals if one.kind == kind)
            row[prefix + measure] = _sum(of_kind) if is_known else None
    trips = [one for one in totals if one.kind == "trip"]
    row["flagged_trips"] = sum(one.flagged for one in trips)
    row["undated_trips"] = sum(one.undated for one in trips)
    for measure in ("revenue", "distance"):
        whole = _sum(getattr(one, f"{measure}_with_spoiled") for one in trips)
        row[f"{measure}_left_out"] = None if row[measure] is None else whole - row[measure]
    return row


def trips_per_day(report: Iterable[Row]) -> dict[tuple[str, str], int]:
    return {
        (row["report_month"], plain_name(row["license_class"])): row["trips_per_day"]
        for row in report
    }


def reported_trips(
    report: dict[tuple[str, str], int], contract: Contract, month: str
) -> int | None:
    """None unless the report has every licence class of the fleet for that month."""
    classes = [name for name, last in contract.reported_as.items() if month <= (last or month)]
    figures = [report.get((month, plain_name(name))) for name in classes]
    if not figures or None in figures:
        return None
    return sum(filter(None, figures)) * len(days_of(month))


def gap_from_report(batches: Iterable[Batch], reported: int | None) -> float | None:
    """The share by which the official file exceeds the TLC's figure, if both are known."""
    rows = sum(batch.rows for batch in batches if batch.is_whole_month)
    return rows / reported - 1 if rows and reported else None


def _sum(amounts: Iterable[Decimal | None]) -> Decimal:
    return sum(filter(None, amounts), Decimal(0))
