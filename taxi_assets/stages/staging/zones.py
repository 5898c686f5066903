"""Giving a batch's rows their zones: the file's own, or else those that contain its points."""

import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from duckdb.func import PythonUDFType

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import NO_ZONES, Finding
from taxi_assets.runtime.locks import Locks
from taxi_assets.runtime.scratch import Scratch
from taxi_assets.settings import Settings
from taxi_assets.stages.staging.sorting import RowQueries

_BITS = 16  # one call gives both ends' zones, in one integer


def missing_zones(
    db: sql.Duck, contract: Contract, valid_rows: str
) -> Iterator[tuple[int, Finding]]:
    """For batches that were staged without the shapes. They are rebuilt when those arrive."""
    unplaced = " OR ".join(
        f"({name} IS NULL AND {sql.identifier(point[0])} <> 0)"
        for name, (_, point) in contract.zone_sources.items()
        if point
    )
    query = f"SELECT batch_id, count(*) FROM {valid_rows} WHERE {unplaced} GROUP BY ALL"
    for batch_id, rows in db.execute(query).fetchall():
        said = (
            f"{rows:,} rows have coordinates but no zone, since the zones' shapes have not been "
            "fetched. `taxi load zones` fetches them, and builds this month again."
        )
        yield batch_id, Finding(NO_ZONES, "WARNING", said, rows, contract.tables["clean"])


@dataclass(frozen=True)
class WithZones:
    queries: RowQueries
    contract: Contract
    columns: Collection[str]  # those that the file has
    function: str | None  # from `zone_function`; without it, a point has no zone

    def only(self, names: Collection[str]) -> str:
        return self.queries.only(names)

    def judged(self, where: str = "true") -> str:
        ends = [
            (name, zone if zone in self.columns else None, self._if_usable(point))
            for name, (zone, point) in self.contract.zone_sources.items()
        ]
        rows = self.queries.judged(where)
        return sql.render(
            "duckdb/zoned_rows", rows=rows, ends=ends, function=self.function, bits=_BITS
        )

    def _if_usable(self, point: tuple[str, str] | None) -> tuple[str, str] | None:
        return point if self.function and point and set(point) <= set(self.columns) else None


@contextmanager
def zone_function(
    db: sql.Duck, settings: Settings, scratch: Scratch, locks: Locks
) -> Iterator[str]:
    """Yields the name of a SQL function from two points to their zones, or 0 for none."""
    from taxi_assets.geography.grid import grid_for

    with locks.on_this_disk("zone-grid"):
        shapes = scratch.on_this_disk(settings.zone_shapes)
        try:
            grid = grid_for(shapes, settings.data_dir / "cache")
        except TaxiError as error:
            raise TaxiError(f"{settings.zone_shapes}: {error} Run `taxi load zones`.") from None

    # Otherwise DuckDB's threads trade Python's own lock at every NumPy call, which is slower.
    turn = threading.Lock()

    def zones(x1: pa.Array, y1: pa.Array, x2: pa.Array, y2: pa.Array) -> pa.Array:
        with turn:
            x, y = (
                np.concatenate([one.to_numpy() for one in pair]) for pair in ((x1, x2), (y1, y2))
            )
            found = grid.zones_of(x, y).astype(np.int32)
            return pa.array(found[: len(x1)] | found[len(x1) :] << _BITS)

    name = f"zones_{uuid.uuid4().hex}"  # threads share a database, and so its functions
    db.create_function(name, zones, ["DOUBLE"] * 4, "INTEGER", type=PythonUDFType.ARROW)
    yield name
    db.remove_function(name)
