"""What a step reports to Dagster."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.ledger.records import Batch, CoreMonth

Result = dg.MaterializeResult[Any] | dg.AssetCheckResult
Results = Iterator[Result]
ROWS = "dagster/partition_row_count"


def selected(context: dg.AssetExecutionContext, *results: Result) -> Results:
    """A step does its whole stage, and reports what the run selected."""
    asset_of = {key.name: key.asset_key for key in context.selected_asset_check_keys}
    for result in results:
        if isinstance(result, dg.AssetCheckResult):
            if asset := asset_of.get(str(result.check_name)):
                yield dg.AssetCheckResult(
                    asset_key=asset,
                    check_name=result.check_name,
                    passed=result.passed,
                    severity=result.severity,
                    description=result.description,
                    metadata=result.metadata,
                )
        elif result.asset_key in context.selected_asset_keys:
            yield result


def materialization(
    contract: Contract, layer: str, rows: int, version: str, **metadata: Any
) -> dg.MaterializeResult[Any]:
    return dg.MaterializeResult(
        asset_key=names.asset_key(contract, layer),
        metadata={ROWS: rows} | metadata,
        data_version=dg.DataVersion(version),
    )


def other_month(
    contract: Contract, layer: str, month: CoreMonth, metadata: dict[str, int]
) -> dg.AssetMaterialization:
    return dg.AssetMaterialization(
        names.asset_key(contract, layer),
        "Changed by the run of another month.",
        metadata,
        month.source_month,
        version_tags(month.data_version),
    )


def version_tags(version: str) -> dict[str, str]:
    """The tags that give a data version to a materialization which a step logs by hand."""
    return {"dagster/data_version": version, "dagster/data_version_is_user_provided": "true"}


def files_version(batches: Sequence[Batch], contract_hash: str) -> str:
    """The same files, read in the same way, give the same rows."""
    files = sorted(f"{b.file_hash} {b.rows} {b.options.get('times')}" for b in batches)
    return hashlib.sha256(repr([files, contract_hash]).encode()).hexdigest()[:16]
