"""A fleet's assets: its four tables and its marts. Each step runs its own stage, from stages/."""

import hashlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import checks, names
from taxi_assets.defs.chart import daily_chart
from taxi_assets.defs.config import LandingConfig
from taxi_assets.defs.resources import TaxiTlc, TaxiWarehouse
from taxi_assets.defs.schemas import layer_metadata
from taxi_assets.defs.step import Step, open_step
from taxi_assets.errors import TaxiError
from taxi_assets.job_names import step_name
from taxi_assets.ledger.quality import Quality
from taxi_assets.ledger.records import SUMMARY_COUNTS, Batch, CoreMonth
from taxi_assets.ledger.states import BatchState
from taxi_assets.sources.tlc.base import Tlc
from taxi_assets.stages.core.batch_trips import data_version
from taxi_assets.stages.core.expected import expected_batches
from taxi_assets.stages.core.month import load_core
from taxi_assets.stages.core.unload import request_unload
from taxi_assets.stages.intake.reprocess import reprocess
from taxi_assets.stages.intake.requests import batches_of_month, receive_for_month, receive_paths
from taxi_assets.stages.landing import land_month
from taxi_assets.stages.marts import DailyVolume, refresh_marts
from taxi_assets.stages.problems import blocked_in_run, refused_in_run, was_emptied
from taxi_assets.stages.staging.month import stage_month
from taxi_assets.warehouse.reconcile import discrepancies

Result = dg.MaterializeResult[Any] | dg.AssetCheckResult
Results = Iterator[Result]
_ROWS = "dagster/partition_row_count"


def fleet_assets(contract: Contract) -> list[dg.AssetsDefinition]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*partitions_def.*", dg.PreviewWarning)
        return [_landing(contract), _staging(contract), _core(contract), _marts(contract)]


def _landing(contract: Contract) -> dg.AssetsDefinition:
    description = (
        "Every row of the month's files, as text, with its line number. Takes what waits in the "
        "inbox and the TLC's file when it is new or changed, and keeps each file in Bronze."
    )

    @_step(contract, "landing", {"raw": description})
    def landing(
        context: dg.AssetExecutionContext,
        config: LandingConfig,
        taxi_warehouse: TaxiWarehouse,
        taxi_tlc: TaxiTlc,
    ) -> Results:
        with open_step(context, taxi_warehouse) as step:
            month, ledger = _month(context), step.warehouse.ledger
            with step.worker.lock_month(contract.fleet, month):
                tlc = (
                    taxi_tlc.client(taxi_warehouse, step.worker.reporter) if config.fetch else None
                )
                _take_in(step, tlc, contract, month, config)
                land_month(step.worker, step.warehouse, contract, month, force=config.force)
                step.warehouse.publish(contract)
                quality = _expected(
                    step, contract, month, "Put a file for it in the inbox, or let it be fetched."
                )
            files = [
                {
                    "batch": b.batch_id,
                    "file": b.source_file_name,
                    "rows": b.rows,
                    "partial": b.is_partial,
                }
                for b in quality.batches
            ]
            version = _digest(quality.batches, "")
            yield _result(
                contract, "raw", quality.total("landed"), version, files=checks.table(files)
            )
            yield from checks.landing_results(quality, refused_in_run(ledger, context.run.run_id))
            _fail_for_refused_files(context, step, unless=step_name(contract.fleet, "staging"))

    return landing


def _take_in(
    step: Step, tlc: Tlc | None, contract: Contract, month: str, config: LandingConfig
) -> None:
    ledger, options = step.warehouse.ledger, config.options()
    named = batches_of_month(ledger, config.unload or config.batches, contract.fleet, month)
    if config.unload:
        for batch in named:
            request_unload(ledger, batch)
    elif config.reprocess:
        reprocess(
            step.intake, named or ledger.current(contract.fleet, month), config.reason, options
        )
    elif config.paths:
        receive_paths(step.intake, config.paths, options, None)
    else:
        receive_for_month(step.intake, tlc, contract, month, options, config.inbox_files)


