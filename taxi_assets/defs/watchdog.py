"""Failing this project's runs whose process has died, which Dagster would hold open for ever.

A run that logs nothing may still be alive, and a process id means nothing on another machine. So
each run records its machine and its process id, and only a watchdog on that machine looks for the
process. Each step also records its worker (see runtime/), whose lock any watchdog can test.
"""

import hashlib
import json
import os
import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import psutil

from taxi_assets.contracts.model import Contract
from taxi_assets.defs import names
from taxi_assets.defs.dagster_internals import end_run, events_of, tag_run
from taxi_assets.defs.data_folder import folder_id
from taxi_assets.defs.runs import IN_A_PROCESS, is_wholly_ours, runs_in
from taxi_assets.errors import TaxiError
from taxi_assets.runtime.worker import Worker
from taxi_assets.settings import Settings
from taxi_assets.warehouse.connect import living


def process_tag(run_id: str, process: psutil.Process) -> dict[str, str]:
    # With the run's id, since a retry inherits the tags of the run that died.
    return {names.PROCESS_TAG: json.dumps([run_id, _this_place(), process.pid, process.name()])}


def record_process(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """Called in a step. The run's process is the step's own, or one that started it."""
    if _process_of(run):
        return
    for start in events_of(instance, run.run_id, dg.DagsterEventType.RUN_START)[-1:]:
        with suppress(psutil.Error):
            for process in (psutil.Process(), *psutil.Process().parents()):
                # Every container has a process 1, so that number does not say where the run is.
                identifies_the_run = process.pid != 1 or process.pid == os.getpid()
                if process.pid == start.pid and identifies_the_run:
                    tag_run(instance, run.run_id, process_tag(run.run_id, process))


@contextmanager
def recording_worker(
    context: dg.AssetExecutionContext | dg.OpExecutionContext, worker: Worker
) -> Iterator[None]:
    """The run names the worker for as long as the block lasts, which is while it has its lock."""
    run_id, tag = context.run.run_id, names.WORKER_TAG + context.op_def.name
    tag_run(
        context.instance, run_id, {tag: json.dumps([run_id, _store(worker.settings), worker.id])}
    )
    is_dropped = False
    try:
        yield
    except GeneratorExit:
        # Dagster has failed the step itself. The garbage collector ends it, perhaps inside
        # another write to the same storage, which one from here would wait for.
        is_dropped = True
        raise
    finally:
        if not is_dropped:
            tag_run(context.instance, run_id, {tag: "[]"})


def fail_dead_runs(
    instance: dg.DagsterInstance, settings: Settings, contracts: Collection[Contract]
) -> int:
    dead = 0
    for listed in runs_in(instance, IN_A_PROCESS):
        if not is_wholly_ours(listed, contracts):
            continue
        if _is_dead(listed):
            why = "Its process is gone, as after a kill or a reboot."
        elif _has_lost_a_worker(instance, settings, listed):
            why = "The worker of one of its steps is gone: killed, or cut off from the database."
        else:
            continue
        run = instance.get_run_by_id(listed.run_id)  # it may have ended well since it was listed
        if run and not run.is_finished:
            dead += 1
            end_run(instance, run, why)
    return dead


def _has_lost_a_worker(
    instance: dg.DagsterInstance, settings: Settings, run: dg.DagsterRun
) -> bool:
    if not (workers := _workers_of(run, settings)):
        return False
    try:
        gone = workers - living(settings, workers)
    except TaxiError:
        return False  # the alerts say why
    # A step that ended meanwhile took its name off the run before it let go of its lock.
    now = instance.get_run_by_id(run.run_id)
    return bool(now and gone & _workers_of(now, settings))


def _workers_of(run: dg.DagsterRun, settings: Settings) -> set[str]:
    named = [json.loads(text) for tag, text in run.tags.items() if tag.startswith(names.WORKER_TAG)]
    return {one[2] for one in named if one[:2] == [run.run_id, _store(settings)]}


def _store(settings: Settings) -> str:
    """Where a worker's lock can be seen. Two pods can have different folders at one path."""
    return settings.storage_url or f"{settings.data_dir} {folder_id(settings)}"


def _is_dead(run: dg.DagsterRun) -> bool:
    found = _process_of(run)
    if not found or found[0] != _this_place():
        return False
    try:
        process = psutil.Process(found[1])
        return process.status() == psutil.STATUS_ZOMBIE or process.name() != found[2]
    except psutil.NoSuchProcess:
        return not psutil.pid_exists(found[1])  # /proc can hide the processes of other users
    except psutil.Error:
        return False


def _process_of(run: dg.DagsterRun) -> tuple[str, int, str] | None:
    """The machine, the id and the name of the run's process."""
    run_id, *process = json.loads(run.tags.get(names.PROCESS_TAG, "[null]"))
    return (process[0], process[1], process[2]) if run_id == run.run_id else None


def _this_place() -> str:
    """A name for this machine or container: the scope in which a process id is unique."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts.append(str(Path("/proc/self/ns/pid").readlink()))
    with suppress(OSError):
        parts.append(hashlib.sha256(Path("/etc/machine-id").read_bytes()).hexdigest()[:12])
    return " ".join(parts)
