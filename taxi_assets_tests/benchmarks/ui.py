"""A month launched as the UI launches it, against the same month on the command line."""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from functools import partial

import pytest

from taxi_assets.runs.dagster_home import dagster_home
from taxi_assets_tests.benchmarks.files import MONTH_ROWS
from taxi_assets_tests.benchmarks.harness import EMPTY_PROJECT, TAXI, Timing
from taxi_assets_tests.browser.ui import graphql, running_ui, wait_until
from taxi_assets_tests.site import Site

LAUNCH = """mutation { launchRun(executionParams: {
    selector: {repositoryLocationName: "taxi_assets", repositoryName: "__repository__", jobName: "load_yellow"},
    executionMetadata: {tags: [{key: "dagster/partition", value: "MONTH"}]}
}) { ... on LaunchRunSuccess { run { runId } } } }"""
STATUS = '{ runOrError(runId: "RUN") { ... on Run { status endTime } } }'

BACKFILL = """mutation { launchPartitionBackfill(backfillParams: {
    selector: {partitionSetName: "load_yellow_partition_set",
        repositorySelector: {repositoryLocationName: "taxi_assets", repositoryName: "__repository__"}},
    partitionNames: MONTHS
}) { __typename } }"""
RUNS = '{ runsOrError(filter: {statuses: [SUCCESS], pipelineName: "load_yellow"}) { ... on Runs { results { creationTime endTime } } } }'


def backfill(bench):
    months = [f"2024-{number:02}" for number in range(1, 13)]
    files = [bench.month(month, MONTH_ROWS) for month in months]
    waits = []  # Dagster's daemon looks for backfills every 30 s, and no setting changes that

    def launched(start=None):
        shutil.rmtree(bench.folder / "ui", ignore_errors=True)
        with pytest.MonkeyPatch.context() as patch:
            site = Site(bench.folder / "ui", patch)
            bench.publish(files, site.tlc)
            with running_ui(site, start and partial(start, site)) as url:

                def ended():
                    return graphql(url, RUNS)["runsOrError"]["results"]

                time.sleep(10)  # for the daemon to finish starting
                started = time.time()
                graphql(url, BACKFILL.replace("MONTHS", json.dumps(months)))
                while len(runs := ended()) < len(months):
                    assert time.time() < started + 600, f"see {site.root / 'ui.log'}"
                    time.sleep(3)
                waits.append(min(run["creationTime"] for run in runs) - started)
                return Timing(max(run["endTime"] for run in runs) - started, 0)

    what = "A backfill of 12 months from the UI, against `script`"
    bench.compare(what, 0.7, launched, lambda: bench.baseline("script", *files))
    print(f"| Of that, the wait for Dagster's daemon | {statistics.median(waits):.2f} s | | | | |")
    what = "The same backfill of an asset that does nothing, against `script`"
    bench.compare(what, None, lambda: launched(_empty_ui), lambda: bench.baseline("script", *files))


def _empty_ui(site, port, **options):
    place = {"python_file": {"relative_path": str(EMPTY_PROJECT), "location_name": "taxi_assets"}}
    workspace = site.file("workspace.yaml", json.dumps({"load_from": [place]}))
    command = [sys.executable, "-m", "dagster", "dev", "-w", workspace, "--port", str(port)]
    home = {"DAGSTER_HOME": str(dagster_home(site.settings))}
    return subprocess.Popen(command, env=os.environ | home, **options)


def ui(bench):
    root, months = bench.folder / "ui", (f"2024-{number:02}" for number in itertools.count(1))
    shutil.rmtree(root, ignore_errors=True)
    with pytest.MonkeyPatch.context() as patch:
        site = Site(root, patch)

        def published():
            file = bench.month(month := next(months), MONTH_ROWS)
            bench.publish([file], site.tlc)
            return month

        with running_ui(site) as url:
            ask = partial(graphql, url)

            def launched():
                month, started = published(), time.time()
                status = STATUS.replace(
                    "RUN", ask(LAUNCH.replace("MONTH", month))["launchRun"]["run"]["runId"]
                )
                wait_until(lambda: ask(status)["runOrError"]["status"] == "SUCCESS")
                return Timing(ask(status)["runOrError"]["endTime"] - started, 0)

            def commanded():
                return bench.time(
                    [*TAXI, "load", published()], DATA_DIR=site.data, API_BASE_URL=site.tlc
                )

            time.sleep(10)  # for the daemon to finish starting
            bench.compare("One month from the UI, against `taxi load`", 1.5, launched, commanded)
