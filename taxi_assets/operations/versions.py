"""Comparing any two versions of a month. An earlier one is made again from Bronze, in scratch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from duckdb import DuckDBPyRelation

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.changes import Change, batches_at, changes
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.stages.core.account import Account, differing_batches
from taxi_assets.stages.core.batch_trips import data_version
from taxi_assets.stages.core.comparison import Comparison, Difference
from taxi_assets.stages.core.distinct_trips import DistinctTrips
from taxi_assets.warehouse.rehearsal import rehearsing


@dataclass(frozen=True)
class ComparedVersions:
    change: Change  # the later version's, with the figures of the whole way from the earlier one
    db: sql.Duck
    comparison: Comparison

    @property
    def trips(self) -> DuckDBPyRelation:
        return self.db.sql(self.comparison.side_by_side())


@contextmanager
def comparing_versions(
    settings: Settings, reporter: Reporter, contract: Contract, month: str, first: int, last: int
) -> Iterator[ComparedVersions]:
    with (
        rehearsing(settings, reporter) as (worker, warehouse),
        worker.scratch.duckdb() as (db, scratch),
    ):
        ledger, fleet, sides = warehouse.ledger, contract.fleet, []
        history = {one.version: one for one in changes(ledger, fleet=fleet, source_month=month)}
        distinct = DistinctTrips(worker, warehouse, contract, db, scratch)
        for version in (first, last):
            sides.append(distinct.as_it_was(month, batches_at(ledger, fleet, month, version)))
            if version and data_version(sides[-1]) != history[version].data_version:
                reporter.warn(f"Version {version}, made again, is not exactly as it is on record.")
        old, new = differing_batches(*sides)
        if not (some := [*sides[0], *sides[1]]):
            raise TaxiError(f"Neither version of {month} has a trip. Choose others.")
        if not (old or new):  # compared with itself, a batch gives no rows, but all the columns
            old = new = some[:1]
        stored = distinct.stored
        comparison = Comparison(db, stored.files, stored.built_with, old, new)
        account = Account(sides[0], sides[1], comparison.differences().get(month, Difference()))
        between = range(min(first, last) + 1, max(first, last) + 1)
        latest = history[max(first, last, 1)]
        said = " ".join(history[version].description for version in between)
        change = replace(latest, **account.figures, version=last, description=said)
        if between != range(last, last + 1):
            change = replace(change, over_limit=None)
        yield ComparedVersions(change, db, comparison)
