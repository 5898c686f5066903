"""What a long history costs: 200 small synthetic months against one, or three."""

import itertools
import shutil
import time

import pytest

from taxi_assets.months import current_month, shift
from taxi_assets.sources.synthetic import write_synthetic_month
from taxi_assets_tests.benchmarks.files import MONTH_ROWS
from taxi_assets_tests.benchmarks.harness import TAXI, Timing
from taxi_assets_tests.loopback import Cdn, serving
from taxi_assets_tests.site import Site
from taxi_assets_tests.ticking import Ticker


def history(bench):
    months = [shift(current_month(), -back) for back in range(202, 2, -1)]
    root = bench.folder / "history"
    shutil.rmtree(root, ignore_errors=True)
    with pytest.MonkeyPatch.context() as patch, serving(cdn := Cdn(root / "tlc")) as url:
        site, tlc = Site(root, patch), {"API_BASE_URL": f"{url}/trip-data/"}
        for month in months:
            write_synthetic_month(
                site.tlc / f"yellow_tripdata_{month}.parquet", month, 40_000, bench.seed
            )

        def taxi(count, *arguments):
            return bench.time([*TAXI, *arguments], DATA_DIR=root / str(count), **tlc)

        for count in (1, 3, 200):
            taxi(count, "load", f"{months[-count]}..{months[-1]}")

        def both(what, target, few, work):
            bench.compare(
                f"{what}, 200 months loaded against {few}",
                target,
                lambda: work(200),
                lambda: work(few),
            )

        both("`taxi status`", 1.3, 1, lambda count: taxi(count, "status"))
        both("`taxi report`", 2, 3, lambda count: taxi(count, "report"))

        def tick(count):
            """As the daemon has it done: open the instance, then evaluate."""
            site.set(DATA_DIR=root / str(count), **tlc)
            with Ticker(site, "tlc_months") as sensor:
                sensor.tick()
                cdn.requests.clear()
                started = time.perf_counter()
                for _ in range(10):
                    sensor.reopen_instance()
                    assert sensor.tick() == []
                assert len(cdn.requests) <= 10 * 10
                return Timing((time.perf_counter() - started) / 10, 0)

        both("A sensor tick", 1.3, 1, tick)
        further = {
            count: (shift(months[0], -back) for back in itertools.count(1)) for count in (1, 200)
        }
        both(
            "A further month",
            1.3,
            1,
            lambda count: taxi(count, "load", bench.month(next(further[count]), MONTH_ROWS)),
        )
