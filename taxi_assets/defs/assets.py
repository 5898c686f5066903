"""A fleet's assets: four steps, each with a module of its own, and what they have in common."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import catching_up, checks, core, landing, lineage, marts, names, staging
from taxi_assets.defs.catching_up import STAGES
from taxi_assets.defs.changes import show_preview
from taxi_assets.defs.config import LandingConfig
from taxi_assets.defs.job_names import step_name
from taxi_assets.defs.month_step import Events, MonthStep
from taxi_assets.defs.names import layer_metadata
from taxi_assets.defs.resources import TaxiTlc, TaxiWarehouse
from taxi_assets.defs.step import Step, open_step
from taxi_assets.errors import TaxiError

if TYPE_CHECKING:
    from taxi_assets.operations.preview import Previewer

Context = dg.AssetExecutionContext


# The TLC publishes a month about two months after it ends, and sometimes skips a month's turn.
_FRESH = dg.FreshnessPolicy.time_window(fail_window=timedelta(93), warn_window=timedelta(62))


def fleet_assets(contract: Contract, *, with_lineage: bool = False) -> list[dg.AssetsDefinition]:
    """Only the UI's catalog reads the columns' lineage, so a command's runs do without it."""
    step_of = partial(_step, contract, with_lineage=with_lineage)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*partitions_def.*", dg.PreviewWarning)

        @step_of("landing", landing.ASSETS)
        def land(
            context: Context,
            config: LandingConfig,
            taxi_warehouse: TaxiWarehouse,
            taxi_tlc: TaxiTlc,
        ) -> Events:
            if config.preview:
                yield from _preview(context, taxi_warehouse, contract, config, taxi_tlc)
                return
            work = partial(landing.run, config=config, tlc=taxi_tlc)
            yield from _execute(context, taxi_warehouse, contract, "landing", work)

        @step_of("staging", staging.ASSETS, after="raw")
        def stage(context: Context, taxi_warehouse: TaxiWarehouse, taxi_tlc: TaxiTlc) -> Events:
            def work(step: MonthStep) -> Events:
                yield from catching_up.rebuild_input(step, "staging", taxi_tlc)
                yield from staging.run(step)

            yield from _execute(context, taxi_warehouse, contract, "staging", work)

        @step_of("core", core.ASSETS, after="clean")
        def swap(context: Context, taxi_warehouse: TaxiWarehouse, taxi_tlc: TaxiTlc) -> Events:
            def work(step: MonthStep) -> Events:
                yield from catching_up.rebuild_input(step, "core", taxi_tlc)
                yield from core.run(step)
                if not step.has_step("marts"):
                    yield from catching_up.update_marts(step)

            yield from _execute(context, taxi_warehouse, contract, "core", work)

        @step_of("marts", marts.ASSETS, after="core")
        def total(context: Context, taxi_warehouse: TaxiWarehouse) -> Events:
            yield from _execute(context, taxi_warehouse, contract, "marts", marts.run)

    return [land, stage, swap, total]


def _execute(
    context: Context,
    warehouse: TaxiWarehouse,
    contract: Contract,
    stage: str,
    work: Callable[[MonthStep], Events],
) -> Events:
    with open_step(context, warehouse) as opened:
        if not context.selected_asset_keys:
            yield from _check_only(context, opened, contract, stage)
            return
        if not context.has_partition_key:
            raise TaxiError("Trips are loaded month by month: materialize a month.")
        step = MonthStep(context, opened, contract, context.partition_key)
        later = [one for one in STAGES[STAGES.index(stage) + 1 :] if step.has_step(one)]
        try:
            yield from work(step)
        except TaxiError:
            with suppress(TaxiError):
                yield from _restate(step, [stage, *later])
                yield from _end_run(step, stage)
            raise
        has_failed = stage != "marts" and step.problems.failure(with_blocked=stage != "landing")
        if has_failed and later:  # a bad file must hold up no good one
            yield from catching_up.finish_month(step, later, f"Done by the {stage} step.")
        if has_failed or not later or (stage == "landing" and step.problems.not_published()):
            yield from _end_run(step, stage)
        if has_failed:
            raise step.problems.failure() or has_failed


def _preview(
    context: Context,
    warehouse: TaxiWarehouse,
    contract: Contract,
    config: LandingConfig,
    tlc: TaxiTlc,
) -> Events:
    """It materializes nothing, so the later steps are skipped. The checks keep their results."""
    with open_step(context, warehouse) as opened:
        step = MonthStep(context, opened, contract, context.partition_key)

        def work(previewer: "Previewer") -> None:
            client = tlc.client(previewer.settings, opened.worker.reporter)
            previewer.month(contract, step.month, config.request(), client)

        show_preview(context, opened, work, (contract, step.month))
        if step.problems.state.current:
            yield from step.announce(catching_up.as_they_stand(step, STAGES), None)


def _check_only(context: Context, opened: Step, contract: Contract, stage: str) -> Events:
    """A run of checks alone changes nothing. With no month, it checks the latest that is loaded."""
    loaded = opened.warehouse.ledger.batches(fleet=contract.fleet, is_current=True)
    latest = max((batch.month for batch in loaded), default=None)
    if month := context.partition_key if context.has_partition_key else latest:
        step = MonthStep(context, opened, contract, month)
        yield from step.report(catching_up.as_they_stand(step, [stage]))


def _end_run(step: MonthStep, stage: str) -> Events:
    if stage in ("landing", "staging"):  # core publishes for all three, if the run gets that far
        step.step.warehouse.publish(step.contract)
    if step.step.worker.trigger != "command":  # which launches a run for each of those months
        yield from catching_up.load_other_months(step)


def _restate(step: MonthStep, stages: list[str]) -> Events:
    """Dagster shows all that a failed run did not reach as failed, however sound it still is."""
    state = step.problems.state
    is_under_way = step.problems.has_work_left() or any(b.is_waiting for b in state.batches)
    if not is_under_way:
        is_sound = state.current and not state.is_out_of_date
        why = "Unchanged by a run that failed." if is_sound else None
        yield from step.announce(catching_up.as_they_stand(step, stages), why)


def _step(
    contract: Contract,
    stage: str,
    descriptions: dict[str, str],
    after: str | None = None,
    *,
    with_lineage: bool,
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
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
            metadata=layer_metadata(contract, layer)
            | (lineage.of_layer(contract, layer) if with_lineage else {}),
            freshness_policy=_FRESH if layer == "core" else None,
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
