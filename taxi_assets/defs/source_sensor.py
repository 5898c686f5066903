"""An API or database source's job, and the sensor that runs it and then its months."""

from contextlib import closing
from datetime import datetime, timedelta

import dagster as dg
from pydantic import BaseModel, Field

from taxi_assets.contract import Contract
from taxi_assets.defs.jobs import Job
from taxi_assets.defs.resources import Session, explained
from taxi_assets.defs.runs import unfinished_runs
from taxi_assets.defs.waiting import requests_for_waiting
from taxi_assets.errors import Refusal, TaxiError
from taxi_assets.ledger.store import Ledger
from taxi_assets.loading.arrival import Options
from taxi_assets.loading.extraction import (
    extract_source,
    extracts_in_bronze,
    holding_up,
    open_extractor,
)
from taxi_assets.loading.retries import Retries
from taxi_assets.months import utc_now
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.source_contract import Source
from taxi_assets.warehouse.connect import open_ledger


class ExtractConfig(dg.Config):
    window: str | None = Field(None, description="FROM..TO, to extract that stretch again.")


def extract_job(source: Source) -> dg.JobDefinition:
    @dg.op(name=f"extract_{source.name}_rows")
    def extract(
        context: dg.OpExecutionContext, config: ExtractConfig, warehouse: dg.ResourceParam[Session]
    ) -> None:
        """Extracts what is new to Bronze. Its batches then wait for their months."""
        first, _, last = (config.window or "").partition("..")
        with explained():
            receipts = list(
                extract_source(
                    warehouse.pipeline, source, Options(), (first, last or first) if first else None
                )
            )
            context.add_output_metadata(
                {"batches": [b.batch_id for r in receipts for b in r.waiting]}
            )
            if problems := [receipt.problem for receipt in receipts if receipt.refusal]:
                raise TaxiError(" ".join(problems))

    @dg.job(
        name=f"extract_{source.name}",
        description=f"Extracts from the {source.source_type} source {source.name}.",
    )
    def job() -> None:
        extract()

    return job


class _Cursor(BaseModel):
    asked_at: datetime = datetime.min
    months: Retries = Field(default_factory=Retries)


def source_sensor(
    settings: Settings, source: Source, contract: Contract, extract: dg.JobDefinition, load: Job
) -> dg.SensorDefinition:
    hasty = settings.model_copy(update={"http_retries": 0})

    def why_not_extract(ledger: Ledger, cursor: _Cursor) -> str | None:
        if held := holding_up(ledger, source):
            return f"Its last extract is in quarantine. See `taxi quarantine show {held.batch_id}`."
        due = cursor.asked_at + timedelta(minutes=source.interval_minutes)
        if utc_now() < due:
            return f"The source is asked again at {due:%H:%M} UTC."
        cursor.asked_at = utc_now()
        try:
            news = open_extractor(source, hasty, Reporter()).has_news(
                extracts_in_bronze(ledger, settings, source)
            )
        except Refusal:
            return None  # the run has more patience, and its failure is on record and alerted
        return None if news else "The source has nothing new."

    @dg.sensor(
        name=f"{source.name}_rows",
        jobs=[extract, load],
        minimum_interval_seconds=min(30, settings.sensor_interval_seconds),
        description=(
            f"Asks {source.name} for new rows every {source.interval_minutes} "
            "minutes, and loads their months."
        ),
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        cursor, runs = (
            _Cursor.model_validate_json(context.cursor or "{}"),
            unfinished_runs(context.instance),
        )
        with closing(open_ledger(settings)) as ledger:
            requests = requests_for_waiting(
                ledger,
                {contract.fleet: contract},
                runs,
                cursor.months,
                lambda file: file.source_name == source.name,
            )
            extracting = any(run.job_name == extract.name for run in runs)
            why_not = "An extract is under way." if extracting else why_not_extract(ledger, cursor)
        if not why_not:
            requests.append(dg.RunRequest(job_name=extract.name))
        return dg.SensorResult(requests, None if requests else why_not, cursor.model_dump_json())

    return sensor
