"""Finding the zones of many points, with exactly the answers of a point-in-polygon test.

A grid covers the city. A cell that no zone's edge touches lies in one zone, or in none, so one
lookup answers for all its points. Each other cell is a *block* of finer cells, for which the same
holds. Only a point in a fine cell on an edge, a few in a hundred, is tested against the polygons.

A point on an edge is in the zone. Where zones overlap or meet, the lowest id wins.
"""

import threading
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import numpy.typing as npt
import shapely

from taxi_assets.geography.shapes import ZoneShapes, read_shapes
from taxi_assets.storage.files import replacing, sha256_of

Floats = npt.NDArray[np.float64]
Indexes = npt.NDArray[np.intp]
Zones = npt.NDArray[np.int16]

NO_ZONE = 0
_ON_AN_EDGE = -1
_NOT_FOUND = np.iinfo(np.int16).max
_FINE = 2.0**-15  # degrees; about three metres
_SHIFT = 4
_SIDE = 1 << _SHIFT  # fine cells along a block's side
_ARRAYS = ("ids", "corner", "cells", "blocks", "candidates")


@dataclass
class ZoneGrid:
    ids: Zones
    polygons: npt.NDArray[np.object_]
    corner: Floats  # west and south
    cells: npt.NDArray[np.int32]  # by row and column, each cell's block
    blocks: Zones  # by block, row and column. The first blocks are each wholly in one zone.
    candidates: Zones  # for each block, the places in `polygons` of those that touch it, then -1s
    # GEOS does not promise that threads can share a prepared polygon.
    _testing: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        shapely.prepare(self.polygons)

    def zones_of(self, x: Floats, y: Floats) -> Zones:
        """For finite longitudes and latitudes. The grid's outermost cells are in no zone."""
        height, width = self.cells.shape
        column = ((x - self.corner[0]) / _FINE).clip(0, width * _SIDE - 1).astype(np.int32)
        row = ((y - self.corner[1]) / _FINE).clip(0, height * _SIDE - 1).astype(np.int32)
        block = self.cells.take((row >> _SHIFT) * width + (column >> _SHIFT))
        within = ((row & (_SIDE - 1)) << _SHIFT) | (column & (_SIDE - 1))
        zones: Zones = self.blocks.take((block << (2 * _SHIFT)) | within)
        if len(unsure := np.flatnonzero(zones == _ON_AN_EDGE)):
            zones[unsure] = self.tested(block[unsure], x[unsure], y[unsure])
        return zones

    def tested(self, block: npt.NDArray[np.integer], x: Floats, y: Floats) -> Zones:
        """Find zones by testing each point against the polygons that touch its block."""
        candidates = self.candidates[block]
        point, turn = np.nonzero(candidates >= 0)
        polygon = candidates[point, turn]
        with self._testing:
            is_in = shapely.intersects_xy(self.polygons[polygon], x[point], y[point])
        zones = np.full(len(x), _NOT_FOUND, np.int16)
        np.minimum.at(zones, point[is_in], self.ids[polygon[is_in]])
        zones[zones == _NOT_FOUND] = NO_ZONE
        return zones


def build_grid(shapes: ZoneShapes) -> ZoneGrid:
    cell = _FINE * _SIDE
    bounds = shapely.total_bounds(shapes.polygons)
    corner = (np.floor(bounds[:2] / cell) - 2) * cell
    width, height = ((bounds[2:] - corner) / cell).astype(int) + 3
    rows, columns = _fine_cells_on_edges(shapes, corner)
    is_block = np.zeros((height, width), bool)
    is_block[rows >> _SHIFT, columns >> _SHIFT] = True
    block_rows, block_columns = np.nonzero(is_block)
    west, south = corner[0] + block_columns * cell, corner[1] + block_rows * cell

    # Block 0 is in no zone, and block N wholly in the Nth polygon.
    plain = len(shapes.ids) + 1
    starts, run_of = _runs(is_block)
    start_rows, start_columns = np.divmod(starts, width)
    centres = shapely.points(corner + (np.column_stack([start_columns, start_rows]) + 0.5) * cell)
    cells = (_touching(shapes, centres)[:, 0] + 1).astype(np.int32)[run_of].reshape(height, width)
    cells[is_block] = plain + np.arange(len(west))

    boxes = shapely.box(west - _FINE, south - _FINE, west + cell + _FINE, south + cell + _FINE)
    candidates = np.pad(_touching(shapes, boxes), ((plain, 0), (0, 0)), constant_values=-1)
    blocks = np.zeros((plain + len(west), _SIDE, _SIDE), np.int16)
    blocks[1:plain] = shapes.ids[:, None, None]
    grid = ZoneGrid(shapes.ids, shapes.polygons, corner, cells, blocks, candidates)

    on_edge = np.zeros(blocks[plain:].shape, bool)
    on_edge[cells[rows >> _SHIFT, columns >> _SHIFT] - plain, rows % _SIDE, columns % _SIDE] = True
    starts, run_of = _runs(on_edge)
    block, row, column = np.unravel_index(starts, on_edge.shape)
    x, y = west[block] + (column + 0.5) * _FINE, south[block] + (row + 0.5) * _FINE
    zones = grid.tested(block + plain, x, y)[run_of].reshape(on_edge.shape)
    blocks[plain:] = np.where(on_edge, _ON_AN_EDGE, zones)
    return grid


def _fine_cells_on_edges(shapes: ZoneShapes, corner: Floats) -> tuple[Indexes, Indexes]:
    """The rows and columns of all that an edge touches, and of a few beside them."""
    step = 0.5  # in fine cells, between the points that stand for an edge
    edges = shapely.segmentize(shapely.boundary(shapes.polygons), step * _FINE)
    points = (shapely.get_coordinates(edges) - corner) / _FINE
    reach = 0.51 * step  # every point of an edge is this near to one of those
    low, high = (points - reach).astype(np.intp), (points + reach).astype(np.intp)
    rows = np.concatenate([low[:, 1], low[:, 1], high[:, 1], high[:, 1]])
    return rows, np.concatenate([low[:, 0], high[:, 0], low[:, 0], high[:, 0]])


def _runs(on_edge: npt.NDArray[np.bool_]) -> tuple[Indexes, npt.NDArray[np.int32]]:
    """Cells side by side with no edge in them share a zone, so testing the first is enough.

    Returns the flat index of the first cell of each such run, and for every cell its run.
    """
    is_first = ~on_edge
    is_first[..., 1:] &= on_edge[..., :-1]
    return np.flatnonzero(is_first), np.cumsum(is_first, dtype=np.int32) - 1


def _touching(shapes: ZoneShapes, things: npt.NDArray[np.object_]) -> Zones:
    """A row for each thing: the places of the polygons that touch it, lowest first, then -1s."""
    polygon, thing = shapely.STRtree(things).query(shapes.polygons, predicate="intersects")
    order = np.lexsort((polygon, thing))
    polygon, thing = polygon[order], thing[order]
    turn = np.arange(len(thing)) - np.searchsorted(thing, thing)
    table = np.full((len(things), turn.max(initial=0) + 1), -1, np.int16)
    table[thing, turn] = polygon
    return table


def grid_for(archive: Path, folder: Path) -> ZoneGrid:
    """`archive` is the TLC's zip. Building takes seconds, so the grid is kept in `folder`.

    One that is damaged, or of other code, is made anew.
    """
    name = f"zones-{sha256_of(archive)[:12]}{sha256_of(Path(__file__))[:8]}.npz"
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
