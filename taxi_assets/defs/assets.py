"""A fleet's assets: its four tables and its marts. Each step runs its own stage, from stages/."""

import warnings
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import checks, names
from taxi_assets.defs.chart import daily_chart
from taxi_assets.defs.config import LandingConfig
from taxi_assets.defs.job_names import mark_job_name, step_name
from taxi_assets.defs.month_states import is_incomplete
from taxi_assets.defs.reference import fetch_missing_reference
from taxi_assets.defs.resources import TaxiTlc, TaxiWarehouse
from taxi_assets.defs.results import (
    ROWS,
    Results,
    files_version,
    materialization,
    other_month,
    selected,
)
from taxi_assets.defs.schemas import layer_metadata
from taxi_assets.defs.step import Step, open_step
from taxi_assets.defs.step_figures import expected_figures, fail_for_files_kept_out, figures_in_core
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import read_month
from taxi_assets.ledger.problems import problem_of
from taxi_assets.ledger.records import SUMMARY_COUNTS
from taxi_assets.ledger.states import WITH_ROWS, BatchState
from taxi_assets.sources.tlc.base import Tlc
from taxi_assets.stages.core.batch_trips import data_version
from taxi_assets.stages.core.month import load_core
from taxi_assets.stages.core.unload import request_unload
from taxi_assets.stages.fleet_months import (
    accounted,
    reported_trips,
    totals_by_month,
    trips_per_day,
)
from taxi_assets.stages.intake.conflicts import check_options_are_met
from taxi_assets.stages.intake.from_tlc import last_version
from taxi_assets.stages.intake.month_requests import (
    batches_of_month,
    batches_to_rebuild,
    receive_for_month,
    receive_paths,
    still_blocked,
)
from taxi_assets.stages.intake.reprocess import reprocess
from taxi_assets.stages.landing import land_month
from taxi_assets.stages.marts import DailyVolume, refresh_marts
from taxi_assets.stages.run_problems import (
    failure_for,
    has_work_left,
    is_only_unpublished,
    refused_in_run,
)
from taxi_assets.stages.staging.month import stage_month
from taxi_assets.warehouse.reconcile import discrepancies
from taxi_assets.warehouse.small_tables import MONTHLY_REPORT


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
            if context.run.job_name == mark_job_name(contract.fleet):
                if is_incomplete(state := read_month(ledger, contract, month)):
                    raise TaxiError(f"{month} is {state.state}. {state.explanation}")
                return
            with step.worker.locks.month(contract.fleet, month):
                tlc = (
                    taxi_tlc.client(taxi_warehouse, step.worker.reporter) if config.fetch else None
                )
                if context.selected_asset_keys:  # a run of checks alone takes nothing in
                    _take_in(step, tlc, contract, month, config)
                    if tlc and _came_from_the_tlc(step, contract, month, config):
                        # Reference data is optional, so its download is not retried.
                        without_retries = taxi_tlc.client(
                            taxi_warehouse, step.worker.reporter, for_a_tick=True
                        )
                        fetch_missing_reference(context, step, without_retries, contract, month)
                land_month(step.worker, step.warehouse, contract, month, force=config.force)
                step.warehouse.publish(contract)
                state = read_month(ledger, contract, month)
                refused = refused_in_run(ledger, context.run.run_id)
                refused = [*state.kept_out, *(p for p in refused if p.batch.source_month == month)]
                if is_only_unpublished(ledger, state, context.run.run_id):
                    # With no output the later steps are skipped, and so are the rules' checks.
                    context.log.warning(str(refused[-1].message))
                    yield from selected(context, checks.files_accepted(refused))
                    return
                try:
                    next_step = "Put a file for it in the inbox, or let it be fetched."
                    quality = expected_figures(step, contract, month, next_step)
                except TaxiError:
                    yield from selected(context, *[checks.files_accepted(refused)] * bool(refused))
                    raise
            files = [
                {
                    "batch": b.batch_id,
                    "file": b.source_file_name,
                    "rows": b.rows,
                    "partial": b.is_partial,
                }
                for b in quality.batches
            ]
            version = files_version(quality.batches, "")
            yield from selected(
                context,
                materialization(
                    contract, "raw", quality.total("landed"), version, files=checks.table(files)
                ),
                *checks.landing_results(quality, refused),
            )
            fail_for_files_kept_out(context, step, unless=step_name(contract.fleet, "staging"))

    return landing


