"""Timing whole processes, and the synthetic months that they load."""

import os
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from taxi_assets.sources.synthetic import write_synthetic_reference

TAXI = [sys.executable, "-m", "taxi_assets.cli.main"]
EMPTY_PROJECT = Path(__file__).with_name("empty_project.py")
SCRIPT_PROJECT = Path(__file__).with_name("script_project.py")

# In a small process of its own, since a child's peak memory starts at its parent's.
_STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_maxrss / 1024, used.ru_utime + used.ru_stime)
"""


@dataclass
class Timing:
    seconds: float
    megabytes: float
    cpu_seconds: float = 0


@dataclass
class Bench:
    baselines: Path  # the folder with make_month.py and baselines.py
    folder: Path
    seed: int
    repeats: int

    @property
    def data(self):
        return self.folder / "data"

    @property
    def tlc(self):
        return self.folder / "tlc"

    def environment(self, **settings):
        settings = {"DATA_DIR": self.data, "API_BASE_URL": self.tlc} | settings
        outer = {k: v for k, v in os.environ.items() if not k.startswith("TAXIPIPELINE_")}
        outer.pop("PYTHONDONTWRITEBYTECODE", None)  # or every start would compile the code anew
        return outer | {f"TAXIPIPELINE_{name}": str(value) for name, value in settings.items()}

    def month(self, month, rows, suffix=".parquet"):
        path = self.folder / f"{rows}-{self.seed}" / f"yellow_tripdata_{month}{suffix}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.time(
                [sys.executable, self.baselines / "make_month.py", month, rows, path, self.seed]
            )
        return path

    def publish(self, files, trip_data):
        """Make a folder stand in for the TLC, with its real shapes and monthly report."""
        write_synthetic_reference(trip_data, {})  # for the names of the zones
        reference = self.baselines.parent / "tlc" / "reference"
        shutil.copytree(
            reference, trip_data.parent / "misc", dirs_exist_ok=True, copy_function=shutil.copyfile
        )
        for file in files:
            (trip_data / file.name).hardlink_to(file)

    def time(self, command, **settings):
        done = subprocess.run(
            [sys.executable, "-c", _STOPWATCH, *map(str, command)],
            env=self.environment(**settings),
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr}")
        return Timing(*map(float, done.stdout.split()))

    def fresh_load(self, *arguments):
        shutil.rmtree(self.data, ignore_errors=True)
        return self.time([*TAXI, "load", *arguments])

    def baseline(self, method, *files):
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        return self.time([sys.executable, self.baselines / "baselines.py", method, "out", *files])

    def compare(self, what, target, ours, theirs):
        """Alternate the two, so that both meet the same machine, and report their medians."""
        self.report(what, target, [(ours(), theirs()) for _ in range(self.repeats)])

    def report(self, what, target, pairs):
        pairs = list(pairs)
        mine, other = (
            statistics.median(t.seconds for t in side) for side in zip(*pairs, strict=True)
        )
        memory = max(timing.megabytes for timing, _ in pairs)
        verdict = " MISSED" if target and mine / other > target else ""
        print(
            f"| {what} | {mine:.2f} s | {other:.2f} s | {mine / other:.2f}{verdict} | {target or ''} "
            f"| {f'{memory:,.0f} MB' if memory else ''} |",
            flush=True,
        )

    def disk_bytes(self):
        files = [path.stat() for path in self.data.rglob("*") if path.is_file()]
        return sum({found.st_ino: found.st_size for found in files}.values())
