"""A source's sensor, which runs its job and then its months."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta

import dagster as dg
from pydantic import BaseModel, Field

from taxi_assets.contracts.model import Contract
from taxi_assets.contracts.source import Source
from taxi_assets.defs.jobs import AssetJob, requests_for_waiting
from taxi_assets.defs.resources import TaxiWarehouse
from taxi_assets.defs.runs import unfinished_runs
from taxi_assets.errors import Refusal
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import utc_now
from taxi_assets.operations.retries import Retries
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.extract import Extract
from taxi_assets.stages.intake.from_source import (
    extracts_in_bronze,
    open_extractor,
    quarantined_extract,
)
from taxi_assets.warehouse.connect import open_ledger

_SECONDS_TO_ASK = 20  # Dagster fails a tick after 60


class _Cursor(BaseModel):
    asked_at: datetime = datetime.min
    months: Retries = Field(default_factory=Retries)


def source_sensor(
    interval_seconds: int,
    source: Source,
    extract: dg.JobDefinition,
    contracts: dict[str, Contract],
    loads: dict[str, AssetJob],
) -> dg.SensorDefinition:
    def why_not_extract(settings: Settings, ledger: Ledger, cursor: _Cursor) -> str | None:
        if held := quarantined_extract(ledger, source):
            return f"Its last extract is in quarantine. See `taxi quarantine show {held.batch_id}`."
        due = cursor.asked_at + timedelta(minutes=source.interval_minutes)
        if utc_now() < due:
            return f"The source is asked again at {due:%H:%M} UTC."
        cursor.asked_at = utc_now()
        earlier = extracts_in_bronze(ledger, settings, source)
        return None if _may_have_news(source, settings, earlier) else "The source has nothing new."

    @dg.sensor(
        name=f"{source.name}_rows",
        jobs=[extract, *(loads.values() if source.fleet else ())],
        minimum_interval_seconds=min(30, interval_seconds),
        description=(
            f"Asks {source.name} for new rows every {source.interval_minutes} minutes, "
            f"and {'loads their months' if source.fleet else 'keeps them in Bronze'}."
        ),
    )
    def sensor(
        context: dg.SensorEvaluationContext, taxi_warehouse: TaxiWarehouse
    ) -> dg.SensorResult:
        settings = taxi_warehouse.settings()
        cursor = _Cursor.model_validate_json(context.cursor or "{}")
        runs = unfinished_runs(context.instance)
        with closing(open_ledger(settings)) as ledger:
            requests = requests_for_waiting(
                ledger,
                contracts,
                runs,
                cursor.months,
                lambda file: file.source_name == source.name,
            )
            extracting = any(run.job_name == extract.name for run in runs)
            why_not = (
                "An extract is under way."
                if extracting
                else why_not_extract(settings, ledger, cursor)
            )
        if not why_not:
            requests.append(dg.RunRequest(job_name=extract.name))
        return dg.SensorResult(requests, None if requests else why_not, cursor.model_dump_json())

    return sensor


def _may_have_news(source: Source, settings: Settings, earlier: Sequence[Extract]) -> bool:
    """If the source fails or is slow, say yes. A run can wait longer, and alerts on failure."""
    thread = ThreadPoolExecutor(1)
    try:
        extractor = open_extractor(source, settings.for_a_tick, Reporter())
        return thread.submit(extractor.has_news, earlier).result(_SECONDS_TO_ASK)
    except (Refusal, TimeoutError):
        return True
    finally:
        thread.shutdown(wait=False)
