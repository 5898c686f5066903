"""Zones from coordinates, and the reference data that they need."""

import shutil
import zipfile

import dagster as dg
import numpy as np
import pytest
import shapely

from taxi_assets.geography.grid import build_grid
from taxi_assets.geography.shapes import ZoneShapes, read_shapes
from taxi_assets.sources.synthetic import write_synthetic_reference
from taxi_assets.stages.staging import sorting
from taxi_assets_tests.site import checks
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import trip, trips, write

ZONES = (
    "SELECT pickup_zone_id, dropoff_zone_id FROM core.Trip WHERE source_month = '2015-01' "
    "ORDER BY trip_id"
)
# In the synthetic shapes, which are squares.
POINTS = {1: (-74.19, 40.51), 21: (-74.17, 40.53), None: (0.0, 0.0)}
ENDS = [(1, 21), (21, None), (None, 1)]


def with_points():
    names = ("pickup_longitude", "pickup_latitude", "dropoff_longitude", "dropoff_latitude")
    return [
        {name: value for name, value in trip(number, "2015-01").items() if "Location" not in name}
        | dict(zip(names, (*POINTS[start], *POINTS[end]), strict=True))
        for number, (start, end) in enumerate(ENDS)
    ]


def by_point_in_polygon(shapes, x, y):
    point, polygon = shapely.STRtree(shapes.polygons).query(shapely.points(x, y), "intersects")
    zones = np.full(len(x), 999)
    np.minimum.at(zones, point, shapes.ids[polygon])
    return zones % 999


def assert_grid_is_exact(shapes, seed, count):
    """Anywhere, on the corners of the polygons, and within metres of their edges."""
    random, (west, south, east, north) = (
        np.random.default_rng(seed),
        shapely.total_bounds(shapes.polygons),
    )
    edges = shapely.get_coordinates(shapely.segmentize(shapes.polygons, 1e-4))
    near = random.choice(edges, count)
    anywhere = random.uniform((west - 0.01, south - 0.01), (east + 0.01, north + 0.01), (count, 2))
    x, y = np.concatenate([anywhere, near, (near + random.normal(0, 3e-5, near.shape)).round(6)]).T

    assert (build_grid(shapes).zones_of(x, y) == by_point_in_polygon(shapes, x, y)).all()


@pytest.mark.parametrize("seed", range(5))
def test_grid_is_exact_for_overlaps_holes_and_slivers(seed):
    random = np.random.default_rng(seed)
    centres = shapely.points(random.uniform((-74, 40.7), (-73.98, 40.72), (30, 2)))
    discs = shapely.buffer(centres, 10 ** random.uniform(-5.5, -2.3, 30), quad_segs=2)
    rings = shapely.difference(
        discs, shapely.buffer(centres, 10 ** random.uniform(-6.5, -5.6, 30) * 100)
    )
    polygons = np.where(shapely.is_empty(rings), discs, rings)

    assert_grid_is_exact(ZoneShapes(np.arange(1, 31, dtype=np.int16), polygons), seed, 5000)


def test_grid_is_exact_for_the_tlcs_shapes(real_files, tmp_path):
    with (
        zipfile.ZipFile(real_files / "reference" / "taxi_zones.zip") as flat,
        zipfile.ZipFile(tmp_path / "zones.zip", "w") as nested,
    ):
        for name in flat.namelist():
            nested.writestr(f"taxi_zones/{name}", flat.read(name))

    shapes = read_shapes(tmp_path / "zones.zip")

    assert list(shapes.ids) == list(range(1, 264))
    jfk, times_square, ellis_island = (-73.7781, 40.6413), (-73.9855, 40.758), (-74.0396, 40.6995)
    assert list(
        by_point_in_polygon(shapes, *zip(jfk, times_square, ellis_island, strict=True))
    ) == [132, 230, 104]
    assert_grid_is_exact(shapes, 0, 20_000)


