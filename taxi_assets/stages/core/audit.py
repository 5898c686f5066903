"""The audit: whether two files share trips that the matcher did not recognise.

No matcher foresees every way of changing a file, so this shares no logic with it. It pairs nothing.
It counts the trips of one file that *look like* a trip of another, on a few values at a time, and
holds that share against what chance explains.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import log

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.stages.core.doubts import EXAMPLES, Doubt
from taxi_assets.stages.core.ranking import ComparedFile
from taxi_assets.warehouse.stage_files import StageFiles

# Whichever two values a copy has changed, or if its clock is hours or days off, one look is left
# that has none of them. Chance is measured by moving the first value of each.
_WITH_AMOUNTS = (
    ("pickup minute", "dropoff minute", "zones"),
    ("pickup minute", "miles", "total"),
    ("pickup minute", "zones", "fare"),
    ("pickup minute", "dropoff minute", "total"),
    ("dropoff minute", "miles", "fare"),
    ("dropoff minute", "zones", "total"),
    ("miles", "day", "zones", "fare", "total"),
    ("seconds ridden", "day", "zones", "miles"),
    ("seconds ridden", "second of the hour", "month", "fare"),
)
_WITHOUT_AMOUNTS = (
    ("pickup minute", "dropoff minute", "zones"),
    ("pickup minute", "zones", "vendor"),
    ("pickup minute", "dropoff minute", "vendor"),
    ("pickup second", "dropoff second"),
    ("pickup second", "zones"),
    ("pickup second", "vendor"),
    ("dropoff second", "zones"),
    ("dropoff second", "vendor"),
    ("seconds ridden", "day", "zones", "vendor"),
    ("seconds ridden", "second of the hour", "month", "vendor"),
    ("minute of the hour", "day", "zones", "vendor"),
)
_MOVES = {"pickup minute": 15, "dropoff minute": 15, "minute of the hour": 15, "miles": 100}
_MOVES |= {"pickup second": 900, "dropoff second": 900, "seconds ridden": 60}
_ENOUGH_ROWS = 100_000  # of a file
_FEW_STRETCHES = 8
_SAMPLED_ROWS = 200_000  # of all files together
_FEWEST_AND_MOST_OF_A_FILE = (100, 5000)
# Different real trips look alike in about 0.2% of cases, a little more than chance explains.
_USUAL_SHARE = 0.002
_ROOM = 0.02
_LEAST_ODDS = 10_000


@dataclass(frozen=True)
class _Count:
    """Of one file's sampled trips on the days that another has, how many look like the other's."""

    file: int
    other: int
    look: int
    trips: int
    alike: int
    chance: float  # as a share
    is_every_trip: bool  # that the matcher has left of the file

    @property
    def is_beyond_chance(self) -> bool:
        share = self.alike / self.trips
        # A weak look varies with the hour and the district, so it gets more room.
        if share <= self.chance + _ROOM + self.chance * (1 - self.chance) / 2:
            return False
        if self.is_every_trip and share == 1 and not self.chance:
            return True
        usual = max(self.chance, _USUAL_SHARE)
        surprise = share * log(share / usual)
        surprise += (1 - share) * log((1 - share) / (1 - usual)) if share < 1 else 0
        return self.trips * surprise > log(_LEAST_ODDS)


def audit(
    db: sql.Duck,
    stored: StageFiles,
    files: Sequence[ComparedFile],
    days: Sequence[int],
    is_in_question: Callable[[ComparedFile, ComparedFile], bool],
) -> list[Doubt]:
    """Looks at the files' trips of these days, without those in the table `duplicates`."""
    contract = stored.contract
    values = _values(contract)
    has_amounts = [contract.roles.fare in file.columns for file in files]
    wanted: list[tuple[str, ...]] = [*_WITH_AMOUNTS] if any(has_amounts) else []
    if not all(has_amounts):
        wanted += _WITHOUT_AMOUNTS
    looks = [look for look in dict.fromkeys(wanted) if values.keys() >= set(look)]
    if not looks:
        return []
    batches = [(one, place) for place, file in enumerate(files) for one in file.batches]
    unpaired = _unpaired(db, stored, files, days)
    if not unpaired or not (chosen := _days_to_look_at(unpaired, days, len(files))):
        return []
    db.register("unpaired", unpaired.filter(np.isin(unpaired["day"], chosen)))
    held = [(one, place, day) for one, place in batches for day in np.intersect1d(one.days, chosen)]
    columns = zip(*((one.batch.batch_id, place, day) for one, place, day in held), strict=True)
    db.register("batch_days", pa.table([*map(list, columns)], ["batch_id", "file", "day"]))
    fewest, most = _FEWEST_AND_MOST_OF_A_FILE
    parts = {
        "values": {name: values[name] for look in looks for name in look if name != "day"},
        "looks": looks,
        "moves": _MOVES,
        "rows": stored.scan(file for one, _ in batches for file in one.files("clean")),
        "pickup": sql.identifier(contract.roles.pickup),
        "stretches": _stretches(chosen),
        "sampled": min(most, max(fewest, _SAMPLED_ROWS // len(files))),
        "room": _ROOM,
    }
    db.execute(sql.render("duckdb/audit/trips", **parts))
    strongest: dict[frozenset[int], _Count] = {}
    for row in db.execute(sql.render("duckdb/audit/counts", **parts)).fetchall():
        count = _Count(*row)
        if count.is_beyond_chance and is_in_question(files[count.file], files[count.other]):
            strongest.setdefault(frozenset((count.file, count.other)), count)
    doubts = []
    for count in strongest.values():
        look = looks[count.look]
        query = sql.render("duckdb/audit/examples", count=count, look=look, most=EXAMPLES)
        rows, examples = sql.one_row(db, query)
        why = f"the same {', '.join(look[:-1])} and {look[-1]}, far more often than chance explains"
        doubts.append(Doubt((files[count.file], files[count.other]), rows, why, examples))
    db.execute("DROP TABLE audited").unregister("unpaired")
    return doubts


def _unpaired(
    db: sql.Duck, stored: StageFiles, files: Sequence[ComparedFile], days: Sequence[int]
) -> pa.Table | None:
    """The trips that core would have on these days, but for those that every file has."""
    found = db.sql(
        "SELECT trip_id, if(trip_id IN (SELECT trip_id FROM left_out), 0, "
        "coalesce(duplicate_of, 0)) AS duplicate_of FROM duplicates"
    ).fetchnumpy()
    kept, copies = np.unique(found["duplicate_of"], return_counts=True)
    settled = np.sort(np.concatenate([found["trip_id"], kept[copies >= len(files) - 1]]))
    pickup, tables = stored.contract.roles.pickup, []
    for place, file in enumerate(files):
        for one in file.batches:
            first_id = one.batch.batch_id * sql.TRIP_ID_STRIDE
            start, end = np.searchsorted(settled, [first_id, first_id + sql.TRIP_ID_STRIDE])
            for clean in one.files("clean"):
                rows = pq.ParquetFile(stored.path(clean)).read(["trip_id", pickup]).drop_null()
                ids = rows["trip_id"].to_numpy()
                day = rows[pickup].to_numpy().astype("datetime64[D]").astype(np.int32)
                wanted = np.isin(day, days) & ~np.isin(ids, settled[start:end], kind="table")
                its_file = np.full(wanted.sum(), place, np.int32)
                found_here = {"trip_id": ids[wanted], "file": its_file, "day": day[wanted]}
                tables.append(pa.table(found_here))
    return pa.concat_tables(tables) if tables else None


def _days_to_look_at(unpaired: pa.Table, days: Sequence[int], files: int) -> list[int]:
    """All that could hide a copy or, for a large file, those with the most trips that could be."""
    day = np.searchsorted(days, unpaired["day"])
    counts = np.bincount(day * files + unpaired["file"].to_numpy(), minlength=len(days) * files)
    counts = counts.reshape(len(days), files)
    chosen = np.zeros(len(days), bool)
    for own in counts.T:
        possible = np.minimum(own, counts.sum(axis=1) - own)
        most_first = np.argsort(-possible, kind="stable")[: np.count_nonzero(possible)]
        chosen[most_first[: 1 + np.searchsorted(possible[most_first].cumsum(), _ENOUGH_ROWS)]] = (
            True
        )
        for busiest in most_first[:1]:
            chosen[busiest : busiest + 2] = True  # a copy may be a day late
    return [day for day, is_chosen in zip(days, chosen, strict=True) if is_chosen]


def _stretches(days: list[int]) -> list[tuple[int, int]]:
    """Ranges that cover the days. If they are few, DuckDB passes over the rest of each file."""
    runs = np.split(days, np.flatnonzero(np.diff(days) > 1) + 1)
    return [(run[0], run[-1] + 1) for run in (runs if len(runs) <= _FEW_STRETCHES else [days])]


def _values(contract: Contract) -> dict[str, str]:
    """SQL for each value that the fleet has. A trip in which one is NULL looks like no other."""
    roles, quoted = contract.roles, sql.identifier
    pickup, dropoff = (f"(epoch_ms({quoted(n)}) // 1000)" for n in (roles.pickup, roles.dropoff))
    values = {
        "day": "day",
        "month": f"last_day({quoted(roles.pickup)})",
        "pickup minute": f"{pickup} // 60",
        "dropoff minute": f"{dropoff} // 60",
        "pickup second": f"if({pickup} % 60 <> 0, {pickup}, NULL)",
        "dropoff second": f"if({dropoff} % 60 <> 0, {dropoff}, NULL)",
        "seconds ridden": f"{dropoff} - {pickup}",
        "second of the hour": f"({pickup} % 3600)::SMALLINT",
        "minute of the hour": f"({pickup} % 3600 // 60)::SMALLINT",
        "vendor": f"hash({quoted(roles.vendor)})",
    }
    if contract.zone_sources:
        values["zones"] = f"hash({', '.join(contract.zone_sources)})"
    if roles.distance:
        values["miles"] = f"({quoted(roles.distance)}::DOUBLE * 1000)::BIGINT"
    if roles.fare:
        values["fare"] = quoted(roles.fare)
    if roles.revenue:
        values["total"] = " + ".join(f"coalesce({quoted(name)}, 0)" for name in roles.revenue)
    return values
