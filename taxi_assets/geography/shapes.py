"""Reading the TLC's shapefile of taxi zones."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import numpy.typing as npt
import pyproj
import shapefile
import shapely

from taxi_assets.errors import TaxiError, first_line

# The TLC's file unpacks to under 2 MB, and spans about half a degree.
_MOST_BYTES = 50_000_000
_MOST_DEGREES = 1.5


@dataclass(frozen=True)
class ZoneShapes:
    """In order of id, in degrees of longitude and latitude."""

    ids: npt.NDArray[np.int16]
    polygons: npt.NDArray[np.object_]


def read_shapes(archive: Path) -> ZoneShapes:
    try:
        return _read(archive)
    except Exception as error:  # four libraries, each with errors of its own
        raise TaxiError(f"It is not a shapefile of taxi zones: {first_line(error)}.") from None


def _read(archive: Path) -> ZoneShapes:
    with zipfile.ZipFile(archive) as packed:
        if sum(entry.file_size for entry in packed.infolist()) > _MOST_BYTES:
            raise ValueError(f"it unpacks to over {_MOST_BYTES:,} bytes")
        paths = [PurePosixPath(name) for name in packed.namelist()]
        parts = {
            p.suffix.lower(): packed.read(str(p)) for p in paths if p.stem[:1] != "." and p.suffix
        }
    if missing := {".shp", ".dbf", ".prj"} - parts.keys():
        raise ValueError(f"it has no {min(missing)} file")
    to_degrees = pyproj.Transformer.from_crs(parts[".prj"].decode(), "EPSG:4326", always_xy=True)
    reader = shapefile.Reader(shp=io.BytesIO(parts[".shp"]), dbf=io.BytesIO(parts[".dbf"]))
    records = [{k.lower(): v for k, v in r.as_dict().items()} for r in reader.iterRecords() if r]
    # In the TLC's own file, zones 57, 104 and 105 have a neighbour's LocationID.
    numbers = [record["locationid"] for record in records]
    if len(set(numbers)) < len(numbers):
        numbers = [record["objectid"] for record in records]
    ids = np.array(numbers, np.int16)
    in_feet = np.array([shapely.geometry.shape(shape) for shape in reader.iterShapes() if shape])
    polygons = shapely.transform(in_feet, to_degrees.transform, interleaved=False)
    west, south, east, north = shapely.total_bounds(polygons)
    if not (ids.min() > 0 and max(east - west, north - south) < _MOST_DEGREES):
        raise ValueError("its ids are not positive, or it covers far more than a city")
    order = np.argsort(ids)
    return ZoneShapes(ids[order], polygons[order])
