"""The calls into Dagster that it does not mark as public, since nothing public serves for them.

They may change in any release, so they are all here.
"""

from pathlib import Path
from typing import Any, get_args, get_type_hints

import dagster as dg


def events_of(
    instance: dg.DagsterInstance, run_id: str, *kinds: dg.DagsterEventType
) -> list[dg.DagsterEvent]:
    return [entry.get_dagster_event() for entry in instance.all_logs(run_id, of_type={*kinds})]


def tag_run(instance: dg.DagsterInstance, run_id: str, tags: dict[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def end_run(instance: dg.DagsterInstance, run: dg.DagsterRun, why: str) -> None:
    """For a run whose process has died."""
    if run.status == dg.DagsterRunStatus.CANCELING:
        instance.report_run_canceled(run)
    else:
        instance.report_run_failed(run, why)


def location_of_run(run: dg.DagsterRun) -> str | None:
    """Its code location's name. A run that a command executes itself has none."""
    return run.remote_job_origin.location_name if run.remote_job_origin else None


def location_of_tick(context: dg.SensorEvaluationContext) -> str | None:
    return context.code_location_origin.location_name if context.code_location_origin else None


def home_of(instance: dg.DagsterInstance) -> Path | None:
    return None if instance.is_ephemeral else Path(instance.root_directory).resolve()


def pointer_to(materialization: dg.EventLogRecord) -> Any:
    """What tells which materialization a check's result is about. Its class is not exported."""
    field = get_type_hints(dg.AssetCheckEvaluation.__new__)["target_materialization_data"]
    return get_args(field)[0](
        storage_id=materialization.storage_id,
        run_id=materialization.run_id,
        timestamp=materialization.timestamp,
    )
