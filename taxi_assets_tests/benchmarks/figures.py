"""Zones from coordinates, and exports."""

import shutil
import sys
import time

import duckdb
import numpy as np
import shapely

from taxi_assets.geography.grid import grid_for
from taxi_assets.geography.shapes import read_shapes
from taxi_assets_tests.benchmarks.files import MONTH_ROWS
from taxi_assets_tests.benchmarks.harness import TAXI, Timing

_COORDINATES = ("pickup_longitude", "pickup_latitude", "dropoff_longitude", "dropoff_latitude")
_PLAIN_COPY = """
import duckdb, sys
duckdb.connect(sys.argv[1], read_only=True).execute(f"COPY (FROM mart.AllTrips) TO '{sys.argv[2]}'")
"""


def _points(random, count):
    """Synthetic: most along Manhattan, whose zones are the smallest, and the rest over the city."""
    along, across = random.normal(0, 0.03, count), random.normal(0, 0.008, count)
    x, y = -73.98 + 0.6 * along + across, 40.755 + 0.8 * along - 0.5 * across
    far = random.random(count) < 0.15
    x[far], y[far] = (
        random.uniform(-74.05, -73.75, far.sum()),
        random.uniform(40.6, 40.88, far.sum()),
    )
    return x.round(6), y.round(6)


def zones(bench):
    archive = bench.baselines.parent / "tlc" / "reference" / "taxi_zones.zip"
    random = np.random.default_rng(bench.seed)
    x, y = _points(random, 2_000_000)
    shapes, answers = read_shapes(archive), []
    grid_for(archive, bench.folder / "cache")

    def timed(find):
        started = time.perf_counter()
        answers.append(find())
        return Timing(time.perf_counter() - started, 0)

    def by_tree():
        polygon, point = shapely.STRtree(shapely.points(x, y)).query(shapes.polygons, "intersects")
        found = np.full(len(x), 999)
        np.minimum.at(found, point, shapes.ids[polygon])
        return found % 999

    bench.compare(
        "Zones of 2 million points, against Shapely's STRtree",
        0.1,
        lambda: timed(lambda: grid_for(archive, bench.folder / "cache").zones_of(x, y)),
        lambda: timed(by_tree),
    )
    assert (answers[0] == answers[1]).all()

    modern = bench.month("2015-01", 15_000_000)
    month = modern.parent / "coordinates" / modern.name
    if not month.exists():
        month.parent.mkdir()
        rows = duckdb.sql(
            f"SELECT * EXCLUDE (PULocationID, DOLocationID) FROM '{modern}'"
        ).to_arrow_table()
        for name, values in zip(
            _COORDINATES, (*_points(random, len(rows)), *_points(random, len(rows))), strict=True
        ):
            rows = rows.append_column(name, [values])
        duckdb.from_arrow(rows).write_parquet(str(month), compression="zstd")

    def load(with_shapes):
        """The grid is built once for a data folder, so it is there already."""
        shutil.rmtree(bench.data, ignore_errors=True)
        if with_shapes:
            (bench.data / "reference").mkdir(parents=True)
            shutil.copy(archive, bench.data / "reference")
            shutil.copytree(bench.folder / "cache", bench.data / "cache")
        return bench.time([*TAXI, "load", month])

    bench.compare(
        "15 million rows with zones, against without", 1.3, lambda: load(True), lambda: load(False)
    )


def exports(bench):
    bench.fresh_load(*(bench.month(f"2024-{number:02}", MONTH_ROWS) for number in (1, 2, 3)))
    views, out = bench.data / "warehouse" / "taxi.duckdb", bench.folder / "exported"
    for form, plain in (("parquet", "parquet"), ("csv", "csv"), ("delta", "parquet")):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        bench.compare(
            f"`taxi export` of 9 million trips as {form}, against DuckDB's COPY to {plain}",
            1.3,
            lambda form=form: bench.time(
                [*TAXI, "export", "--format", form, "--overwrite", "--to", out / form]
            ),
            lambda plain=plain: bench.time(
                [sys.executable, "-c", _PLAIN_COPY, views, out / f"plain.{plain}"]
            ),
        )
    shutil.rmtree(out)
