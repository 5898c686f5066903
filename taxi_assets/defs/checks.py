"""The asset checks: what each is called and says, and its result for a month."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.ledger.month_state import Month
from taxi_assets.ledger.problems import Kind, Problem
from taxi_assets.ledger.quality import Quality
from taxi_assets.ledger.records import NO_ZONES
from taxi_assets.ledger.states import BatchState
from taxi_assets.ledger.verdict import FAREBOX_TOLERANCE, LOST_DAY_SHARE, TRIPS_TOLERANCE, Judgement
from taxi_assets.stages.intake.oddities import UNKNOWN_COLUMN, UNUSUAL_VOLUME
from taxi_assets.stages.staging.month import GATE

_WARN, _ERROR = dg.AssetCheckSeverity.WARN, dg.AssetCheckSeverity.ERROR


def check_specs(contract: Contract, layer: str) -> list[dg.AssetCheckSpec]:
    gate = contract.gate
    rules = {
        names.rule_check(contract, code): (
            f"A row is rejected when {rule.reason}: `{rule.reject_when}`. "
            f"Warns above {rule.tolerance * 100:g}% of the month's rows. {rule.note}"
        ).strip()
        for code, rule in contract.rules.items()
    }
    flags = {
        names.rule_check(contract, code): (
            f"A trip stays in core, flagged, when {flag.reason}: `{flag.flag_when}`. The marts "
            f"leave out: {', '.join(flag.spoils) or 'nothing'}. Warns above "
            f"{flag.tolerance * 100:g}% of the month's rows. {flag.note}"
        ).strip()
        for code, flag in contract.flags.items()
    }
    zones = {names.ZONES_FOUND: "The zones' shapes were at hand for every file with coordinates."}
    report = {
        names.NEAR_REPORT: f"The TLC's file is within {TRIPS_TOLERANCE:.0%} of the trips in its "
        f"own monthly report, and within {FAREBOX_TOLERANCE:.0%} of the farebox."
    }
    described = {
        "raw": {
            names.FILES_ACCEPTED: "Every file for the month could be had and passed inspection.",
            names.COLUMNS_KNOWN: "The month's files have no column that the contract lacks.",
            names.VOLUME_USUAL: (
                "The TLC's file is between half and twice the size of nearby months'."
            ),
        },
        "clean": rules
        | flags
        | (zones if contract.has_points(contract.columns) else {})
        | {
            names.READABLE: "A row is rejected when a value is unreadable (T001) or its line is "
            f"malformed (T002). Warns above {contract.unreadable_tolerance * 100:g}%.",
            names.GATE: "Keeps a file out of core if it has no valid row, or over "
            f"{gate.max_rejected_share:.0%} rejected in {gate.min_rows:,} rows or more.",
        },
        "daily": {
            names.NO_HOLES: f"No day of a month from the TLC has under {LOST_DAY_SHARE:.0%} of the "
            "trips of its usual day."
        },
        "months": report if contract.reported_as else {},
        "core": {
            names.RECONCILES: "Counted in the tables, for each batch: read = landed = rejected + "
            "cleaned, and cleaned = duplicate + loaded.",
            names.MONTH_STATE: "The month is not incomplete, out of date, unloaded or only a "
            "trial, and no file for it is kept out. It follows the ledger between runs too.",
        },
    }
    return [
        dg.AssetCheckSpec(
            name,
            asset=names.asset_key(contract, layer),
            description=description,
            blocking=name == names.GATE,
            partitions_def=names.monthly(contract),
        )
        for name, description in described.get(layer, {}).items()
    ]


def landing_results(quality: Quality, refused: Sequence[Problem]) -> list[dg.AssetCheckResult]:
    def described(name: str) -> list[str]:
        return [finding.issue_description for finding in quality.found(name)]

    return [
        files_accepted(refused),
        verdict(names.COLUMNS_KNOWN, described(UNKNOWN_COLUMN), "Every column is in the contract."),
        verdict(names.VOLUME_USUAL, described(UNUSUAL_VOLUME), "Nothing is unusual."),
    ]


def files_accepted(problems: Sequence[Problem]) -> dg.AssetCheckResult:
    refused = dict.fromkeys(str(one) for one in problems if one.kind != Kind.BLOCKED)
    return verdict(names.FILES_ACCEPTED, [*refused], "No file was turned away.")


def month_state(month: Month) -> dg.AssetCheckResult:
    is_well = bool(month.current) and not month.needs_attention
    judged = {"verdict": str(month.judgement.verdict)} if month.current else {}
    return dg.AssetCheckResult(
        check_name=names.MONTH_STATE,
        passed=is_well,
        severity=_WARN,
        description=f"The month is {month.state}."
        + "".join(f" Its verdict: {one}." for one in judged.values()),
        metadata={
            "state": str(month.state),
            **judged,
            "why" if is_well else "problems": dg.MetadataValue.text(month.explanation),
        },
    )


def staging_results(
    contract: Contract, quality: Quality, month: Month
) -> list[dg.AssetCheckResult]:
    kept_out = [str(problem) for problem in month.problems if problem.kind == Kind.BLOCKED]
    forced = [finding.issue_description for finding in quality.found(GATE)]
    severity = _ERROR if any(b.state == BatchState.BLOCKED for b in quality.batches) else _WARN
    unplaced = [finding.issue_description for finding in quality.found(NO_ZONES)]
    zones = verdict(names.ZONES_FOUND, unplaced, "No file waits for the zones' shapes.")
    return [
        *rule_results(contract, quality),
        *([zones] if contract.has_points(contract.columns) else []),
        verdict(names.GATE, kept_out or forced, "Every file may enter core.", severity),
    ]


def rule_results(contract: Contract, quality: Quality) -> list[dg.AssetCheckResult]:
    """Rules get no result while the month's rows were judged by an earlier contract."""
    if {batch.contract_hash for batch in quality.batches} != {contract.hash}:
        return []
    tolerances = contract.all_tolerances
    return [_within(contract, codes, tolerance, quality) for codes, _, tolerance in tolerances]


