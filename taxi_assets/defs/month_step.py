"""One step of a month's run: what it works with, and how its results reach Dagster."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.dagster_internals import pointer_to
from taxi_assets.defs.job_names import step_name
from taxi_assets.defs.step import Step
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.store import Ledger
from taxi_assets.runtime.worker import Worker
from taxi_assets.stages.core.batch_trips import data_version
from taxi_assets.stages.run_problems import RunProblems
from taxi_assets.warehouse.base import Warehouse

Event = (
    dg.MaterializeResult[Any]
    | dg.AssetCheckResult
    | dg.AssetMaterialization
    | dg.AssetCheckEvaluation
)
Events = Iterator[Event]
ROWS = "dagster/partition_row_count"


@dataclass(frozen=True)
class Result:
    """What one table holds for a month, and the results of its checks."""

    layer: str
    version: str
    metadata: dict[str, Any]
    checks: Sequence[dg.AssetCheckResult] = field(default_factory=list)


@dataclass(frozen=True)
class MonthStep:
    context: dg.AssetExecutionContext
    step: Step
    contract: Contract
    month: str

    @property
    def ledger(self) -> Ledger:
        return self.step.warehouse.ledger

    @property
    def stage_arguments(self) -> tuple[Worker, Warehouse, Contract, str]:
        return self.step.worker, self.step.warehouse, self.contract, self.month

    @property
    def problems(self) -> RunProblems:
        return RunProblems(self.ledger, self.contract, self.month, self.context.run.run_id)

    def lock(self) -> AbstractContextManager[None]:
        return self.step.worker.locks.month(self.contract.fleet, self.month)

    def core_version(self) -> str:
        found = self.ledger.core_months(fleet=self.contract.fleet, source_month=self.month)
        return found[0].data_version if found else data_version([])

    def has_step(self, stage: str) -> bool:
        """Whether this run also has the step of that stage."""
        context = self.context
        planned = context.run.step_keys_to_execute or context.job_def.graph.node_names()
        return step_name(self.contract.fleet, stage) in planned

    def report(self, results: Iterable[Result]) -> Events:
        """The step's own results, as far as the run selected them."""
        makes_assets = bool(self.context.selected_asset_keys)
        for result in results:
            key = names.asset_key(self.contract, result.layer)
            if key in self.context.selected_asset_keys:
                version = dg.DataVersion(result.version)
                yield dg.MaterializeResult(
                    asset_key=key, metadata=result.metadata, data_version=version
                )
            for check in result.checks:
                if dg.AssetCheckKey(key, str(check.check_name)) in (
                    self.context.selected_asset_check_keys
                ):
                    of_month = "" if self.context.has_partition_key else f"{self.month}: "
                    yield dg.AssetCheckResult(
                        asset_key=key,
                        check_name=check.check_name,
                        passed=check.passed,
                        # An error would fail the run, though one of checks has nothing to stop.
                        severity=check.severity if makes_assets else dg.AssetCheckSeverity.WARN,
                        description=f"{of_month}{check.description}",
                        metadata=check.metadata,
                    )

    def announce(self, results: Iterable[Result], why: str | None) -> Events:
        """Results for another step's tables, or another month. With no `why`, only the checks."""
        for result in results:
            key = names.asset_key(self.contract, result.layer)
            if why:
                tags = version_tags(result.version)
                yield dg.AssetMaterialization(key, why, result.metadata, self.month, tags)
            yield from evaluations(self.context.instance, key, self.month, result.checks)


def evaluations(
    instance: dg.DagsterInstance,
    key: dg.AssetKey,
    month: str,
    checks: Sequence[dg.AssetCheckResult],
) -> Iterator[dg.AssetCheckEvaluation]:
    """Results of checks that the step in hand does not own."""
    if not checks:
        return
    # The UI shows a result as missing unless it points at the month's latest materialization.
    latest = instance.fetch_materializations(dg.AssetRecordsFilter(key, [month]), 1).records
    for check in checks:
        yield dg.AssetCheckEvaluation(
            asset_key=key,
            check_name=str(check.check_name),
            passed=check.passed,
            metadata=check.metadata,
            target_materialization_data=pointer_to(latest[0]) if latest else None,
            severity=check.severity,
            description=check.description,
            partition=month,
        )


def version_tags(version: str) -> dict[str, str]:
    """The tags that give a data version to a materialization which a step logs by hand."""
    return {"dagster/data_version": version, "dagster/data_version_is_user_provided": "true"}


def files_version(batches: Sequence[Batch], contract_hash: str) -> str:
    """The same files, read in the same way, give the same rows."""
    files = sorted(f"{b.file_hash} {b.rows} {b.options.get('times')}" for b in batches)
    return hashlib.sha256(repr([files, contract_hash]).encode()).hexdigest()[:16]
