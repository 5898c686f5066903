"""Finding the other copies of a trip, by following staging's `duplicate_of` both ways."""

from taxi_assets.contracts.model import Contract
from taxi_assets.operations.reading import read_rows
from taxi_assets.settings import Settings
from taxi_assets.sql import TRIP_ID_STRIDE


def other_copies(settings: Settings, contract: Contract, trip_id: int) -> dict[int, str]:
    """Their ids, each with where it stands."""
    its_id = f"batch_id * {TRIP_ID_STRIDE} + raw_id"
    found, duplicates, asked = {trip_id}, set(), set[int]()
    while new := found - asked:
        asked |= new
        ids = ", ".join(map(str, new))
        for copy, preferred in read_rows(
            settings,
            f"SELECT {its_id}, duplicate_of FROM {contract.tables['clean']} "
            f"WHERE is_duplicate = 1 AND (duplicate_of IN ({ids}) OR {its_id} IN ({ids}))",
        ):
            duplicates.add(copy)
            found |= {copy, preferred or copy}

    def standing(copy: int) -> str:
        if copy in duplicates:
            return "a duplicate"
        row = "batch_id = {} AND source_raw_id = {}".format(*divmod(copy, TRIP_ID_STRIDE))
        is_in_core = read_rows(settings, f"SELECT 1 FROM {contract.tables['core']} WHERE {row}")
        return "in core" if is_in_core else "rejected"

    return {copy: standing(copy) for copy in sorted(found - {trip_id})}