def tolerances_version(contract: Contract) -> str:
    tolerances = [(codes, tolerance) for codes, _, tolerance in contract.all_tolerances]
    return hashlib.sha256(repr(tolerances).encode()).hexdigest()[:8]


def near_report(found: Judgement) -> dg.AssetCheckResult:
    if not found.measured or (gap := found.trips_gap) is None:
        lacking = (
            "The TLC's report has no figure for it" if found.official else "It has no official file"
        )
        return verdict(names.NEAR_REPORT, [], f"The month was not compared. {lacking}.")
    metadata = {"rows": found.rows, "tlc_reported_trips": found.measured.reported_trips or 0}
    gaps = {"gap_percent": gap, "farebox_gap_percent": found.farebox_gap}
    said = f"{found.against_reported_trips} {found.against_farebox or ''}".strip()
    return dg.AssetCheckResult(
        check_name=names.NEAR_REPORT,
        passed=abs(gap) <= TRIPS_TOLERANCE and "farebox" not in found.faults,
        severity=_WARN,
        description=said,
        metadata=metadata | {n: round(g * 100, 2) for n, g in gaps.items() if g is not None},
    )


def no_lost_days(found: Judgement) -> dg.AssetCheckResult:
    usual = found.usual_day
    lost = [
        f"{day} has {trips:,} trips, {trips / usual:.0%} of the usual {usual:,}."
        for day, trips in found.lost_days.items()
    ]
    return verdict(names.NO_HOLES, lost, "No day is far below the usual.")


def reconciliation(discrepancies: dict[int, list[str]]) -> dg.AssetCheckResult:
    found = [
        f"Batch {batch_id}: {what}. Run `taxi verify`."
        for batch_id, of_batch in discrepancies.items()
        for what in of_batch
    ]
    return verdict(names.RECONCILES, found, "Every batch adds up.", _ERROR)


def verdict(
    name: str, problems: Sequence[str], all_well: str, severity: dg.AssetCheckSeverity = _WARN
) -> dg.AssetCheckResult:
    # The UI reads a description as Markdown, so what comes from files goes in a plain text field.
    return dg.AssetCheckResult(
        check_name=name,
        passed=not problems,
        severity=severity,
        description="See `problems`." if problems else all_well,
        metadata={"problems": dg.MetadataValue.text("\n".join(problems))} if problems else {},
    )


def _within(
    contract: Contract, codes: tuple[str, ...], tolerance: float, quality: Quality
) -> dg.AssetCheckResult:
    breach, read = quality.breach(*codes), quality.total("read")
    is_flag = codes[0] in contract.flags
    is_rule = is_flag or codes[0] in contract.rules
    metadata: dict[str, Any] = {
        "rows_breaking": breach.rows,
        "rows_read": read,
        "share_percent": round(breach.share * 100, 4),
        "tolerance_percent": round(tolerance * 100.0, 4),
    }
    if breach.rows:
        # Only the columns that matter: a whole row would push the page off the screen.
        shown = contract.columns_in(codes[0]) if is_rule else ["rejection_reason"]
        samples = [
            ({"row": row["raw_id"]} if is_flag else {"line": row["source_line_number"]})
            | {
                name: row.get(name)
                for name in (contract.roles.vendor, contract.roles.pickup, *shown)
            }
            for row in breach.samples
        ]
        vendors = "; ".join(f"vendor {vendor}: {n:,}" for vendor, n in breach.by_vendor.items())
        metadata |= {"by_vendor": vendors, "sample_rows": table(samples)}
    return dg.AssetCheckResult(
        check_name=names.rule_check(contract, codes[0]) if is_rule else names.READABLE,
        passed=breach.share <= tolerance,
        severity=_WARN,
        description=f"{breach.rows:,} of {read:,} rows ({breach.share:.2%}); "
        f"the tolerance is {tolerance * 100:g}%.",
        metadata=metadata,
    )


def table(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    return dg.MetadataValue.table(
        [dg.TableRecord({name: row.get(name) for name in columns}) for row in rows],
        schema=dg.TableSchema([dg.TableColumn(name) for name in columns]),
    )
