"""Keeping on record each contract that a fleet has been loaded with."""

import json
from functools import lru_cache

import sqlalchemy as sa

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger import tables
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import utc_now

# These begin the hashes of the contracts that earlier releases shipped.
_SHIPPED_BEFORE = (
    "46501ffc3a139afa",
    "91b14a62fa01500c",
    "3528debc3bc20c5a",
    "31b19f7c35b6b8f2",
)
_NEWEST = (
    sa.select(sa.cast(tables.contract_versions.c.content, sa.Unicode))
    .where(tables.contract_versions.c.fleet == sa.bindparam("fleet"))
    .order_by(tables.contract_versions.c.version_id.desc())
    .limit(1)
)


def recorded_contracts(ledger: Ledger, fleet: str) -> dict[str, Contract]:
    """By hash. The one that was last used comes last."""
    version = tables.contract_versions.c
    found: dict[str, Contract] = {}
    for row in ledger.select(
        tables.contract_versions.select().filter_by(fleet=fleet).order_by(version.version_id)
    ):
        found.pop(row.contract_hash, None)
        found[row.contract_hash] = Contract.model_validate(row.content)
    return found


def record_contract_in_use(ledger: Ledger, contract: Contract) -> None:
    """Call this before building with a contract. It raises if a site's own one has gone."""
    last = _last_used(ledger, contract.fleet)
    if not last or last.model_dump() != contract.model_dump():
        require_overrides(ledger, contract)
        record(ledger, contract)


def require_overrides(ledger: Ledger, contract: Contract) -> None:
    """Raises if the fleet was last loaded with a site's own contract, and that has gone."""
    if last := _last_used(ledger, contract.fleet):
        missing = sorted(set(last.overrides) - set(contract.overrides))
        same = last.model_dump(exclude={"overrides"}) == contract.model_dump(exclude={"overrides"})
        if missing and not same:
            raise override_is_missing(contract.fleet, missing[0])
    else:
        for batch in ledger.batches(fleet=contract.fleet, is_current=True, last=1):
            if lacks_override(contract, batch.contract_hash):
                raise override_is_missing(contract.fleet, contract.fleet)


def _last_used(ledger: Ledger, fleet: str) -> Contract | None:
    rows = ledger.select(_NEWEST, {"fleet": fleet})
    return _parsed(rows[0][0]) if rows else None


@lru_cache(maxsize=8)
def _parsed(content: str) -> Contract:
    return Contract.model_validate(json.loads(content))


def lacks_override(contract: Contract, built_with: str) -> bool:
    """Whether a contract of which only the hash is on record seems to have been a site's own."""
    known = built_with == contract.hash or built_with.startswith(_SHIPPED_BEFORE)
    return not (known or contract.overrides)


def record(ledger: Ledger, contract: Contract) -> None:
    ledger.insert(
        tables.contract_versions,
        fleet=contract.fleet,
        contract_hash=contract.hash,
        content=contract.model_dump(mode="json"),
        recorded_at=utc_now(),
    )


def override_is_missing(fleet: str, file_stem: str) -> TaxiError:
    return TaxiError(
        f"{fleet} was last loaded with a {file_stem}.yaml of your own, which is not in "
        "TAXIPIPELINE_CONTRACTS_DIR now. Nothing was changed. Set that to the file's folder or, to "
        "go back to the shipped rules, run `taxi reprocess --stale --use-shipped-contract`."
    )
