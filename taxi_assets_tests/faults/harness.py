"""Loads that are killed, starved of disk or run against each other, and what must hold after."""

import importlib
import itertools
import multiprocessing
import os
import re
import signal
import sys
import threading
from collections import Counter
from contextlib import closing, contextmanager
from functools import reduce
from pathlib import Path

import duckdb
from tqdm import tqdm

from taxi_assets.ledger.states import WAITING, BatchState
from taxi_assets.storage.files import files_below, name_below
from taxi_assets.warehouse import stage_files
from taxi_assets.warehouse.sqlserver.server import Server
from taxi_assets_tests.trips import row_hash, trip, trips

# A process that has imported everything forks each load, so that the time goes to the load itself.
_FORKS = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
_FORKS.set_forkserver_preload(
    [
        *("alembic.command", "deltalake", "rich.traceback", "structlog", "upath"),
        *(
            "taxi_assets.cli.main",
            "taxi_assets.runs.launcher",
            "taxi_assets.upgrades.embedded",
            __name__,
        ),
    ]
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
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a kill would leak
    if die_at:
        signal_after(die_at, signal.SIGKILL)
    sys.argv = ["taxi", *map(str, arguments)]
    sys.stdout = sys.stderr = Path("said.log").open("a", buffering=1)  # noqa: SIM115
    main()


def signal_after(moment, own_signal):
    """`moment` is a ledger step, `module:function` or `module:Class.method`.

    The module is the one that calls the function. A call can have "before " in front, to die
    instead of making it, and " 2" behind, to let the first call pass.
    """
    before, place, number = re.fullmatch(r"(before )?(\S+)(?: (\d+))?", moment).groups()
    module, _, path = (place if ":" in place else "ledger.store:Ledger.log_step").partition(":")
    *owners, name = path.split(".")
    owner = reduce(getattr, owners, importlib.import_module(f"taxi_assets.{module}"))
    original, calls = getattr(owner, name), itertools.count(1)

    def fatal(*arguments, **options):
        is_due = (":" in place or arguments[2] == place) and next(calls) == int(number or 1)
        result = None if is_due and before else original(*arguments, **options)
        if is_due:
            os.kill(os.getpid(), own_signal)
        return result

    setattr(owner, name, fatal)


@contextmanager
def reader_throughout(site, *allowed, pause=0.15):
    """Queries core again and again, and fails if it ever sees anything but one of `allowed`."""
    stop, seen = threading.Event(), []
    views = site.data / "warehouse" / "taxi.duckdb"

    def read():
        """Mostly through a connection that stays open, as DBeaver's does; else as `taxi sql`."""
        on_server, in_storage = site.settings.ledger_kind == "sqlserver", site.settings.storage_url
        attached = (
            Server(site.settings).connect(autocommit=True)
            if on_server
            else duckdb.connect()
            if in_storage
            else duckdb.connect(views, read_only=True)
        )
        with closing(attached):
            while not stop.wait(pause):
                try:
                    if on_server or (len(seen) % 8 and not in_storage):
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
    with monkeypatch.context() as patch:
        patch.setattr(stage_files, "GRACE_SECONDS", 0)
        patch.setenv("TAXIPIPELINE_KEEP_REPLACED_DAYS", "0")
        assert site.hashes() == expected
        site.taxi("verify")
        site.taxi("clean")
    assert site.hashes() == expected
    assert site.one("SELECT sum(trips) FROM mart.YellowTripDailyZone") == len(expected)
    with site.ledger() as ledger:
        assert ledger.in_state(BatchState.RECEIVED, *WAITING) == []
        current = ledger.batches(is_current=True)
        stored = [file for batch in current for file in ledger.files_of(batch)]
        stored += [file for month in ledger.core_months() for file in month.mart_files]
    assert site.count("landing.YellowTripRaw") == sum(batch.rows for batch in current)
    assert "Traceback" not in said(site)
    files = [name_below(one, file) for one in {site.data, site.store} for file in files_below(one)]
    known = {file.landing_path for file in site.imports()}
    assert (
        [
            name
            for name in files
            if name.startswith(("scratch/", "input/", "quarantine/"))
            or ".partial" in name
            or "#" in name  # deltalake's partial files
            or (name.startswith("landing/") and "/".join(name.split("/")[:6]) not in known)
        ]
        == []
    )
    on_disk = [re.split("[/_]", name)[-1] for name in files if re.search(r"/.+/.+-\w{12}\.p", name)]
    assert set(on_disk) <= {file.name for file in stored}
    assert max(Counter(on_disk).values(), default=0) <= 2  # as a stage's file, and in its table


def said(site):
    """What the commands that `start` started have printed."""
    log = site.root / "said.log"
    return log.read_text() if log.exists() else ""
