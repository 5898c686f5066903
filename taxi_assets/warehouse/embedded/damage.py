"""Looking for damage in what the embedded warehouse publishes for its readers."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from taxi_assets.contracts.model import Contract
from taxi_assets.ledger.records import StoredFile
from taxi_assets.ledger.store import Ledger
from taxi_assets.warehouse.base import Damage
from taxi_assets.warehouse.embedded.delta import DamagedLog, DeltaFolder
from taxi_assets.warehouse.embedded.folder import WarehouseFolder
from taxi_assets.warehouse.embedded.listing import listing_text
from taxi_assets.warehouse.embedded.views_file import damaged_views
from taxi_assets.warehouse.stage_files import StageFiles, harm_to

FilesByMonth = Mapping[str, Sequence[StoredFile]]


def find_damage(
    folder: WarehouseFolder, ledger: Ledger, contract: Contract, tables: Mapping[str, FilesByMonth]
) -> list[Damage]:
    """`tables` has the files that the ledger wants in core and in the daily mart."""
    found = [Damage(path, None, "is missing or damaged") for path in damaged_views(folder)]
    listing = folder.listing(contract)
    if _bytes(listing) != listing_text(ledger, contract.fleet).encode():
        found.append(Damage(listing, None, "does not agree with the ledger"))
    for layer, wanted in tables.items():
        found += _in_table(folder.table(contract, layer), folder.stage_files(contract), wanted)
    try:
        [json.loads(line) for line in _bytes(folder.zones).splitlines()]
    except ValueError:
        found.append(Damage(folder.zones, None, "is damaged", "`taxi load zones`"))
    return found


def _in_table(table: DeltaFolder, files: StageFiles, wanted: FilesByMonth) -> Iterator[Damage]:
    try:
        present = table.snapshot().names_by_month()
        table.check_with_library()
    except DamagedLog as error:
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
            if not is_checked and (harm := harm_to(path, file)):
                yield Damage(path, month, harm)


def _bytes(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