def _staging(contract: Contract) -> dg.AssetsDefinition:
    descriptions = {
        "clean": "The rows that pass every rule, typed, with duplicates marked.",
        "rejected": "The rows that break a rule, as text, with every reason.",
    }

    @_step(contract, "staging", descriptions, after="raw")
    def staging(context: dg.AssetExecutionContext, taxi_warehouse: TaxiWarehouse) -> Results:
        with open_step(context, taxi_warehouse) as step:
            month, ledger = _month(context), step.warehouse.ledger
            with step.worker.lock_month(contract.fleet, month):
                stage_month(step.worker, step.warehouse, contract, month)
                step.warehouse.publish(contract)
                quality = _expected(step, contract, month, "Materialize its landing asset first.")
            by_rule = {f"rows_{code}": quality.breach(code).rows for code in contract.reasons}
            rejected, version = quality.total("rejected"), _digest(quality.batches, contract.hash)
            share = {"rejected_percent": round(100 * rejected / (quality.total("read") or 1), 4)}
            blocked = ledger.in_state(BatchState.BLOCKED, fleet=contract.fleet, source_month=month)
            yield from _selected(
                context,
                _result(contract, "clean", quality.total("cleaned"), version, **share, **by_rule),
                _result(contract, "rejected", rejected, version, **by_rule),
                *checks.staging_results(contract, quality, blocked),
            )
            _fail_for_refused_files(context, step, unless=step_name(contract.fleet, "core"))

    return staging


def _core(contract: Contract) -> dg.AssetsDefinition:
    description = (
        "Each valid trip once. Readers see a month's old trips or its new ones, never a mix."
    )

    @_step(contract, "core", {"core": description}, after="clean")
    def core(context: dg.AssetExecutionContext, taxi_warehouse: TaxiWarehouse) -> Results:
        with open_step(context, taxi_warehouse) as step:
            month, fleet, ledger = _month(context), contract.fleet, step.warehouse.ledger
            movement = load_core(step.worker, step.warehouse, contract, month)
            with step.worker.lock(f"core-{fleet}"):
                quality = _in_core(step, contract, month)
                wrong = {
                    b.batch_id: discrepancies(step.warehouse, contract, b) for b in quality.batches
                }
                months = {one.source_month: one for one in ledger.core_months(fleet=fleet)}
            version = months[month].data_version if month in months else data_version([])
            counts = {f"rows_{name}": quality.total(name) for name in SUMMARY_COUNTS}
            moved = {name: value for name, value in asdict(movement).items() if value != ""}
            yield _result(contract, "core", quality.total("loaded"), version, **counts, **moved)
            for one in months.values():
                if one.reported_version != one.data_version:
                    if one.source_month != month:
                        context.log_event(_other_month(contract, "core", one, {_ROWS: one.trips}))
                    ledger.update_core_month(
                        fleet, one.source_month, reported_version=one.data_version
                    )
            yield checks.reconciliation(wrong)
            _fail_for_refused_files(context, step, unless=step_name(fleet, "marts"))

    return core


def _marts(contract: Contract) -> dg.AssetsDefinition:
    descriptions = {
        "daily": "Trips, revenue, distance and tips by day and pickup zone, less reversed trips.",
        "rules": "How many of each month's rows break each rule. It follows the ledger.",
    }

    @_step(contract, "marts", descriptions, after="core")
    def marts(context: dg.AssetExecutionContext, taxi_warehouse: TaxiWarehouse) -> Results:
        with open_step(context, taxi_warehouse) as step:
            month, version = _month(context), data_version([])
            quality = _in_core(step, contract, month)
            for one in refresh_marts(step.worker, step.warehouse, contract, month):
                if one.source_month == month:
                    version = one.data_version
                else:
                    context.log_event(_other_month(contract, "daily", one, {}))
            volume = DailyVolume.of(step.warehouse, contract, month)
            chart = dg.MetadataValue.md(daily_chart(volume.trips))
            daily: dg.MaterializeResult[Any] = dg.MaterializeResult(
                asset_key=names.asset_key(contract, "daily"),
                metadata={"trips": sum(volume.trips.values()), "chart": chart},
                data_version=dg.DataVersion(version),
            )
            broken = sum(bool(quality.found(code)) for code in contract.reasons)
            yield from _selected(
                context,
                daily,
                _result(contract, "rules", broken, _digest(quality.batches, contract.hash)),
                checks.verdict(names.NO_HOLES, volume.holes, "No day is far below the usual."),
            )
            _fail_for_refused_files(context, step)

    return marts


