"""A fleet's assets: its four tables and its marts. The work itself is in loading/."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import checks, names
from taxi_assets.defs.chart import daily_chart
from taxi_assets.defs.resources import Session
from taxi_assets.defs.schemas import layer_metadata
from taxi_assets.errors import TaxiError
from taxi_assets.loading.arrival import Options
from taxi_assets.loading.daily_volume import DailyVolume
from taxi_assets.loading.month import MonthLoad
from taxi_assets.loading.quality import Quality
from taxi_assets.loading.request import land_again, land_what_is_new, take_up_interrupted
from taxi_assets.sources.tlc.base import Tlc

Results = Iterator[dg.MaterializeResult[Any] | dg.AssetCheckResult]


class LandingConfig(dg.Config):
    fetch: bool = Field(True, description="Ask the TLC for the month's file.")
    inbox_files: list[str] | None = Field(None, description="Of the inbox, take only these files.")
    force: bool = Field(False, description="Load the valid rows of a file that the gate blocks.")
    add: bool = Field(False, description="Add new files to the month, whatever they resemble.")
    replace: int | None = Field(None, description="The batch that the new file replaces.")
    max_rows: int | None = Field(None, gt=0, description="Load only so many rows, as a trial.")
    reprocess: bool = Field(
        False, description="Rebuild from Bronze or quarantine; take nothing new."
    )
    batches: list[int] = Field(
        [],
        description="With `reprocess`, the batches to rebuild (default: the month's current ones). "
        "Without, batches that have been read already and are all that this run should load.",
    )
    reason: str = Field("Requested in Dagster.", description="Why, for the record of a reprocess.")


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
        warehouse: dg.ResourceParam[Session],
        tlc: dg.ResourceParam[Tlc],
    ) -> Results:
        with warehouse.month(context, contract) as load:
            options = Options(**config.model_dump(include=set(Options.model_fields)))
            if config.reprocess:
                land_again(load, config.batches, config.reason, options)
            elif config.batches:
                load.land(config.batches)
            else:
                land_what_is_new(load, tlc if config.fetch else None, options, config.inbox_files)
            quality = _quality(load, "Put a file for it in the inbox, or let it be fetched.")
            files = [
                {
                    "batch": b.batch_id,
                    "file": b.source_file_name,
                    "rows": b.rows,
                    "partial": b.is_partial,
                }
                for b in quality.batches
            ]
            yield _materialized(contract, "raw", quality.total("landed"), files=checks.table(files))
            yield from checks.landing_results(load, quality)

    return landing


def _staging(contract: Contract) -> dg.AssetsDefinition:
    descriptions = {
        "clean": "The rows that pass every rule, typed, with duplicates marked.",
        "rejected": "The rows that break a rule, as text, with every reason.",
    }

    @_step(contract, "staging", descriptions, after="raw")
    def staging(context: dg.AssetExecutionContext, warehouse: dg.ResourceParam[Session]) -> Results:
        with warehouse.month(context, contract) as load:
            take_up_interrupted(load)
            load.stage()
            quality = _quality(load, "Materialize its landing asset first.")
            by_rule = {f"rows_{code}": quality.breach(code).rows for code in contract.reasons}
            rejected = quality.total("rejected")
            share = {"rejected_percent": round(100 * rejected / quality.total("read"), 4)}
            yield _materialized(contract, "clean", quality.total("cleaned"), **share, **by_rule)
            yield _materialized(contract, "rejected", rejected, **by_rule)
            yield from checks.staging_results(load, quality)

    return staging


def _core(contract: Contract) -> dg.AssetsDefinition:
    description = (
        "Each valid trip once. Readers see a month's old trips or its new ones, never a mix."
    )

    @_step(contract, "core", {"core": description}, after="clean")
    def core(context: dg.AssetExecutionContext, warehouse: dg.ResourceParam[Session]) -> Results:
        with warehouse.month(context, contract) as load:
            take_up_interrupted(load)
            load.publish()
            quality = Quality(load.pipeline.ledger, load.current())
            counts = {f"rows_{n}": quality.total(n) for n in ("read", "rejected", "duplicate")}
            yield _materialized(contract, "core", quality.total("loaded"), **counts)
            yield checks.reconciliation(load)

    return core


def _marts(contract: Contract) -> dg.AssetsDefinition:
    descriptions = {
        "daily": "Trips, revenue, distance and tips by day and pickup zone, without reversed "
        "trips. Its rows change together with core's; materializing it shows and checks a month.",
        "rules": "How many of each month's rows break each rule. It follows the ledger.",
    }

    @_step(contract, "marts", descriptions, after="core")
    def marts(context: dg.AssetExecutionContext, warehouse: dg.ResourceParam[Session]) -> Results:
        with warehouse.month(context, contract) as load:
            quality = _quality(load, "Materialize the assets above this one first.")
            volume = DailyVolume.of(load)
            shown = {"trips": sum(volume.trips.values())}
            chart = dg.MetadataValue.md(daily_chart(volume.trips))
            yield dg.MaterializeResult(
                asset_key=names.asset_key(contract, "daily"), metadata={**shown, "chart": chart}
            )
            broken = sum(bool(quality.found(code)) for code in contract.reasons)
            yield _materialized(contract, "rules", broken)
            yield checks.verdict(names.NO_HOLES, volume.holes, "No day is far below the usual.")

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
        name=names.step_name(contract, stage),
        specs=specs,
        check_specs=checks.check_specs(contract, next(iter(descriptions))),
    )


def _quality(load: MonthLoad, next_step: str) -> Quality:
    if batches := load.outlook():
        return Quality(load.pipeline.ledger, batches)
    raise TaxiError(" ".join(load.problems) or f"Nothing has landed for {load.month}. {next_step}")


def _materialized(
    contract: Contract, layer: str, rows: int, **metadata: Any
) -> dg.MaterializeResult[Any]:
    return dg.MaterializeResult(
        asset_key=names.asset_key(contract, layer),
        metadata={"dagster/partition_row_count": rows} | metadata,
    )