@pytest.mark.parametrize("large_from", [1, 1000])
def test_first_month_brings_the_reference_data(any_site, cdn, monkeypatch, large_from):
    monkeypatch.setattr(sorting, "LARGE_BATCH_ROWS", large_from)
    write_synthetic_reference(any_site.tlc, {"2015-01": 31, "2024-01": 62})
    any_site.publish("2015-01", with_points())
    any_site.publish("2024-01", trips(64))

    first, second = (checks(any_site.materialize(month)) for month in ("2015-01", "2024-01"))

    assert any_site.sql(ZONES) == ENDS
    assert any_site.count("core.Trip WHERE pickup_location_id IS NULL") == 3
    assert any_site.count("core.Trip WHERE pickup_zone_id = pickup_location_id") == 64
    assert (
        any_site.one(
            "SELECT borough FROM mart.YellowTripDailyZone WHERE pickup_date < '2016-01-01' "
            "AND pickup_location_id = 21"
        )
        == "Borough 2"
    )
    assert any_site.sql("SELECT tlc_reported_trips FROM mart.FleetMonth ORDER BY source_month") == [
        (31,),
        (62,),
    ]
    assert [found["rows_near_tlc_report"].passed for found in (first, second)] == [False, True]
    assert len(cdn.requests) == 5


@pytest.mark.parametrize("way", ["command", "next month", "watchdog"])
def test_months_that_loaded_without_it_are_brought_up_to_date(site, way):
    site.publish("2015-01", with_points())
    site.publish("2024-01", trips(3))
    assert "3 rows have coordinates but no zone" in site.taxi("load", "2015-01").stderr
    hashes = site.hashes()
    write_synthetic_reference(site.tlc, {"2015-01": 31})

    if way == "watchdog":
        site.materialize("2024-01")
        with Ticker(site, "watchdog") as watchdog:
            # The TLC's report came with the shapes, so the month's checks get new results too.
            assert [watchdog.tick(), watchdog.tick()] == [["taxi_month_states", "2015-01"], []]
    else:
        site.taxi("load", "zones" if way == "command" else "2024-01")

    assert site.sql(ZONES) == ENDS
    assert set(hashes) <= set(site.hashes())
    assert site.one("SELECT max(tlc_reported_trips) FROM mart.FleetMonth") == 31
    assert checks(site.materialize("2015-01"))["zones_found"].passed


@pytest.mark.fault
def test_lost_files_are_made_again_with_the_same_zones(site):
    write_synthetic_reference(site.tlc, {"2015-01": 31})
    site.publish("2015-01", with_points())
    site.taxi("load", "2015-01")
    for folder in ("warehouse/stages/yellow/clean", "reference"):
        shutil.rmtree(site.data / folder)
    write(next(site.data.glob("cache/*")), b"damaged")

    assert "Run `taxi load zones`" in site.taxi("verify", "--repair", status=1).stderr
    site.taxi("load", "zones")
    site.taxi("verify", "--repair")

    assert site.sql(ZONES) == ENDS


@pytest.mark.parametrize("name", ["taxi_zones.zip", "data_reports_monthly.csv"])
def test_wrong_reference_file_leaves_the_earlier_one(site, name):
    write_synthetic_reference(site.tlc, {"2015-01": 31})
    site.taxi("load", "zones")
    write(site.tlc.parent / "misc" / name, "<html>")

    assert f"{name} was not taken" in site.taxi("load", "zones").stderr

    site.load("yellow_tripdata_2015-01.csv", with_points())
    assert (site.sql(ZONES), site.one("SELECT tlc_reported_trips FROM mart.FleetMonth")) == (
        ENDS,
        31,
    )


def test_month_is_compared_with_a_report_that_arrives_after_it(site):
    site.publish("2024-01", trips(31))
    site.taxi("load", "2024-01")
    write_synthetic_reference(site.tlc, {"2024-01": 62})

    site.taxi("load", "zones")

    key = dg.AssetCheckKey(dg.AssetKey(["mart", "yellow_fleet_month"]), "rows_near_tlc_report")
    with Ticker(site, "watchdog") as watchdog:
        history = watchdog.instance.event_log_storage.get_asset_check_execution_history(key, 9)
        assert watchdog.tick() == []
    assert [(one.partition, one.evaluation.passed) for one in history] == [
        ("2024-01", False),
        ("2024-01", True),
    ]
    assert "the TLC reports 62 trips (-50.0%)" in history[0].evaluation.description


def test_real_month_is_near_the_tlcs_own_report(site, real_files):
    shutil.copytree(real_files / "reference", site.tlc.parent / "misc")
    shutil.copy(real_files / "whole_months" / "green_tripdata_2024-01.parquet", site.tlc)

    check = checks(site.materialize("2024-01", "green"))["rows_near_tlc_report"]

    assert check.description == (
        "It has 56,551 rows, and the TLC reports 56,544 trips (+0.0%). Its revenue without tips is "
        "$1,131,797, and the TLC reports a farebox of $1,147,868 (-1.4%)."
    )
