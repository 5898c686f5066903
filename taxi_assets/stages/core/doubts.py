"""Two files that may share trips, though nothing proves which. The user is asked."""

from collections.abc import Sequence
from dataclasses import dataclass

from taxi_assets import sql
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch
from taxi_assets.stages.core.ranking import ComparedFile
from taxi_assets.warehouse.stage_files import StageFiles

EXAMPLES = 3


@dataclass(frozen=True)
class Doubt:
    files: tuple[ComparedFile, ComparedFile]
    rows: int  # that look like a row of the other file
    why: str
    examples: Sequence[Sequence[int]]  # the trip_ids of rows that look alike

    @property
    def arrivals(self) -> frozenset[int]:
        return frozenset(file.first.arrival_id for file in self.files)

    def describe(self, db: sql.Duck, stored: StageFiles, newer: ComparedFile) -> tuple[str, Batch]:
        """What is alike, as said of the newer file; and the other file's batch that has it."""
        (older,) = (file for file in self.files if file is not newer)
        ids = {trip_id // sql.TRIP_ID_STRIDE for pair in self.examples for trip_id in pair}
        months = {one.batch.month for one in newer.batches}
        other = max(
            (b.batch for b in older.batches), key=lambda b: (b.month in months, b.batch_id in ids)
        )
        return (
            f"{self.rows:,} of its rows look like trips of batch {other.batch_id} "
            f"({other.source_file_name}): they have {self.why}. For example:\n"
            f"{self._side_by_side(db, stored, newer)}\n"
        ), other

    def _side_by_side(self, db: sql.Duck, stored: StageFiles, newer: ComparedFile) -> str:
        from tabulate import tabulate

        contract = stored.contract
        filled = self.files[0].columns | self.files[1].columns
        names = [name for name in contract.key_columns or contract.columns if name in filled]
        batches = [one for file in self.files for one in file.batches]
        rows = stored.scan(file for one in batches for file in one.files("clean", "rejected"))
        its_own = {one.batch.batch_id for one in newer.batches}
        pairs = [
            sorted(pair, key=lambda one: one // sql.TRIP_ID_STRIDE not in its_own)
            for pair in self.examples
        ]
        ids = [trip_id for pair in pairs for trip_id in pair]
        text = ", ".join(
            f"left({name}::VARCHAR, 30) AS {name}" for name in map(sql.identifier, names)
        )
        query = f"SELECT trip_id, {text} FROM {rows} WHERE trip_id IN {ids}"
        found = {row["trip_id"]: row for row in sql.records(db, query)}
        # The times and what differs, since a whole row would not fit on a line.
        differing = [n for n in names if any(found[a][n] != found[b][n] for a, b in pairs)]
        always = (contract.roles.pickup, contract.roles.dropoff, contract.roles.vendor)
        shown = [name for name in names if name in (*always, *differing)]
        lines = [[*divmod(one, sql.TRIP_ID_STRIDE), *map(found[one].get, shown)] for one in ids]
        return tabulate(lines, ["batch", "row", *shown], disable_numparse=True)


def ask_about(problem: str, file: Sequence[Batch], other: Batch) -> Refusal:
    """The refusal of a file that may or may not have the trips of another."""
    release = "`taxi quarantine release {batch}"
    replace = f"{release} --replace {other.batch_id}`"
    if all(batch.month != other.month for batch in file):
        replace = f"`taxi unload {other.batch_id}` and then {release}`"
    return Refusal(
        Cause.LOOK_ALIKE,
        problem,
        "Core is unchanged. If it is a copy, run `taxi unload {batch}`. If it replaces that file, "
        f"run {replace}. If these are other trips, run {release} --add`.",
    )