def _came_from_the_tlc(step: Step, contract: Contract, month: str, config: LandingConfig) -> bool:
    ledger = step.warehouse.ledger
    has_answered = config.takes_what_is_new and not refused_in_run(ledger, step.worker.run_id)
    return has_answered and last_version(ledger, contract.fleet, month) is not None


def _take_in(
    step: Step, tlc: Tlc | None, contract: Contract, month: str, config: LandingConfig
) -> None:
    ledger, options = step.warehouse.ledger, config.options()
    named = batches_of_month(ledger, config.unload or config.batches, contract.fleet, month)
    if config.unload:
        for batch in named:
            request_unload(ledger, batch)
    elif config.reprocess or named:
        if not (batches := named or batches_to_rebuild(ledger, contract, month)):
            raise TaxiError(f"{month} has no batch to reprocess. Materialize it without that.")
        reprocess(step.intake, batches, config.reason, options)
    elif config.paths:
        receive_paths(step.intake, config.paths, options, None)
    else:
        receipts = receive_for_month(step.intake, tlc, contract, month, options, config.inbox_files)
        if options.force:
            blocked = still_blocked(ledger, contract, month)
            receipts += reprocess(step.intake, blocked, config.reason, options)
        if not receipts:
            batches = ledger.in_state(*WITH_ROWS, fleet=contract.fleet, source_month=month)
            check_options_are_met(options, batches)


def _staging(contract: Contract) -> dg.AssetsDefinition:
    descriptions = {
        "clean": "The rows that pass every rule, typed, with duplicates marked.",
        "rejected": "The rows that break a rule, as text, with every reason.",
    }

    @_step(contract, "staging", descriptions, after="raw")
    def staging(context: dg.AssetExecutionContext, taxi_warehouse: TaxiWarehouse) -> Results:
        with open_step(context, taxi_warehouse) as step:
            month, ledger = _month(context), step.warehouse.ledger
            with step.worker.locks.month(contract.fleet, month):
                stage_month(step.worker, step.warehouse, contract, month)
                step.warehouse.publish(contract)
                quality = expected_figures(
                    step, contract, month, "Materialize its landing asset first."
                )
            by_rule = {f"rows_{code}": quality.breach(code).rows for code in contract.reasons}
            rejected, version = (
                quality.total("rejected"),
                files_version(quality.batches, contract.hash),
            )
            state = read_month(ledger, contract, month)
            stops = checks.stops_core(quality) and not has_work_left(ledger, contract.fleet, month)
            share = {"rejected_percent": round(100 * rejected / (quality.total("read") or 1), 4)}
            yield from selected(
                context,
                materialization(
                    contract, "clean", quality.total("cleaned"), version, **share, **by_rule
                ),
                materialization(contract, "rejected", rejected, version, **by_rule),
                *checks.staging_results(contract, quality, state, stops),
            )
            if stops:
                blocked = [b for b in quality.batches if b.state == BatchState.BLOCKED]
                refused = refused_in_run(ledger, context.run.run_id, only_files=True)
                raise failure_for([*(problem_of(ledger, batch) for batch in blocked), *refused])
            fail_for_files_kept_out(context, step, unless=step_name(contract.fleet, "core"))

    return staging


