"""Counting a batch's rejected rows, flagged rows and unknown words, for the ledger's findings."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from taxi_assets import sql
from taxi_assets.contracts.model import UNREADABLE, Contract
from taxi_assets.ledger.quality import SAMPLE_ROWS
from taxi_assets.ledger.records import Finding

UNKNOWN_WORD = "unknown_word"
VENDORS_LISTED = 20


class Broken(BaseModel):
    rows: int
    by_vendor: dict[str, int]
    samples: list[dict[str, Any]]


@dataclass
class Summary:
    rejected: int = 0
    broken: dict[str, Broken] = field(default_factory=dict)
    unknown_words: Counter[str] = field(default_factory=Counter)
    warnings: list[Finding] = field(default_factory=list)  # about its valid rows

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
                UNKNOWN_WORD, "WARNING", "an unknown word became NULL", n, tables["clean"], name
            )
            for name, n in self.unknown_words.items()
        ]
        return broken + unknown + self.warnings


def summarize(db: sql.Duck, contract: Contract, trips: str) -> dict[int, Summary]:
    """For any batch. `trips` is a table with every row that is rejected or has an unknown word."""
    found = defaultdict[int, Summary](Summary)
    vendors = defaultdict[tuple[int, str], Counter[str]](Counter)
    role = contract.roles.vendor
    vendor_column = sql.identifier(role) if role in db.table(trips).columns else "NULL"
    groups = db.execute(
        f"SELECT batch_id, {vendor_column}, rejection_reason, unknown_words, count(*) FROM {trips} "
        "WHERE rejection_reason IS NOT NULL OR unknown_words IS NOT NULL GROUP BY ALL"
    )
    for batch_id, vendor, reason, unknown_words, count in groups.fetchall():
        found[batch_id].rejected += count if reason else 0
        for code in {part[:4] for part in reason.split("; ")} if reason else ():
            vendors[batch_id, code]["none" if vendor is None else str(vendor)] += count
        for name in unknown_words.split(",") if unknown_words else ():
            found[batch_id].unknown_words[name] += count
    query = sql.render("duckdb/rejected_samples", trips=trips, count=SAMPLE_ROWS)
    for batch_id, code, samples in db.execute(query).fetchall() if vendors else ():
        found[batch_id].broken[code] = Broken(
            rows=vendors[batch_id, code].total(),
            by_vendor=dict(vendors[batch_id, code].most_common(VENDORS_LISTED)),
            samples=[_sample(*sample) for sample in samples],
        )
    return found


def _sample(reason: str, text: str) -> dict[str, Any]:
    values = {name: str(value)[:500] for name, value in json.loads(text).items() if value}
    return {"source_line_number": None, "rejection_reason": reason} | values


def _columns_behind(code: str, broken: Broken, contract: Contract) -> str | None:
    if code in contract.rules:
        return ", ".join(contract.columns_in(code))[:400]
    reasons = " ".join(sample["rejection_reason"] for sample in broken.samples)
    named = [name for name in contract.columns if f"{UNREADABLE}: {name} " in reasons]
    return ", ".join(named)[:400] if code == UNREADABLE else None


def flag_findings(
    db: sql.Duck, contract: Contract, valid_rows: str
) -> Iterator[tuple[int, Finding]]:
    """Each with its batch."""
    if not contract.flags:
        return
    roles = contract.roles
    shown = {
        code: [roles.vendor, roles.pickup, *contract.columns_in(code)] for code in contract.flags
    }
    columns = list(dict.fromkeys(name for names in shown.values() for name in names))
    query = sql.render(
        "duckdb/flagged_rows", rows=valid_rows, columns=columns, codes=[*shown], count=SAMPLE_ROWS
    )
    for batch_id, code, groups in db.execute(query).fetchall():
        vendors = Counter({group["vendor"] or "none": group["rows"] for group in groups})
        samples = sorted(
            (row for group in groups for row in group["samples"]), key=lambda row: row["raw_id"]
        )
        details = {
            "by_vendor": dict(vendors.most_common(VENDORS_LISTED)),
            "samples": [
                {n: row[n] for n in ("raw_id", *shown[code])} for row in samples[:SAMPLE_ROWS]
            ],
        }
        table, read = contract.tables["clean"], ", ".join(contract.columns_in(code))[:400]
        reason = contract.flags[code].reason
        yield batch_id, Finding(code, "WARNING", reason, vendors.total(), table, read, details)
