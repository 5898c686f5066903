"""Loads that are killed, starved of disk or run against each other, and what must hold after."""

import importlib
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from taxi_assets.warehouse import folder
from taxi_assets.warehouse.sqlserver.server import Server
from taxi_assets_tests.trips import row_hash, trip, trips

# A process that has imported everything forks each load, so that the time goes to the load itself.
_FORKS = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
_FORKS.set_forkserver_preload(
    ["taxi_assets.defs.launcher", "taxi_assets.defs.instance", "taxi_assets.cli.runner", __name__]
)

# January's versions share a trip with February's file, so that a swap changes both months.
OLD = trips(300)
NEW = trips(range(1, 331))
FEBRUARY = [*trips(100, "2024-02"), trip(0)]


def keys(*files):
    return sorted({row_hash(row) for rows in files for row in rows})


def start(*arguments, die_at=None):
    process = _FORKS.Process(
        target=_run, args=(dict(os.environ), str(Path.cwd()), arguments, die_at)
    )
    process.start()
    return process


def run(*arguments, die_at=None):
    process = start(*arguments, die_at=die_at)
    process.join(300)
    return process.exitcode


def _run(environment, directory, arguments, die_at):
    from taxi_assets.cli.main import main

    os.environ.clear()
    os.environ.update(environment)
    os.chdir(directory)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if die_at:
        _die_after(die_at)
    sys.argv = ["taxi", *map(str, arguments)]
    sys.stdout = sys.stderr = Path("said.log").open("a", buffering=1)  # noqa: SIM115
    main()


def _die_after(moment):
    """`moment` is a ledger step, or `module:Class.method`."""
    module, _, path = (moment if ":" in moment else "ledger.store:Ledger.log_step").partition(":")
    owner_name, name = path.split(".")
    owner = getattr(importlib.import_module(f"taxi_assets.{module}"), owner_name)
    original = getattr(owner, name)

    def fatal(*arguments, **options):
        result = original(*arguments, **options)
        if ":" in moment or arguments[2] == moment:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, fatal)


@contextmanager
def reader_throughout(site, *allowed):
    """Queries core without pause, and fails if it ever sees anything but one of `allowed`."""
    stop, seen = threading.Event(), []
    views = site.data / "warehouse" / "taxi.duckdb"

    def read():
        """Mostly through a connection that stays open, as DBeaver's does; else as `taxi sql`."""
        on_server = site.settings.connection_string
        attached = (
            Server(site.settings).connect(autocommit=True)
            if on_server
            else duckdb.connect(views, read_only=True)
        )
        with closing(attached):
            while not stop.wait(0.1 if on_server else 0.01):
                try:
                    if on_server or len(seen) % 4:
                        rows = attached.execute("SELECT row_hash FROM core.Trip").fetchall()
                        seen.append(sorted(key for (key,) in rows))
                    else:
                        seen.append(site.hashes())
                except Exception as error:
                    seen.append(repr(error))

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert seen
    assert [
        found if isinstance(found, str) else len(found) for found in seen if found not in allowed
    ] == []


def assert_sound(site, expected, monkeypatch):
    """No trip lost or doubled, nothing left open, and no litter once readers' grace is over."""
    assert site.hashes() == expected
    with monkeypatch.context() as patch:
        patch.setattr(folder, "GRACE_SECONDS", 0)
        site.taxi("verify")
    batches = site.batches()
    current = [batch for batch in batches if batch.is_current]
    assert [batch for batch in batches if batch.is_open] == []
    assert site.count("landing.YellowTripRaw") == sum(batch.rows for batch in current)
    assert "Traceback" not in (site.root / "said.log").read_text()
    files = [
        path.relative_to(site.data).as_posix() for path in site.data.rglob("*") if path.is_file()
    ]
    assert [
        name
        for name in files
        if name.startswith(("work/", "scratch/", "input/", "quarantine/")) or ".partial" in name
    ] == []
    on_disk = {name for name in files if name.startswith("warehouse/yellow/trips/")}
    assert on_disk <= {f"warehouse/yellow/trips/{batch.batch_id}.parquet" for batch in current}
    known = {file.landing_path for file in site.imports()}
    assert [
        name
        for name in files
        if name.startswith("landing/") and "/".join(name.split("/")[:6]) not in known
    ] == []
