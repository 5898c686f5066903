"""Checking contracts, folders, the warehouse and the TLC."""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from taxi_assets.contracts.files import DEFAULT_FLEET, load_contracts
from taxi_assets.diagnosis import Diagnosis, examine
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.sqlite import read_sqlite_ledger
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.tlc.connect import open_tlc

_ROOM_FOR_A_MONTH = 10**9


def diagnose(settings: Settings) -> Iterator[Diagnosis]:
    read = examine("contracts", lambda: ", ".join(load_contracts(settings.contracts_dir)))
    yield read
    folders = {"data folder": settings.data_dir, "inbox": settings.inbox, "Bronze": settings.bronze}
    writable = [examine(subject, partial(_folder, path)) for subject, path in folders.items()]
    yield from writable
    if not (read.passed and writable[0].passed):
        return
    contracts = load_contracts(settings.contracts_dir)
    if settings.connection_string:
        from taxi_assets.warehouse.sqlserver.diagnosis import diagnose_server

        yield from diagnose_server(settings, contracts.values())
    else:
        yield examine(
            "warehouse",
            lambda: (
                f"embedded, with {len(read_sqlite_ledger(settings.data_dir).batches())} batches"
            ),
        )
    tlc = open_tlc(settings, Reporter())
    yield examine(
        "TLC", lambda: f"{tlc.location} has months up to {tlc.latest(contracts[DEFAULT_FLEET])}"
    )


def _folder(path: Path) -> str:
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise TaxiError(
            f"{path} cannot be written: {error.strerror}. Mend that, or set another."
        ) from None
    free = shutil.disk_usage(path).free
    if free < _ROOM_FOR_A_MONTH:
        raise TaxiError(f"{path} has only {free / 1e6:,.0f} MB free. Make room, or set another.")
    return f"{path}, {free / 1e9:,.0f} GB free"
