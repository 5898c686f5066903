"""The sensor that takes in what arrives in the inbox, and then loads its months."""

from collections.abc import Sequence
from contextlib import closing

import dagster as dg
from pydantic import BaseModel, Field

from taxi_assets.contracts.model import Contract
from taxi_assets.defs.job_names import INTAKE_JOB, INTAKE_STEP
from taxi_assets.defs.jobs import AssetJob, intake_job, requests_for_waiting
from taxi_assets.defs.resources import TaxiWarehouse
from taxi_assets.defs.runs import unfinished_runs
from taxi_assets.ledger.month_state import read_account
from taxi_assets.ledger.records import ImportFile
from taxi_assets.months import utc_now
from taxi_assets.operations.retries import Retries
from taxi_assets.sources.inbox import has_arrived, relative_name
from taxi_assets.stages.intake.from_inbox import waiting_in_inbox
from taxi_assets.storage.objects import place_of
from taxi_assets.warehouse.connect import open_ledger


class _Cursor(BaseModel):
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
        cursor = _Cursor.model_validate_json(context.cursor or "{}")
        settings, runs = taxi_warehouse.settings(), unfinished_runs(context.instance)
        inbox = settings.inbox

        def is_from_the_inbox(file: ImportFile) -> bool:
            return inbox in place_of(file.file_path).parents

        with closing(open_ledger(settings)) as ledger:
            found = {relative_name(f.path, inbox): f for f in waiting_in_inbox(ledger, settings)}
            kept_out = [
                str(problem)
                for problem in read_account(ledger, contracts).problems
                if problem.keeps_a_file_out and is_from_the_inbox(ledger.import_of(problem.batch))
            ]
            requests = requests_for_waiting(
                ledger,
                contracts,
                runs,
                cursor.months,
                is_from_the_inbox,
            )
        arriving = [
            name
            for name, one in found.items()
            if cursor.seen.get(name) != one.version or not has_arrived(one, 0)
        ]
        cursor.seen = {name: one.version for name, one in found.items()}
        cursor.files.keep_only(found)
        if not any(run.job_name == INTAKE_JOB for run in runs):
            arrived = [name for name in found if name not in arriving]
            if due := [n for n in arrived if cursor.files.try_now(n, cursor.seen[n], utc_now())]:
                config = {"ops": {INTAKE_STEP: {"config": {"inbox_files": due}}}}
                requests.append(dg.RunRequest(job_name=INTAKE_JOB, run_config=config))
        why_not = f"{inbox} is empty, or has only files that were taken."
        if arriving:
            why_not = f"Still arriving: {', '.join(arriving)}."
        if len(found) > len(arriving):
            why_not = (
                "What is in the inbox is being loaded, or waits for another try after a failure."
            )
        if kept_out:
            why_not = f"Files kept out: {len(kept_out)}. The latest: {kept_out[-1]} {why_not}"
        return dg.SensorResult(requests, None if requests else why_not, cursor.model_dump_json())

    return inbox_files
