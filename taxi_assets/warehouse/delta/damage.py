"""Looking for damage in what the embedded warehouse publishes for its readers."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import StoredFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.to_duckdb import listing_entries
from taxi_assets.warehouse.base import REPAIR, Damage
from taxi_assets.warehouse.delta.folder import WarehouseFolder
from taxi_assets.warehouse.delta.opening import read_mark
from taxi_assets.warehouse.delta.table import DeltaFolder
from taxi_assets.warehouse.delta.views import read_listing
from taxi_assets.warehouse.delta.views_file import damaged_views
from taxi_assets.warehouse.small_tables import FLEET_MONTHS, SMALL_TABLES
from taxi_assets.warehouse.stage_files import Damaged, StageFiles, damage_to

FilesByMonth = Mapping[str, Sequence[StoredFile]]
LOAD_ZONES = "`taxi load zones`"


def find_damage(
    folder: WarehouseFolder, ledger: Ledger, contract: Contract, tables: Mapping[str, FilesByMonth]
) -> list[Damage]:
    """`tables` has the files that the ledger wants in core and in the daily mart."""
    unsound = damaged_views(folder)
    if read_mark(folder) is None:
        unsound.append(folder.mark)
    found = [Damage(path, None, "is missing or damaged") for path in unsound]
    if not _agrees(folder.listing(contract), ledger, contract.fleet):
        found.append(Damage(folder.listing(contract), None, "does not agree with the ledger"))
    for layer, wanted in tables.items():
        found += _in_table(folder.table(contract, layer), folder.stage_files(contract), wanted)
    for table in SMALL_TABLES:
        if (file := folder.small_table(table)).is_damaged:
            repair = REPAIR if table == FLEET_MONTHS else LOAD_ZONES
            found.append(Damage(file.path, None, "does not have the hash on record", repair))
    return found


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


def _in_table(table: DeltaFolder, files: StageFiles, wanted: FilesByMonth) -> Iterator[Damage]:
    try:
        present = table.snapshot().names_by_month
    except Damaged as error:
        yield Damage(table.log, None, f"cannot be read at {error.path.name}")
        return
    for month in sorted({*present, *wanted}):
        needed = {file.name: file for file in wanted.get(month, ()) if file.rows}
        live = present.get(month, {})
        if sorted(live.values()) != sorted(needed):
            yield Damage(None, month, f"{table.path} does not have the files that the ledger lists")
        for path, file in ((table.path / p, needed[n]) for p, n in live.items() if n in needed):
            first_name = files.path(file)
            is_checked = path.exists() and first_name.exists() and path.samefile(first_name)
            if not is_checked and (damage_found := damage_to(path, file.sha256)):
                yield Damage(path, month, damage_found)
