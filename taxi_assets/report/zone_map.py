"""The zones' outlines as SVG paths, and the shade of each on a map of pickups."""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

from taxi_assets.errors import TaxiError
from taxi_assets.settings import Settings
from taxi_assets.storage.files import link_or_copy

_WIDTH = 1000


@dataclass(frozen=True)
class Outlines:
    paths: dict[int, str]  # by zone
    height: int
    width: int = _WIDTH


def zone_outlines(settings: Settings) -> Outlines | None:
    """None if the shapes have not been fetched, or cannot be read from here."""
    try:
        if not settings.zone_shapes.exists():
            return None
        with tempfile.TemporaryDirectory() as folder:
            link_or_copy(settings.zone_shapes, Path(folder, "shapes.zip"))
            return _outlines(Path(folder, "shapes.zip"))
    except TaxiError:
        return None


def _outlines(archive: Path) -> Outlines:
    import shapely

    from taxi_assets.geography.shapes import read_shapes

    shapes = read_shapes(archive)
    west, south, east, north = shapely.total_bounds(shapes.polygons)
    across = _WIDTH / (east - west)
    down = across / math.cos(math.radians(north))  # a degree of latitude is the longer
    placed = shapely.transform(
        shapes.polygons, lambda points: (points - (west, north)) * (across, -down)
    )
    paths = {
        int(zone): "".join(
            "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.coords) + "Z"
            for ring in shapely.get_rings(shapely.get_parts(outline))
        )
        for zone, outline in zip(shapes.ids, shapely.simplify(placed, 0.5), strict=True)
    }
    return Outlines(paths, math.ceil((north - south) * down))


def shades(trips: dict[int, int], outlines: Outlines) -> tuple[dict[int, int], list[int]]:
    """Each zone's shade, from 1 to 5, and the least number of trips that has each shade.

    The steps are fourfold, since the busiest zone has thousands of times the trips of most.
    """
    most = max((trips.get(zone, 0) for zone in outlines.paths), default=0)
    least = [1, *(max(1, int(float(f"{most / 4**step:.1g}"))) for step in (4, 3, 2, 1))]
    return {zone: sum(count >= one for one in least) for zone, count in trips.items()}, least
