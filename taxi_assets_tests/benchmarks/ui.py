"""Months launched as the UI launches them, against the command line and other Dagster projects."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import pytest

from taxi_assets.runs.dagster_home import dagster_home
from taxi_assets_tests.benchmarks.files import MONTH_ROWS
from taxi_assets_tests.benchmarks.harness import EMPTY_PROJECT, SCRIPT_PROJECT, TAXI, Timing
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


def backfill(bench, count=12):
    months = [f"2024-{number:02}" for number in range(1, count + 1)]
    files = [bench.month(month, MONTH_ROWS) for month in months]

    def launched(project=None):
        """The time from the request, and from the first run: the daemon looks only every 30 s."""
        with _ui(bench, files, project) as (site, ask):
            started = time.time()
            ask(BACKFILL.replace("MONTHS", json.dumps(months)))
            while len(runs := ask(RUNS)["runsOrError"]["results"]) < len(months):
                assert time.time() < started + 600, f"see {site.root / 'ui.log'}"
                time.sleep(3)
        ended = max(run["endTime"] for run in runs)
        return ended - started, ended - min(run["creationTime"] for run in runs)

    def measured():
        (whole, ours), (_, asset), (_, empty) = map(launched, (None, SCRIPT_PROJECT, EMPTY_PROJECT))
        script = bench.baseline("script", *files).seconds
        return {
            (", against `script`", None): (whole, script),
            (", from its first run, against `script`", None): (ours, script),
            (", from its first run, against `script` in an asset", None): (ours, asset),
            (", less an empty backfill, against `script`", 0.55): (ours - empty, script),
            (" that do nothing, from its first run, against `script`", None): (empty, script),
        }

    rounds = [measured() for _ in range(bench.repeats)]
    for what, target in rounds[0]:
        pairs = ([Timing(seconds, 0) for seconds in one[what, target]] for one in rounds)
        bench.report(f"A UI backfill of {count} months{what}", target, pairs)


def ui(bench):
    months = [f"2024-{number:02}" for number in range(1, 2 * bench.repeats + 1)]
    files = [bench.month(month, MONTH_ROWS) for month in months]

    def launched(ask, month):
        started = time.time()
        run = ask(LAUNCH.replace("MONTH", month))["launchRun"]["run"]["runId"]
        status = STATUS.replace("RUN", run)
        wait_until(lambda: ask(status)["runOrError"]["status"] == "SUCCESS")
        return Timing(ask(status)["runOrError"]["endTime"] - started, 0)

    with _ui(bench, files) as (site, ask):
        settings = {"DATA_DIR": site.data, "API_BASE_URL": site.tlc}
        pairs = [
            (launched(ask, one), bench.time([*TAXI, "load", other], **settings))
            for one, other in zip(months[::2], months[1::2], strict=True)
        ]
    bench.report("One month from the UI, against `taxi load`", 1.5, pairs)
    with _ui(bench, files, SCRIPT_PROJECT) as (_, ask):
        pairs = [
            (ours, launched(ask, one)) for (ours, _), one in zip(pairs, months[::2], strict=True)
        ]
    bench.report("One month from the UI, against `script` in an asset", None, pairs)


@contextmanager
def _ui(bench, files, project=None):
    """A new site and a function that queries its UI. Another project gets our `dagster.yaml`."""
    shutil.rmtree(bench.folder / "ui", ignore_errors=True)
    with pytest.MonkeyPatch.context() as patch:
        site = Site(bench.folder / "ui", patch)
        patch.setenv("TAXI_BENCH_BASELINES", str(bench.baselines / "baselines.py"))
        bench.publish(files, site.tlc)
        with running_ui(site, project and partial(_start, project, site)) as url:
            time.sleep(10)  # for the daemon to finish starting
            yield site, partial(graphql, url)


def _start(project, site, port, **options):
    place = {"python_file": {"relative_path": str(project), "location_name": "taxi_assets"}}
    workspace = site.file("workspace.yaml", json.dumps({"load_from": [place]}))
    command = [sys.executable, "-m", "dagster", "dev", "-w", workspace, "--port", str(port)]
    home = {"DAGSTER_HOME": str(dagster_home(site.settings))}
    return subprocess.Popen(command, env=os.environ | home, **options)
