"""What a file is to an earlier one of the same name, judged once over the whole of both."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from taxi_assets import sql
from taxi_assets.stages.core.chance import NEARLY_ALL
from taxi_assets.stages.core.contested import contested_minutes
from taxi_assets.stages.core.matching import Matcher
from taxi_assets.stages.core.ranking import ComparedFile
from taxi_assets.warehouse.stage_files import StageFiles

_NEXT_TO_NONE = 0.1


class Relation(Enum):
    WINDOW = auto()  # the same export, taken at another time
    CORRECTION = auto()
    PART = auto()  # of the earlier file, and no more
    ANOTHER_FILE = auto()
    UNCLEAR = auto()


@dataclass(frozen=True)
class Judgement:
    relation: Relation
    earlier_trips: int
    later_trips: int
    shared_trips: int


@dataclass(frozen=True)
class _Pickups:
    """See sql/duckdb/versions.sql. Its *own* rows are those that the other file lacks."""

    rows: int
    shared: int
    first: int
    last: int
    early: int
    late: int
    first_of_its_own: int
    last_of_its_own: int
    middle_of_its_own: int

    def is_a_window_before(self, other: "_Pickups") -> bool:
        """Whether the other has moved on at both ends. Misdated rows can hide the true ends."""
        if None in (self.middle_of_its_own, other.middle_of_its_own):
            return False
        return (self.first_of_its_own < other.first and other.last_of_its_own > self.last) or (
            self.middle_of_its_own < other.early and other.middle_of_its_own > self.late
        )


def judge(
    db: sql.Duck, stored: StageFiles, earlier: ComparedFile, later: ComparedFile
) -> Judgement:
    contract = stored.contract
    contested = contested_minutes(contract, later.batches, earlier.batches, np.empty(0, np.int64))
    is_in_doubt = Matcher(db, stored, [earlier, later], contested).run(with_reversals=False)

    def pickups(file: ComparedFile) -> _Pickups:
        rows = stored.scan(
            stored_file for one in file.batches for stored_file in one.files("clean")
        )
        query = sql.render("duckdb/versions", rows=rows, pickup=contract.roles.pickup)
        return _Pickups(**sql.records(db, query)[0])

    old, new = pickups(earlier), pickups(later)
    if is_in_doubt or old.shared <= _NEXT_TO_NONE * min(old.rows, new.rows):
        relation = Relation.ANOTHER_FILE  # if in doubt, it is held like any other such file
    elif old.is_a_window_before(new) or new.is_a_window_before(old):
        relation = Relation.WINDOW
    elif old.shared >= NEARLY_ALL * old.rows:
        relation = Relation.CORRECTION
    else:
        relation = Relation.PART if new.shared >= NEARLY_ALL * new.rows else Relation.UNCLEAR
    return Judgement(relation, old.rows, new.rows, old.shared)
