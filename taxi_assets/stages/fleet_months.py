"""mart.FleetMonth, which accounts for every row of a month and gives its verdict."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal

import sqlalchemy as sa

from taxi_assets.contracts.model import Contract, plain_name
from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.month_state import Month, read_account, read_month
from taxi_assets.ledger.quality import Totals
from taxi_assets.ledger.records import CoreMonth, LoggedStep, Stage
from taxi_assets.ledger.store import Ledger, user
from taxi_assets.ledger.verdict import Acceptance, Measured
from taxi_assets.months import days_of, utc_now
from taxi_assets.runtime.locks import Locks
from taxi_assets.warehouse.base import Warehouse
from taxi_assets.warehouse.small_tables import FLEET_MONTHS, MONTHLY_REPORT, ROW_KINDS, Row


def refresh_fleet_months(
    locks: Locks, warehouse: Warehouse, just_totalled: Collection[tuple[str, str]] = ()
) -> None:
    """Measure the months that need it, for their verdicts, and then write the table."""
    with locks.named("fleet-months"):
        ledger, totals = warehouse.ledger, totals_by_month(warehouse.ledger)
        _measure_months(warehouse, just_totalled)
        rows = [
            {"fleet": month.fleet, "source_month": month.month}
            | accounted(totals[month.fleet, month.month])
            | _judged(month)
            for month in read_account(ledger, warehouse.contracts).months
            if month.current and (month.fleet, month.month) in totals
        ]
        warehouse.replace_rows(FLEET_MONTHS, rows)


def _judged(month: Month) -> Row:
    found = month.judgement.measured
    return {
        "tlc_reported_trips": found and found.reported_trips,
        "farebox": None if not found or found.farebox is None else Decimal(f"{found.farebox:.2f}"),
        "tlc_reported_farebox": found and found.reported_farebox,
        "state": str(month.state),
        "verdict": str(month.judgement.verdict),
        "reason": month.judgement.reason,
    }


def _measure_months(warehouse: Warehouse, just_totalled: Collection[tuple[str, str]]) -> None:
    """The TLC's figures follow its report, which can arrive or change after the month."""
    ledger, months = warehouse.ledger, [one for one in warehouse.ledger.core_months() if one.trips]
    report = {
        (row["report_month"], plain_name(row["license_class"])): row
        for row in warehouse.rows_of(MONTHLY_REPORT)
    }
    contracts = {
        fleet: next(reversed(recorded_contracts(ledger, fleet).values()), None)
        or warehouse.contracts.get(fleet)
        for fleet in {one.fleet for one in months}
    }
    for one in months:
        if not (contract := contracts[one.fleet]):
            continue
        month, measured = one.source_month, one.measured
        was_never_measured = not measured and one.mart_version == one.data_version
        if was_never_measured or (one.fleet, month) in just_totalled:
            measured = _measure(warehouse, contract, one).model_dump(mode="json")
        if measured:
            measured = measured | {
                f"reported_{name}": _reported(report, contract, month, f"{name}_per_day")
                for name in ("trips", "farebox")
            }
        if measured != one.measured:
            ledger.update_core_month(one.fleet, month, measured=measured)


def _measure(warehouse: Warehouse, contract: Contract, core: CoreMonth) -> Measured:
    counted = warehouse.daily_totals(contract, core.source_month)
    over = [day for day in days_of(core.source_month) if day < utc_now().date()]
    fares = [farebox for _, farebox in counted.values() if farebox is not None]
    forced = (
        contract.gate.objection(batch.rows, batch.count("rejected"))
        for batch in warehouse.ledger.current(core.fleet, core.source_month)
        if batch.is_whole_month
    )
    return Measured(
        data_version=core.data_version,
        days=dict.fromkeys(over, 0) | {day: trips for day, (trips, _) in sorted(counted.items())},
        farebox=float(sum(fares)) if fares else None,
        gate_objection=next(filter(None, forced), None),
    )


def _reported(
    report: dict[tuple[str, str], Row], contract: Contract, month: str, per_day: str
) -> int | None:
    """None unless the report has the figure for every licence class of the fleet."""
    classes = [name for name, last in contract.reported_as.items() if month <= (last or month)]
    figures = [report.get((month, plain_name(name)), {}).get(per_day) for name in classes]
    if not figures or None in figures:
        return None
    return int(sum(filter(None, figures))) * len(days_of(month))


def accept_month(
    locks: Locks, warehouse: Warehouse, contract: Contract, month: str, reason: str
) -> Month:
    """Put on record that an incomplete month is as good as it will get."""
    ledger = warehouse.ledger
    with locks.core(contract.fleet):
        found = read_month(ledger, contract, month).judgement
        if not (found.faults and found.official):
            said = f"is {found.verdict}. {found.reason}" if found.batches else "has no trips."
            raise TaxiError(
                f"{contract.fleet} {month} {said} Only an incomplete month is accepted."
            )
        acceptance = Acceptance(
            file_hash=str(found.official.file_hash),
            faults=[*found.faults],
            by=user(),
            at=utc_now(),
            reason=reason,
        )
        said = f"By {user()}: {reason} {' '.join(found.faults.values())}"
        with ledger.transaction():
            stored = acceptance.model_dump(mode="json")
            ledger.update_core_month(contract.fleet, month, acceptance=stored)
            ledger.log_step(found.official.batch_id, LoggedStep.ACCEPT, utc_now(), message=said)
        refresh_fleet_months(locks, warehouse)
    return read_month(ledger, contract, month)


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


def _sum(amounts: Iterable[Decimal | None]) -> Decimal:
    return sum(filter(None, amounts), Decimal(0))
