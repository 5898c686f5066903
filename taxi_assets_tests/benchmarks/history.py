"""What a long history costs: 200 synthetic months of a million rows, against one or three."""

import itertools
import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from taxi_assets.months import current_month, shift
from taxi_assets_tests.benchmarks.files import MONTH_ROWS
from taxi_assets_tests.benchmarks.harness import TAXI, Timing
from taxi_assets_tests.browser.ui import graphql, running_ui
from taxi_assets_tests.site import Site

ROWS = 1_000_000
BY_YEAR = "SELECT year(pickup_datetime), count(*), sum(revenue) FROM mart.AllTrips GROUP BY ALL"


def history(bench):
    months = [shift(current_month(), -back) for back in range(202, 2, -1)]
    root = bench.folder / "history"
    shutil.rmtree(root, ignore_errors=True)
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(2) as threads:
        site = Site(root, patch)
        files = list(threads.map(lambda month: bench.month(month, ROWS), months))
        bench.publish(files, site.tlc)

        def taxi(count, *arguments):
            data = replace(bench, folder=root / str(count)).data
            return bench.time([*TAXI, *arguments], DATA_DIR=data, API_BASE_URL=site.tlc)

        def alone(what, took):
            print(f"| {what} | {took.seconds:.1f} s | | | | {took.megabytes:,.0f} MB |", flush=True)

        for count in (1, 3, 200):
            took = taxi(count, "load", f"{months[-count]}..{months[-1]}")
        alone("Loading 200 months", took)
        used = replace(bench, folder=root / "200").disk_bytes()
        size = sum(file.stat().st_size for file in files)
        print(
            f"| Their disk | {used / 1e9:.1f} GB | {size / 1e9:.1f} GB | {used / size:.2f} | 2.6 | |"
        )
        alone("`taxi verify` of them", taxi(200, "verify"))
        alone("Yearly totals of all their trips", taxi(200, "sql", BY_YEAR))

        def both(what, target, few, work):
            bench.compare(
                f"{what}, 200 months loaded against {few}",
                target,
                lambda: work(200),
                lambda: work(few),
            )

        both("`taxi status`", 1.3, 1, lambda count: taxi(count, "status"))
        both("`taxi report`", 2, 3, lambda count: taxi(count, "report"))
        ticks = {}
        for count in (1, 200):
            site.set(DATA_DIR=root / str(count) / "data", SENSOR_INTERVAL_SECONDS=1)
            ticks[count] = _usual_tick(site)
        both("A sensor tick", 1.3, 1, ticks.get)
        further = {
            count: (shift(months[0], -back) for back in itertools.count(1)) for count in (1, 200)
        }
        both(
            "A further month",
            1.3,
            1,
            lambda count: taxi(count, "load", bench.month(next(further[count]), MONTH_ROWS)),
        )


START = """mutation { startSensor(sensorSelector: SENSOR) { __typename } }"""
TICKS = """{ sensorOrError(sensorSelector: SENSOR) {
    ... on Sensor { sensorState { ticks(limit: 5) { status timestamp endTimestamp } } } } }"""
SENSOR = '{repositoryLocationName: "taxi_assets", repositoryName: "__repository__", sensorName: "tlc_months"}'


def _usual_tick(site):
    """The median of five ticks with nothing new, as Dagster's daemon records them."""
    with running_ui(site) as url:

        def ticks():
            found = graphql(url, TICKS.replace("SENSOR", SENSOR))["sensorOrError"]["sensorState"][
                "ticks"
            ]
            return [
                tick["endTimestamp"] - tick["timestamp"]
                for tick in found
                if tick["status"] == "SKIPPED"
            ]

        graphql(url, START.replace("SENSOR", SENSOR))
        time.sleep(32)  # the daemon looks every five seconds, and asking it meanwhile would slow it
        return Timing(statistics.median(ticks()), 0)
