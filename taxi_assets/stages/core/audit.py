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

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.stages.core.doubts import EXAMPLES, Doubt
from taxi_assets.stages.core.ranking import ComparedFile
from taxi_assets.warehouse.stage_files import StageFiles

# Whichever two values a copy has changed, and by however much its clock is off, one look is left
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
    ("seconds ridden", "second of the hour", "fare"),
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
    ("seconds ridden", "second of the hour", "vendor"),
    ("minute of the hour", "day", "zones", "vendor"),
)
_MOVES = {"pickup minute": 15, "dropoff minute": 15, "minute of the hour": 15, "miles": 100}
_MOVES |= {"pickup second": 900, "dropoff second": 900, "seconds ridden": 60}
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
    is_whole_file: bool

    @property
    def is_beyond_chance(self) -> bool:
        share = self.alike / self.trips
        # A weak look varies with the hour and the district, so it gets more room.
        if share <= self.chance + _ROOM + self.chance * (1 - self.chance) / 2:
            return False
        if self.is_whole_file and share == 1 and not self.chance:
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
    wanted = _WITH_AMOUNTS * any(has_amounts) + _WITHOUT_AMOUNTS * (not all(has_amounts))
    looks = [look for look in dict.fromkeys(wanted) if values.keys() >= set(look)]
    if not looks:
        return []
    batches = [(one, place) for place, file in enumerate(files) for one in file.batches]
    held = [(one, place, day) for one, place in batches for day in np.intersect1d(one.days, days)]
    db.register(
        "batch_days",
        pa.table(
            {
                "batch_id": [one.batch.batch_id for one, _, _ in held],
                "file": [place for _, place, _ in held],
                "day": [day for _, _, day in held],
            }
        ),
    )
    fewest, most = _FEWEST_AND_MOST_OF_A_FILE
    parts = {
        "values": {name: values[name] for look in looks for name in look} | {"day": values["day"]},
        "looks": looks,
        "moves": _MOVES,
        "rows": stored.scan(file for one, _ in batches for file in one.files("clean")),
        "pickup": sql.identifier(contract.roles.pickup),
        "days": days,
        "files": len(files),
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
    db.execute("DROP TABLE audited")
    return doubts


def _values(contract: Contract) -> dict[str, str]:
    """SQL for each value that the fleet has. A trip in which one is NULL looks like no other."""
    roles, quoted = contract.roles, sql.identifier
    pickup, dropoff = (f"(epoch_ms({quoted(n)}) // 1000)" for n in (roles.pickup, roles.dropoff))
    values = {
        "day": f"({pickup} // 86400)::INT",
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
