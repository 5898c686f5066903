"""Short ways to make a month's versions, and to look at them."""

import json
import pickle
from datetime import datetime, timedelta

from taxi_assets.ledger.changes import changes
from taxi_assets.ledger.month_state import read_account
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.month_requests import receive_paths
from taxi_assets.stages.requests import Request, take_in_for_month
from taxi_assets.storage.files import path_as_text
from taxi_assets_tests.site import finish
from taxi_assets_tests.trips import DROPOFF, PICKUP, row_hash, trips, write

MONTH = "2024-01"
OFFICIAL = f"yellow_tripdata_{MONTH}.parquet"
_FUNCTION = """
import pathlib, pickle

def rows(cursor):
    cursor["calls"] = cursor.get("calls", 0) + 1
    yield pickle.loads(pathlib.Path(__file__).with_suffix(".rows").read_bytes())
"""


def dearer(rows, times=10):
    amounts = ("fare_amount", "total_amount")
    return [row | {name: row[name] * times for name in amounts} for row in rows]


def of_day(day, count):
    """Trips that no other day has."""
    rows = trips(range(day * 1000, day * 1000 + count))
    for number, row in enumerate(rows):
        pickup = datetime(2024, 1, day, 0, 0, 17) + timedelta(minutes=number * 397 % 1380)
        row |= {PICKUP: pickup, DROPOFF: pickup + (row[DROPOFF] - row[PICKUP])}
    return rows


def hashes(rows):
    return sorted(map(row_hash, rows))


def reject_fares_under(site, fare):
    """`trips` has the fares from 5.50 to 44.50 in turn."""
    site.edit_contract(lambda c: c["rules"]["R005"].update(reject_when=f"fare_amount < {fare}"))


def offer(site, rows, **fields):
    """Declare the source `mine`, which gives these rows."""
    write(site.root / "contracts" / "mine.py", _FUNCTION)
    write(site.root / "contracts" / "mine.rows", pickle.dumps(rows))
    contract = {"source_type": "python", "fleet": "yellow", "source_system": "partner"}
    site.declare("mine", **contract, function="mine.py:rows", **fields)


def take_in(site, name, rows, **options):
    """It waits for the month's next swap."""
    with site.step() as step:
        receive_paths(step.intake, [path_as_text(site.file(name, rows))], Options(**options), None)


def run_month(site, month=MONTH, **config):
    """The work of a run of the month, without Dagster or the TLC."""
    with site.step() as step:
        ledger = step.warehouse.ledger
        take_in_for_month(step.intake, step.contracts["yellow"], month, Request.of(config), None)
        finish(step, ledger.batches(fleet="yellow", source_month=month))


def history(site, month=MONTH):
    with site.ledger() as ledger:
        return changes(ledger, source_month=month)


def counts(change):
    return change.trips_added, change.trips_removed, change.trips_changed


def problems(site):
    with site.step() as step:
        return read_account(step.warehouse.ledger, step.contracts).problems


def held(site):
    """The message of each file that needs attention, by its name. All are held as too large."""
    found = {problem.batch.source_file_name: problem.message for problem in problems(site)}
    assert all(message.startswith("It is held") for message in found.values()), found
    return found


def as_json(site, *arguments, status=0):
    return json.loads(site.taxi(*arguments, "--json", status=status).stdout)
