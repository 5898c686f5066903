"""Where the CPU seconds of a month go: in a command's first run, and in its second."""

import atexit
import json
import shutil
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

TIMES = "The time columns: months, clock, rows that may repeat, minutes held"
PLAIN = "Typing, judging, writing and hashing the plain rows"
ASIDE = "The rows set aside, and the findings"
TOTALS = "Totals by batch, day and zone, and the digest of the trips"
EVENTS = "Dagster storing the run's events"
REST = "The rest of the run: Dagster, copying and hashing the file, the ledger and Delta"
VIEWS = "Writing or checking the views file"
HISTORY = "Importing Dagster's storage, and creating its history"
OUTSIDE = "Starting Python, other imports, the summary and the exit"


def budget(bench):
    from taxi_assets_tests.benchmarks.files import MONTH_ROWS

    files, rounds = [bench.month(month, MONTH_ROWS) for month in ("2024-01", "2024-02")], []
    for _ in range(bench.repeats):
        shutil.rmtree(bench.data, ignore_errors=True)
        whole = bench.time([sys.executable, __file__, "load", *files]).cpu_seconds
        first, second = map(Counter, json.loads((bench.folder / "budget.json").read_text()))
        first[OUTSIDE] = whole - first.total() - second.total()
        rounds.append((first, second))
    for line in (TIMES, PLAIN, ASIDE, TOTALS, EVENTS, REST, VIEWS, HISTORY, OUTSIDE):
        first, second = (statistics.median(one[at][line] for one in rounds) for at in (0, 1))
        print(f"| {line} | {first:.2f} CPU s, then {second:.2f} | | | | |")


def _measure_the_command():
    """A function's line gets the CPU time of all threads, less that of the measured ones in it."""
    from taxi_assets.runtime.machine import spare_the_collector

    spare_the_collector()
    import dagster

    from taxi_assets.cli.main import main
    from taxi_assets.runs import launcher
    from taxi_assets.stages.core import distinct_trips
    from taxi_assets.stages.intake.routing import Pickups
    from taxi_assets.stages.staging import month, sorting
    from taxi_assets.warehouse.delta import store
    from taxi_assets.warehouse.stage_files import StageFiles

    runs, inner = [Counter()], [0.0]

    def measure(owner, name, line_of):
        function = getattr(owner, name)

        def measured(*arguments, **options):
            if not (line := line_of(*arguments) if callable(line_of) else line_of):
                return function(*arguments, **options)
            started = time.process_time()
            inner.append(0.0)
            result = function(*arguments, **options)
            seconds = time.process_time() - started
            runs[-1][line] += seconds - inner.pop()
            inner[-1] += seconds
            if line == REST:
                runs.append(Counter())
            return result

        setattr(owner, name, measured)

    def line_of_a_write(_files, _db, _scratch, kind, _owner, query):
        return TOTALS if kind == "daily" else PLAIN if "FROM alike" in query else None

    for place in (
        (Pickups, "count", TIMES),
        (sorting, "_find_alike", TIMES),
        (sorting, "_pickup_minutes", TIMES),
        (StageFiles, "write", line_of_a_write),
        (month, "_sort", ASIDE),
        (distinct_trips, "apply_marks", TOTALS),
        (dagster.DagsterInstance, "handle_new_event", EVENTS),
        (launcher.Launcher, "execute", REST),
        (store, "write_views_file", VIEWS),
        (launcher, "open_instance", HISTORY),
    ):
        measure(*place)
    atexit.register(lambda: Path("budget.json").write_text(json.dumps(runs[:2])))
    main()


if __name__ == "__main__":
    _measure_the_command()
