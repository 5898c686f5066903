"""Looking for damage in what a lakehouse publishes for its readers, and mending a Delta log."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets.ledger.records import StoredFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.to_duckdb import listing_entries
from taxi_assets.months import utc_now
from taxi_assets.storage.files import is_same_file, link_or_copy, sha256_of
from taxi_assets.storage.objects import Place
from taxi_assets.warehouse.base import REPAIR, Damage
from taxi_assets.warehouse.delta.folder import ViewsFolder
from taxi_assets.warehouse.delta.table import DeltaFolder
from taxi_assets.warehouse.delta.views import read_listing
from taxi_assets.warehouse.delta.views_file import damaged_views
from taxi_assets.warehouse.stage_files import Damaged, StageFiles, damage_to

FilesByMonth = Mapping[str, Sequence[StoredFile]]
LOAD_ZONES = "`taxi load zones`"
Warn = Callable[[str], None]


def in_views(folder: ViewsFolder, ledger: Ledger, fleet: str) -> Iterator[Damage]:
    for path in damaged_views(folder):
        yield Damage(path, None, "is missing or damaged")
    if not _agrees(listing := folder.stages_listing(fleet), ledger, fleet):
        yield Damage(listing, None, "does not agree with the ledger")


def _agrees(listing: Path, ledger: Ledger, fleet: str) -> bool:
    """A load that is under way publishes its batches a moment after the ledger has them."""
    under_way = {batch.batch_id for batch in ledger.waiting(fleet=fleet)}
    try:
        listed, wanted = (
            [entry for entry in entries if entry["batch_id"] not in under_way]
            for entries in (read_listing(listing), listing_entries(ledger, fleet))
        )
    except Damaged:
        return False
    return listed == wanted


def in_log(table: DeltaFolder, warn: Warn, repair: str = REPAIR) -> Damage | None:
    unreadable = Damage(table.log, None, "cannot be read", mend=partial(mend_log, table, warn))
    try:
        if table.snapshot().version >= 0 or not table.sizes():
            return unreadable if _garbled_commits(table) else None
    except Damaged:
        return unreadable
    lost = f"The history of {table.path} was lost with its log, so it begins again at version 0."
    return Damage(table.log, None, "is missing", repair, partial(warn, lost))


def in_files(table: DeltaFolder, files: StageFiles, wanted: FilesByMonth) -> Iterator[Damage]:
    present = table.snapshot().names_by_month
    for month in sorted({*present, *wanted}):
        needed = {file.name: file for file in wanted.get(month, ()) if file.rows}
        live = present.get(month, {})
        if sorted(live.values()) != sorted(needed):
            yield Damage(None, month, f"{table.path} does not have the files that the ledger lists")
        for path, file in ((table.path / p, needed[n]) for p, n in live.items() if n in needed):
            first_name = files.place(file)
            is_checked = path.exists() and first_name.exists() and is_same_file(path, first_name)
            if not is_checked and (damage_found := damage_to(path, file.sha256)):
                yield Damage(path, month, damage_found)


def in_small_table(table: DeltaFolder, repair: str) -> Iterator[Damage]:
    """Its file's name is the beginning of its hash."""
    for path, file in table.snapshot().files.items():
        place = table.path / path
        if not (place.is_file() and sha256_of(place).startswith(Path(file.name).stem)):
            yield Damage(place, None, "is missing or damaged", repair)


def mend_log(table: DeltaFolder, warn: Warn) -> None:
    """Move aside as little as makes the log readable, so that the next load can add a commit."""
    aside = table.path / "_damaged_log" / f"{utc_now():%Y%m%dT%H%M%S%f}"

    def set_aside(file: Place) -> None:
        link_or_copy(file, aside / file.name)
        file.unlink()

    # The commits can stand in for a checkpoint, so nothing is lost with these.
    for file in [*table.log.glob("*checkpoint*")]:
        if file.name == "_last_checkpoint" or not _is_parquet(file):
            set_aside(file)
    garbled = _garbled_commits(table)
    numbered = [(int(file.name[:20]), file) for file in table.log.glob("[0-9]" * 20 + ".*")]
    newest = max((version for version, _ in numbered), default=-1)
    sound = next(
        (one for one in range(min([newest + 1, *garbled]) - 1, -1, -1) if _can_read(table, one)), -1
    )
    for version, file in sorted(numbered, key=lambda found: -found[0]):
        if version > sound:
            set_aside(file)
    if sound < newest:
        warn(
            f"The history of {table.path} was lost from version {sound + 1} to {newest}. Its next "
            f"commit is version {sound + 1} again, so restart any job that follows its versions. "
            f"What is left of those is in {aside}."
        )


def _garbled_commits(table: DeltaFolder) -> list[int]:
    """Of those that readers need. deltalake passes over some bytes that other engines refuse."""
    files: list[Place] = [*table.log.glob("[0-9]" * 20 + ".*")]
    checkpoint = max((int(one.name[:20]) for one in files if "checkpoint" in one.name), default=-1)
    garbled = []
    for file in files:
        if (version := int(file.name[:20])) > checkpoint and file.name[20:] == ".json":
            try:
                [*map(json.loads, file.read_bytes().splitlines())]
            except ValueError:
                garbled.append(version)
    return garbled


def _is_parquet(file: Place) -> bool:
    with suppress(pa.ArrowException, OSError):
        return bool(pq.read_table(pa.BufferReader(file.read_bytes())).num_rows)
    return False


def _can_read(table: DeltaFolder, version: int) -> bool:
    with suppress(Damaged):
        return table.snapshot(version).version == version
    return False
