"""A team's code location, whose steps run on Celery. A worker can be told where to stop."""

import os
import signal

import dagster as dg
from dagster_celery import celery_executor

import taxi_assets
from taxi_assets_tests.faults.harness import signal_after

if moment := os.environ.get("TAXI_TEST_MOMENT"):
    signal_after(moment, signal.Signals[os.environ["TAXI_TEST_SIGNAL"]])

redis = {"env": "TAXI_TEST_REDIS"}
executor = celery_executor.configured({"broker": redis, "backend": redis})
defs = dg.Definitions.merge(taxi_assets.build_defs(), dg.Definitions(executor=executor))
