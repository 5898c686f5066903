"""Executing runs in this process, on the Dagster instance that the UI shows."""

import uuid
from contextlib import ExitStack
from typing import Any

import dagster as dg
import psutil

from taxi_assets.contracts.catalog import load_sources
from taxi_assets.defs import names
from taxi_assets.defs.alerting import send_alerts
from taxi_assets.defs.assets import fleet_assets
from taxi_assets.defs.choice import chosen_contracts, following_the_record, placed_contracts
from taxi_assets.defs.jobs import check_job, copy_embedded_job, extract_job, intake_job, load_job
from taxi_assets.defs.month_states import Differences, states_job
from taxi_assets.defs.reference import reference_asset, zones_job
from taxi_assets.defs.resources import TLC_KEY, WAREHOUSE_KEY, TaxiTlc, TaxiWarehouse
from taxi_assets.defs.runs import cause_of_failure
from taxi_assets.defs.watchdog import fail_dead_runs, process_tag
from taxi_assets.runs.history import keeping_connections, open_instance, write_through
from taxi_assets.runs.requests import Outcome, Run
from taxi_assets.runtime.reporter import Reporter, reporting_to
from taxi_assets.settings import Settings
from taxi_assets.stages.intake.conflicts import not_chosen

_TAGS = {
    names.TRIGGER_TAG: "command",
    "dagster/max_retries": "0",  # the daemon cannot start again what a command started
}
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# Intake and the ledger tell the command line of these first.
_SAID_ELSEWHERE = (names.COLUMNS_KNOWN, names.VOLUME_USUAL, names.FILES_ACCEPTED, names.MONTH_STATE)


class Launcher:
    def __init__(self, settings: Settings, reporter: Reporter) -> None:
        self._reporter = reporter
        self._jobs: dict[str, dg.JobDefinition] = {}
        self._open = ExitStack()
        self._instance = self._open.enter_context(open_instance(settings))
        self._open.enter_context(keeping_connections(settings.dagster_home / "history"))
        self._settings = settings = following_the_record(self._instance, settings)
        self._contracts = placed_contracts(settings)
        fail_dead_runs(self._instance, settings, self._contracts.values())

    def report_states(self) -> None:
        """Update the months' states in Dagster, as the watchdog would if a daemon were running."""
        for job, fleet, month in Differences(self._instance, self._settings).runs_needed:
            self.execute(Run(job, {}, fleet, month))

    def execute(self, run: Run) -> Outcome:
        if run.fleet and run.fleet not in chosen_contracts(self._settings):
            return Outcome(run, None, " ".join(not_chosen(run.fleet, self._settings.chosen_fleets)))
        run_id = str(uuid.uuid4())
        month = {names.MONTH_TAG: run.month} if run.month else {}  # a job of checks takes no key
        with reporting_to(self._reporter):
            result = self._job(run).execute_in_process(
                _QUIET | {"ops": {step: {"config": given} for step, given in run.config.items()}},
                instance=self._instance,
                raise_on_error=False,
                run_id=run_id,
                tags=_TAGS | month | process_tag(run_id, psutil.Process()),
            )
        write_through()
        failed = [check for check in result.get_asset_check_evaluations() if not check.passed]
        warnings = [
            f"{check.check_name}: {_what_it_says(check)}"
            for check in failed
            if check.severity == dg.AssetCheckSeverity.WARN
            and check.check_name not in _SAID_ELSEWHERE
        ]
        errors = [_what_it_says(check) for check in failed if check.check_name == names.RECONCILES]
        errors += [] if result.success else [cause_of_failure(self._instance, run_id)]
        core = {
            name: value.value
            for event in result.get_asset_materialization_events()
            if event.asset_key
            and event.asset_key.path[-2] == "core"
            and event.partition == run.month
            for name, value in event.materialization.metadata.items()
        }
        return Outcome(run, run_id, " ".join(errors) or None, warnings, core)

    def send_alerts(self) -> None:
        send_alerts(self._instance, self._settings, self._reporter)

    def close(self) -> None:
        self._open.close()

    def _job(self, run: Run) -> dg.JobDefinition:
        """Resolving only the job in hand is much quicker than resolving all the definitions."""
        if run.job not in self._jobs:
            contract = self._contracts.get(run.fleet or "")
            sources = load_sources(self._settings.contracts_dir).values()
            reference = reference_asset(self._settings.key_prefix_parts)
            jobs: list[Any] = [
                zones_job(reference),
                intake_job,
                copy_embedded_job,
                states_job,
                *map(extract_job, sources),
            ]
            jobs += [load_job(contract), check_job(contract)] if contract else []
            definitions = dg.Definitions(
                assets=fleet_assets(contract) if contract else [reference],
                jobs=[job for job in jobs if job.name == run.job],
                resources={
                    WAREHOUSE_KEY: TaxiWarehouse(
                        data_dir=str(self._settings.data_dir),
                        fleets=self._settings.fleets,
                        key_prefix=self._settings.key_prefix,
                    ),
                    TLC_KEY: TaxiTlc(),
                },
            )
            self._jobs[run.job] = definitions.resolve_job_def(run.job)
        return self._jobs[run.job]


def _what_it_says(check: dg.AssetCheckEvaluation) -> str:
    problems = check.metadata.get("problems")
    return str(problems.value if problems else check.description)
