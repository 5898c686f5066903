"""Ticking a sensor as the daemon does, and running what it asks for."""

import logging.handlers

import dagster as dg

from taxi_assets.defs.build import build_defs
from taxi_assets.runs.dagster_home import dagster_home


class Ticker:
    def __init__(self, site, name):
        self.instance = dg.DagsterInstance.from_config(str(dagster_home(site.settings)))
        definitions = build_defs()
        self.resources, self.repository = definitions.resources, definitions.get_repository_def()
        self._sensor = self.repository.get_sensor_def(name)
        self._cursor = self.why_not = self.said = None
        self._requests = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.instance.dispose()

    def tick(self, run=True, first=True):
        """Returns the month of each run, or the job's name where it has none.

        At the `first` tick after it is turned on, tlc_months does not wait for its interval.
        """
        with dg.build_sensor_context(
            self.instance, self._cursor, repository_def=self.repository, resources=self.resources
        ) as context:
            context._last_tick_completion_time = None if first else 1.0
            log = logging.handlers.BufferingHandler(1000)
            context.log.addHandler(log)
            result = self._sensor.evaluate_tick(context)
        self.said = result.skip_message or " ".join(one.getMessage() for one in log.buffer)
        self._cursor, self.why_not = result.cursor, result.skip_message
        self._requests = result.run_requests
        if run:
            self.run_requested()
        return [request.partition_key or request.job_name for request in result.run_requests]

    def run_requested(self):
        """Execute the runs that the last tick asked for."""
        for request in self._requests:
            self.repository.get_job(request.job_name or self._sensor.job_name).execute_in_process(
                request.run_config
                | {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
                instance=self.instance,
                partition_key=request.partition_key,
                tags=request.tags | {"dagster/sensor_name": self._sensor.name},
                raise_on_error=False,
            )
