"""The asset of reference data, and fetching that data along with a month."""

import hashlib
from collections.abc import Sequence
from typing import Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.job_names import ZONES_JOB
from taxi_assets.defs.jobs import AssetJob
from taxi_assets.defs.month_step import version_tags
from taxi_assets.defs.resources import TaxiTlc, TaxiWarehouse
from taxi_assets.defs.step import Step, open_step
from taxi_assets.errors import TaxiError
from taxi_assets.sources.tlc.base import MONTHLY_REPORT_FILE, ZONE_LOOKUP, Tlc
from taxi_assets.stages.reference import ALL_FILES, Reference
from taxi_assets.warehouse.small_tables import ZONES, Row


def reference_asset(prefix: Sequence[str]) -> dg.AssetsDefinition:
    return dg.asset(
        key=names.table_key(ZONES.name, prefix),
        group_name="reference",
        kinds={"csv"},
        metadata=names.table_metadata(ZONES.name, ZONES.columns),
    )(taxi_zone)


def taxi_zone(
    context: dg.AssetExecutionContext, taxi_warehouse: TaxiWarehouse, taxi_tlc: TaxiTlc
) -> dg.MaterializeResult[Any]:
    """The TLC's taxi zones with their boroughs and shapes, and its monthly report.

    They come with the first month from the TLC. Materializing this fetches them anew.
    """
    with open_step(context, taxi_warehouse) as step, step.worker.locks.named("reference"):
        tlc = taxi_tlc.client(step.worker.settings, step.worker.reporter)
        failed = Reference(step.worker, step.warehouse).fetch(tlc, ALL_FILES)
        if ZONE_LOOKUP in failed:
            raise TaxiError(
                f"{failed[ZONE_LOOKUP]} The zones are unchanged; check TAXIPIPELINE_API_BASE_URL, "
                "or try later."
            )
        for why in failed.values():
            step.worker.reporter.warn(why)
        zones = step.warehouse.rows_of(ZONES)
    return dg.MaterializeResult(
        metadata={"dagster/row_count": len(zones)}, data_version=dg.DataVersion(_version(zones))
    )


def zones_job(asset: dg.AssetsDefinition) -> AssetJob:
    return dg.define_asset_job(
        ZONES_JOB, [asset], description="The same as `taxi load zones`.", **names.OUR_JOB
    )


def fetch_missing_reference(
    context: dg.AssetExecutionContext, step: Step, tlc: Tlc, contract: Contract, month: str
) -> None:
    """A load goes on without what cannot be had, and the next month from the TLC asks again."""
    reference = Reference(step.worker, step.warehouse)
    with step.worker.locks.named("reference"):
        missing = reference.missing(contract, month)
        failed = reference.fetch(tlc, missing)
        for name, why in failed.items():
            said = f"The load goes on without some reference data. {why}"
            if name != MONTHLY_REPORT_FILE:
                context.log.warning(said)
            elif reference.is_news(why):
                step.worker.reporter.warn(said)
    if ZONE_LOOKUP in missing and ZONE_LOOKUP not in failed:
        zones = step.warehouse.rows_of(ZONES)
        context.log_event(
            dg.AssetMaterialization(
                names.table_key(ZONES.name, contract.key_prefix),
                f"Fetched with {contract.fleet} {month}.",
                {"dagster/row_count": len(zones)},
                tags=version_tags(_version(zones)),
            )
        )


def _version(zones: list[Row]) -> str:
    return hashlib.sha256(repr(sorted(map(repr, zones))).encode()).hexdigest()[:16]
