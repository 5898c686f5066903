"""The watchdog fails a run only if it is this project's, and its process is seen to be gone."""

import socket
import subprocess
import sys
import threading
import uuid

import dagster as dg
import psutil
import pytest

from taxi_assets.defs import names
from taxi_assets.defs.watchdog import process_tag
from taxi_assets_tests.ticking import Ticker

Status = dg.DagsterRunStatus


@pytest.fixture
def watchdog(site):
    with Ticker(site, "watchdog") as ticker:
        yield ticker


def add_run(instance, tags=names.OUR_JOB["tags"], status=Status.STARTED, **fields):
    """A run whose process has ended without a word."""
    run_id = str(uuid.uuid4())
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        tags = process_tag(run_id, psutil.Process(process.pid)) | tags
        process.kill()
    return instance.add_run(
        dg.DagsterRun("load_yellow", run_id, status=status, tags=tags, **fields)
    )


def statuses(watchdog, *runs):
    watchdog.tick()
    return [watchdog.instance.get_run_by_id(run.run_id).status for run in runs]


def test_quiet_load_is_left_alone_until_it_is_killed(site, cdn, watchdog):
    asked, killed = threading.Event(), threading.Event()
    cdn.faults = [lambda *_: (asked.set(), killed.wait(120))]
    with site.spawn("load", "2024-01") as load:
        try:
            assert asked.wait(120)
            (run,) = watchdog.instance.get_runs()
            assert statuses(watchdog, run) == [Status.STARTED]
        finally:
            load.kill()
            killed.set()

    assert statuses(watchdog, run) == [Status.FAILURE]
    assert "Dead runs failed: 1" in watchdog.why_not


def test_only_this_projects_runs_are_touched(watchdog):
    ours, theirs = dg.AssetKey(["core", "trip"]), dg.AssetKey("report")
    runs = [
        add_run(watchdog.instance, {}, asset_selection=frozenset(selection) or None)
        for selection in ([], [theirs], [ours, theirs], [ours])
    ]

    assert statuses(watchdog, *runs) == [*[Status.STARTED] * 3, Status.FAILURE]


def test_run_on_another_machine_is_never_called_dead(watchdog, monkeypatch):
    here = add_run(watchdog.instance)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(socket, "gethostname", lambda: "another-machine")
        there = add_run(watchdog.instance)

    assert statuses(watchdog, here, there) == [Status.FAILURE, Status.STARTED]


def test_retry_is_not_judged_by_the_process_that_it_inherits(watchdog):
    dead = add_run(watchdog.instance)
    retry = add_run(watchdog.instance, dead.tags)

    assert statuses(watchdog, dead, retry) == [Status.FAILURE, Status.STARTED]


def test_run_that_died_while_it_was_being_cancelled_is_not_a_failure(watchdog):
    run = add_run(watchdog.instance, status=Status.CANCELING)

    assert statuses(watchdog, run) == [Status.CANCELED]
