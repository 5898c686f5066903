"""Reading Dagster's runs: which are under way, which are ours, and why one failed."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import astuple
from typing import Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.dagster_internals import events_of
from taxi_assets.defs.job_names import load_job_name
from taxi_assets.errors import first_line
from taxi_assets.sources.tlc.base import Published
from taxi_assets.warehouse.small_tables import ZONES

_Status = dg.DagsterRunStatus
IN_A_PROCESS = [_Status.NOT_STARTED, _Status.STARTING, _Status.STARTED, _Status.CANCELING]
UNFINISHED = [_Status.QUEUED, *IN_A_PROCESS]


def unfinished_runs(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return runs_in(instance, UNFINISHED)


def runs_in(instance: dg.DagsterInstance, statuses: list[_Status]) -> list[dg.DagsterRun]:
    return [one.dagster_run for one in instance.get_run_records(dg.RunsFilter(statuses=statuses))]


def months_under_way(runs: Iterable[dg.DagsterRun], contract: Contract) -> set[str]:
    return {run.tags[names.MONTH_TAG] for run in runs if loads_a_month(run, contract)}


def loads_a_month(run: dg.DagsterRun, contract: Contract) -> bool:
    """Runs from an asset's page, and their backfills, belong to no job of ours."""
    if names.MONTH_TAG not in run.tags or is_a_preview(run):
        return False
    return run.job_name == load_job_name(contract.fleet) or not (
        run.asset_selection or frozenset()
    ).isdisjoint(names.asset_keys(contract))


def is_a_preview(run: dg.DagsterRun) -> bool:
    """It changes nothing, whether it succeeds or fails."""
    steps: Any = run.run_config.get("ops") or {}
    configs = [(step or {}).get("config") for step in steps.values()]
    return any(isinstance(config, Mapping) and config.get("preview") is True for config in configs)


def tag_of_version(found: Published) -> dict[str, str]:
    return {names.SEEN_TAG: json.dumps(astuple(found))}


def seen_by_the_tick(run: dg.DagsterRun) -> Published | None:
    """A run that is executed again inherits the tag, but may come long after."""
    seen = None if run.parent_run_id else run.tags.get(names.SEEN_TAG)
    return Published(*json.loads(seen)) if seen else None


def is_wholly_ours(run: dg.DagsterRun, contracts: Iterable[Contract]) -> bool:
    """A run of one of our jobs, or of our assets and no others."""
    if names.PROJECT_TAG in run.tags:
        return True
    ours = {
        key
        for contract in contracts
        for key in (*names.asset_keys(contract), names.table_key(ZONES.name, contract.key_prefix))
    }
    return bool(run.asset_selection and run.asset_selection <= ours)


def cause_of_failure(instance: dg.DagsterInstance, run_id: str) -> str:
    kinds = {
        dg.DagsterEventType.RESOURCE_INIT_FAILURE,
        dg.DagsterEventType.STEP_FAILURE,
        dg.DagsterEventType.RUN_FAILURE,
    }
    events = events_of(instance, run_id, *kinds)
    for event in events:
        error = getattr(event.event_specific_data, "error", None)
        while error and error.cause and error.cls_name != "Failure":
            error = error.cause
        if error:
            return str(error.message.partition(": ")[2].strip() or first_line(error.message))
    return str(events[-1].message) if events else "The UI has its log."
