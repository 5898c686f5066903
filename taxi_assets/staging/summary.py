"""The counts that describe a trips file, and the findings that follow from them."""

import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from taxi_assets import sql
from taxi_assets.contracts.model import UNREADABLE, Contract
from taxi_assets.ledger.records import Finding
from taxi_assets.staging.trips_scan import trips_in

SAMPLE_ROWS = 5
_VENDORS_LISTED = 20


class Broken(BaseModel):
    rows: int
    by_vendor: dict[str, int]
    samples: list[dict[str, Any]]


class Summary(BaseModel):
    rows: int
    rejected: int
    broken: dict[str, Broken]
    unknown_words: dict[str, int]
    pickup_months: dict[str, int]
    valid_pickup_days: dict[str, list[int]]  # by month

    def findings(self, contract: Contract) -> list[Finding]:
        tables = contract.tables
        broken = [
            Finding(
                code,
                "ERROR",
                reason,
                self.broken[code].rows,
                tables["rejected"],
                _columns_behind(code, self.broken[code], contract),
                self.broken[code].model_dump(exclude={"rows"}),
            )
            for code, reason in contract.reasons.items()
            if code in self.broken
        ]
        unknown = [
            Finding(
                "unknown_word", "WARNING", "an unknown word became NULL", n, tables["clean"], name
            )
            for name, n in self.unknown_words.items()
        ]
        return broken + unknown


def summarize(db: sql.Duck, contract: Contract, path: Path) -> Summary:
    trips = trips_in(contract, path)
    months: Counter[str] = Counter()
    valid_days: defaultdict[str, set[int]] = defaultdict(set)
    unknown: Counter[str] = Counter()
    vendors: defaultdict[str, Counter[str]] = defaultdict(Counter)
    rows = rejected = 0
    groups = db.execute(sql.render("duckdb/row_counts", trips=trips, roles=contract.roles))
    for month, vendor, reason, unknown_words, count, days in groups.fetchall():
        rows += count
        rejected += count if reason else 0
        if month:
            months[month] += count
            if not reason:
                valid_days[month].update(days)
        for code in {part[:4] for part in reason.split("; ")} if reason else ():
            vendors[code]["none" if vendor is None else str(vendor)] += count
        for name in unknown_words.split(",") if unknown_words else ():
            unknown[name] += count
    query = sql.render("duckdb/rejected_samples", trips=trips, count=SAMPLE_ROWS)
    broken = {
        code: Broken(
            rows=vendors[code].total(),
            by_vendor=dict(vendors[code].most_common(_VENDORS_LISTED)),
            samples=[_sample(*sample) for sample in samples],
        )
        for code, samples in (db.execute(query).fetchall() if rejected else ())
    }
    return Summary(
        rows=rows,
        rejected=rejected,
        broken=broken,
        unknown_words=unknown,
        pickup_months=months,
        valid_pickup_days={month: sorted(days) for month, days in valid_days.items()},
    )


def _sample(reason: str, text: str) -> dict[str, Any]:
    values = {name: str(value)[:500] for name, value in json.loads(text).items() if value}
    return {"source_line_number": None, "rejection_reason": reason} | values


def _columns_behind(code: str, broken: Broken, contract: Contract) -> str | None:
    if code in contract.rules:
        return ", ".join(contract.columns_in(code))[:400]
    reasons = " ".join(sample["rejection_reason"] for sample in broken.samples)
    named = [name for name in contract.columns if f"{UNREADABLE}: {name} " in reasons]
    return ", ".join(named)[:400] if code == UNREADABLE else None
