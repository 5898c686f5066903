"""The sensor that loads what arrives in the inbox."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import dagster as dg
from pydantic import BaseModel, Field

from taxi_assets.contracts.model import Contract
from taxi_assets.defs.jobs import Job, month_request
from taxi_assets.defs.resources import Session, explained
from taxi_assets.defs.runs import months_under_way, unfinished_runs
from taxi_assets.defs.waiting import leave_waiting, requests_for_waiting
from taxi_assets.loading.arrival import Options
from taxi_assets.loading.gather import inbox_arrivals, receive_from_inbox
from taxi_assets.months import utc_now
from taxi_assets.operations.retries import Retries
from taxi_assets.readers.naming import named_fleet, named_month
from taxi_assets.settings import Settings
from taxi_assets.sources.inbox import arrivals_in, has_arrived, relative_name
from taxi_assets.warehouse.connect import open_ledger


class InboxConfig(dg.Config):
    files: list[str] | None = Field(None, description="Their names. Default: all in the inbox.")


@dg.op
def read_files(
    context: dg.OpExecutionContext, config: InboxConfig, warehouse: dg.ResourceParam[Session]
) -> None:
    """Inspects inbox files and keeps them in Bronze. Their batches then wait for their months."""
    with explained():
        arrivals = inbox_arrivals(warehouse.pipeline, Options(), only=config.files)
        receipts = [receive_from_inbox(warehouse.pipeline, arrival) for arrival in arrivals]
        leave_waiting(context, receipts)


@dg.job(description="Reads inbox files whose names do not tell their fleet and month.")
def read_inbox() -> None:
    read_files()


class _Cursor(BaseModel):
    seen: dict[str, str] = {}  # each file's size and time at the last tick
    files: Retries = Field(default_factory=Retries)
    months: Retries = Field(default_factory=Retries)


def inbox_sensor(
    settings: Settings, contracts: dict[str, Contract], jobs: Sequence[Job]
) -> dg.SensorDefinition:
    @dg.sensor(
        jobs=[*jobs, read_inbox],
        minimum_interval_seconds=min(15, settings.sensor_interval_seconds),
        description="Loads each file in the inbox once it has stopped changing.",
    )
    def inbox_files(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        cursor = _Cursor.model_validate_json(context.cursor or "{}")
        runs = unfinished_runs(context.instance)
        found = {
            relative_name(one.path, settings.inbox): one
            for one in arrivals_in(settings.inbox, settings)
        }
        present = {name: one.version for name, one in found.items()}
        arriving = [
            name
            for name, version in present.items()
            if cursor.seen.get(name) != version or not has_arrived(found[name], 0)
        ]
        cursor.seen = present
        cursor.files.keep_only(present)
        due: dict[tuple[str, str] | None, list[str]] = {}
        for name in (name for name in present if name not in arriving):
            place = _place(found[name].name, contracts)
            busy = (
                place[1] in months_under_way(runs, contracts[place[0]])
                if place
                else any(run.job_name == read_inbox.name for run in runs)
            )
            if not busy and cursor.files.try_now(name, present[name], utc_now()):
                due.setdefault(place, []).append(name)
        requests = [
            month_request(contracts[place[0]], place[1], fetch=False, inbox_files=files)
            if place
            else dg.RunRequest(
                job_name=read_inbox.name,
                run_config={"ops": {"read_files": {"config": {"files": files}}}},
            )
            for place, files in due.items()
        ]
        with closing(open_ledger(settings)) as ledger:
            requests += requests_for_waiting(
                ledger,
                contracts,
                runs,
                cursor.months,
                lambda file: Path(file.file_path).parent == settings.inbox,
            )
        why_not = (
            f"Still arriving: {', '.join(arriving)}." if arriving else f"{settings.inbox} is empty."
        )
        if len(present) > len(arriving):
            why_not = (
                "What is in the inbox is being loaded, or waits for another try after a failure."
            )
        return dg.SensorResult(requests, None if requests else why_not, cursor.model_dump_json())

    return inbox_files


def _place(name: str, contracts: dict[str, Contract]) -> tuple[str, str] | None:
    fleet, month = named_fleet(name, contracts), named_month(name)
    return (fleet, month) if fleet and month and month in contracts[fleet].months else None
