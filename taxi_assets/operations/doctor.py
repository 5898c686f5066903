"""Checking contracts, folders, the warehouse and the TLC."""

import logging
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from taxi_assets.contracts.catalog import DEFAULT_FLEET, load_contracts
from taxi_assets.errors import Diagnosis, TaxiError, examine
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import PREFIX, Settings
from taxi_assets.sources.tlc.connect import open_tlc
from taxi_assets.storage.files import LONGEST_PATH_BELOW
from taxi_assets.storage.objects import Place
from taxi_assets.upgrades import upgraded
from taxi_assets.warehouse.connect import open_ledger
from taxi_assets.warehouse.delta.folder import WarehouseFolder
from taxi_assets.warehouse.delta.opening import refuse_older_ledger
from taxi_assets.warehouse.small_tables import FLEET_MONTHS

_ROOM_FOR_A_MONTH = 10**9
_MAX_PATH = 259  # Windows' 260 counts a final NUL


def diagnose(settings: Settings) -> Iterator[Diagnosis]:
    read = examine("contracts", lambda: ", ".join(load_contracts(settings.contracts_dir)))
    yield read
    folders = {"data folder": settings.data_dir, "inbox": settings.inbox, "Bronze": settings.bronze}
    writable = [examine(subject, partial(_folder, path)) for subject, path in folders.items()]
    yield from writable
    if limit := path_limit():
        yield examine("path length", partial(_room_for_paths, settings, limit))
    if settings.alert_addresses:
        yield examine("alerts", partial(_alert_addresses, settings.alert_addresses))
    if not (read.passed and writable[0].passed):
        return
    contracts = load_contracts(settings.contracts_dir)
    if settings.ledger_kind == "sqlserver":
        from taxi_assets.warehouse.sqlserver.doctor_checks import diagnose_server

        yield from diagnose_server(settings, contracts.values())
    else:
        yield examine("warehouse", partial(_lakehouse, settings))
    tlc = open_tlc(settings, Reporter())
    yield examine(
        "TLC", lambda: f"{tlc.location} has months up to {tlc.latest(contracts[DEFAULT_FLEET])}"
    )


def _lakehouse(settings: Settings) -> str:
    with closing(open_ledger(upgraded(settings))) as ledger:
        batches = len(ledger.batches())
        if not (settings.storage_url or settings.data_dir.exists()):
            return "embedded, and not there yet, since there is no data folder"
        if not settings.storage_url:
            return f"embedded, with {batches} batches"
        refuse_older_ledger(folder := WarehouseFolder(settings), ledger)
    folder.table(FLEET_MONTHS.name).snapshot()  # deltalake has a client of its own for the store
    return f"in {folder.path} and PostgreSQL, with {batches} batches"


def path_limit() -> int | None:
    """The most characters that a path may have, where that is few enough to matter."""
    return _MAX_PATH if sys.platform == "win32" and not _long_paths_are_enabled() else None


def _long_paths_are_enabled() -> bool:
    if sys.platform == "win32":
        import winreg

        place = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, place) as key:
            return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0] == 1)
    return False


def _room_for_paths(settings: Settings, limit: int) -> str:
    longest = limit - LONGEST_PATH_BELOW
    # The default Bronze is below the data folder, and so is counted in already.
    folders = {"DATA_DIR": settings.data_dir, "ARCHIVE_DIRECTORY": settings.archive_directory}
    for name, folder in folders.items():
        # Windows counts in UTF-16.
        length = len(str(folder or "").encode("utf-16-le", "surrogatepass")) // 2
        if length > longest:
            raise TaxiError(
                f"{folder} has {length} characters, and with over {longest} the files in it would "
                f"pass Windows' limit. Move it to a shorter path and set {PREFIX}{name}, or "
                "enable long paths (LongPathsEnabled in the registry)."
            )
    return f"the folders have at most {longest} characters, as Windows needs"


def _alert_addresses(addresses: list[str]) -> str:
    import apprise  # slow to import

    logging.getLogger("apprise").disabled = True  # its messages can hold an address's secrets
    for number, address in enumerate(addresses, 1):
        if not apprise.Apprise().add(address):
            raise TaxiError(
                f"Address {number} of {PREFIX}ALERT_URLS is not one that Apprise knows. "
                "Correct it; see docs/reference/runbook.md."
            )
    return f"Apprise knows every address ({len(addresses)}); nothing was sent"


def _folder(path: Place) -> str:
    if not isinstance(path, Path):
        probe = path / f".{uuid.uuid4().hex}"
        probe.write_bytes(b"")
        is_listed = probe in path.iterdir()
        probe.unlink()
        if not is_listed:
            raise TaxiError(f"{path} does not list a file that was just put there. Choose another.")
        return f"{path} can be written, listed and cleared"
    try:
        there = next(one for one in (path, *path.parents) if one.exists() or not one.name)
        tempfile.TemporaryFile(dir=there).close()
    except OSError as error:
        raise TaxiError(
            f"{path} cannot be written: {error.strerror}. Mend that, or set another."
        ) from None
    free = shutil.disk_usage(there).free
    if free < _ROOM_FOR_A_MONTH:
        raise TaxiError(f"{path} has only {free / 1e6:,.0f} MB free. Make room, or set another.")
    said = path if there == path else f"there is no folder {path} yet; a load creates it"
    return f"{said}, {free / 1e9:,.0f} GB free"