def _core(contract: Contract) -> dg.AssetsDefinition:
    description = (
        "Each valid trip once. Readers see a month's old trips or its new ones, never a mix."
    )

    @_step(contract, "core", {"core": description}, after="clean")
    def core(context: dg.AssetExecutionContext, taxi_warehouse: TaxiWarehouse) -> Results:
        with open_step(context, taxi_warehouse) as step:
            month, fleet, ledger = _month(context), contract.fleet, step.warehouse.ledger
            moved = {}
            if context.selected_asset_keys:  # a run of checks alone must not change core
                movement = load_core(step.worker, step.warehouse, contract, month)
                moved = {name: value for name, value in asdict(movement).items() if value != ""}
            with step.worker.locks.core(fleet):
                quality = figures_in_core(step, contract, month)
                wrong = {
                    b.batch_id: discrepancies(step.warehouse, contract, b) for b in quality.batches
                }
                months = {one.source_month: one for one in ledger.core_months(fleet=fleet)}
            version = months[month].data_version if month in months else data_version([])
            counts = {f"rows_{name}": quality.total(name) for name in SUMMARY_COUNTS}
            state = read_month(ledger, contract, month)
            yield from selected(
                context,
                materialization(
                    contract,
                    "core",
                    quality.total("loaded"),
                    version,
                    state=str(state.state),
                    **counts,
                    **moved,
                ),
            )
            for one in months.values() if moved else ():
                if one.reported_version != one.data_version:
                    if one.source_month != month:
                        context.log_event(other_month(contract, "core", one, {ROWS: one.trips}))
                    ledger.update_core_month(
                        fleet, one.source_month, reported_version=one.data_version
                    )
            yield from selected(context, checks.reconciliation(wrong), checks.month_state(state))
            fail_for_files_kept_out(context, step, unless=step_name(fleet, "marts"))

    return core


def _marts(contract: Contract) -> dg.AssetsDefinition:
    descriptions = {
        "daily": "Trips, revenue, distance and tips by day and pickup zone, less reversed trips "
        "and what flags spoil.",
        "rules": "How many of each month's rows break each rule. It follows the ledger.",
        "months": "Every row of each month accounted for, beside the TLC's own count of its trips.",
    }

    @_step(contract, "marts", descriptions, after="core")
    def marts(context: dg.AssetExecutionContext, taxi_warehouse: TaxiWarehouse) -> Results:
        with open_step(context, taxi_warehouse) as step:
            month, version = _month(context), data_version([])
            quality = figures_in_core(step, contract, month)
            for one in refresh_marts(step.worker, step.warehouse, contract, month):
                if one.source_month == month:
                    version = one.data_version
                else:
                    context.log_event(other_month(contract, "daily", one, {}))
            if any(batch.contract_hash != contract.hash for batch in quality.batches):
                fail_for_files_kept_out(context, step)
                raise TaxiError(
                    f"Core has {month} as an earlier contract built it. Materialize the assets "
                    "above this one first."
                )
            volume = DailyVolume.of(step.warehouse, contract, month)
            chart = dg.MetadataValue.md(daily_chart(volume.trips))
            daily: dg.MaterializeResult[Any] = dg.MaterializeResult(
                asset_key=names.asset_key(contract, "daily"),
                metadata={"trips": sum(volume.trips.values()), "chart": chart},
                data_version=dg.DataVersion(version),
            )
            totals = totals_by_month(
                step.warehouse.ledger, fleet=contract.fleet, source_month=month
            )
            account = accounted(totals.get((contract.fleet, month), []))
            figures = {
                n: v if isinstance(v, int) else float(v)
                for n, v in account.items()
                if v is not None
            }
            report = trips_per_day(step.warehouse.rows_of(MONTHLY_REPORT))
            broken = sum(bool(quality.found(code)) for code in contract.reasons)
            yield from selected(
                context,
                daily,
                materialization(
                    contract, "rules", broken, files_version(quality.batches, contract.hash)
                ),
                materialization(
                    contract, "months", len(totals), f"{version}-{account['rows_read']}", **figures
                ),
                checks.near_report(quality.batches, reported_trips(report, contract, month)),
                checks.verdict(names.NO_HOLES, volume.holes, "No day is far below the usual."),
            )
            fail_for_files_kept_out(context, step)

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
            code_version=contract.hash[:12],
            kinds={"python", "sql"},
            partitions_def=names.monthly(contract),
            metadata=layer_metadata(contract, layer),
        )
        for layer, description in descriptions.items()
    ]
    return dg.multi_asset(
        name=step_name(contract.fleet, stage),
        specs=specs,
        check_specs=[
            spec for layer in descriptions for spec in checks.check_specs(contract, layer)
        ],
        can_subset=True,
    )


def _month(context: dg.AssetExecutionContext) -> str:
    if not context.has_partition_key:
        raise TaxiError("Trips are loaded and checked month by month: materialize a month.")
    return str(context.partition_key)
