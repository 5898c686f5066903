"""Keeping the grid on disk, since building it takes seconds and reading it does not."""

import zipfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely

from taxi_assets.geography import grid
from taxi_assets.geography.grid import ZoneGrid, build_grid
from taxi_assets.geography.shapes import read_shapes
from taxi_assets.storage.files import replacing, sha256_of

_ARRAYS = ("ids", "corner", "cells", "blocks", "candidates")


def grid_for(archive: Path, folder: Path) -> ZoneGrid:
    """`archive` is the TLC's zip. A cache that is damaged, or of other code, is made anew."""
    name = f"zones-{sha256_of(archive)[:12]}{sha256_of(Path(grid.__file__))[:8]}.npz"
    with suppress(FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError):
        return _read(folder / name)
    built = build_grid(read_shapes(archive))
    outlines = shapely.to_wkb(shapely.geometrycollections(built.polygons))
    for earlier in folder.glob("zones-*.npz"):
        earlier.unlink(missing_ok=True)
    with replacing(folder / name, durable=False) as partial, partial.open("wb") as file:
        arrays = {name: getattr(built, name) for name in _ARRAYS}
        np.savez(file, polygons=np.frombuffer(outlines, np.uint8), **arrays)
    return built


@lru_cache(maxsize=1)
def _read(file: Path) -> ZoneGrid:
    with np.load(file) as stored:  # the zip's checksums tell damage
        polygons = shapely.get_parts(shapely.from_wkb(stored["polygons"].tobytes()))
        return ZoneGrid(polygons=polygons, **{name: stored[name] for name in _ARRAYS})