def _step(
    contract: Contract, stage: str, descriptions: dict[str, str], after: str | None = None
) -> Callable[[Callable[..., Results]], dg.AssetsDefinition]:
    """A step that makes the assets described, one for each layer."""
    specs = [
        dg.AssetSpec(
            names.asset_key(contract, layer),
            description=description,
            deps=[names.asset_key(contract, after)] if after else [],
            group_name=contract.fleet,
            kinds={"python", "sql"},
            partitions_def=names.monthly(contract),
            metadata=layer_metadata(contract, layer),
        )
        for layer, description in descriptions.items()
    ]
    return dg.multi_asset(
        name=step_name(contract.fleet, stage),
        specs=specs,
        check_specs=checks.check_specs(contract, next(iter(descriptions))),
        can_subset=len(specs) > 1,
    )


def _selected(context: dg.AssetExecutionContext, *results: Result) -> Results:
    """A step with two assets does its whole stage, and reports what the run selected."""
    check_names = {key.name for key in context.selected_asset_check_keys}
    for result in results:
        if isinstance(result, dg.AssetCheckResult):
            yield from [result] if result.check_name in check_names else []
        elif result.asset_key in context.selected_asset_keys:
            yield result


def _month(context: dg.AssetExecutionContext) -> str:
    if not context.has_partition_key:
        raise TaxiError("Trips are loaded and checked month by month: materialize a month.")
    return str(context.partition_key)


def _expected(step: Step, contract: Contract, month: str, next_step: str) -> Quality:
    """The figures of the batches that the month is to have."""
    blocked = blocked_in_run(step.warehouse.ledger, contract.fleet, month, step.worker.run_id)
    batches = expected_batches(step.worker, step.warehouse, contract, month, blocked)
    return _figures(step, contract, month, batches, f"Nothing has landed for {month}. {next_step}")


def _in_core(step: Step, contract: Contract, month: str) -> Quality:
    ledger = step.warehouse.ledger
    batches = ledger.current(contract.fleet, month)
    blocked = [] if batches else blocked_in_run(ledger, contract.fleet, month, step.worker.run_id)
    nothing = f"Core has nothing for {month}. Materialize the assets above this one first."
    why = " ".join(f"{batch.source_file_name}: {batch.error_message}" for batch in blocked)
    return _figures(step, contract, month, batches, why or nothing)


def _figures(
    step: Step, contract: Contract, month: str, batches: list[Batch], if_none: str
) -> Quality:
    ledger = step.warehouse.ledger
    if not batches:
        refused = refused_in_run(ledger, step.worker.run_id)
        if refused or not was_emptied(ledger, contract.fleet, month):
            raise TaxiError(" ".join(refused) or if_none)
    return Quality(ledger, batches)


def _fail_for_refused_files(
    context: dg.AssetExecutionContext, step: Step, unless: str | None = None
) -> None:
    """Left to the step `unless` if the run has it, so that a bad file holds up no good one."""
    planned = context.run.step_keys_to_execute or [node.name for node in context.job_def.nodes]
    if unless not in planned:
        refused = refused_in_run(step.warehouse.ledger, context.run.run_id, only_files=True)
        if refused:
            raise TaxiError(" ".join(refused))


def _result(
    contract: Contract, layer: str, rows: int, version: str, **metadata: Any
) -> dg.MaterializeResult[Any]:
    return dg.MaterializeResult(
        asset_key=names.asset_key(contract, layer),
        metadata={_ROWS: rows} | metadata,
        data_version=dg.DataVersion(version),
    )


def _other_month(
    contract: Contract, layer: str, month: CoreMonth, metadata: dict[str, int]
) -> dg.AssetMaterialization:
    return dg.AssetMaterialization(
        names.asset_key(contract, layer),
        "Changed by the run of another month.",
        metadata,
        month.source_month,
        {
            "dagster/data_version": month.data_version,
            "dagster/data_version_is_user_provided": "true",
        },
    )


def _digest(batches: Sequence[Batch], contract_hash: str) -> str:
    """The same files, read in the same way, give the same rows."""
    files = sorted(f"{b.file_hash} {b.rows} {b.options.get('times')}" for b in batches)
    return hashlib.sha256(repr([files, contract_hash]).encode()).hexdigest()[:16]
