"""What an edit of a contract does to each rule's and flag's count, with rows that it turns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import Batch
from taxi_assets.stages.core.comparison import SAMPLES
from taxi_assets.stages.core.stored_batches import StoredBatches
from taxi_assets.stages.intake.receive import Intake


@dataclass
class RuleChange:
    fleet: str
    rule: str
    condition_before: str | None
    condition_after: str | None
    rows_before: int
    rows_after: int
    # Under `now_breaking` and `no_longer_breaking`.
    samples: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    @property
    def differs(self) -> bool:
        return (self.condition_before, self.rows_before) != (self.condition_after, self.rows_after)


def rule_changes(intake: Intake, batches: Sequence[Batch]) -> list[RuleChange]:
    """Over those of the batches that are rebuilds under another contract, in whichever months."""
    rebuilds: dict[str, list[tuple[Batch, Batch]]] = {}
    for batch in batches:
        if batch.total_rows_cleaned is not None and (earlier := _last_in_core(intake, batch)):
            rebuilds.setdefault(batch.fleet, []).append((earlier, batch))
    return [
        rule
        for fleet, pairs in rebuilds.items()
        for rule in _of_fleet(intake, intake.contracts[fleet], pairs)
    ]


def _last_in_core(intake: Intake, batch: Batch) -> Batch | None:
    """The same rows as core had them, if that was under another contract."""
    same_rows = {"file_hash": batch.file_hash, "fleet": batch.fleet, "source_month": batch.month}
    for other in reversed(intake.ledger.batches(**same_rows, is_partial=batch.is_partial)):
        if other.batch_id < batch.batch_id and other.total_rows_loaded is not None:
            return other if other.contract_hash != batch.contract_hash else None
    return None


def _of_fleet(
    intake: Intake, contract: Contract, pairs: list[tuple[Batch, Batch]]
) -> list[RuleChange]:
    stored = StoredBatches(intake.worker, intake.warehouse, contract)
    before, after = Counter[str](), Counter[str]()
    for counts, side in zip((before, after), zip(*pairs, strict=True), strict=True):
        for finding in intake.ledger.findings(side):
            counts[finding.rule_name] += finding.affected_rows if finding.details else 0
    old, new = _conditions(stored.built_with(pairs[0][0])), _conditions(contract)
    found = [
        RuleChange(contract.fleet, code, old.get(code), new.get(code), before[code], after[code])
        for code in new | old
    ]
    with intake.worker.scratch.duckdb() as (db, _):
        for rule in (one for one in found if one.differs):
            for pair in pairs:
                if not rule.samples:
                    rule.samples = _samples(db, stored, rule.rule, *pair)
    return found


def _conditions(contract: Contract) -> dict[str, str]:
    """The two technical codes have their meaning in place of one."""
    rules = {code: rule.reject_when for code, rule in contract.rules.items()}
    return contract.reasons | rules | {code: f.flag_when for code, f in contract.flags.items()}


def _samples(
    db: sql.Duck, stored: StoredBatches, code: str, old: Batch, new: Batch
) -> dict[str, list[dict[str, Any]]]:
    contract, samples = stored.files.contract, {}
    read = [
        name
        for one in map(stored.built_with, (new, old))
        if code in one.rules | one.flags
        for name in one.columns_in(code)
        if name in contract.columns
    ]
    columns = [*dict.fromkeys([contract.roles.vendor, contract.roles.pickup, *read])]
    is_a_flag = code in contract.flags | stored.built_with(old).flags
    kinds = ("clean", "repeats") if is_a_flag else ("rejected",)
    rows = [stored.files.scan(stored.with_files(batch).files(*kinds)) for batch in (old, new)]
    for name, (one, other) in (("now_breaking", rows[::-1]), ("no_longer_breaking", rows)):
        query = sql.render(
            "duckdb/comparison/turned_rows",
            rows=one,
            others=other,
            code=code,
            is_a_flag=is_a_flag,
            columns=columns,
            count=SAMPLES,
        )
        if found := sql.records(db, query):
            samples[name] = found
    return samples
