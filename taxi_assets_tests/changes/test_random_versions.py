"""Random versions of a month, against a plain model of what the manual counts as changed."""

import random
import shutil
from collections import Counter, defaultdict
from datetime import timedelta

import pyarrow.parquet as pq

from taxi_assets_tests.changes.versions import MONTH, as_json, history
from taxi_assets_tests.trips import DROPOFF, PICKUP, trip

IN_CORE = {"VendorID": "vendor_id", PICKUP: "pickup_datetime", DROPOFF: "dropoff_datetime"}
IN_CORE |= {"PULocationID": "pickup_location_id", "DOLocationID": "dropoff_location_id"}
IN_CORE |= {"RatecodeID": "rate_code"}
# A trip can change in one of these, and in any other column, and still be the same trip.
ASPECTS = (
    {"trip_distance", "total_amount"},
    {"pickup_location_id", "dropoff_location_id"},
    {"dropoff_datetime", "vendor_id", "dispatching_base_num"},
)
FIGURES = ("added", "removed", "changed", "changed_columns")
FIGURES += tuple(f"{n}_{s}" for n in ("trips", "revenue", "distance") for s in ("before", "after"))


def later(name, minutes):
    return lambda row: {name: row[name] + timedelta(minutes=minutes)}


class Yellow:
    name, repeats = "yellow", (1,)
    make = staticmethod(trip)
    edits = (
        lambda row: {name: row[name] + 3 for name in ("fare_amount", "total_amount")},
        lambda row: {"trip_distance": round(row["trip_distance"] + 0.01, 2)},
        lambda row: {"total_amount": row["total_amount"] + 2000},  # which is flagged
        lambda row: {"fare_amount": -row["fare_amount"]},  # rejected, or valid again
        lambda row: {"tip_amount": None if row["tip_amount"] else 1.0},
        lambda row: {"payment_type": 3 - row["payment_type"], "store_and_fwd_flag": "Y"},
        lambda row: {"passenger_count": row["passenger_count"] % 5 + 1},
        lambda row: {"DOLocationID": row["DOLocationID"] % 263 + 1},
        lambda row: {"VendorID": 3 - row["VendorID"]},
        later(DROPOFF, 3),
        later(PICKUP, -3),
    )

    @staticmethod
    def in_core(rows):
        return [
            {IN_CORE.get(name, name): value for name, value in row.items()}
            | {"quality_flags": "Q003" if row["total_amount"] > 2000 else None}
            for row in {tuple(row.items()): row for row in rows}.values()
            if row["fare_amount"] >= 0
        ]


class Fhv:
    """It has no key, so equal rows are several trips, also those of a file that is added."""

    name, repeats = "fhv", (1, 1, 2, 3)
    edits = (lambda row: {"affiliated_base_number": row["affiliated_base_number"] + "1"},)

    @staticmethod
    def make(number):
        names = (PICKUP, DROPOFF, "PULocationID", "DOLocationID")
        bases = {"dispatching_base_num": f"B0{number % 3}", "affiliated_base_number": "B1"}
        return {IN_CORE[name]: trip(number)[name] for name in names} | bases

    in_core = staticmethod(list)


def differing(old, new):
    return {name for name in old if old[name] != new[name]}


def compare(before, after):
    """Each trip that differs, as its kind of change, pickup and changed columns."""
    old, new = (Counter(tuple(row.items()) for row in rows) for rows in (before, after))
    gone, found = defaultdict(list), []
    for row in map(dict, (old - new).elements()):
        gone[row["pickup_datetime"]].append(row)
    for row in map(dict, (new - old).elements()):
        others = gone[pickup := row["pickup_datetime"]]
        columns = differing(others[-1], row) if others else set()
        if others and sum(bool(columns & aspect) for aspect in ASPECTS) <= 1:
            others.pop()
            found.append(("changed", pickup, sorted(columns)))
        else:
            found.append(("added", pickup, []))
    return sorted(found + [("removed", pickup, []) for pickup in gone for _ in gone[pickup]])


