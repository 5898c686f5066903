"""Counting a batch's flagged rows, for the ledger's findings."""

from collections import Counter

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.quality import SAMPLE_ROWS
from taxi_assets.ledger.records import Finding
from taxi_assets.stages.staging.summary import VENDORS_LISTED


def flag_findings(db: sql.Duck, contract: Contract, valid_rows: str) -> list[Finding]:
    if not contract.flags:
        return []
    roles = contract.roles
    shown = {
        code: [roles.vendor, roles.pickup, *contract.columns_in(code)] for code in contract.flags
    }
    columns = list(dict.fromkeys(name for names in shown.values() for name in names))
    query = sql.render("duckdb/flagged_rows", rows=valid_rows, columns=columns, count=SAMPLE_ROWS)
    groups = db.execute(query).fetchall()
    findings = []
    for code, flag in contract.flags.items():
        of_flag = [group for group in groups if group[0] == code]
        vendors = Counter({vendor or "none": rows for _, vendor, rows, _ in of_flag})
        samples = sorted(
            (row for *_, some in of_flag for row in some), key=lambda row: row["raw_id"]
        )
        details = {
            "by_vendor": dict(vendors.most_common(VENDORS_LISTED)),
            "samples": [
                {n: row[n] for n in ("raw_id", *shown[code])} for row in samples[:SAMPLE_ROWS]
            ],
        }
        if of_flag:
            table, read = contract.tables["clean"], ", ".join(contract.columns_in(code))[:400]
            findings.append(
                Finding(code, "WARNING", flag.reason, vendors.total(), table, read, details)
            )
    return findings
