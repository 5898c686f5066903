"""The sensors of the inbox and of each source. They take new files in, then load their months."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta

import dagster as dg
from pydantic import BaseModel, Field

from taxi_assets.contracts.model import Contract
from taxi_assets.contracts.source import Source
from taxi_assets.defs.data_folder import check_tick
from taxi_assets.defs.job_names import INTAKE_JOB, INTAKE_STEP
from taxi_assets.defs.jobs import AssetJob, intake_job, month_request
from taxi_assets.defs.resources import TaxiWarehouse
from taxi_assets.defs.runs import months_under_way, unfinished_runs
from taxi_assets.defs.waiting import after_a_failure, each_of, failures_of
from taxi_assets.errors import Refusal
from taxi_assets.ledger.month_state import read_account, read_month
from taxi_assets.ledger.problems import UNFINISHED
from taxi_assets.ledger.records import ImportFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.months import utc_now
from taxi_assets.operations.retries import Retries
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.extract import Extract
from taxi_assets.sources.inbox import Found, has_arrived, relative_name
from taxi_assets.stages.intake.from_inbox import waiting_in_inbox
from taxi_assets.stages.intake.from_source import (
    extracts_in_bronze,
    open_extractor,
    quarantined_extract,
)
from taxi_assets.storage.objects import place_of
from taxi_assets.warehouse.connect import open_ledger

_SECONDS_TO_ASK = 20  # Dagster fails a tick after 60


class _InboxCursor(BaseModel):
    seen: dict[str, str] = {}  # each arrival's version at the last tick
    files: Retries = Field(default_factory=Retries)
    months: Retries = Field(default_factory=Retries)


def inbox_sensor(
    interval_seconds: int, contracts: dict[str, Contract], jobs: Sequence[AssetJob]
) -> dg.SensorDefinition:
    @dg.sensor(
        jobs=[*jobs, intake_job],
        minimum_interval_seconds=min(15, interval_seconds),
        description="Loads each file in the inbox once it has stopped changing.",
    )
    def inbox_files(
        context: dg.SensorEvaluationContext, taxi_warehouse: TaxiWarehouse
    ) -> dg.SensorResult:
        cursor = _InboxCursor.model_validate_json(context.cursor or "{}")
        settings, runs = taxi_warehouse.settings(), unfinished_runs(context.instance)
        check_tick(context, settings)
        inbox = settings.inbox

        def is_from_the_inbox(file: ImportFile) -> bool:
            return inbox in place_of(file.file_path).parents

        with closing(open_ledger(settings)) as ledger:
            found = {relative_name(f.path, inbox): f for f in waiting_in_inbox(ledger, settings)}
            problems = [
                problem
                for problem in read_account(ledger, contracts).problems
                if is_from_the_inbox(ledger.import_of(problem.batch))
            ]
            requests, waits = _requests_for_waiting(
                ledger, contracts, runs, cursor.months, is_from_the_inbox
            )
        arriving = {
            name: one
            for name, one in found.items()
            if cursor.seen.get(name) != one.version or not has_arrived(one, 0)
        }
        cursor.seen = {name: one.version for name, one in found.items()}
        cursor.files.keep_only(found)
        arrived = {name: one for name, one in found.items() if name not in arriving}
        if any(run.job_name == INTAKE_JOB for run in runs):
            waits.append("Files are being taken in.")
        elif due := [n for n in arrived if cursor.files.try_now(n, cursor.seen[n], utc_now())]:
            config = {"ops": {INTAKE_STEP: {"config": {"inbox_files": due}}}}
            requests.append(dg.RunRequest(job_name=INTAKE_JOB, run_config=config))
        else:
            for name, one in arrived.items():
                causes = [p.message for p in problems if p.batch.source_file_name == one.name]
                waits.append(
                    after_a_failure(
                        name, cursor.files, [one.refusal] if one.refusal else causes[-1:]
                    )
                )
        said = []
        if kept_out := [str(problem) for problem in reversed(problems) if problem.keeps_a_file_out]:
            said.append(f"Files kept out: {len(kept_out)}. {each_of(kept_out)}")
        said += filter(None, [each_of(waits), _still_arriving(arriving)])
        if not found:
            said.append(f"{inbox} is empty, or has only files that were taken.")
        why_not = None if requests else " ".join(said)
        return dg.SensorResult(requests, why_not, cursor.model_dump_json())

    return inbox_files


def _still_arriving(arriving: dict[str, Found]) -> str:
    listed = ", ".join(
        f"{name} ({one.unfinished})" if one.unfinished else name for name, one in arriving.items()
    )
    return listed and (
        f"Still arriving: {listed}. Each is taken once it has stopped changing, and its writer has "
        "finished."
    )


class _SourceCursor(BaseModel):
    asked_at: datetime = datetime.min
    months: Retries = Field(default_factory=Retries)


def source_sensor(
    interval_seconds: int,
    source: Source,
    extract: dg.JobDefinition,
    contracts: dict[str, Contract],
    loads: dict[str, AssetJob],
) -> dg.SensorDefinition:
    def why_not_extract(settings: Settings, ledger: Ledger, cursor: _SourceCursor) -> str | None:
        due = cursor.asked_at + timedelta(minutes=source.interval_minutes)
        if held := quarantined_extract(ledger, source):
            return (
                f"Paused, since its last extract is in quarantine: see `taxi quarantine show "
                f"{held.batch_id}`. It resumes when you release that, give it up with `taxi unload "
                f"{held.batch_id}`, or load a later one with `taxi load --source {source.name}`."
            )
        if utc_now() < due:
            return f"The source is asked again at {due:%Y-%m-%d %H:%M} UTC."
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
        check_tick(context, settings)
        cursor = _SourceCursor.model_validate_json(context.cursor or "{}")
        runs = unfinished_runs(context.instance)
        with closing(open_ledger(settings)) as ledger:
            requests, waits = _requests_for_waiting(
                ledger, contracts, runs, cursor.months, lambda file: file.source_name == source.name
            )
            extracting = any(run.job_name == extract.name for run in runs)
            why_not = (
                "An extract is under way."
                if extracting
                else why_not_extract(settings, ledger, cursor)
            )
            waits += [
                str(problem)
                for problem in reversed(read_account(ledger, contracts).problems)
                if problem.batch.state not in UNFINISHED
                and ledger.import_of(problem.batch).source_name == source.name
            ]
        if not why_not:
            requests.append(dg.RunRequest(job_name=extract.name))
        said = None if requests else f"{why_not} {each_of(waits)}".strip()
        return dg.SensorResult(requests, said, cursor.model_dump_json())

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


def _requests_for_waiting(
    ledger: Ledger,
    contracts: dict[str, Contract],
    runs: Sequence[dg.DagsterRun],
    retries: Retries,
    is_mine: Callable[[ImportFile], bool],
) -> tuple[list[dg.RunRequest], list[str]]:
    """The runs for the months that have files waiting, and why the others get none."""
    # The run that is accepting a month's files may have more to come.
    under_way = {run.run_id for run in runs}
    months = {
        f"{batch.fleet} {batch.month}": batch
        for batch in ledger.waiting(is_partial=False)
        if batch.fleet in contracts
        and batch.dagster_run_id not in under_way
        and is_mine(ledger.import_of(batch))
    }
    busy = {
        f"{fleet} {month}"
        for fleet, contract in contracts.items()
        for month in months_under_way(runs, contract)
    }
    retries.keep_only({*months, *busy})
    requests, waits = [], []
    for name, batch in sorted(months.items()):
        contract = contracts[batch.fleet]
        if name in busy:
            waits.append(f"{name} is being loaded.")
        elif retries.try_now(name, str(batch.batch_id), utc_now()):
            requests.append(month_request(contract, batch.month, fetch=False, inbox_files=[]))
        else:
            causes = failures_of(read_month(ledger, contract, batch.month))
            waits.append(after_a_failure(name, retries, causes))
    return requests, waits