def account(before, after):
    found = compare(before, after)
    figures = {kind: sum(one[0] == kind for one in found) for kind in FIGURES[:3]}
    figures["changed_columns"] = dict(Counter(name for *_, names in found for name in names))
    for side, rows in (("before", before), ("after", after)):
        figures[f"trips_{side}"] = len(rows)
        sound = [row for row in rows if not row.get("quality_flags")]
        for total, name, some in (
            ("revenue", "total_amount", sound),
            ("distance", "trip_distance", rows),
        ):
            values = [row[name] for row in some if name in row]
            figures[f"{total}_{side}"] = round(sum(values), 2) if values else None
    return figures


def figures_of(said):
    return {name: said[name] for name in FIGURES}


def random_files(fleet, chance, steps):
    """Yields each file's name and rows, and then the trips that core has."""
    numbers = iter(range(1, 2000))

    def fresh(count):
        rows = [fleet.make(next(numbers)) for _ in range(count)]
        return [row for row in rows for _ in range(chance.choice(fleet.repeats))]

    def edited(row):
        count = 0 if row in extra else chance.choice([0, 0, 1, 2])
        for edit in chance.choices(fleet.edits, k=count):
            row = row | edit(row)
        return row

    official, extra = fresh(60), []
    for step in steps:
        if step == "extra":  # its trips stay as they are, whichever file has them
            shared = chance.sample(official, 15)
            extra = [row for row in official if row in shared and fleet.in_core([row])] + fresh(5)
            yield f"{fleet.name}_extra.parquet", extra, fleet.in_core(official + extra)
            continue
        if step == "again":
            kept = [row for row in official if chance.random() > 0.15]
            twice = [row for row in kept if row not in extra][: len(fleet.repeats) - 1]
            official = [*map(edited, kept + twice), *fresh(chance.randrange(9))]
            chance.shuffle(official)
        name = f"{fleet.name}_tripdata_{MONTH}.parquet"
        yield name, official, fleet.in_core(official + extra)


def check_versions(site, fleet, seed):
    chance, versions, whose = random.Random(seed), [[]], ("--fleet", fleet.name)
    steps = ["first", *chance.sample(["again", "extra"], 2), "again"]
    for step, (name, rows, now) in enumerate(random_files(fleet, chance, steps)):
        file, expected = site.file(name, rows), account(versions[-1], now)
        add = fleet is Fhv and "extra" in name
        look = ("load", file, "--preview", *["--add"] * add)
        preview = as_json(site, *look) if step == 3 else None
        site.load(file, force=True, add=add)
        recorded = as_json(site, "diff", MONTH, *whose)
        assert figures_of(recorded) == expected
        if preview:
            (previewed,) = preview["changes"]
            for field in (*FIGURES, "version", "cause", "description", "over_limit"):
                assert previewed[field] == recorded[field]
        versions.append(now)
    for one in history(site):
        assert one.trips_before + one.trips_added - one.trips_removed == one.trips_after
    assert site.count(f"core.{'Trip' if fleet is Yellow else 'FhvTrip'}") == len(versions[-1])

    pairs = [(first, last) for first in range(5) for last in range(5) if first != last]
    for at, (first, last) in enumerate([chance.choice(pairs), chance.choice([(1, 4), (4, 1)])]):
        if at:
            shutil.rmtree(site.data / "stages", ignore_errors=True)
        export = site.root / f"{at}.parquet"
        between = ("--from", first, "--to", last, "--export", export)
        said = as_json(site, "diff", MONTH, *whose, *between)
        assert figures_of(said) == account(versions[first], versions[last])
        assert compare(versions[first], versions[last]) == sorted(
            (
                row["change"],
                row["pickup_datetime_after"] or row["pickup_datetime_before"],
                sorted(filter(None, (row["changed_columns"] or "").split(","))),
            )
            for row in pq.read_table(export).to_pylist()
        )


def test_every_warehouse_gives_the_models_account(any_site):
    check_versions(any_site, Yellow, seed=0)


def test_rows_with_no_key_give_the_models_account(site):
    check_versions(site, Fhv, seed=1)
