"""The two resources: the warehouse and the TLC.

Neither has Dagster config, since the UI shows config and the settings hold secrets.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dagster as dg

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.runs import record_worker
from taxi_assets.errors import TaxiError
from taxi_assets.loading.month import MonthLoad, holding_month
from taxi_assets.loading.pipeline import Pipeline
from taxi_assets.loading.recovery import open_pipeline
from taxi_assets.reporter import Reporter, Stopped
from taxi_assets.settings import Settings
from taxi_assets.sources.tlc.base import Tlc
from taxi_assets.sources.tlc.connect import open_tlc


class Session:
    """A run's connection to the warehouse. It holds the run's month until the run ends."""

    def __init__(self, pipeline: Pipeline, until_the_end: ExitStack) -> None:
        self.pipeline = pipeline
        self._until_the_end = until_the_end
        self._months: dict[str, MonthLoad] = {}

    @contextmanager
    def month(self, context: dg.AssetExecutionContext, contract: Contract) -> Iterator[MonthLoad]:
        self.pipeline.reporter.log = context.log
        with explained():
            if not context.has_partition_key:
                raise TaxiError("Checks are made month by month: materialize a month to run them.")
            if contract.fleet not in self._months:
                # As it is now: the file may have been edited since the definitions were loaded.
                fresh = self.pipeline.contracts[contract.fleet]
                holding = holding_month(self.pipeline, fresh, context.partition_key)
                self._months[contract.fleet] = self._until_the_end.enter_context(holding)
            yield self._months[contract.fleet]


@contextmanager
def explained() -> Iterator[None]:
    """Show our own errors as a failure's description, where a stack trace would bury them."""
    try:
        yield
    except (TaxiError, Stopped) as error:
        raise dg.Failure(str(error), allow_retries=False) from None


class _RunReporter(Reporter):
    """For a run that a command started: progress goes to its terminal, and its Ctrl-C stops it."""

    def __init__(self, log: logging.Logger | None, terminal: Reporter) -> None:
        super().__init__(log)
        self.stopping = terminal.stopping
        self._terminal = terminal

    def info(self, message: str) -> None:
        super().info(message)
        self._terminal.info(message)

    def warn(self, message: str) -> None:
        super().warn(message)
        self._terminal.warn(message)

    def progress(self, what: str, total: int | None, unit: str) -> Any:
        return self._terminal.progress(what, total, unit)


def build_resources(
    settings: Settings, terminal: Reporter | None = None
) -> dict[str, dg.ResourceDefinition]:
    where = "SQL Server" if settings.connection_string else f"embedded, in {settings.data_dir}"

    @dg.resource(description=f"The warehouse and its ledger: {where}.")
    def warehouse(context: dg.InitResourceContext) -> Iterator[Session]:
        run = context.run
        reporter = _RunReporter(context.log, terminal) if terminal else Reporter(context.log)
        with ExitStack() as stack:
            with explained():
                opening = open_pipeline(
                    settings, reporter, _trigger(run), run.run_id if run else None
                )
                pipeline = stack.enter_context(opening)
            if run and context.instance:
                record_worker(context.instance, run, pipeline.worker.id)
            yield Session(pipeline, stack)

    @dg.resource(description="The client for the TLC's files, at TAXIPIPELINE_API_BASE_URL.")
    def tlc(context: dg.InitResourceContext) -> Tlc:
        return open_tlc(settings, Reporter(context.log))

    return {"warehouse": warehouse, "tlc": tlc}


def _trigger(run: dg.DagsterRun | None) -> str:
    tags = run.tags if run else {}
    for tag, trigger in (
        ("sensor_name", "sensor"),
        ("schedule_name", "schedule"),
        ("backfill", "backfill"),
    ):
        if f"dagster/{tag}" in tags:
            return trigger
    return tags.get(names.TRIGGER_TAG, "manual")
