"""Running a fleet's job in this process, on the instance that the UI shows."""

from dataclasses import dataclass
from typing import Any

import dagster as dg
from dagster._core.instance.ref import InstanceRef

from taxi_assets.contracts.model import Contract
from taxi_assets.dagster_home import prepare_dagster_home
from taxi_assets.defs import names
from taxi_assets.defs.alerting import send_alerts
from taxi_assets.defs.assets import fleet_assets
from taxi_assets.defs.jobs import load_job
from taxi_assets.defs.resources import build_resources
from taxi_assets.defs.runs import cause_of_failure, fail_dead_runs
from taxi_assets.defs.zones import taxi_zone, zones_job
from taxi_assets.loading.pipeline import Pipeline

# Capturing a run's output would take over the terminal's, and its log is in the history anyway.
_NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}
_TAGS = {
    names.TRIGGER_TAG: "command",
    "dagster/max_retries": "0",  # the daemon cannot start again what a command started
}
# Intake and the ledger tell the command line of these first.
_SAID_ELSEWHERE = (names.COLUMNS_KNOWN, names.VOLUME_USUAL, names.FILES_ACCEPTED)
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class RunOutcome:
    error: str | None
    warnings: list[str]


class Launcher:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._jobs: dict[str, dg.JobDefinition] = {}
        settings = pipeline.settings
        self._resources = build_resources(settings, pipeline.reporter)
        home = str(prepare_dagster_home(settings))
        self.instance = dg.DagsterInstance.from_ref(
            InstanceRef.from_dir(home, overrides=_NO_CAPTURE)
        )
        fail_dead_runs(self.instance, settings)

    def run(self, contract: Contract, month: str, batch_ids: list[int]) -> RunOutcome:
        config: dict[str, Any] = {"batches": batch_ids, "fetch": False}
        result = self.job(contract).execute_in_process(
            _QUIET | {"ops": {names.step_name(contract, "landing"): {"config": config}}},
            instance=self.instance,
            partition_key=month,
            raise_on_error=False,
            tags=_TAGS,
        )
        failed = [check for check in result.get_asset_check_evaluations() if not check.passed]
        warnings = [
            f"{check.check_name}: {_what_it_says(check)}"
            for check in failed
            if check.severity == dg.AssetCheckSeverity.WARN
            and check.check_name not in _SAID_ELSEWHERE
        ]
        unreconciled = [_what_it_says(c) for c in failed if c.check_name == names.RECONCILES]
        error = (
            next(iter(unreconciled), None)
            if result.success
            else cause_of_failure(self.instance, result.run_id)
        )
        return RunOutcome(error, warnings)

    def shows_as_loaded(self, contract: Contract, month: str) -> bool:
        """False after a crash between core's change and Dagster's record of it."""
        key = names.asset_key(contract, "core")
        runs = dg.RunsFilter(job_name=names.job_name(contract), tags={names.MONTH_TAG: month})
        last = self.instance.get_runs(runs, limit=1)
        if last:
            return last[0].is_success
        return bool(
            self.instance.fetch_materializations(
                dg.AssetRecordsFilter(key, asset_partitions=[month]), 1
            ).records
        )

    def load_zones(self) -> str | None:
        """Returns what went wrong, if anything did."""
        definitions = dg.Definitions([taxi_zone], jobs=[zones_job], resources=self._resources)
        result = definitions.resolve_job_def(names.ZONES_JOB).execute_in_process(
            _QUIET, instance=self.instance, raise_on_error=False, tags=_TAGS
        )
        return None if result.success else cause_of_failure(self.instance, result.run_id)

    def show_unloaded(self, contract: Contract, month: str) -> None:
        """Bring the UI up to date with a month that has lost a batch."""
        if current := self._pipeline.ledger.current(contract.fleet, month):
            self.run(contract, month, [batch.batch_id for batch in current])
        else:
            # Dagster's own storage cannot forget one partition, so the month shows as empty.
            rows = {"dagster/partition_row_count": 0}
            for key in names.asset_keys(contract):
                self.instance.report_runless_asset_event(
                    dg.AssetMaterialization(key, "Unloaded.", rows, partition=month)
                )

    def job(self, contract: Contract) -> dg.JobDefinition:
        if contract.fleet not in self._jobs:
            definitions = dg.Definitions(
                assets=fleet_assets(contract),
                jobs=[load_job(contract)],
                resources=self._resources,
            )
            self._jobs[contract.fleet] = definitions.resolve_job_def(names.job_name(contract))
        return self._jobs[contract.fleet]

    def close(self) -> None:
        send_alerts(self.instance, self._pipeline.settings, self._pipeline.reporter)
        self.instance.dispose()


def _what_it_says(check: dg.AssetCheckEvaluation) -> str:
    problems = check.metadata.get("problems")
    return str(problems.value if problems else check.description)
